//! When a persistent table is due.

use dripstone_model::{Trigger, tokens};

use super::Outcome;
use super::draft::plain;
use super::query::{Compiler, Place, Purpose};
use super::syntax::Node;
use crate::parse_duration;

pub enum When {
    Fixed(Trigger),
    /// The draft of a query, whose value changes.
    Changed(String),
}

pub struct Persistence {
    pub when: When,
    /// The views whose tables the trigger waits for.
    pub follows: Vec<String>,
}

/// `reason` is the parameter that makes the table persistent.
pub fn read(reason: &Node, place: &Place, compiler: &mut Compiler) -> Outcome<Persistence> {
    let fixed = |trigger| Ok(Persistence { when: When::Fixed(trigger), follows: Vec::new() });
    let parameter = match reason.key.as_str() {
        "datagroup_trigger" => {
            let datagroup = compiler.scope.datagroup(reason)?;
            datagroup.get("interval_trigger").or(datagroup.sql("sql_trigger")).map(|node| &**node)
        }
        "materialized_view" => None,
        _ => Some(reason),
    };
    let Some(parameter) = parameter else { return fixed(Trigger::Once) };
    if !parameter.key.starts_with("sql") {
        let every = parse_duration(&parameter.text.to_lowercase()).map_err(|error| error.at(parameter.at.clone()))?;
        return fixed(Trigger::Every(every));
    }

    let query = compiler.statement(parameter, place, Purpose::Ordinary)?;
    let tables: Vec<_> = compiler.marks.tables(&query).cloned().collect();
    let words = tokens::words(&plain(&query), compiler.settings.dialect);
    let is_query = words
        .iter()
        .find(|word| *word != "(")
        .is_some_and(|it| matches!(it.as_str(), "select" | "with" | "from" | "values"));
    let when = match (is_query, tables.is_empty()) {
        (true, _) => When::Changed(query),
        (false, true) => When::Changed(format!("SELECT {query}")),
        // A table's bare name is no query, but says plainly that this table follows that one.
        (false, false) => When::Fixed(Trigger::Once),
    };
    // Any table may share a datagroup, those that its query reads included.
    let is_shared_query = is_query && reason.key == "datagroup_trigger";
    Ok(Persistence { when, follows: if is_shared_query { Vec::new() } else { tables } })
}
