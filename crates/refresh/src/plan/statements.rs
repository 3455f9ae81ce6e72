//! Users' hooks and operations, split and sorted by how each statement has to run.

use dripstone_model::{Diagnostic, Sql, Upsert, tokens};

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

    pub(crate) fn is_outside(&self) -> bool {
        matches!(self, Self::Outside(_))
    }
}

impl Planner {
    /// The scripts' own `BEGIN` and `COMMIT` are left out: they already run in a transaction.
    pub(crate) fn statements(&self, scripts: &[Sql]) -> Result<Vec<Statement>, Diagnostic> {
        let mut statements = Vec::new();
        for sql in scripts.iter().flat_map(|script| tokens::script(script, self.spelling.dialect())) {
            let words = tokens::words(&sql.text, self.spelling.dialect());
            let words: Vec<_> = words.iter().map(String::as_str).collect();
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

    /// A model's query without the comments around it or a final semicolon.
    pub(crate) fn single_query(&self, query: &Sql) -> Result<Sql, Diagnostic> {
        let mut statements = tokens::statements(query, self.spelling.dialect()).into_iter();
        match (statements.next(), statements.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(Diagnostic::new("the query is empty").at(query.origin.clone())),
            (_, Some(second)) => Err(Diagnostic::new("a query must be a single statement")
                .hint("move the others to pre-operations or post-operations")
                .at(second.start())),
        }
    }
}
