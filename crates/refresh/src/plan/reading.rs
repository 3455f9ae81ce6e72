//! What the planner learns from the text of a model's SQL.

use std::ops::Range;

use dripstone_engine::{Column, Family};
use dripstone_model::{Bounds, Context, Diagnostic, Dialect, Model, tokens};

/// Digests of a model's text.
pub(crate) struct Digests {
    /// Of all that decides its rows. Comments, spacing and descriptions make no difference to it.
    pub definition: String,
    /// Of its file, and of its SQL without the constants, which a variable may change from run to run.
    pub wording: String,
}

pub(crate) fn digests(model: &Model, dialect: Dialect) -> Result<Digests, Diagnostic> {
    let mut parts = vec![model.kind.name().to_owned()];
    let mut runs = vec![false];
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
            parts.extend(section.iter().flat_map(|sql| sql.words(dialect)).filter(|word| word != ";"));
            parts.push("\n".to_owned());
        }
    }
    let definition = tokens::digest(&parts.join(" "));
    parts.retain(|word| !word.starts_with(|c: char| c == '\'' || c.is_ascii_digit()));
    parts.extend(model.origin.iter().map(|origin| tokens::digest(&origin.file.text)));
    Ok(Digests { definition, wording: tokens::digest(&parts.join(" ")) })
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
    // Only a first query that is not in brackets names the columns.
    let (first, _) = outer
        .find(|(_, word)| ["select", "union", "intersect", "except"].contains(word))
        .filter(|(_, word)| *word == "select")?;
    let start = first + 1;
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
        let made_up =
            if dialect == Dialect::BigQuery { Family::Integer { bits: 64, signed: true } } else { Family::Text(None) };
        let is_null =
            column.data_type.family == made_up && after_null.iter().any(|word| is_name(word, &column.name, dialect));
        Origin { unnamed: false, untyped: column.data_type.family == Family::Null || is_null }
    };
    let mut origins: Vec<_> = columns.iter().map(origin).collect();

    let by_name =
        words.windows(2).any(|pair| pair[0] == "by" && pair[1] == "name") && words.iter().any(|word| word == "union");
    let list: Vec<_> = depths(&words[select_list(&words).filter(|_| !by_name).unwrap_or_default()]).collect();
    let items: Vec<_> = list.split(|word| *word == (0, ",")).filter(|item| !item.is_empty()).collect();
    // A star stands for any number of columns, so only items outside all stars have a known place.
    let is_single = |item: &&&[(usize, &str)]| {
        let starts_item = |at: usize| {
            at == 0 || matches!(item[at - 1].1, "." | "distinct" | "all") || item[at - 1].1 == ")" && item[1].1 == "on"
        };
        let bare_star = |at: usize| item[at] == (0, "*") && starts_item(at);
        !(0..item.len()).any(|at| bare_star(at) || matches!(item[at].1, "columns" | "unnest"))
    };
    if items.iter().all(|item| is_single(&item)) && items.len() != columns.len() {
        return origins;
    }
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

/// Whether the query promises an order of rows.
pub(crate) fn is_ordered(query: &str, dialect: Dialect) -> bool {
    depths(&tokens::words(query, dialect)).any(|word| word == (0, "order"))
}
