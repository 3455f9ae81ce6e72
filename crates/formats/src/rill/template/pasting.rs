//! Keeps state and partition values from changing the SQL around them.
//!
//! A value that could is put between two marks, which travel with it through pipelines. Once the SQL is whole, what
//! stands around each value decides how it is escaped.

use std::borrow::Cow;

use dripstone_model::tokens::{self, Token};
use dripstone_model::{Diagnostic, Dialect, Sql};
use gotmpl::Value;

/// Unicode reserves these for a program's own use.
const OPEN: char = '\u{FDD0}';
const CLOSE: char = '\u{FDD1}';
const NULL: &str = "\u{FDD2}";

pub fn mark(text: &str) -> String {
    let is_risky = text.contains(['\'', '"', '`', '\\', ';', '$', '(', ')', '\n', '\r'])
        || text.starts_with('-')
        || ["--", "/*", "*/"].iter().any(|sign| text.contains(sign));
    let text = text.replace([OPEN, CLOSE], "\u{FFFD}");
    if is_risky { format!("{OPEN}{text}{CLOSE}") } else { text }
}

pub fn is_marked(text: &str) -> bool {
    text.contains(OPEN)
}

pub fn unmark(text: &str) -> String {
    text.replace([OPEN, CLOSE], "")
}

/// What `new` brings in is the template's own text, also in the midst of a value.
pub fn replace(text: &str, old: &str, new: &str) -> String {
    let in_part = |(number, part): (usize, &str)| match number % 2 {
        0 => part.replace(old, new),
        _ => part.split(old).map(mark).collect::<Vec<_>>().join(new),
    };
    text.split([OPEN, CLOSE]).enumerate().map(in_part).collect()
}

pub fn print(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        Value::Nil => format!("{OPEN}{NULL}{CLOSE}").into(),
        Value::Int(_) | Value::Float(_) => mark(&value.to_string()).into(),
        _ => value.to_string().into(),
    }
}

pub fn into_text(sql: &Sql) -> Result<String, Diagnostic> {
    match sql.text.find(NULL) {
        Some(offset) => Err(null().at(sql.locate(offset))),
        None => Ok(unmark(&sql.text)),
    }
}

pub fn into_sql(mut sql: Sql, dialect: Dialect) -> Result<Sql, Diagnostic> {
    if !is_marked(&sql.text) {
        return Ok(sql);
    }
    // With each value blanked out by a word of its length, the tokens are those that the template meant.
    let (mut blanked, mut values) = (String::with_capacity(sql.text.len()), Vec::new());
    for part in sql.text.split_inclusive(CLOSE) {
        let start = part.find(OPEN).unwrap_or(part.len());
        blanked += &part[..start];
        if start < part.len() {
            values.push(blanked.len()..blanked.len() + part.len() - start);
            blanked += &"_".repeat(part.len() - start);
        }
    }
    let unclosed = || Diagnostic::new("a quote or a comment in this SQL is never closed").at(sql.start());
    let tokens = tokens::scan(&blanked, dialect).ok_or_else(unclosed)?;

    let mut edits = Vec::new();
    for range in values {
        let around = tokens.get(tokens.partition_point(|(_, token)| token.end <= range.start));
        let text = match around.filter(|(_, token)| token.start <= range.start) {
            Some((token, _)) => escape(&unmark(&sql.text[range.clone()]), token, dialect)
                .map_err(|error| error.at(sql.locate(range.start)))?,
            // In a comment.
            None => String::new(),
        };
        let would_open_comment = text.starts_with('-')
            && blanked[..range.start].ends_with('-')
            && around.is_some_and(|(_, token)| token.start == range.start);
        edits.push((range, if would_open_comment { format!(" {text}") } else { text }));
    }
    edits.into_iter().rev().for_each(|(range, text)| sql.replace(range, &text));
    Ok(sql)
}

fn escape(value: &str, around: &Token, dialect: Dialect) -> Result<String, Diagnostic> {
    let inside = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let refuse = || {
        Diagnostic::new("a state or partition value would change the SQL around it")
            .hint("put the action between single quotes, so that the value is taken as text")
    };
    match around {
        _ if value == NULL => Err(null()),
        Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) if dialect == Dialect::BigQuery => {
            Ok(inside(dialect.literal(value)).replace('"', "\\\""))
        }
        Token::SingleQuotedString(_) | Token::NationalStringLiteral(_) => Ok(value.replace('\'', "''")),
        Token::EscapedStringLiteral(_) => Ok(value.replace('\\', "\\\\").replace('\'', "''")),
        Token::DollarQuotedString(_) if !value.contains('$') => Ok(value.to_owned()),
        Token::Word(word) if word.quote_style.is_some() => Ok(inside(dialect.identifier(value))),
        Token::Word(_) if stands_alone(value, dialect) => Ok(value.to_owned()),
        _ => Err(refuse()),
    }
}

/// Whether a piece of SQL closes all that it opens and nothing else, and ends no statement.
fn stands_alone(piece: &str, dialect: Dialect) -> bool {
    let Some(tokens) = tokens::scan(&format!("{piece} _"), dialect) else { return false };
    let depth = tokens.iter().try_fold(0_usize, |depth, (token, _)| match token {
        Token::SemiColon => None,
        Token::LParen => Some(depth + 1),
        Token::RParen => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0) && tokens.last().is_some_and(|(_, range)| range.start == piece.len() + 1)
}

fn null() -> Diagnostic {
    Diagnostic::new("the template pastes a value that is NULL or missing")
        .hint("test it with `if`, give it a `default`, or use coalesce in the query that it comes from")
}
