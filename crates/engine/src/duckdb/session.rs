use std::sync::Arc;

use dripstone_model::TableName;
use duckdb::Connection;
use duckdb::arrow::array::RecordBatch;
use duckdb::arrow::util::display::{ArrayFormatter, FormatOptions};

use super::spelling::data_type;
use super::turns::{Turn, Turns};
use crate::{Attachment, Column, DependentView, Error, ErrorKind, Relation, Result, Row, RowSink, Session, Waiting};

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
        let ended = self.connection.execute_batch(statement);
        self.turn = None;
        Ok(ended?)
    }

    /// Runs `sql` inside a longer statement, so that an error still points into `sql`.
    fn query_within(&mut self, before: &str, sql: &str) -> Result<Vec<Row>> {
        self.query(&format!("{before}{sql}")).map_err(|error| shifted(error, before))
    }

    /// Gives `each` the rows as they come, until it returns `false`.
    fn stream(&self, sql: &str, each: &mut dyn FnMut(&[Option<&str>]) -> bool) -> Result<()> {
        let mut statement = self.connection.prepare(sql)?;
        drop(statement.stream_arrow([])?);
        while let Some(chunk) = statement.step()? {
            if !each_row(&RecordBatch::from(chunk), each)? {
                break;
            }
        }
        Ok(())
    }
}

impl Session for DuckDbSession {
    fn begin(&mut self, tables: &[TableName], waiting: Waiting) -> Result<()> {
        self.turn = Some(self.turns.take(tables, waiting)?);
        Ok(self.connection.execute_batch("BEGIN")?)
    }

    fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.end("ROLLBACK")
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        let mut statement = self.connection.prepare(sql)?;
        let changed = statement.execute([])? as u64;
        if changed > 0 || !sql.starts_with("CREATE") {
            return Ok(changed);
        }
        // `CREATE TABLE … AS` gives its count as a result instead.
        let count = statement.raw_query().next()?.and_then(|row| row.get(0).ok());
        Ok(count.unwrap_or(0))
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut statement = self.connection.prepare(sql)?;
        statement.execute([])?;
        let mut rows = Vec::new();
        while let Some(chunk) = statement.step()? {
            each_row(&RecordBatch::from(chunk), &mut |row| {
                rows.push(row.iter().map(|cell| cell.map(str::to_owned)).collect());
                true
            })?;
        }
        Ok(rows)
    }

    fn attempt(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.query(sql)
    }

    fn read(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<()> {
        // Only DuckDB knows how it writes each type as text, but only a query can be wrapped in a cast.
        const CAST_ALL: &str = "SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (\n";
        if let Ok(columns) = self.describe(&format!("FROM (\n{sql}\n)")) {
            if sink.columns(&columns) {
                let streamed = self.stream(&format!("{CAST_ALL}{sql}\n)"), &mut |row| sink.row(row));
                streamed.map_err(|error| shifted(error, CAST_ALL))?;
            }
            return Ok(());
        }
        let mut statement = self.connection.prepare(sql)?;
        statement.execute([])?;
        let names = statement.column_names();
        let columns: Vec<_> = names.iter().map(|name| Column::new(name, data_type("VARCHAR"))).collect();
        let mut wanted =
            !matches!(&names[..], [only] if only == "Count" || only == "Success") && sink.columns(&columns);
        while wanted && let Some(chunk) = statement.step()? {
            wanted = each_row(&RecordBatch::from(chunk), &mut |row| sink.row(row))?;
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

    fn import(&mut self, embedded_query: &str, _scratch: &str) -> Result<String> {
        Ok(embedded_query.to_owned())
    }

    fn interrupter(&self) -> Arc<dyn Fn() + Send + Sync> {
        let handle = self.connection.interrupt_handle();
        Arc::new(move || handle.interrupt())
    }
}

pub(super) fn text(row: &Row, index: usize) -> &str {
    row[index].as_deref().unwrap_or_default()
}

fn shifted(error: Error, before: &str) -> Error {
    Error { position: error.position.and_then(|position| position.checked_sub(before.len())), ..error }
}

fn each_row(batch: &RecordBatch, each: &mut dyn FnMut(&[Option<&str>]) -> bool) -> Result<bool> {
    let unprintable = |error| Error::other(format!("cannot print the result: {error}"));
    let options = FormatOptions::default();
    let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let formatters = formatters.collect::<std::result::Result<Vec<_>, _>>().map_err(unprintable)?;
    let nulls: Vec<_> = batch.columns().iter().map(|column| column.logical_nulls()).collect();
    let mut cells = vec![String::new(); formatters.len()];
    for index in 0..batch.num_rows() {
        for (cell, formatter) in cells.iter_mut().zip(&formatters) {
            cell.clear();
            formatter.value(index).write(cell).map_err(unprintable)?;
        }
        let present = nulls.iter().map(|nulls| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)));
        let row: Vec<_> = cells.iter().zip(present).map(|(cell, present)| present.then_some(cell.as_str())).collect();
        if !each(&row) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl From<duckdb::Error> for Error {
    fn from(error: duckdb::Error) -> Self {
        let whole = error.to_string();
        let details: serde_json::Value =
            whole.find("{\"").and_then(|start| serde_json::from_str(&whole[start..]).ok()).unwrap_or_default();
        let message = details["exception_message"].as_str().unwrap_or(&whole);
        let kind = match details["exception_type"].as_str().unwrap_or_default() {
            _ if message.to_lowercase().contains("write-write conflict") || message.starts_with("Conflict on") => {
                ErrorKind::Conflict
            }
            "Parser" | "Binder" | "Catalog" => ErrorKind::Statement,
            "Conversion" | "Out of Range" => ErrorKind::Data,
            "INTERRUPT" => ErrorKind::Cancelled,
            _ => ErrorKind::Other,
        };
        let position = details["position"].as_str().and_then(|position| position.parse().ok());
        Self { position, ..Self::new(kind, message.trim()) }
    }
}
