//! What a hook does to its model's own table, so that `verify` can do the same to a copy.

use std::ops::Range;

use dripstone_model::{Dialect, TableName, tokens};

use super::statements::Statement;
use crate::ledger::is_harmless;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Bearing {
    /// It leaves the table's rows and columns alone.
    None,
    /// It changes them. These bytes of it name the table.
    Writes(Vec<Range<usize>>),
    Unknown,
}

pub(crate) fn bearing(hook: &Statement, table: &TableName, dialect: Dialect) -> Bearing {
    let sql = match hook {
        Statement::Plain { sql, .. } => sql,
        Statement::Upsert(call, _) if call.destination.to_lowercase().contains(&table.name.to_lowercase()) => {
            return Bearing::Unknown;
        }
        _ => return Bearing::None,
    };
    let dialect = sql.dialect.unwrap_or(dialect);
    let Some(scanned) = tokens::scan(&sql.text, dialect) else { return Bearing::Unknown };
    let words: Vec<_> = scanned.iter().map(|(_, range)| sql.text[range.clone()].to_lowercase()).collect();
    let word = |at: Option<usize>| at.and_then(|at| words.get(at)).map_or("", String::as_str);
    let has = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
    match word(Some(0)) {
        "do" | "call" | "execute" | "begin" | "if" => return Bearing::Unknown,
        "alter"
            if !has(&["column", "rename", "type"])
                && has(&["constraint", "key", "owner", "security", "options", "unique"]) =>
        {
            return Bearing::None;
        }
        _ if is_harmless(&sql.text, dialect) => return Bearing::None,
        _ => {}
    }

    let (mut places, mut is_written) = (Vec::new(), false);
    for start in (0..words.len()).filter(|&at| word(at.checked_sub(1)) != ".") {
        let parts = (start..words.len()).step_by(2).take_while(|&at| at == start || words[at - 1] == ".");
        let Some(end) = parts.take(3).find(|&at| is_named(&words[start..=at].concat(), table)) else { continue };
        let (before, earlier) = (word(start.checked_sub(1)), word(start.checked_sub(2)));
        let is_target = ["update", "into", "table", "truncate", "merge", "delete", "insert", "only", "exists", "copy"]
            .contains(&before)
            || (earlier, before) == ("delete", "from");
        if is_target || end > start || ["from", "join", "using"].contains(&before) || words[start].contains('.') {
            places.push(scanned[start].1.start..scanned[end].1.end);
        }
        is_written |= is_target;
    }
    match is_written {
        false => Bearing::None,
        true if sql.dialect.is_some() || has(&["rename", "create", "truncate"]) || word(Some(0)) == "drop" => {
            Bearing::Unknown
        }
        true => Bearing::Writes(places),
    }
}

fn is_named(dotted: &str, table: &TableName) -> bool {
    let dotted = dotted.replace(['"', '`'], "");
    let (name, schema) = (table.name.to_lowercase(), table.schema.as_deref().unwrap_or_default().to_lowercase());
    dotted == name || format!(".{dotted}").ends_with(&format!(".{schema}.{name}"))
}
