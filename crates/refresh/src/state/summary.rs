//! What the state says of every table at once.

use std::collections::HashMap;

use dripstone_engine::{Result, Row, Session};
use dripstone_model::{Model, TableName};
use jiff::Timestamp;

use super::log::NEWEST_FIRST;
use super::{PartRecord, PastRun, cell, instant, own_table};
use crate::plan::Planner;

fn by_table<T>(rows: Vec<Row>, value: impl Fn(&[Option<String>]) -> T) -> HashMap<TableName, T> {
    rows.iter()
        .map(|row| (TableName::new(cell::<String>(&row[0]), cell::<String>(&row[1])), value(&row[2..])))
        .collect()
}

impl PastRun {
    /// Each with the start of the last that wrote rows.
    pub(crate) fn newest_of_each(
        session: &mut dyn Session,
        planner: &Planner,
    ) -> Result<HashMap<TableName, (Self, Option<Timestamp>)>> {
        let rows = session.query(&format!(
            "SELECT table_schema, table_name, {}, {} FROM (SELECT r.*, \
             max(CASE WHEN inserted + updated + deleted > 0 THEN started_at END) OVER \
             (PARTITION BY table_schema, table_name) AS written_at, row_number() OVER \
             (PARTITION BY table_schema, table_name ORDER BY {NEWEST_FIRST}) AS place FROM {} AS r) AS r \
             WHERE place = 1",
            planner.text("written_at"),
            Self::columns(planner),
            planner.runs()
        ))?;
        Ok(by_table(rows, |row| (Self::from_row(&row[1..]), row[0].is_some().then(|| instant(&row[0])))))
    }
}

impl PartRecord {
    pub(crate) fn failures_of_each(session: &mut dyn Session, planner: &Planner) -> Result<HashMap<TableName, u64>> {
        let rows = session.query(&format!(
            "SELECT table_schema, table_name, count(*) FROM {} AS p WHERE error IS NOT NULL GROUP BY 1, 2",
            planner.parts()
        ))?;
        Ok(by_table(rows, |row| cell(&row[0])))
    }
}

impl Planner {
    /// Where a model that comes in partitions is rebuilt.
    pub(crate) fn draft(&self, model: &Model) -> TableName {
        own_table(&self.own_name("draft", &model.table, 0))
    }
}
