//! What a model is told when it renders its SQL, and what it gives back.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Diagnostic, Program, Sql, TableName, Target, Values};

/// Renders a model's SQL once the planner knows what kind of run this is. Cheap, and without side effects.
pub trait Definition: Send + Sync {
    fn render(&self, context: &Context) -> Result<Script, Diagnostic>;

    /// Text that changes exactly when the model is edited, for a model that cannot be rendered without its state or
    /// a partition, or that has a program. Otherwise its rendered SQL serves.
    fn fingerprint(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub incremental: bool,
    /// Without it, every row is wanted.
    pub window: Option<&'a Bounds>,
    /// The first row of the model's state query, as of its last run.
    pub state: Option<&'a Values>,
    pub partition: Option<&'a Values>,
    /// Where the rows go during a rebuild by partition, and so what the model's own name means to its hooks.
    pub draft: Option<&'a TableName>,
    /// Dripstone's clock.
    pub now: Timestamp,
}

impl Context<'_> {
    pub fn increment_condition(&self, expression: &str) -> String {
        self.window.map_or_else(|| "TRUE".to_owned(), |bounds| bounds.predicate(expression))
    }
}

/// A half-open range of a window's key, as SQL literals of the key's type. A missing end is no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bounds {
    pub start: Option<String>,
    pub end: Option<String>,
}

impl Bounds {
    /// Serves the source filter, the delete and the insert. Rows with no key belong to every window.
    pub fn predicate(&self, expression: &str) -> String {
        let start = self.start.iter().map(|start| format!("({expression}) >= {start}"));
        let limits: Vec<_> = start.chain(self.end.iter().map(|end| format!("({expression}) < {end}"))).collect();
        if limits.is_empty() {
            "TRUE".to_owned()
        } else {
            format!("({} OR ({expression}) IS NULL)", limits.join(" AND "))
        }
    }
}

#[derive(Clone, Default)]
pub struct Script {
    /// Statements that run first, on the target. Each entry may hold several, separated by semicolons.
    pub before: Vec<Sql>,
    /// Operations and declarations have none, nor has a model with a `program`.
    pub query: Option<Sql>,
    pub after: Vec<Sql>,
    /// Where the query runs.
    pub source: Source,
    /// Runs after `before`, and gives the query.
    pub program: Option<Arc<dyn Program>>,
    /// Which rows the query gives depends on `Context::now`.
    pub limited_by_clock: bool,
}

impl Definition for Script {
    fn render(&self, _: &Context) -> Result<Script, Diagnostic> {
        Ok(self.clone())
    }
}

/// Where a query runs. Rows from anywhere but the target are streamed into it.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Target,
    /// The target if that is DuckDB, else an empty DuckDB. It is first given these extensions, and then these
    /// statements, which may hold secrets and are never shown.
    DuckDb { extensions: Vec<String>, setup: Vec<String> },
    /// Another database, which is only read.
    Other(Target),
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target => f.write_str("the target"),
            Self::DuckDb { extensions, .. } => write!(f, "DuckDB with {extensions:?}"),
            Self::Other(target) => target.fmt(f),
        }
    }
}
