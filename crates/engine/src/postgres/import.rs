//! Rows that reach the server through `COPY`.

use std::io::{Read, Seek, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use dripstone_model::{Dialect, TableName};

use super::connection::{CopySink, Exchange, Handling};
use super::session::PostgresSession;
use super::spelling::PostgresSpelling;
use super::{SQL, identifiers};
use crate::{Column, DataType, Error, ErrorKind, Family, Result, RowSink, Session, Spelling};

const CHUNK_BYTES: usize = 1 << 16;

/// Lets another thread stop the import that is under way.
#[derive(Default)]
pub(super) struct Import {
    stop_reading: Mutex<Option<Arc<dyn Fn() + Send + Sync>>>,
    interrupted: AtomicBool,
}

impl Import {
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
        self.stop_reading.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(|stop| stop());
    }

    pub fn run(&self, session: &mut PostgresSession, query: &str, table: &str) -> Result<String> {
        self.interrupted.store(false, Ordering::Relaxed);
        let mut source = session.shared.embedded()?;
        *self.stop_reading.lock().unwrap_or_else(PoisonError::into_inner) = Some(source.interrupter());
        let copied = self.copy(&mut source, session, query, table);
        *self.stop_reading.lock().unwrap_or_else(PoisonError::into_inner) = None;
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Error::cancelled());
        }
        copied.map(|()| format!("SELECT * FROM {table}"))
    }

    fn copy(&self, source: &mut dyn Session, session: &mut PostgresSession, query: &str, table: &str) -> Result<()> {
        let columns = source.describe(query)?;
        let (mut definitions, mut values) = (Vec::new(), Vec::new());
        for (index, column) in columns.iter().enumerate() {
            let (stored, value) = carry(source, &format!("#{}", index + 1), &column.data_type, &column.name)?;
            definitions.push(format!("{} {stored}", SQL.identifier(&column.name)));
            values.push(format!("{value} AS c{index}"));
        }
        let reading = format!("SELECT {} FROM (\n{query}\n)", values.join(", "));
        let mut produce = |send: CopySink| {
            let mut encoder =
                Encoder { columns: &columns, send, chunk: Vec::new(), interrupted: &self.interrupted, error: None };
            source.read(&reading, &mut encoder).map_err(|error| Error { position: None, ..error })?;
            encoder.flush();
            encoder.error.map_or(Ok(()), Err)
        };
        let create = format!("CREATE TEMPORARY TABLE {table} ({}) ON COMMIT DROP", definitions.join(", "));
        let exchange = Exchange { before: &[&create], subject: &format!("COPY {table} FROM STDIN"), after: &[] };
        session.run(&exchange, Handling::CopyIn(&mut produce)).map(drop)
    }
}

/// A new or rewritten table looks empty from an older snapshot, unless its rows are frozen as they are written.
/// Only `COPY` can do that, and only from a client, so the rows make a round trip through a file.
pub(super) fn load_frozen(
    session: &mut PostgresSession,
    table: &TableName,
    columns: &[Column],
    source: &str,
) -> Result<Option<u64>> {
    let table = SQL.table(table);
    let is_partitioned =
        format!("SELECT 1 FROM pg_partitioned_table WHERE partrelid = {}::regclass", SQL.literal(&table));
    if !session.query(&is_partitioned)?.is_empty() {
        return Ok(None);
    }
    let failed = |error: std::io::Error| Error::other(format!("cannot hold the rows in a temporary file: {error}"));
    let names = identifiers(&columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>());
    let (mut file, mut written) = (tempfile::tempfile().map_err(failed)?, Ok(()));
    let mut send = |chunk: &[u8]| {
        written = file.write_all(chunk);
        written.is_ok()
    };
    let interrupted = &AtomicBool::new(false);
    let mut encoder = Encoder { columns, send: &mut send, chunk: Vec::new(), interrupted, error: None };
    session.read(&format!("SELECT {names} FROM {source}"), &mut encoder)?;
    encoder.flush();
    written.and_then(|()| file.rewind()).map_err(failed)?;

    let mut produce = |send: CopySink| {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match file.read(&mut chunk).map_err(failed)? {
                0 => return Ok(()),
                length if send(&chunk[..length]) => {}
                _ => return Err(Error::cancelled()),
            }
        }
    };
    let (truncate, copy) = (format!("TRUNCATE ONLY {table}"), format!("COPY {table} ({names}) FROM STDIN (FREEZE)"));
    let reply =
        session.run(&Exchange { before: &[&truncate], subject: &copy, after: &[] }, Handling::CopyIn(&mut produce))?;
    Ok(Some(reply.count()))
}

/// The PostgreSQL type for a DuckDB value, and a DuckDB expression whose text that type reads as the same value.
fn carry(source: &mut dyn Session, value: &str, from: &DataType, column: &str) -> Result<(String, String)> {
    let as_is = |stored: &str| (stored.to_owned(), value.to_owned());
    let in_microseconds = |stored: &str| {
        let complaint = format!("column `{column}` has nanoseconds, which PostgreSQL would round: ");
        let is_finer = format!(r"regexp_matches(CAST({value} AS VARCHAR), '\.\d{{6}}\d*[1-9]')");
        let refuse = format!("error({} || CAST({value} AS VARCHAR))", Dialect::DuckDb.literal(&complaint));
        (stored.to_owned(), format!("CASE WHEN {is_finer} THEN {refuse} ELSE {value} END"))
    };
    Ok(match from.sql.as_str() {
        "TIMESTAMP_NS" => in_microseconds("timestamp"),
        "TIMESTAMPTZ_NS" => in_microseconds("timestamptz"),
        "TIME_NS" => in_microseconds("time"),
        "TIME" | "TIME WITH TIME ZONE" | "INTERVAL" | "UUID" => as_is(&from.sql),
        "BIGNUM" => as_is("numeric"),
        "BIT" => as_is("bit varying"),
        "BLOB" => ("bytea".to_owned(), format!(r"'\x' || hex({value})")),
        "VARIANT" => ("jsonb".to_owned(), format!("CAST({value} AS JSON)")),
        _ if from.family == Family::Nested => carry_nested(source, value, from, column)?,
        _ => as_is(&PostgresSpelling.type_of(from.family).map_or_else(|| "text".to_owned(), |stored| stored.sql)),
    })
}

/// Only flat lists become arrays: PostgreSQL's arrays of arrays cannot be ragged.
fn carry_nested(source: &mut dyn Session, value: &str, from: &DataType, column: &str) -> Result<(String, String)> {
    let element = match from.sql.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        Some((element, _)) => source.describe(&format!("SELECT CAST(NULL AS {element})"))?.pop().map(|c| c.data_type),
        None => None,
    };
    let Some(element) = element.filter(|element| element.family != Family::Nested) else {
        return Ok(("jsonb".to_owned(), format!("to_json({value})")));
    };
    let (stored, item) = carry(source, "item", &element, column)?;
    let quoted = format!(r#"'"' || replace(replace(CAST({item} AS VARCHAR), '\', '\\'), '"', '\"') || '"'"#);
    let items = format!("list_transform({value}, lambda item: coalesce({quoted}, 'NULL'))");
    Ok((format!("{stored}[]"), format!("'{{' || array_to_string({items}, ',') || '}}'")))
}

/// Writes rows in the text format of `COPY`.
struct Encoder<'a> {
    columns: &'a [Column],
    send: CopySink<'a>,
    chunk: Vec<u8>,
    interrupted: &'a AtomicBool,
    error: Option<Error>,
}

impl Encoder<'_> {
    fn flush(&mut self) -> bool {
        if self.error.is_none() && (self.interrupted.load(Ordering::Relaxed) || !(self.send)(&self.chunk)) {
            self.error = Some(Error::cancelled());
        }
        self.chunk.clear();
        self.error.is_none()
    }
}

impl RowSink for Encoder<'_> {
    fn columns(&mut self, _: &[Column]) -> bool {
        true
    }

    fn row(&mut self, row: &[Option<&str>]) -> bool {
        for (index, cell) in row.iter().enumerate() {
            if index > 0 {
                self.chunk.push(b'\t');
            }
            let Some(cell) = cell else {
                self.chunk.extend_from_slice(br"\N");
                continue;
            };
            for byte in cell.bytes() {
                match byte {
                    b'\\' => self.chunk.extend_from_slice(br"\\"),
                    b'\t' => self.chunk.extend_from_slice(br"\t"),
                    b'\n' => self.chunk.extend_from_slice(br"\n"),
                    b'\r' => self.chunk.extend_from_slice(br"\r"),
                    0 => {
                        let column = &self.columns[index].name;
                        let message = format!("column `{column}` holds a NUL character, which PostgreSQL cannot store");
                        self.error = Some(Error::new(ErrorKind::Data, message));
                        return false;
                    }
                    other => self.chunk.push(other),
                }
            }
        }
        self.chunk.push(b'\n');
        self.chunk.len() < CHUNK_BYTES || self.flush()
    }
}
