//! What the planner learns from the text of a model's SQL.

use std::ops::Range;

use dripstone_engine::{Column, Family};
use dripstone_model::{Bounds, Context, Diagnostic, Dialect, Model, Script, tokens};

const CLOCKS: [&str; 6] =
    ["current_date", "current_timestamp", "current_datetime", "current_time", "localtimestamp", "localtime"];
const CLOCK_FUNCTIONS: [&str; 9] = [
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

/// A digest of all that decides a model's rows. Comments, spacing and descriptions make no difference to it.
pub(crate) fn definition(model: &Model, dialect: Dialect) -> Result<String, Diagnostic> {
    let mut parts = vec![model.kind.name().to_owned()];
    let mut runs = vec![false];
    let state_query = model.state_query.as_ref().filter(|_| model.definition.fingerprint().is_none());
    if let Some(query) = state_query.and_then(|query| query.render(&Context::default()).ok()?.query) {
        parts.extend(tokens::words(&query.text, dialect));
    }
    if let Some(incremental) = model.incremental() {
        parts.push(serde_json::to_string(&incremental.strategy).unwrap_or_default());
        runs.push(true);
    }
    if let Some(fingerprint) = model.definition.fingerprint() {
        parts.push(fingerprint);
        runs.clear();
    }
    let window = Bounds { start: Some("start".to_owned()), end: None };
    for incremental in runs {
        let script = model.definition.render(&Context { incremental, window: Some(&window), ..Context::default() })?;
        for section in [&script.before[..], script.query.as_slice(), &script.after[..]] {
            parts.extend(section.iter().flat_map(|sql| tokens::words(&sql.text, dialect)).filter(|word| word != ";"));
            parts.push("\n".to_owned());
        }
    }
    Ok(tokens::digest(&parts.join(" ")))
}

/// Each word with the number of brackets around it.
fn depths(words: &[String]) -> impl Iterator<Item = (usize, &str)> {
    words.iter().scan(0_usize, |depth, word| {
        *depth = depth.saturating_sub(usize::from(matches!(word.as_str(), ")" | "]" | "}")));
        let here = *depth;
        *depth += usize::from(matches!(word.as_str(), "(" | "[" | "{"));
        Some((here, word.as_str()))
    })
}

/// The words between the outermost `SELECT` and the clause after it.
fn select_list(words: &[String]) -> Option<Range<usize>> {
    const ENDS: [&str; 11] =
        ["from", "where", "group", "having", "window", "qualify", "order", "limit", "union", "intersect", "except"];
    let mut outer = depths(words).enumerate().filter(|(_, (depth, _))| *depth == 0).map(|(at, (_, word))| (at, word));
    let start = outer.find(|(_, word)| *word == "select")?.0 + 1;
    // `IS DISTINCT FROM`, `WITHIN GROUP` and `AS order` end nothing.
    let is_clause = |at: usize| !matches!(words[at - 1].as_str(), "distinct" | "within" | "as" | ".");
    let end = outer.find(|&(at, word)| ENDS.contains(&word) && is_clause(at));
    Some(start..end.map_or(words.len(), |(at, _)| at))
}

fn is_name(word: &str, name: &str, dialect: Dialect) -> bool {
    let unquoted = word == name.to_lowercase() && word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    unquoted && !matches!(word, "null" | "true" | "false" | "case")
        || word.eq_ignore_ascii_case(&dialect.identifier(name))
}

/// What a query's text says about one of its columns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    /// A bare expression, whose name the engine made up.
    pub unnamed: bool,
    /// A bare `NULL`, whose type the engine made up.
    pub untyped: bool,
}

pub(crate) fn origins(query: &str, columns: &[Column], dialect: Dialect) -> Vec<Origin> {
    let words = tokens::words(query, dialect);
    let after_null: Vec<_> = (1..words.len().saturating_sub(1))
        .filter(|&at| words[at] == "null" && matches!(words[at - 1].as_str(), "," | "select"))
        .filter_map(|at| words[at + 1..].iter().find(|word| *word != "as"))
        .collect();
    let origin = |column: &Column| {
        let null_as_text = column.data_type.family == Family::Text(None)
            && after_null.iter().any(|word| is_name(word, &column.name, dialect));
        Origin { unnamed: false, untyped: column.data_type.family == Family::Null || null_as_text }
    };
    let mut origins: Vec<_> = columns.iter().map(origin).collect();

    let list: Vec<_> = depths(&words[select_list(&words).unwrap_or_default()]).collect();
    let items: Vec<_> = list.split(|word| *word == (0, ",")).filter(|item| !item.is_empty()).collect();
    // A star stands for any number of columns, so only items outside all stars have a known place.
    let is_single = |item: &&&[(usize, &str)]| {
        let star =
            |at: usize| item[at] == (0, "*") && (at == 0 || matches!(item[at - 1].1, "." | "distinct" | "all" | ")"));
        let bare_star =
            |at: usize| star(at) && item.get(at + 1).is_none_or(|next| next.1.starts_with(char::is_alphabetic));
        !(0..item.len()).any(|at| bare_star(at) || matches!(item[at].1, "columns" | "unnest"))
    };
    let from_left = items.iter().take_while(is_single).zip(0..columns.len());
    let from_right = items.iter().rev().take_while(is_single).zip((0..columns.len()).rev());
    for (item, position) in from_left.chain(from_right) {
        let names = |at: usize| {
            is_name(item[at].1, &columns[position].name, dialect) && item.get(at + 1).is_none_or(|next| next.1 != "(")
        };
        origins[position].unnamed =
            !(0..item.len()).any(|at| names(at) || item[at] == (0, "as") || item[at] == (0, ":"));
    }
    origins
}

/// Whether the clock may decide which rows the query returns, and not only what a column holds.
pub(crate) fn limited_by_clock(script: &Script, dialect: Dialect) -> bool {
    script.limited_by_clock
        || script.before.iter().chain(&script.query).any(|sql| {
            let words = tokens::words(&sql.text, dialect);
            let shown = select_list(&words).filter(|_| script.query.as_ref() == Some(sql)).unwrap_or_default();
            (0..words.len()).filter(|at| !shown.contains(at)).any(|at| {
                let called = words.get(at + 1).is_some_and(|next| next == "(");
                CLOCKS.contains(&words[at].as_str())
                    || called && CLOCK_FUNCTIONS.contains(&words[at].as_str())
                    || matches!(words[at].as_str(), "'now'" | "'today'" | "'yesterday'")
            })
        })
}

/// Whether the query promises an order of rows.
pub(crate) fn is_ordered(query: &str, dialect: Dialect) -> bool {
    depths(&tokens::words(query, dialect)).any(|word| word == (0, "order"))
}
