//! Tells whether unfinished SQL stops inside a comment, which a tokenizer will not say.

use dripstone_model::Dialect;

pub struct Comments {
    dialect: Dialect,
    /// What would end the comment or the quoted text that is open.
    closer: Option<&'static str>,
}

impl Comments {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, closer: None }
    }

    /// Carries on from where the last text stopped.
    pub fn read(&mut self, mut text: &str) {
        const PAIRS: [(&str, &str); 6] =
            [("--", "\n"), ("/*", "*/"), ("'", "'"), ("\"", "\""), ("`", "`"), ("#", "\n")];
        let is_bigquery = self.dialect == Dialect::BigQuery;
        let pairs = &PAIRS[..if is_bigquery { 6 } else { 4 }];
        while let Some(c) = text.chars().next() {
            let mut length = c.len_utf8();
            match self.closer {
                Some(closer) if text.starts_with(closer) => (self.closer, length) = (None, closer.len()),
                Some(_) if c == '\\' && is_bigquery && !self.is_inside() => {
                    length += text[1..].chars().next().map_or(0, char::len_utf8);
                }
                Some(_) => {}
                None => {
                    if let Some(&(opener, closer)) = pairs.iter().find(|(opener, _)| text.starts_with(opener)) {
                        (self.closer, length) = (Some(closer), opener.len());
                    }
                }
            }
            text = &text[length..];
        }
    }

    pub fn is_inside(&self) -> bool {
        matches!(self.closer, Some("\n" | "*/"))
    }
}
