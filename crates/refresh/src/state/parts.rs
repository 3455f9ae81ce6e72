//! The table `partitions`: how each partition of a model's input was last loaded.

use dripstone_engine::{Column, Error, Family, Result, Row, Session};
use dripstone_model::{Part, Secrets, TableName, Value};
use jiff::Timestamp;

use super::{SCHEMA, cell};
use crate::plan::{Planner, Step, list};

#[derive(Debug, Clone)]
pub struct PartRecord {
    pub part: Part,
    /// `None` for one that is waiting to be loaded.
    pub executed_at: Option<Timestamp>,
    pub seconds: f64,
    pub error: Option<String>,
    /// The values of `partition_by` that it wrote, as text.
    pub(crate) targets: Vec<Row>,
}

impl PartRecord {
    pub(crate) fn pending(part: Part) -> Self {
        Self { part, executed_at: None, seconds: 0.0, error: None, targets: Vec::new() }
    }

    pub(crate) fn redacted(mut self, secrets: &Secrets) -> Self {
        for value in self.part.values.values_mut() {
            let text = value.to_string();
            let shown = secrets.redact(&text);
            if shown != text {
                *value = Value::Text(shown);
            }
        }
        self
    }

    /// Its stored values cannot be loaded from.
    pub(crate) fn hides_secret(&self) -> bool {
        self.part.values.values().any(|value| matches!(value, Value::Text(text) if text.contains(Secrets::MASK)))
    }

    pub fn describe(&self) -> String {
        crate::plan::parts::describe(&self.part)
    }

    /// In the order in which they were last loaded.
    pub(crate) fn of(session: &mut dyn Session, planner: &Planner, table: &TableName) -> Result<Vec<Self>> {
        let rows = session.query(&format!(
            "SELECT partition_key, data, watermark, signature, executed_at, seconds, error, targets \
             FROM {} AS p WHERE {} ORDER BY executed_at, sequence",
            planner.parts(),
            planner.about(table)
        ))?;
        let damaged = |error| Error::other(format!("a partition's record in `{SCHEMA}` is damaged: {error}"));
        let instant = |cell: &Option<String>| cell.as_deref()?.parse().ok();
        let record = |mut row: Row| {
            let values = serde_json::from_str(row[1].as_deref().unwrap_or_default()).map_err(damaged)?;
            Ok(Self {
                part: Part {
                    key: cell(&row[0]),
                    values,
                    watermark: instant(&row[2]),
                    signature: row[3].take(),
                    files: Vec::new(),
                },
                executed_at: instant(&row[4]),
                seconds: cell(&row[5]),
                error: row[6].take(),
                targets: serde_json::from_str(row[7].as_deref().unwrap_or("[]")).map_err(damaged)?,
            })
        };
        rows.into_iter().map(record).collect()
    }
}

impl Planner {
    /// What may follow `FROM` to read the records. Where they are only added, the latest of each partition counts.
    pub(super) fn parts(&self) -> String {
        if !self.capabilities.conflicts_by_table {
            return format!("{SCHEMA}.partitions");
        }
        format!(
            "(SELECT * FROM (SELECT *, max(sequence) OVER (PARTITION BY table_schema, table_name, partition_key) AS latest \
             FROM {SCHEMA}.partitions) AS p WHERE sequence = latest)"
        )
    }

    /// Times are text, since a watermark may be finer than the engine's timestamps.
    pub(crate) fn record_parts(
        &self,
        table: &TableName,
        records: &[PartRecord],
        replace: bool,
        secrets: &Secrets,
    ) -> Vec<Step> {
        let [schema, name] = self.state_key(table);
        let text = |text: Option<String>| text.map_or("NULL".to_owned(), |text| self.literal(&text.replace('\0', "")));
        let row = |(sequence, record): (usize, &PartRecord)| {
            let texts = [
                Some(record.part.key.clone()),
                serde_json::to_string(&record.clone().redacted(secrets).part.values).ok(),
                record.part.watermark.map(|instant| instant.to_string()),
                record.part.signature.clone(),
                record.executed_at.map(|instant| format!("{instant:.6}")),
                Some(format!("{:.3}", record.seconds)),
                record.error.clone(),
                serde_json::to_string(&record.targets).ok().filter(|_| !record.targets.is_empty()),
            ];
            format!("({schema}, {name}, {sequence}, {})", list(texts, text))
        };
        let rows = list(records.iter().enumerate(), row);
        if self.capabilities.conflicts_by_table {
            let family = |at| if at == 2 { Family::Integer { bits: 64, signed: true } } else { Family::Text(None) };
            let columns =
                (0..11).filter_map(|at| Some(Column::new(format!("c{at}"), self.spelling.type_of(family(at))?)));
            return vec![Step::run(format!(
                "INSERT INTO {SCHEMA}.partitions SELECT c0, c1, c2 + last + 1, c3, c4, c5, c6, c7, c8, c9, c10 FROM {}, \
                 (SELECT coalesce(max(sequence), 0) AS last FROM {SCHEMA}.partitions WHERE {}) AS earlier",
                self.spelling.values(&columns.collect::<Vec<_>>(), &rows),
                self.about(table),
            ))];
        }
        let keys = list(records, |record| self.literal(&record.part.key));
        let delete =
            format!("DELETE FROM {SCHEMA}.partitions WHERE {} AND partition_key IN ({keys})", self.about(table));
        let insert = format!("INSERT INTO {SCHEMA}.partitions VALUES {rows}");
        replace.then_some(delete).into_iter().chain([insert]).map(Step::run).collect()
    }

    pub(crate) fn forget_parts(&self, table: &TableName) -> Step {
        Step::run(format!("DELETE FROM {SCHEMA}.partitions WHERE {}", self.about(table)))
    }

    /// The records follow the rows that they describe, unless they already have.
    pub(crate) fn copy_parts(&self, from: &TableName, to: &TableName) -> Step {
        let [schema, name] = self.state_key(to);
        Step::run(format!(
            "INSERT INTO {SCHEMA}.partitions SELECT {schema}, {name}, sequence, partition_key, data, watermark, signature, \
             executed_at, seconds, error, targets FROM {SCHEMA}.partitions \
             WHERE {} AND NOT EXISTS (SELECT 1 FROM {SCHEMA}.partitions WHERE {})",
            self.about(from),
            self.about(to)
        ))
    }
}
