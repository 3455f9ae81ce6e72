//! The table `kept`: copies of tables that were replaced while they held history.

use dripstone_engine::{Result, Row, Session};
use dripstone_model::TableName;
use jiff::{SignedDuration, Timestamp};

use super::{Record, SCHEMA, State, cell, own_table};
use crate::plan::{Planner, Step};

#[derive(Debug, Clone)]
pub struct Kept {
    pub table: TableName,
    /// The copy.
    pub copy: TableName,
    pub rows: u64,
    pub kept_at: Timestamp,
    pub expires_at: Timestamp,
    /// `None` if Dripstone had not written the table.
    pub(crate) state: Option<State>,
}

impl Kept {
    /// The copies of a table, newest first.
    pub(crate) fn of(session: &mut dyn Session, planner: &Planner, table: &TableName) -> Result<Vec<Self>> {
        Self::read(session, &planner.about(table))
    }

    pub(crate) fn all(session: &mut dyn Session) -> Result<Vec<Self>> {
        Self::read(session, "TRUE")
    }

    /// A fixed clock is compared with the clock of the run that kept the table. Otherwise a backfill dated last year
    /// would keep a copy that the next ordinary run found long expired.
    pub(crate) fn expired(
        session: &mut dyn Session,
        planner: &Planner,
        fixed_clock: Option<Timestamp>,
    ) -> Result<Vec<Self>> {
        let column = if fixed_clock.is_some() { "expires_by_clock" } else { "expires_at" };
        Self::read(session, &format!("{column} <= {}", planner.instant(fixed_clock.unwrap_or_else(Timestamp::now))))
    }

    fn read(session: &mut dyn Session, condition: &str) -> Result<Vec<Self>> {
        let rows = session.query(&format!(
            "SELECT table_schema, table_name, kept_as, row_count, CAST(kept_at AS VARCHAR), CAST(expires_at AS VARCHAR), \
             state FROM {SCHEMA}.kept WHERE {condition} ORDER BY sequence DESC"
        ))?;
        let kept = |row: &Row| {
            Ok(Self {
                table: TableName::new(cell::<String>(&row[0]), cell::<String>(&row[1])),
                copy: own_table(&cell::<String>(&row[2])),
                rows: cell(&row[3]),
                kept_at: cell(&row[4]),
                expires_at: cell(&row[5]),
                state: row[6].as_deref().map(State::decode).transpose()?,
            })
        };
        rows.iter().map(kept).collect()
    }
}

impl Planner {
    pub(crate) fn keep(
        &self,
        table: &TableName,
        record: &Record,
        now: Timestamp,
        clock: Timestamp,
        span: SignedDuration,
    ) -> Vec<Step> {
        let name = self.own_name("kept", table, record.sequence);
        let (copy, [schema, table_name]) = (self.table(&own_table(&name)), self.state_key(table));
        let expiry = |from: Timestamp| self.instant(from.checked_add(span).unwrap_or(Timestamp::MAX));
        let state = record.state.as_ref().map_or("NULL".to_owned(), |state| self.literal(&state.encode()));
        let entry = format!(
            "INSERT INTO {SCHEMA}.kept SELECT {schema}, {table_name}, {}, {}, count(*), {}, {}, {}, {state} FROM {copy}",
            record.sequence,
            self.literal(&name),
            self.instant(now),
            expiry(now),
            expiry(clock),
        );
        let create = format!("CREATE TABLE {copy} AS SELECT * FROM {}", self.table(table));
        let statements =
            [Some(create), self.spelling.make_private(&own_table(&name)), Some(entry)].into_iter().flatten();
        let parts =
            record.state.as_ref().filter(|state| state.partitioned).map(|_| self.move_parts(table, &own_table(&name)));
        statements.map(Step::run).chain(parts).collect()
    }

    pub(crate) fn unlist(&self, kept: &Kept) -> Step {
        Step::run(format!("DELETE FROM {SCHEMA}.kept WHERE kept_as = {}", self.literal(&kept.copy.name)))
    }

    pub(crate) fn drop_own(&self, table: &TableName) -> Step {
        Step::run(format!("DROP TABLE IF EXISTS {}", self.table(table)))
    }

    pub(crate) fn drop_tombstones(&self, state: Option<&State>) -> Option<Step> {
        Some(self.drop_own(&own_table(&state?.tombstones.as_ref()?.name)))
    }

    /// Drops what described the rows of a table that is gone.
    pub(crate) fn forget(&self, table: &TableName, state: Option<&State>) -> Vec<Step> {
        let parts = state.filter(|state| state.partitioned).map(|_| self.forget_parts(table));
        self.drop_tombstones(state).into_iter().chain(parts).collect()
    }
}
