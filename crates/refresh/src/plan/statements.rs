//! Users' hooks and operations, split and sorted by how each statement has to run.

use dripstone_model::{Diagnostic, Dialect, Sql, Upsert, tokens};

use super::{Effect, Planner};

#[derive(Debug, Clone)]
pub(crate) enum Statement {
    Plain {
        sql: Sql,
        effect: Effect,
        defines: bool,
    },
    /// The engine refuses it inside a transaction.
    Outside(Sql),
    Upsert(Box<Upsert>, Sql),
}

impl Statement {
    /// Whether it may create an index, a constraint or the like.
    pub(crate) fn defines(&self) -> bool {
        matches!(self, Self::Plain { defines: true, .. })
    }

    /// Whether it runs after the commit and names an index, which it then is taken to create.
    pub(crate) fn creates_outside(&self, index: &str) -> bool {
        let names = |word: &str| word.trim_matches('"').eq_ignore_ascii_case(index);
        matches!(self, Self::Outside(sql) if sql.text.to_lowercase().starts_with("create") && sql.text.split_whitespace().any(names))
    }

    /// Whether it creates a view that outlives the session and names `table`.
    pub(crate) fn creates_view_of(&self, table: &str, dialect: Dialect) -> bool {
        let Self::Plain { sql, defines: true, .. } = self else { return false };
        let words = tokens::words(&sql.text.to_lowercase(), dialect);
        let kind = words.iter().find(|word| !["create", "or", "replace", "materialized"].contains(&word.as_str()));
        kind.is_some_and(|kind| kind == "view") && sql.text.contains(table)
    }

    pub(crate) fn is_outside(&self) -> bool {
        matches!(self, Self::Outside(_))
    }
}

impl Planner {
    fn dialect_of(&self, sql: &Sql) -> Dialect {
        sql.dialect.unwrap_or(self.spelling.dialect())
    }

    /// The scripts' own `BEGIN` and `COMMIT` are left out: they already run in a transaction.
    pub(crate) fn statements(&self, scripts: &[Sql]) -> Result<Vec<Statement>, Diagnostic> {
        let mut statements = Vec::new();
        for mut sql in scripts.iter().flat_map(|script| tokens::script(script, self.dialect_of(script))) {
            let words = tokens::words(&sql.text, self.dialect_of(&sql));
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            // A role in backticks is BigQuery's in any project.
            if matches!(words[..], ["grant" | "revoke", role, ..] if role.starts_with('`')) {
                sql.dialect = Some(Dialect::BigQuery).filter(|&it| it != self.spelling.dialect());
            }
            let effect = match words[..] {
                ["begin" | "commit" | "end"]
                | ["begin" | "start" | "commit" | "end", "transaction" | "work" | "isolation" | "read" | "and", ..] => {
                    continue;
                }
                ["rollback" | "abort", ..] if !words.contains(&"to") => {
                    return Err(Diagnostic::new("ROLLBACK would undo the model's own work")
                        .hint("remove it: everything is rolled back when a statement fails")
                        .at(sql.start()));
                }
                ["insert", ..] => Effect::Inserts,
                ["update", ..] => Effect::Updates,
                ["delete", ..] => Effect::Deletes,
                _ => Effect::None,
            };
            statements.push(match Upsert::from_call(&sql, self.spelling.dialect()) {
                Some(upsert) => Statement::Upsert(Box::new(upsert?), sql),
                None if self.spelling.runs_outside_transaction(&words) => Statement::Outside(sql),
                None => Statement::Plain { defines: matches!(words[..], ["create" | "alter" | "do", ..]), sql, effect },
            });
        }
        Ok(statements)
    }

    /// Has the first post-operation that would commit a batch without its state, and all after it, follow the commit.
    pub(crate) fn put_off(&self, hooks: &mut [Statement]) {
        let mut is_late = false;
        for hook in hooks {
            if let Statement::Plain { sql, .. } = hook {
                let words = tokens::words(&sql.text, self.spelling.dialect());
                is_late |= self.spelling.ends_transaction(&words.iter().map(String::as_str).collect::<Vec<_>>());
                if is_late {
                    *hook = Statement::Outside(sql.clone());
                }
            }
        }
    }

    /// A `SET` that would reach other models, spelt so that it does not.
    pub(crate) fn local_setting(&self, statement: &Sql) -> Option<String> {
        let words = tokens::words(&statement.text, self.spelling.dialect());
        let is_plain = statement.dialect.is_none()
            && words.first()? == "set"
            && !["local", "session", "global", "variable", "transaction", "constraints"]
                .contains(&words.get(1)?.as_str());
        is_plain.then(|| format!("{}{}", self.spelling.set_locally(), &statement.text["set".len()..]))
    }

    /// The query in a statement such as `INSERT … SELECT` or `CREATE TABLE … AS`.
    pub(crate) fn inner_query(&self, statement: &Sql) -> Option<Sql> {
        let tokens = tokens::scan(&statement.text, self.spelling.dialect())?;
        let word = |at: usize| statement.text[tokens[at].1.clone()].to_lowercase();
        let start = (0..tokens.len())
            .find(|&at| word(at) == "select" || word(at) == "with" && word((at + 1).min(tokens.len() - 1)) != "(")?;
        let mut depth = 0;
        let closes = |&at: &usize| {
            depth += i32::from(word(at) == "(") - i32::from(word(at) == ")");
            depth < 0
        };
        let end = (start..tokens.len()).find(closes).map_or(statement.text.len(), |at| tokens[at].1.start);
        Some(statement.slice(tokens[start].1.start..end))
    }

    /// A model's query without the comments around it or a final semicolon. `Work::single_query` also translates it.
    pub(crate) fn single_query(&self, query: &Sql) -> Result<Sql, Diagnostic> {
        let mut statements = tokens::statements(query, self.dialect_of(query)).into_iter();
        match (statements.next(), statements.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(Diagnostic::new("the query is empty").at(query.origin.clone())),
            (_, Some(second)) => Err(Diagnostic::new("a query must be a single statement")
                .hint("move the others to pre-operations or post-operations")
                .at(second.start())),
        }
    }
}
