//! Moves a query's rows from any engine to where the embedded DuckDB can read them, in constant memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use dripstone_model::Dialect;

use crate::duckdb::DuckDbSpelling;
use crate::{Column, DataType, Error, Family, Result, RowSink, Session, Spelling};

const DUCKDB: Dialect = Dialect::DuckDb;
const WIDEST_DECIMAL: usize = 38;

/// A query for the embedded DuckDB that gives the rows of `query`, which are written to `file`.
pub fn to_embedded(session: &mut dyn Session, dialect: Dialect, query: &str, file: &Path) -> Result<String> {
    if dialect == DUCKDB {
        return from_duckdb(session, query, file);
    }
    if let Some(rows) = session.export(query, file)? {
        return Ok(rows);
    }
    let columns = session.describe(query)?;
    let mut elements = Vec::new();
    for column in &columns {
        let element = column
            .data_type
            .sql
            .strip_suffix("[]")
            .map(|name| session.describe(&format!("SELECT CAST(NULL AS {name})")));
        elements.push(element.transpose()?.and_then(|mut columns| columns.pop()).map(|column| column.data_type));
    }
    let as_text = |(at, column): (usize, &Column)| match &column.data_type {
        _ if elements[at].is_some() => format!("to_json(CAST(c{at} AS text[]))"),
        // Whatever the server's `bytea_output` is.
        DataType { sql, .. } if sql == "bytea" => format!("'0x' || encode(c{at}, 'hex')"),
        _ => format!("c{at}"),
    };
    let positions = (0..columns.len()).map(|at| format!("c{at}")).collect::<Vec<_>>();
    let values = columns.iter().enumerate().map(as_text).collect::<Vec<_>>().join(", ");
    let head = format!("SELECT {values} FROM (\n");

    let failed = |error: std::io::Error| Error::other(format!("cannot hold the rows in {}: {error}", file.display()));
    let out = BufWriter::with_capacity(1 << 16, File::create(file).map_err(failed)?);
    let digits =
        columns.iter().map(|column| (column.data_type.family == Family::Decimal(None)).then_some((1, 0))).collect();
    let mut spool = Spool { out, written: Ok(()), digits, longest: 0 };
    session
        .read(&format!("{head}{query}\n) AS q({})", positions.join(", ")), &mut spool)
        .map_err(|error| error.within(&head))?;
    spool.written.and_then(|()| spool.out.flush()).map_err(failed)?;

    let typed = |(at, column): (usize, &Column)| {
        let value = match (&elements[at], spool.digits[at]) {
            (Some(element), _) => {
                format!("list_transform(CAST(CAST(c{at} AS JSON) AS VARCHAR[]), lambda v: {})", parsed("v", element))
            }
            (_, Some((whole, scale))) if whole + scale <= WIDEST_DECIMAL => {
                format!("CAST(c{at} AS DECIMAL({WIDEST_DECIMAL}, {scale}))")
            }
            _ => {
                let (text, of) = (format!("c{at}"), &column.data_type);
                crate::trino::parsed(&text, of)
                    .filter(|_| dialect == Dialect::Trino)
                    .unwrap_or_else(|| parsed(&text, of))
            }
        };
        format!("{value} AS {}", DUCKDB.identifier(&column.name))
    };
    Ok(format!(
        "SELECT {} FROM read_csv({}, auto_detect = false, header = false, delim = ',', quote = '\"', escape = '\"', \
         new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false, max_line_size = {}, columns = {{{}, 'end': 'VARCHAR'}})",
        columns.iter().enumerate().map(typed).collect::<Vec<_>>().join(", "),
        DUCKDB.literal(&file.to_string_lossy()),
        (2 * spool.longest).max(2 << 20),
        positions.iter().map(|name| format!("'{name}': 'VARCHAR'")).collect::<Vec<_>>().join(", "),
    ))
}

/// The rows travel as text, since Parquet would round DuckDB's widest integers.
fn from_duckdb(session: &mut dyn Session, query: &str, file: &Path) -> Result<String> {
    let (columns, path) = (session.describe(query)?, DUCKDB.literal(&file.to_string_lossy()));
    let head = "COPY (SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (\n";
    session.execute(&format!("{head}{query}\n)) TO {path} (FORMAT parquet)")).map_err(|error| error.within(head))?;
    let typed = |(at, column): (usize, &Column)| {
        format!("CAST(#{} AS {}) AS {}", at + 1, column.data_type.sql, DUCKDB.identifier(&column.name))
    };
    let values = columns.iter().enumerate().map(typed).collect::<Vec<_>>().join(", ");
    Ok(format!("SELECT {values} FROM read_parquet({path})"))
}

/// Reads PostgreSQL's spelling of a value.
fn parsed(text: &str, of: &DataType) -> String {
    let text = match (of.family, of.sql.as_str()) {
        (_, "bytea") => return format!("unhex(substr({text}, 3))"),
        (_, "interval") => format!("replace({text}, '+', '')"),
        (Family::Date | Family::Timestamp { .. }, _) => {
            format!(
                r"CASE WHEN suffix({text}, ' BC') THEN regexp_replace({text}, '^(\S+)(.*) BC', '\1 (BC)\2') ELSE {text} END"
            )
        }
        _ => text.to_owned(),
    };
    format!("CAST({text} AS {})", embedded_type(of))
}

/// Text, for a type whose values DuckDB cannot all hold.
fn embedded_type(of: &DataType) -> String {
    let same = match (of.family, of.sql.as_str()) {
        (Family::Decimal(digits), _) if digits.is_none_or(|(precision, _)| usize::from(precision) > WIDEST_DECIMAL) => {
            None
        }
        (Family::Timestamp { zoned, .. }, _) => {
            DuckDbSpelling.type_of(Family::Timestamp { digits: 6, zoned }).map(|it| it.sql)
        }
        (_, "uuid" | "interval" | "time without time zone" | "time with time zone") => Some(of.sql.clone()),
        (family, _) => DuckDbSpelling.type_of(family).map(|it| it.sql),
    };
    same.unwrap_or_else(|| "VARCHAR".to_owned())
}

/// CSV in which every value is quoted and NULL is nothing. Each cell ends in a comma, so that no line is blank.
struct Spool {
    out: BufWriter<File>,
    written: std::io::Result<()>,
    /// For numbers of no stated size, the most digits seen before and after the point.
    digits: Vec<Option<(usize, usize)>>,
    longest: usize,
}

impl RowSink for Spool {
    fn columns(&mut self, _: &[Column]) -> bool {
        true
    }

    fn row(&mut self, row: &[Option<&str>]) -> bool {
        let mut line = String::new();
        for (cell, digits) in row.iter().zip(&mut self.digits) {
            if let Some(text) = cell {
                line.extend(["\"", &text.replace('"', "\"\""), "\""]);
                let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text, ""));
                let is_finite = text.ends_with(|c: char| c.is_ascii_digit());
                *digits =
                    digits.filter(|_| is_finite).map(|most| (most.0.max(whole.len()), most.1.max(fraction.len())));
            }
            line.push(',');
        }
        self.longest = self.longest.max(line.len());
        self.written = writeln!(self.out, "{line}");
        self.written.is_ok()
    }
}
