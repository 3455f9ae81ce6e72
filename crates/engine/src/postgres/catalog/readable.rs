use dripstone_model::TableName;

use super::super::session::PostgresSession;
use super::super::text;
use super::{CATALOG_SETTINGS, choose};
use crate::{Readable, Result, Session, Stored};

pub(in super::super) fn readable(
    session: &mut PostgresSession,
    name: &TableName,
) -> Result<Option<(TableName, Readable)>> {
    let rows = session.look(&[&choose(name), CATALOG_SETTINGS], include_str!("readable.sql"))?;
    let Some(row) = rows.first() else { return Ok(None) };
    let table = TableName::new(text(row, 0), text(row, 1));
    let readable = match (text(row, 2), &row[3]) {
        ("system", _) => Readable::Opaque("is temporary, or the system's"),
        ("policy", _) => Readable::Opaque("has row security"),
        ("privilege", _) => Readable::Opaque("cannot be read whole by this user"),
        ("remote", _) => Readable::Opaque("is not stored by the server"),
        (_, Some(query)) => Readable::View { query: query.clone(), columns: Vec::new() },
        (_, None) => Readable::Table(Stored {
            columns: session.describe(&format!("SELECT * FROM {}", super::SQL.table(&table)))?,
            identity: text(row, 4).to_owned(),
            rows: text(row, 5).parse().ok(),
            can_watch: text(row, 6) == "true",
            can_hold: text(row, 7) == "true",
        }),
    };
    Ok(Some((table, readable)))
}
