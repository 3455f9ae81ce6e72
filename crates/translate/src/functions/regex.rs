//! Regular expressions. DuckDB has RE2, as BigQuery does; PostgreSQL is given only patterns that it matches alike.

use crate::translator::{Outcome, Translator};
use crate::value::Value;

/// The pieces of a pattern: escapes, bracketed classes and single characters.
fn pieces(pattern: &str) -> Vec<&str> {
    let length = |text: &str| {
        let one = |text: &str| text.chars().take(if text.starts_with('\\') { 2 } else { 1 }).map(char::len_utf8).sum();
        if text.starts_with("\\Q") {
            return text.find("\\E").map_or(text.len(), |at| at + 2);
        }
        let mut end: usize = one(text);
        if text.starts_with('[') {
            end += usize::from(text[end..].starts_with('^'));
            end += usize::from(text[end..].starts_with(']'));
            while end < text.len() && !text[end..].starts_with(']') {
                let rest = &text[end..];
                end += rest.find(":]").filter(|_| rest.starts_with("[:")).map_or_else(|| one(rest), |at| at + 2);
            }
            end = text.len().min(end + 1);
        }
        end
    };
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(length(rest));
        pieces.push(piece);
    }
    pieces
}

fn groups(pattern: &str) -> usize {
    let pieces = pieces(pattern);
    let captures =
        |at: &usize| matches!(pieces[*at..], ["(", "?", "P" | "<", ..]) || !matches!(pieces[*at..], ["(", "?", ..]);
    (0..pieces.len()).filter(|&at| pieces[at] == "(").filter(captures).count()
}

/// PostgreSQL takes the longest match where RE2 takes the first, which matters unless it `only_tests`.
fn for_postgres(pattern: &str, only_tests: bool) -> Option<String> {
    let (flags, pattern) = pattern.strip_prefix("(?i)").map_or(("", pattern), |rest| ("(?i)", rest));
    let pieces = pieces(pattern);
    let class = |escape: &str| match escape {
        "\\d" => Some("0-9"),
        "\\w" => Some("0-9A-Za-z_"),
        "\\s" => Some("\\t\\n\\f\\r "),
        _ => None,
    };
    let is_plain = |escape: &str| escape[1..].starts_with(|c: char| c.is_ascii_punctuation() || "nrt ".contains(c));
    let piece = |at: usize| match pieces[at..] {
        ["(", "?", next, ..] if next != ":" => None,
        ["|", ..] | ["*" | "+" | "?" | "}", "?", ..] | [")", "*" | "+" | "?" | "{", ..] if !only_tests => None,
        [".", ..] => Some("[^\\n]".to_owned()),
        [escape, ..] if escape.starts_with('\\') => {
            let negation = if escape.ends_with(char::is_uppercase) { "^" } else { "" };
            let class = class(&escape.to_lowercase()).map(|class| format!("[{negation}{class}]"));
            class.or_else(|| is_plain(escape).then(|| escape.to_owned()))
        }
        [set, ..] if set.starts_with('[') => {
            let inside =
                ["\\d", "\\w", "\\s"].iter().fold(set.to_owned(), |set, it| set.replace(it, class(it).unwrap_or(it)));
            let has_other = inside.match_indices('\\').any(|(at, _)| !is_plain(&inside[at..]));
            (!has_other && !set.contains("[:") && !set.contains("\\\\")).then_some(inside)
        }
        _ => Some(pieces[at].to_owned()),
    };
    Some(flags.to_owned() + &(0..pieces.len()).map(piece).collect::<Option<String>>()?)
}

impl Translator<'_> {
    pub(super) fn regex_function(&mut self, name: &str, mut values: Vec<Value>) -> Outcome<Value> {
        let pattern = values
            .get(1)
            .and_then(|pattern| pattern.text().map(str::to_owned).or((pattern.sql == "NULL").then(String::new)));
        if !self.is_duckdb() && values.len() > 1 {
            let portable = values[1].text().and_then(|pattern| for_postgres(pattern, name == "REGEXP_CONTAINS"));
            values[1] = self.string(&portable.ok_or_else(|| self.refuse(format!("this pattern in {name}")))?);
        }
        let group = || match pattern.as_deref().map(groups) {
            Some(count @ (0 | 1)) => Ok(Value::int(count as i64)),
            Some(_) => Err(self.wrong(format!("the pattern of {name} may have one capturing group at most"))),
            None => Err(self.refuse(format!("{name} with a pattern that is not a literal"))),
        };
        match (name, values.len()) {
            ("REGEXP_CONTAINS", 2) => self.call("regexp_contains", values),
            ("REGEXP_REPLACE", 3) => {
                // BigQuery fails on any other escape, where the targets leave it or the whole text as it is.
                let most = pattern.as_deref().map_or(9, groups) as u32;
                let is_valid = |piece: &&str| {
                    piece[1..].starts_with(|c: char| c == '\\' || c.to_digit(10).is_some_and(|it| it <= most))
                };
                let text = values[2].text().unwrap_or_default().replace('[', " ");
                if let Some(escape) = pieces(&text).iter().filter(|it| it.starts_with('\\')).find(|it| !is_valid(it)) {
                    return Err(self.wrong(format!("`{escape}` is not valid in the replacement of REGEXP_REPLACE")));
                }
                let is_portable = values[2].text().is_some()
                    && !text.contains("\\0")
                    && !pattern.unwrap_or_default().contains(['*', '?']);
                self.refuse_if(!self.is_duckdb() && !is_portable, "this use of REGEXP_REPLACE")?;
                self.call("regexp_replace", values)
            }
            ("REGEXP_EXTRACT_ALL", 2) => {
                values.push(group()?);
                self.call("regexp_extract_all", values)
            }
            ("REGEXP_EXTRACT" | "REGEXP_SUBSTR", 2..=4) => {
                let group = group()?;
                if values.len() > 2 {
                    let position = values.remove(2);
                    values[0] = self.call("regexp_rest", vec![values[0].clone(), position])?;
                }
                if let Some(occurrence) = values.get_mut(2) {
                    *occurrence = self.call("regexp_occurrence", vec![occurrence.clone()])?;
                }
                values.push(group);
                self.call("regexp_extract", values)
            }
            _ => Err(self.refuse(super::catalog::described(name, &values))),
        }
    }
}
