use std::sync::Arc;

use dripstone_model::TableName;

use super::library::Connection;
use super::spelling::data_type;
use super::turns::{Turn, Turns};
use crate::{Attachment, Column, DependentView, Readable, Relation, Result, Row, RowSink, Session, Waiting};

pub(crate) struct DuckDbSession {
    connection: Connection,
    turns: Arc<Turns>,
    turn: Option<Turn>,
    pub(super) may_have_triggers: bool,
}

impl DuckDbSession {
    pub(super) fn new(connection: Connection, turns: Arc<Turns>, may_have_triggers: bool) -> Self {
        Self { connection, turns, turn: None, may_have_triggers }
    }

    fn end(&mut self, statement: &str) -> Result<()> {
        let ended = self.connection.run(statement);
        self.turn = None;
        ended.map(drop)
    }

    /// Runs `sql` inside a longer statement, so that an error still points into `sql`.
    fn query_within(&mut self, before: &str, sql: &str) -> Result<Vec<Row>> {
        self.query(&format!("{before}{sql}")).map_err(|error| error.within(before))
    }
}

impl Session for DuckDbSession {
    fn begin(&mut self, tables: &[TableName], waiting: Waiting) -> Result<()> {
        self.turn = Some(self.turns.take(tables, waiting)?);
        self.connection.run("BEGIN").map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.end("ROLLBACK")
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        let mut outcome = self.connection.run(sql)?;
        let counted = if outcome.is_answer() { Vec::new() } else { outcome.rows() };
        Ok(counted.first().and_then(|row| text(row, 0).parse().ok()).unwrap_or(0))
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.connection.run(sql)?.rows())
    }

    fn attempt(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.query(sql)
    }

    fn read(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<()> {
        // Only DuckDB knows how it writes each type as text, but only a query can be wrapped in a cast.
        const CAST_ALL: &str = "SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (\n";
        if let Ok(columns) = self.describe(&format!("FROM (\n{sql}\n)")) {
            if sink.columns(&columns) {
                let streamed = self.connection.stream(&format!("{CAST_ALL}{sql}\n)"), &mut |row| sink.row(row));
                streamed.map_err(|error| error.within(CAST_ALL))?;
            }
            return Ok(());
        }
        let mut outcome = self.connection.run(sql)?;
        let columns: Vec<_> = outcome.names().iter().map(|name| Column::new(name, data_type("VARCHAR"))).collect();
        if outcome.is_answer() && sink.columns(&columns) {
            _ = outcome.rows().iter().all(|row| sink.row(&row.iter().map(Option::as_deref).collect::<Vec<_>>()));
        }
        Ok(())
    }

    fn describe(&mut self, query: &str) -> Result<Vec<Column>> {
        let column = |row: Row| Column::new(text(&row, 0), data_type(text(&row, 1)));
        Ok(self.query_within("DESCRIBE\n", query)?.into_iter().map(column).collect())
    }

    fn schemas(&mut self) -> Result<Vec<String>> {
        let rows = self.query("SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()")?;
        Ok(rows.into_iter().flatten().flatten().collect())
    }

    fn inspect(&mut self, table: &TableName) -> Result<Option<Relation>> {
        super::catalog::inspect(self, table)
    }

    fn attachments(&mut self, table: &TableName) -> Result<Vec<Attachment>> {
        super::catalog::attachments(self, table)
    }

    fn dependent_views(&mut self, table: &TableName) -> Result<Vec<DependentView>> {
        super::catalog::dependent_views(self, table)
    }

    fn tables_read(&mut self, query: &str) -> Result<Vec<TableName>> {
        super::catalog::tables_read(self, query)
    }

    fn readable(&mut self, name: &TableName) -> Result<Option<(TableName, Readable)>> {
        super::tracking::readable(self, name)
    }

    fn import(&mut self, embedded_query: &str, _scratch: &str) -> Result<String> {
        Ok(embedded_query.to_owned())
    }

    fn interrupter(&self) -> Arc<dyn Fn() + Send + Sync> {
        Arc::new(self.connection.interrupter())
    }
}

pub(super) fn text(row: &Row, index: usize) -> &str {
    row[index].as_deref().unwrap_or_default()
}
