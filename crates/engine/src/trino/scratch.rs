//! Trino has no temporary tables. Ordinary ones in Dripstone's schema stand in, named after the turn that made them.

use super::client::Client;
use super::{OWN_SCHEMA, SQL, cell, own_table};
use crate::Result;

const PREFIX: &str = "scratch_";
/// Stands for a turn's token and a serial number, and is as long, so that positions in a statement do not move.
const UNBOUND: &str = "00000000000000000000";
/// No run lasts this long, in seconds.
const OLDEST: i64 = 7 * 86_400;

/// The name by which the planner knows a scratch table.
pub(super) fn placeholder(name: &str) -> String {
    own_table(&format!("{PREFIX}{UNBOUND}_{}", name.trim_start_matches("_dripstone_")))
}

#[derive(Default)]
pub(super) struct Scratch {
    /// Each placeholder and its table.
    bound: Vec<(String, String)>,
    /// They last until the turn ends, since settling a write may need them.
    made: Vec<String>,
}

impl Scratch {
    /// The placeholder that follows `verb` at the start of the statement.
    fn subject<'a>(sql: &'a str, verb: &str) -> Option<&'a str> {
        let name = sql.strip_prefix(verb)?.split_whitespace().next()?;
        name.starts_with(placeholder("").trim_end_matches('"')).then_some(name)
    }

    /// Gives whether the statement creates a scratch table, which it then has a name for.
    pub(super) fn bind(&mut self, sql: &str, token: &str) -> bool {
        let Some(name) = Self::subject(sql, "CREATE TABLE ") else { return false };
        let table = name.replacen(UNBOUND, &format!("{token}{:04x}", self.made.len()), 1);
        self.bound.retain(|(known, _)| known != name);
        self.bound.push((name.to_owned(), table.clone()));
        self.made.push(table);
        true
    }

    pub(super) fn is_drop(sql: &str) -> bool {
        Self::subject(sql, "DROP TABLE ").is_some()
    }

    pub(super) fn resolve(&self, sql: &str) -> String {
        self.bound.iter().fold(sql.to_owned(), |sql, (name, table)| sql.replace(name, table))
    }

    /// One that cannot be dropped now is found by a later `sweep`.
    pub(super) fn drop_all(self, client: &mut Client) {
        self.made.iter().for_each(|table| _ = client.execute(&format!("DROP TABLE IF EXISTS {table}")));
    }
}

/// Starts with the time, so that the age of what is named after it can be told.
pub(super) fn new_token(now: i64) -> String {
    format!("{:08x}{:08x}", now as u32, fastrand::u32(..))
}

/// Drops what the turn with this token left behind, and whatever is too old to be in use.
pub(super) fn sweep(client: &mut Client, token: &str) -> Result<()> {
    let listed = client.query(&format!("SHOW TABLES FROM {} LIKE '{PREFIX}%'", SQL.identifier(OWN_SCHEMA)))?;
    let now = client.server.now();
    for name in listed.iter().map(|row| cell(row, 0)) {
        let rest = name.strip_prefix(PREFIX).unwrap_or_default();
        let made = rest.get(..8).and_then(|time| i64::from_str_radix(time, 16).ok());
        if rest.starts_with(token) || made.is_some_and(|made| now - made > OLDEST) {
            // Another run may be sweeping too.
            _ = client.execute(&format!("DROP TABLE IF EXISTS {}", own_table(name)));
        }
    }
    Ok(())
}
