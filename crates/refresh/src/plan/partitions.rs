//! The partitions strategy.

use dripstone_engine::{Column, DataType, Family, Row};
use dripstone_model::{Sql, TableName};

use super::atomic::Doomed;
use super::columns::position;
use super::keys::Keys;
use super::parts::PART_COLUMN;
use super::{Batch, Effect, Planner, Step, all, list};

/// The user's expressions, which name columns without a table. A bare column is found as any option's is.
pub(crate) struct Partitions(Vec<String>);

impl Partitions {
    pub(crate) fn new(planner: &Planner, expressions: &[String], columns: &[Column]) -> Self {
        let spell = |expression: &String| match position(columns, expression.trim()) {
            Some(at) => planner.id(&columns[at].name),
            None => format!("({expression})"),
        };
        Self(expressions.iter().map(spell).collect())
    }

    pub(crate) fn spelt(&self) -> String {
        self.0.join(", ")
    }

    /// The partitions that `table` has rows in.
    pub(crate) fn of(&self, table: &str) -> Sql {
        let values = list(self.0.iter().enumerate(), |(at, expression)| format!("{expression} AS _dripstone_{at}"));
        Sql::new(format!("SELECT DISTINCT {values} FROM {table}"), None)
    }

    /// The rows of `found` as text, to remember.
    pub(crate) fn as_text(&self, planner: &Planner, found: &str) -> String {
        format!("SELECT {} FROM {found}", list(0..self.0.len(), |at| planner.text(&format!("_dripstone_{at}"))))
    }

    /// Adds remembered partitions to `found`, so that they are emptied if the batch has nothing for them.
    pub(crate) fn add(planner: &Planner, found: &str, columns: &[Column], targets: &[&Row]) -> Option<Step> {
        let value = |(cell, column): (&Option<String>, &Column)| {
            format!(
                "CAST({} AS {})",
                cell.as_deref().map_or("NULL".to_owned(), |text| planner.literal(text)),
                column.data_type.sql
            )
        };
        let rows = list(targets.iter().filter(|row| row.len() == columns.len()), |row| {
            format!("({})", list(row.iter().zip(columns), value))
        });
        (!rows.is_empty()).then(|| Step::run(format!("INSERT INTO {found} VALUES {rows}")))
    }

    /// `found` holds the batch's partitions, and `keys` is its survey.
    pub(crate) fn replace(
        &self,
        planner: &Planner,
        table: &TableName,
        batch: &Batch,
        found: &str,
        keys: &Keys,
    ) -> Vec<Step> {
        if !planner.capabilities.transactions {
            let doomed = Doomed {
                keys: self.0.iter().zip(&keys.columns).map(|(sql, column)| (sql.as_str(), &column.data_type)).collect(),
                values: keys.columns.iter().map(|column| planner.id(&column.name)).collect(),
                from: found.to_owned(),
                filter: Some(all(planner.bounds(keys, |at, _| self.0[at].clone()))),
            };
            let source = format!("{} AS _s", batch.table);
            return vec![planner.replace_rows(&planner.table(table), &doomed, &batch.columns, &source)];
        }
        let same = planner.same_key_as(keys, |at, column| planner.spelling.key(&self.0[at], &column.data_type));
        let bounds =
            planner.bounds(keys, |at, _| self.0[at].clone()).into_iter().filter(|_| planner.capabilities.bills_reads);
        let replaced =
            bounds.chain(keys.filter.clone()).chain([format!("EXISTS (SELECT 1 FROM {found} AS _s WHERE {same})")]);
        let delete = format!("DELETE FROM {} AS _t WHERE {}", planner.table(table), all(replaced));
        vec![Step::counted(delete, Effect::Deletes), planner.fill(table, batch.clone(), false)]
    }
}

impl Planner {
    /// Puts the batch in place of the rows that these partitions of a model's input gave last time.
    pub(crate) fn replace_parts(&self, table: &TableName, batch: &Batch, keys: &[&str]) -> Vec<Step> {
        let (name, insert) = (self.table(table), self.fill(table, batch.clone(), false));
        let is_old = format!("{PART_COLUMN} IN ({})", list(keys, |key| self.literal(key)));
        if keys.is_empty() {
            return vec![insert];
        }
        if self.capabilities.transactions {
            return vec![Step::counted(format!("DELETE FROM {name} AS _t WHERE {is_old}"), Effect::Deletes), insert];
        }
        let text = DataType::new(self.type_of(Family::Text(None)), Family::Text(None));
        let (values, from) = (vec![PART_COLUMN.to_owned()], format!("{name} WHERE {is_old}"));
        let doomed = Doomed { keys: vec![(PART_COLUMN, &text)], values, from, filter: Some(is_old) };
        vec![self.replace_rows(&name, &doomed, &batch.columns, &format!("{} AS _s", batch.table))]
    }
}
