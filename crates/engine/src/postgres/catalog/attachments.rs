//! What hangs on a table or view. Each part of the query gives rows of
//! `(relation, rank, what, role, index, columns, remove, restore)`, and lower ranks are restored first.

use std::collections::HashMap;

use dripstone_model::TableName;

use super::{CATALOG_SETTINGS, choose, json, strings};
use crate::postgres::session::PostgresSession;
use crate::postgres::{SQL, text};
use crate::{Attachment, Result, Role, Row};

const QUERY: &str = concat!(
    include_str!("attachments/scope.sql"),
    "SELECT relation, what, role, index, to_json(columns), to_json(remove), to_json(restore) FROM (\n",
    include_str!("attachments/columns.sql"),
    "UNION ALL\n",
    include_str!("attachments/table.sql"),
    "UNION ALL\n",
    include_str!("attachments/grants.sql"),
    "UNION ALL\n",
    include_str!("attachments/keys.sql"),
    "UNION ALL\n",
    include_str!("attachments/rules.sql"),
    "UNION ALL\n",
    include_str!("attachments/fixed.sql"),
    ") attachment (relation, rank, what, role, index, columns, remove, restore) ORDER BY rank, what COLLATE \"C\"",
);

pub(in crate::postgres) fn attachments(session: &mut PostgresSession, table: &TableName) -> Result<Vec<Attachment>> {
    Ok(session.look(&[&choose(table), CATALOG_SETTINGS], QUERY)?.iter().map(attachment).collect())
}

pub(super) fn by_relation(session: &mut PostgresSession, ids: &[&str]) -> Result<HashMap<String, Vec<Attachment>>> {
    let choose = format!("SET LOCAL dripstone.relations = {}", SQL.literal(&format!("{{{}}}", ids.join(","))));
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for row in session.look(&[&choose, CATALOG_SETTINGS], QUERY)? {
        found.entry(text(&row, 0).to_owned()).or_default().push(attachment(&row));
    }
    Ok(found)
}

/// A step that does not apply is NULL in its list, and so is left out here.
fn attachment(row: &Row) -> Attachment {
    Attachment {
        what: text(row, 1).to_owned(),
        role: match text(row, 2) {
            "index" => Role::Index(row[3].clone()),
            "inbound" => Role::InboundKey,
            "trigger" => Role::Trigger,
            "column" => Role::OfColumn,
            "table" => Role::OfTable,
            _ => Role::Rule,
        },
        columns: strings(&json(text(row, 4))),
        remove: strings(&json(text(row, 5))),
        restore: row[6].as_deref().map(|steps| strings(&json(steps))),
    }
}
