//! What a statement means for a transaction, which takes no DDL but that of temporary things.

use dripstone_model::tokens;

use super::{SQL, STATE};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Reads, or changes only the session's own variables, functions and tables.
    Local,
    /// Changes the rows of a lasting table.
    Dml,
    /// Cannot be in a transaction, or may hold something that cannot.
    Apart,
}

pub(super) struct Statement {
    words: Vec<String>,
}

/// The dotted name that starts `words`, without its quotes.
pub(super) fn path(words: &[impl AsRef<str>]) -> String {
    let mut path = String::new();
    for word in words.iter().map(AsRef::as_ref) {
        let is_joint = matches!(word, "." | "-");
        let is_name = word.starts_with(|c: char| c == '`' || c == '_' || c.is_alphanumeric());
        if !is_joint && !(is_name && (path.is_empty() || path.ends_with(['.', '-']))) {
            break;
        }
        path.push_str(word.trim_matches('`'));
    }
    path
}

/// `temporary` are the session's tables, in lower case.
pub(super) fn kind(words: &[&str], temporary: &[String]) -> Kind {
    let is_temporary = |rest: &[&str]| {
        let skipped = rest.iter().take_while(|it| matches!(**it, "into" | "from" | "table" | "if" | "exists")).count();
        let name = path(&rest[skipped..]).to_lowercase();
        name.starts_with("_session.") || temporary.contains(&name)
    };
    match words {
        [] | ["select" | "with" | "from" | "(" | "declare" | "set" | "assert", ..] => Kind::Local,
        ["create", "temp" | "temporary", ..] | ["create", "or", "replace", "temp" | "temporary", ..] => Kind::Local,
        ["insert" | "update" | "delete" | "merge" | "truncate" | "drop", rest @ ..] if is_temporary(rest) => {
            Kind::Local
        }
        ["insert" | "update" | "delete" | "merge" | "truncate", ..] => Kind::Dml,
        ["begin" | "if" | "loop" | "while" | "repeat" | "for" | "case", ..] | [_, ":", ..] => {
            let inner = (1..words.len())
                .filter(|&at| matches!(words[at - 1], ";" | "begin" | "then" | "else" | "do" | "loop" | "repeat"));
            let of = |at: usize| match words[at] {
                "create" | "drop" | "alter" | "call" | "execute" | "grant" | "revoke" | "export" | "load"
                | "undrop" | "commit" | "insert" | "update" | "delete" | "merge" | "truncate" => {
                    kind(&words[at..], temporary)
                }
                _ => Kind::Local,
            };
            let kinds: Vec<_> = inner.map(of).collect();
            [Kind::Apart, Kind::Dml].into_iter().find(|kind| kinds.contains(kind)).unwrap_or(Kind::Local)
        }
        _ => Kind::Apart,
    }
}

impl Statement {
    pub(super) fn new(sql: &str) -> Self {
        Self { words: tokens::words(sql, SQL) }
    }

    fn words(&self) -> Vec<&str> {
        self.words.iter().map(String::as_str).collect()
    }

    pub(super) fn kind(&self, temporary: &[String]) -> Kind {
        kind(&self.words(), temporary)
    }

    pub(super) fn is_query(&self) -> bool {
        matches!(self.words()[..], ["select" | "with" | "from" | "(", ..])
    }

    /// Whether it is one statement, which has had no effect if it failed.
    pub(super) fn is_atomic(&self) -> bool {
        !self.words.iter().any(|word| word == ";") && !matches!(self.words()[..], ["call" | "execute", ..])
    }

    /// Whether it would end a script early, as it cannot where each statement is a job of its own.
    pub(super) fn returns(&self) -> bool {
        let words = self.words();
        words.first() != Some(&"create")
            && (words == ["return"] || words.windows(2).any(|pair| pair == ["return", ";"]))
    }

    /// The temporary table that it creates.
    pub(super) fn temporary_table(&self) -> Option<String> {
        let words = self.words();
        let at = words.iter().take(5).position(|word| *word == "table")?;
        let skipped = words[at + 1..].iter().take_while(|it| matches!(**it, "if" | "not" | "exists")).count();
        (words[0] == "create" && matches!(words[at - 1], "temp" | "temporary"))
            .then(|| path(&words[at + 1 + skipped..]).to_lowercase())
    }

    pub(super) fn drops_scratch(&self) -> bool {
        matches!(&self.words()[..], ["drop", "table", rest @ ..] if path(rest).to_lowercase().starts_with("_session._dripstone_"))
    }

    pub(super) fn creates_table(&self) -> bool {
        self.words.first().is_some_and(|word| word == "create") && self.words.iter().take(5).any(|word| word == "table")
    }

    /// Whether its last statement may be a query.
    pub(super) fn may_answer(&self) -> bool {
        !matches!(
            self.words()[..],
            ["declare" | "set" | "create" | "commit" | "rollback", ..] | ["begin"] | ["begin", "transaction"]
        )
    }

    /// The table that it creates, drops or writes.
    fn subject(&self) -> String {
        let words = self.words();
        let is_keyword = |word: &&&str| {
            [
                "create",
                "or",
                "replace",
                "temp",
                "table",
                "materialized",
                "view",
                "if",
                "not",
                "exists",
                "drop",
                "insert",
                "into",
                "delete",
                "from",
                "update",
                "merge",
            ]
            .contains(*word)
        };
        path(&words[words.iter().take_while(is_keyword).count()..])
    }

    /// Empty unless it creates a table or a view.
    pub(super) fn created(&self) -> String {
        if self.words.first().is_some_and(|word| word == "create") { self.subject() } else { String::new() }
    }

    /// Whether it is about one of Dripstone's own tables.
    pub(super) fn is_dripstones(&self) -> bool {
        let subject = self.subject();
        subject.starts_with("_session._dripstone_")
            || subject.split_once('.').is_some_and(|(dataset, _)| dataset == STATE)
    }

    /// Whether it writes to the tables that say what was run.
    pub(super) fn is_bookkeeping(&self) -> bool {
        matches!(self.words()[..], ["insert" | "delete" | "update", ..]) && is_bookkeeping(&self.subject())
    }

    pub(super) fn reads_bookkeeping(&self) -> bool {
        (0..self.words.len()).any(|at| self.words[at].contains(STATE) && is_bookkeeping(&path(&self.words[at..])))
    }

    /// In a transaction, this would conflict with every other model's.
    pub(super) fn prunes_runs(&self) -> bool {
        self.words.first().is_some_and(|word| word == "delete") && self.subject() == format!("{STATE}.runs")
    }

    /// Whether it is DDL on which nothing later in the transaction depends.
    pub(super) fn can_wait(&self) -> bool {
        let words = self.words();
        matches!(words[..], ["alter", "table", _, "set", "options", ..])
            || words.first() == Some(&"drop") && self.is_dripstones()
    }
}

fn is_bookkeeping(path: &str) -> bool {
    path.split_once('.')
        .is_some_and(|(dataset, table)| dataset == STATE && ["runs", "kept", "partitions"].contains(&table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_are_sorted() {
        for (sql, expected) in [
            ("DECLARE x DEFAULT (SELECT max(ts) FROM d.t)", Kind::Local),
            ("CREATE OR REPLACE TEMP FUNCTION f(x INT64) AS (x)", Kind::Local),
            ("DELETE FROM _SESSION.`batch` WHERE TRUE", Kind::Local),
            ("INSERT Mine SELECT 1", Kind::Local),
            ("DROP TABLE IF EXISTS mine", Kind::Local),
            ("IF x THEN SET x = 1; CREATE TEMP TABLE a AS SELECT 1; END IF", Kind::Local),
            ("DELETE FROM mine.t WHERE TRUE", Kind::Dml),
            ("MERGE `my-project.d.t` USING mine ON FALSE WHEN NOT MATCHED THEN INSERT ROW", Kind::Dml),
            ("IF x THEN DELETE FROM d.t WHERE TRUE; END IF", Kind::Dml),
            ("BEGIN DELETE FROM d.t WHERE TRUE; ALTER TABLE d.t ADD COLUMN a INT64; END", Kind::Apart),
            ("BEGIN BEGIN TRANSACTION; DELETE FROM d.t WHERE TRUE; COMMIT; END", Kind::Apart),
            ("DROP TABLE d.mine", Kind::Apart),
            ("CALL d.p()", Kind::Apart),
            ("GRANT `roles/bigquery.dataViewer` ON TABLE d.t TO 'user:a@example.com'", Kind::Apart),
        ] {
            assert_eq!(Statement::new(sql).kind(&["mine".to_owned()]), expected, "{sql}");
        }
    }
}
