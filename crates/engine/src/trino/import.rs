//! Rows that reach Trino inside statements, the protocol's only way in. Each holds many rows as one JSON text,
//! which Trino reads far faster than it plans a long `VALUES`.

use dripstone_model::Dialect;

use super::shape::Shape;
use super::{SQL, types};
use crate::{Column, DataType, Error, ErrorKind, Family, Result, RowSink, Session, duckdb};

/// Trino's default limit on a statement is a million characters.
const CHUNK_BYTES: usize = 900_000;

/// How one column travels.
struct Carrier {
    stored: String,
    /// For DuckDB, giving text.
    sent: String,
    /// For Trino, reading that text.
    received: String,
}

fn stored_type(duckdb_type: &str) -> String {
    match duckdb_type {
        "BLOB" => "varbinary".to_owned(),
        "UUID" => "uuid".to_owned(),
        "TIME" => "time(6)".to_owned(),
        other => types::type_of(duckdb::data_type(other).family).map_or("varchar".to_owned(), |stored| stored.sql),
    }
}

fn carrier(at: usize, column: &Column) -> Result<Carrier> {
    let (value, cell, shape) = (format!("#{}", at + 1), format!("r[{}]", at + 1), Shape::parse(&column.data_type.sql));
    let stored = shape.spell(SQL, &mut stored_type);
    let is_fine = |sql: &str| matches!(duckdb::data_type(sql).family, Family::Timestamp { digits: 7.., .. });
    let (sent, received) = match &shape {
        Shape::Plain(sql) if sql == "BLOB" => (format!("hex({value})"), format!("from_hex({cell})")),
        Shape::Plain(sql) if is_fine(sql) => {
            let (fine, stored) = (types::data_type("timestamp(9)"), DataType::new(&stored, column.data_type.family));
            (
                value,
                crate::conversion::convert(
                    &super::TrinoSpelling,
                    &format!("CAST({cell} AS {})", fine.sql),
                    &fine,
                    &stored,
                ),
            )
        }
        Shape::Plain(_) => (value, format!("CAST({cell} AS {stored})")),
        _ if shape.has(&|sql| sql == "BLOB" || is_fine(sql)) => {
            let message =
                format!("column `{}` has bytes or nanoseconds inside it, which cannot be sent to Trino", column.name);
            return Err(Error::new(ErrorKind::Data, message));
        }
        // Numbers in JSON would be read as doubles. Its keys are looked up in lower case, and NULL if not found.
        _ => {
            let texts = |dialect| shape.spell(dialect, &mut |_| "varchar".to_owned());
            (
                format!("to_json(CAST({value} AS {}))", texts(Dialect::DuckDb)),
                format!("CAST(CAST(json_parse({cell}) AS {}) AS {stored})", texts(SQL).to_lowercase()),
            )
        }
    };
    Ok(Carrier { stored, sent: format!("CAST({sent} AS VARCHAR) AS c{at}"), received })
}

/// Creates `table` with the rows of a query for `source`.
pub(super) fn copy(
    source: &mut dyn Session,
    query: &str,
    table: &str,
    execute: &mut dyn FnMut(&str) -> Result<u64>,
) -> Result<()> {
    let columns = source.describe(query)?;
    let carriers = columns.iter().enumerate().map(|(at, column)| carrier(at, column)).collect::<Result<Vec<_>>>()?;
    let list = |part: &dyn Fn((&Carrier, &Column)) -> String| {
        carriers.iter().zip(&columns).map(part).collect::<Vec<_>>().join(", ")
    };
    execute(&format!(
        "CREATE TABLE {table} ({})",
        list(&|(it, column)| format!("{} {}", SQL.identifier(&column.name), it.stored))
    ))?;

    let head =
        format!("INSERT INTO {table} SELECT {} FROM UNNEST(CAST(json_parse('[", list(&|(it, _)| it.received.clone()));
    let mut sender = Sender { execute, head, rows: String::new(), sent: Ok(()) };
    let read = source.read(&format!("SELECT {} FROM (\n{query}\n)", list(&|(it, _)| it.sent.clone())), &mut sender);
    sender.sent = sender.sent.and(read);
    sender.flush();
    sender.sent.map_err(|error| Error { position: None, ..error })
}

struct Sender<'a> {
    execute: &'a mut dyn FnMut(&str) -> Result<u64>,
    head: String,
    rows: String,
    sent: Result<()>,
}

impl Sender<'_> {
    fn flush(&mut self) {
        if let (Some(rows), Ok(())) = (std::mem::take(&mut self.rows).strip_suffix(','), &self.sent) {
            self.sent = (self.execute)(&format!("{}{rows}]') AS array(array(varchar)))) AS u(r)", self.head)).map(drop);
        }
    }
}

impl RowSink for Sender<'_> {
    fn columns(&mut self, _: &[Column]) -> bool {
        true
    }

    fn row(&mut self, row: &[Option<&str>]) -> bool {
        let row = serde_json::to_string(row).unwrap_or_default().replace('\'', "''");
        if self.head.len() + self.rows.len() + row.len() > CHUNK_BYTES {
            self.flush();
        }
        self.rows.extend([row.as_str(), ","]);
        self.sent.is_ok()
    }
}
