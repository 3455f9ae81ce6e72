//! Whether a window model's query can be trusted to give every row of its window.

use std::collections::HashMap;

use dripstone_model::{Dialect, Script};

const DATES: [&str; 4] = ["current_date", "today", "'today'", "'yesterday'"];
const TIMES: [&str; 6] =
    ["current_timestamp", "current_datetime", "current_time", "localtimestamp", "localtime", "'now'"];
/// These are clocks only when called.
const FUNCTIONS: [&str; 9] = [
    "now",
    "today",
    "age",
    "get_current_timestamp",
    "current_localtimestamp",
    "transaction_timestamp",
    "statement_timestamp",
    "clock_timestamp",
    "timeofday",
];

/// In order of how much of the window must be left alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Whole,
    /// It may start at some midnight after the window's start.
    FromFirstDay,
    /// It may start at any moment after the window's start.
    FromFirstRow,
}

/// `full` is the model's full query under the same window. An incremental one that has a lower bound more than that,
/// besides the window's, or that reads the model's own table, has a limit of its own.
pub(crate) fn reach(script: &Script, full: Option<&Script>, start: &str, table: &str, dialect: Dialect) -> Reach {
    let words = |script: &Script| script.query.iter().flat_map(|sql| sql.words(dialect)).collect::<Vec<_>>();
    let lower_bounds = |script: &Script| {
        let window = script.query.iter().map(|sql| sql.text.matches(&format!(">= {start}")).count()).sum();
        words(script)
            .iter()
            .filter(|word| matches!(word.as_str(), ">" | ">=" | "between"))
            .count()
            .saturating_sub(window)
    };
    let query = words(script);
    let reads_itself = query.concat().contains(table);
    if script.limited_by_clock || reads_itself || full.is_some_and(|full| lower_bounds(script) > lower_bounds(full)) {
        return Reach::FromFirstRow;
    }
    let hooks: Vec<_> = script.before.iter().flat_map(|sql| sql.words(dialect)).collect();
    let in_hooks = (0..hooks.len()).filter_map(|at| clock_at(&hooks, at)).max();
    let found = in_hooks.max(limiting_clock(&query)).unwrap_or(Reach::Whole);
    let subtracts_hours =
        query.iter().chain(&hooks).any(|word| ["hour", "minute", "second"].iter().any(|unit| word.contains(unit)));
    if found == Reach::FromFirstDay && subtracts_hours { Reach::FromFirstRow } else { found }
}

fn clock_at(words: &[String], at: usize) -> Option<Reach> {
    let word = words[at].as_str();
    let is_called = words.get(at + 1).is_some_and(|next| next == "(");
    match FUNCTIONS.contains(&word) {
        true if !is_called => None,
        _ if DATES.contains(&word) => Some(Reach::FromFirstDay),
        is_function => (is_function || TIMES.contains(&word)).then_some(Reach::FromFirstRow),
    }
}

/// One level of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// In a condition or among the sources of rows.
    decides_rows: bool,
    /// In a `FROM` clause, where a subquery starts afresh.
    in_from: bool,
    /// On the right of `column <`.
    is_upper_bound: bool,
    /// This level is a select list's own, and not a bracket inside one.
    is_list: bool,
    /// The clock that the current item of the select list shows.
    shown: Option<Reach>,
}

/// The clock decides which rows there are unless it is only shown in a column, or only bounds them from above.
/// The name of a column that shows it counts as the clock.
fn limiting_clock(words: &[String]) -> Option<Reach> {
    let (mut outer, mut level) = (Vec::<Level>::new(), Level::default());
    let (mut names, mut found) = (HashMap::new(), None);
    let name = |at: usize| words[at].trim_matches(['"', '`']);
    for (at, word) in words.iter().map(String::as_str).enumerate() {
        let previous = at.checked_sub(1).map_or("", |at| words[at].as_str());
        let opens = |clauses: &[&str]| clauses.contains(&word) && !matches!(previous, "distinct" | "as" | ".");
        let is_from = opens(&["join"]) || opens(&["from"]) && (level.is_list || outer.is_empty());
        let ends_item = level.is_list && (is_from || opens(&[",", ")", "where", "union"]));
        if let Some(clock) = level.shown.filter(|_| ends_item) {
            names.insert(name(at - 1), clock);
        }
        let around = outer.last().copied().unwrap_or_default();
        let plain = Level { decides_rows: around.decides_rows && !around.in_from, ..Level::default() };
        match word {
            "(" => {
                outer.push(level);
                level = Level { is_list: false, shown: None, ..level };
            }
            ")" => {
                let shown = level.shown;
                level = outer.pop().unwrap_or_default();
                level.shown = level.shown.max(shown);
            }
            "select" => level = Level { is_list: true, ..plain },
            "," if level.is_list => level.shown = None,
            "and" | "or" => level.is_upper_bound = false,
            "<" | "<=" => {
                level.is_upper_bound = !previous.starts_with(|c: char| c.is_ascii_digit()) && !is_negated(&words[..at])
            }
            _ if is_from => level = Level { decides_rows: true, in_from: true, ..Level::default() },
            _ if opens(&["where", "on", "having", "qualify"]) => {
                level = Level { decides_rows: true, ..Level::default() }
            }
            _ if opens(&["group", "order", "union"]) => level = plain,
            _ => {}
        }
        let clock = clock_at(words, at).or(names.get(name(at)).copied().filter(|_| !matches!(word, "(" | ")")));
        if level.decides_rows && !level.is_upper_bound {
            found = found.max(clock);
        }
        level.shown = level.shown.max(clock);
    }
    found
}

fn is_negated(before: &[String]) -> bool {
    let condition = before.iter().rev().take_while(|word| !matches!(word.as_str(), "and" | "or" | "where" | "on"));
    condition.into_iter().any(|word| word == "not")
}
