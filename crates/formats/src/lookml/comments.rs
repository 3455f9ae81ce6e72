//! Tells whether unfinished SQL stops inside a comment, which a tokenizer will not say.

use dripstone_model::Dialect;

use super::is_word;

pub struct Comments {
    dialect: Dialect,
    /// What would end the comment or the quoted text that is open.
    closer: Option<String>,
    /// In the quoted text that is open, a backslash takes the next character with it.
    has_escapes: bool,
}

impl Comments {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, closer: None, has_escapes: false }
    }

    /// Carries on from where the last text stopped.
    pub fn read(&mut self, mut text: &str) {
        const PAIRS: [(&str, &str); 6] =
            [("--", "\n"), ("/*", "*/"), ("'", "'"), ("\"", "\""), ("`", "`"), ("#", "\n")];
        let is_bigquery = self.dialect == Dialect::BigQuery;
        let is_like_postgres = matches!(self.dialect, Dialect::DuckDb | Dialect::Postgres);
        let pairs = &PAIRS[..if is_bigquery { 6 } else { 4 }];
        while let Some(c) = text.chars().next() {
            let mut length = c.len_utf8();
            match self.closer.as_deref() {
                Some(closer) if text.starts_with(closer) => (self.closer, length) = (None, closer.len()),
                Some(_) if c == '\\' && self.has_escapes && !self.is_inside() => {
                    length += text[1..].chars().next().map_or(0, char::len_utf8);
                }
                Some(_) => {}
                None => {
                    let pair = pairs.iter().copied().find(|(opener, _)| text.starts_with(opener));
                    let special = is_like_postgres.then(|| postgres_quotes(text)).flatten();
                    if let Some((opener, closer)) = pair.or(special) {
                        self.has_escapes = is_bigquery || opener.eq_ignore_ascii_case("e'");
                        (self.closer, length) = (Some(closer.to_owned()), opener.len());
                    } else {
                        // The end of a word opens nothing.
                        length = length.max(text.len() - text.trim_start_matches(is_word).len());
                    }
                }
            }
            text = &text[length..];
        }
    }

    pub fn is_inside(&self) -> bool {
        matches!(self.closer.as_deref(), Some("\n" | "*/"))
    }

    /// Neither in a comment nor in quotes.
    pub fn is_code(&self) -> bool {
        self.closer.is_none()
    }
}

/// The opener and closer of `E'…'` or `$tag$…$tag$`, if the text starts with one.
fn postgres_quotes(text: &str) -> Option<(&str, &str)> {
    if let Some(opener) = text.get(..2).filter(|start| start.eq_ignore_ascii_case("e'")) {
        return Some((opener, "'"));
    }
    let rest = text.strip_prefix('$')?.trim_start_matches(is_word).strip_prefix('$')?;
    let tag = &text[..text.len() - rest.len()];
    Some((tag, tag))
}
