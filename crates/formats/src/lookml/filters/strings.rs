//! Filters on text: `a,b`, `-a`, `a%`, `NULL` and `EMPTY`.

use super::Terms;
use crate::lookml::dialect::Speller;

/// A character, and whether an escape or quotes took away its special meaning.
type Letter = (char, bool);

fn split(expression: &str) -> Vec<Vec<Letter>> {
    let (mut terms, mut term, mut quoted) = (Vec::new(), Vec::new(), false);
    let mut chars = expression.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '^' => term.push((chars.next().unwrap_or(c), true)),
            '\\' if chars.peek().is_some_and(|next| ",\"\\".contains(*next)) => {
                term.extend(chars.next().map(|c| (c, true)))
            }
            '"' if quoted || matches!(term[..], [] | [('-', false)]) && chars.clone().any(|c| c == '"') => {
                quoted = !quoted
            }
            ',' if !quoted => terms.push(std::mem::take(&mut term)),
            _ if c.is_ascii_whitespace() && !quoted && term.is_empty() => {}
            _ => term.push((c, quoted)),
        }
    }
    terms.push(term);
    for term in &mut terms {
        while term.pop_if(|(last, literal)| last.is_ascii_whitespace() && !*literal).is_some() {}
    }
    terms
}

/// The text that an expression spells, as the value of a parameter.
pub fn unescaped(expression: &str) -> String {
    let terms: Vec<String> = split(expression).iter().map(|term| term.iter().map(|(c, _)| c).collect()).collect();
    terms.join(",")
}

pub fn condition(sql: &str, expression: &str, case_sensitive: bool, speller: Speller) -> String {
    let mut terms = Terms::default();
    for term in split(expression).iter().filter(|term| !term.is_empty()) {
        let (excludes, term) = match &term[..] {
            [('-', false), rest @ ..] if !rest.is_empty() => (true, rest),
            term => (false, term),
        };
        let text: String = term.iter().map(|(c, _)| c).collect();
        let keyword = if term.iter().any(|(_, literal)| *literal) { "" } else { text.as_str() };
        let (test, settles_null) = match keyword {
            "NULL" | "null" => (format!("{sql} IS NULL"), true),
            "NOT NULL" => (format!("{sql} IS NOT NULL"), true),
            "EMPTY" | "empty" => (format!("({sql} IS NULL OR {sql} = '')"), true),
            _ if case_sensitive => (comparison(sql, term, speller), false),
            _ => {
                let lower = term.iter().flat_map(|&(c, literal)| c.to_lowercase().map(move |c| (c, literal)));
                (comparison(&format!("lower({sql})"), &lower.collect::<Vec<_>>(), speller), false)
            }
        };
        match (excludes, settles_null) {
            (false, _) => terms.any.push(test),
            (true, true) => terms.all.push(format!("(NOT ({test}))")),
            (true, false) => terms.all.push(format!("(NOT ({test}) OR {sql} IS NULL)")),
        }
    }
    terms.sql()
}

fn comparison(sql: &str, term: &[Letter], speller: Speller) -> String {
    if !term.iter().any(|letter| matches!(letter, ('%' | '_', false))) {
        return format!("{sql} = {}", speller.text(&term.iter().map(|(c, _)| c).collect::<String>()));
    }
    let escaped = |&letter: &Letter| {
        matches!(letter, ('%' | '_', true) | ('\\', _)).then_some('\\').into_iter().chain([letter.0])
    };
    speller.like(sql, &term.iter().flat_map(escaped).collect::<String>())
}
