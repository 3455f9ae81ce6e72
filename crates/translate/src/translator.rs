//! What every part of a translation shares.

use std::collections::HashSet;
use std::fmt::Display;

use dripstone_model::{Diagnostic, Dialect, Sql};
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Span;

use crate::query::Relation;
use crate::{Engine, Session, lexer, marks};

pub(crate) type Outcome<T> = Result<T, Diagnostic>;

pub(crate) const OTHER_DIALECT: &str =
    "this is read as BigQuery's SQL; if it is the target's own, set `dialect` in dripstone.yaml";
const LONGEST: usize = 32 << 20;
const DEEPEST: usize = 5000;

pub(crate) struct Translator<'a> {
    pub session: &'a mut Session,
    pub engine: &'a mut dyn Engine,
    pub source: &'a Sql,
    /// The byte of `source` that is being translated.
    pub at: usize,
    /// The `WITH` queries in sight, by lower-case name, innermost last.
    pub named_queries: Vec<(String, Relation)>,
    /// Every table alias so far. None is used twice, so that no name is captured by another query's table.
    pub aliases: HashSet<String>,
    /// The depth of the scope of each column that was named.
    pub references: Vec<usize>,
    /// Inside `SAFE.` or `SAFE_CAST`, where a failure is NULL.
    pub safe: bool,
    pub is_rehearsal: bool,
    pub in_view: bool,
    pub in_aggregate: bool,
    /// Inside a temporary function's body, whose places are another statement's.
    pub inlined: usize,
    pub bindings: usize,
    nesting: usize,
}

impl<'a> Translator<'a> {
    pub(crate) fn new(session: &'a mut Session, source: &'a Sql, engine: &'a mut dyn Engine) -> Self {
        Self {
            session,
            engine,
            source,
            at: 0,
            named_queries: Vec::new(),
            aliases: HashSet::new(),
            references: Vec::new(),
            safe: false,
            is_rehearsal: false,
            in_view: false,
            in_aggregate: false,
            inlined: 0,
            bindings: 0,
            nesting: 0,
        }
    }

    pub(crate) fn is_duckdb(&self) -> bool {
        self.session.target == Dialect::DuckDb
    }

    /// Whichever is for the target.
    pub(crate) fn either<T>(&self, duckdb: T, postgres: T) -> T {
        if self.is_duckdb() { duckdb } else { postgres }
    }

    pub(crate) fn id(&self, name: &str) -> String {
        self.session.target.identifier(name)
    }

    pub(crate) fn go_to(&mut self, span: Span) {
        self.at = lexer::offset(span).filter(|_| self.inlined == 0).unwrap_or(self.at);
    }

    pub(crate) fn here(&self) -> String {
        marks::place(self.at)
    }

    /// The parser also takes quoted text for a name.
    pub(crate) fn name(&mut self, name: &Ident) -> Outcome<String> {
        self.go_to(name.span);
        match name.quote_style {
            None | Some('`') => Ok(name.value.clone()),
            Some(_) => Err(self.wrong(format!("{name} is text, not a name, in BigQuery's SQL"))),
        }
    }

    /// BigQuery would not run this either.
    pub(crate) fn wrong(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.source.locate(self.at))
    }

    pub(crate) fn refuse(&self, what: impl Display) -> Diagnostic {
        let mut what = what.to_string();
        if let Some((end, _)) = what.char_indices().nth(120) {
            what.replace_range(end.., "…");
        }
        self.wrong(format!("{what} cannot be translated for {} with BigQuery's meaning", self.session.target))
    }

    pub(crate) fn refuse_if(&self, is_there: bool, what: &str) -> Outcome<()> {
        if is_there { Err(self.refuse(what)) } else { Ok(()) }
    }

    pub(crate) fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.nesting += 1;
        if self.nesting > DEEPEST {
            return Err(self.wrong(format!("SQL to translate may chain {DEEPEST} operations at most")));
        }
        let outcome = body(self);
        self.nesting -= 1;
        outcome
    }

    pub(crate) fn check_length(&self, text: &str) -> Outcome<()> {
        if text.len() > LONGEST { Err(self.wrong("the translation would be longer than 32 MiB")) } else { Ok(()) }
    }

    pub(crate) fn finish(&mut self, text: &str) -> Outcome<Sql> {
        marks::resolve(text, self.source).map_err(|(what, at)| {
            self.at = at;
            self.refuse(what)
        })
    }
}

pub(crate) fn list<T>(items: impl IntoIterator<Item = T>, spell: impl FnMut(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(", ")
}

pub(crate) fn same_name(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || !one.is_ascii() && one.to_lowercase() == other.to_lowercase()
}

/// A name that is not yet among `taken`, and that PostgreSQL keeps whole.
pub(crate) fn unused(name: &str, taken: &mut HashSet<String>) -> String {
    let mut unique = Dialect::Postgres.fit_name(name);
    while !taken.insert(unique.to_lowercase()) {
        unique = Dialect::Postgres.fit_name(&format!("{}_{}", unique, taken.len()));
    }
    unique
}
