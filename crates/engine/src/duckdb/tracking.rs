//! DuckDB has no record of changes, so rows are told apart by their values.

use dripstone_model::{Dialect, TableName, tokens};

use super::session::{DuckDbSession, text};
use super::spelling::DuckDbSpelling;
use crate::{Column, Family, Readable, RelationKind, Result, Session, Spelling, Stored, Tracking};

const SQL: Dialect = Dialect::DuckDb;
const PIECE_BITS: u32 = 13;

impl Tracking for DuckDbSpelling {
    fn row_address(&self) -> &'static [&'static str] {
        &["rowid"]
    }

    /// The outer hash keeps values that swap rows from cancelling out in a sum.
    fn row_hash(&self, alias: &str, columns: &[Column]) -> String {
        let value = |column: &Column| {
            let value = format!("{alias}.{}", SQL.identifier(&column.name));
            match column.data_type.family {
                _ if column.data_type.sql.contains("UNION(") => format!("CAST(to_json({value}) AS VARCHAR)"),
                // An empty list hashes as NULL does.
                Family::Nested => format!("CAST({value} AS VARCHAR)"),
                // The two halves of such a number cancel out in its hash, so that -1 has the hash of 0.
                Family::Integer { bits: 128, .. } | Family::Decimal(Some((19.., _))) => {
                    format!("{value}, CAST({value} AS DOUBLE)")
                }
                _ => self.exact(&value, &column.data_type),
            }
        };
        format!("hash(hash(1, {}))", columns.iter().map(value).collect::<Vec<_>>().join(", "))
    }

    fn hashes_values(&self) -> bool {
        true
    }

    fn piece(&self, alias: &str) -> String {
        format!("({alias}.rowid >> {PIECE_BITS})")
    }

    fn within_pieces(&self, alias: &str, first: u64, last: u64) -> String {
        format!("{alias}.rowid >= {} AND {alias}.rowid < {}", first << PIECE_BITS, (last + 1) << PIECE_BITS)
    }

    fn row_costs(&self, columns: &[Column]) -> (u64, u64) {
        let weight = |column: &Column| match column.data_type.family {
            Family::Nested => 20,
            Family::Text(_) | Family::Json => 4,
            _ => 1,
        };
        let weight: u64 = columns.iter().map(weight).sum();
        (2 * weight, 15 * weight)
    }

    fn users_functions(&self) -> &'static str {
        "SELECT DISTINCT lower(function_name) FROM duckdb_functions() WHERE NOT internal \
         UNION SELECT '::' || lower(type_name) FROM duckdb_types() WHERE NOT internal"
    }
}

/// No description of a column shows its collation, but comparing a text that takes it on does.
fn collations(session: &mut DuckDbSession, table: &TableName, columns: &[Column]) -> Result<String> {
    let texts = columns.iter().filter(|column| matches!(column.data_type.family, Family::Text(_)));
    let compare = |it: &Column| {
        ["= 'éa'", "= 'Ea'", "< 'f'"].map(|test| format!("coalesce(_t.{}, 'Éa') {test}", SQL.identifier(&it.name)))
    };
    let tests: Vec<_> = texts.flat_map(compare).collect();
    if tests.is_empty() {
        return Ok(String::new());
    }
    let none = format!("SELECT * FROM {} WHERE FALSE", SQL.table(table));
    Ok(format!(
        "{:?}",
        session.query(&format!("SELECT {} FROM (SELECT 1) LEFT JOIN ({none}) AS _t ON TRUE", tests.join(", ")))?
    ))
}

pub(super) fn readable(session: &mut DuckDbSession, name: &TableName) -> Result<Option<(TableName, Readable)>> {
    let is_current = |session: &mut DuckDbSession, database: &str| -> Result<bool> {
        Ok(text(&session.query("SELECT current_database()")?[0], 0).eq_ignore_ascii_case(database))
    };
    let table = TableName::new(name.schema.as_deref().unwrap_or("main"), &name.name);
    if let Some(database) = &name.database
        && !is_current(session, database)?
    {
        return Ok(Some((name.clone(), Readable::Opaque("is in another database"))));
    }
    let Some(relation) = session.inspect(&table)? else { return Ok(None) };
    if relation.kind == RelationKind::Table {
        let is_computed =
            |it: &Column| it.generated == crate::Generated::Always || it.name.eq_ignore_ascii_case("rowid");
        let readable = match relation.columns.iter().any(is_computed) {
            true => Readable::Opaque("has a generated column, or one named rowid"),
            false => {
                let (identity, columns) = (collations(session, &table, &relation.columns)?, relation.columns);
                Readable::Table(Stored { columns, identity, rows: None, can_watch: false, can_hold: true })
            }
        };
        return Ok(Some((table, readable)));
    }
    let about = super::catalog::about(&table, "view_name");
    let rows = session.query(&format!("SELECT sql FROM duckdb_views() WHERE NOT internal AND {about}"))?;
    let view = rows.first().and_then(|row| {
        // `CREATE VIEW name [(columns)] AS query`, with any name that is a keyword in quotes.
        let (statement, tokens) = (text(row, 0), tokens::scan(text(row, 0), SQL)?);
        let at = tokens.iter().position(|(_, range)| statement[range.clone()].eq_ignore_ascii_case("as"))?;
        let is_renamed = tokens.get(at.checked_sub(1)?)?.0 == tokens::Token::RParen;
        let columns = relation.columns.iter().filter(|_| is_renamed).map(|column| column.name.clone()).collect();
        Some(Readable::View { query: statement[tokens[at].1.end..].to_owned(), columns })
    });
    Ok(Some((table, view.unwrap_or(Readable::Opaque("is a view of the system or of another database")))))
}
