use std::sync::Arc;

use crate::{Definition, Diagnostic, Incremental, Layout, Location, Sql, TableName};

/// One node of the graph, whatever format it came from.
#[derive(Clone)]
pub struct Model {
    /// The table in the target, with the environment's prefixes and suffixes.
    pub table: TableName,
    /// The name as the project spells it, in any environment.
    pub declared: TableName,
    pub format: Format,
    /// Missing only for a model made from arguments.
    pub origin: Option<Location>,
    pub kind: Kind,
    pub definition: Arc<dyn Definition>,
    /// The `table` of each model that must be refreshed first.
    pub dependencies: Vec<TableName>,
    pub tags: Vec<String>,
    pub docs: Docs,
    pub layout: Layout,
    pub disabled: bool,
    /// Reading a table that is not among the dependencies is a failure.
    pub hermetic: bool,
    pub on_assertion_failure: OnAssertionFailure,
    /// Why the model cannot run. A broken model stays in the graph so that only its dependants are held back.
    pub errors: Vec<Diagnostic>,
}

impl Model {
    pub fn new(table: TableName, format: Format, kind: Kind, definition: Arc<dyn Definition>) -> Self {
        Self {
            declared: table.clone(),
            table,
            format,
            origin: None,
            kind,
            definition,
            dependencies: Vec::new(),
            tags: Vec::new(),
            docs: Docs::default(),
            layout: Layout::default(),
            disabled: false,
            hermetic: false,
            on_assertion_failure: OnAssertionFailure::default(),
            errors: Vec::new(),
        }
    }

    pub fn incremental(&self) -> Option<&Incremental> {
        match &self.kind {
            Kind::Incremental(incremental) => Some(incremental),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// Rebuilt by every run.
    Table,
    View {
        materialized: bool,
    },
    Incremental(Box<Incremental>),
    /// Statements that run as written.
    Operation {
        has_output: bool,
    },
    /// A query that must return no rows. `parent` is the model whose own assertion it is.
    Assertion {
        parent: Option<TableName>,
    },
    /// A table that something else maintains.
    Declaration,
}

impl Kind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View { .. } => "view",
            Self::Incremental(_) => "incremental",
            Self::Operation { .. } => "operation",
            Self::Assertion { .. } => "assertion",
            Self::Declaration => "declaration",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Sqlx,
    /// The arguments of `upsert`.
    Upsert,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlx => "sqlx",
            Self::Upsert => "upsert",
        }
    }

    /// How users of this format spell an option, given in snake case.
    pub fn option(self, name: &str) -> String {
        match self {
            Self::Sqlx => {
                let mut words = name.split('_');
                let first = words.next().unwrap_or_default().to_owned();
                words.fold(first, |all, word| all + &word[..1].to_uppercase() + &word[1..])
            }
            Self::Upsert => match name {
                "unique_key" => "--keys".to_owned(),
                "recency_field" => "--recency".to_owned(),
                "insertion_mode" => "--mode".to_owned(),
                _ => format!("--{}", name.trim_start_matches("merge_").replace('_', "-")),
            },
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnAssertionFailure {
    /// Assertions run after the commit.
    #[default]
    Keep,
    /// The model's own assertions run before the commit, and a failure withholds its rows.
    Rollback,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Docs {
    pub description: Option<String>,
    pub columns: Vec<ColumnDoc>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnDoc {
    /// A column, then the fields inside it.
    pub path: Vec<String>,
    pub description: String,
}

/// A model's query over made-up inputs, and the rows that it should give.
#[derive(Debug, Clone)]
pub struct UnitTest {
    pub name: String,
    pub origin: Location,
    pub tags: Vec<String>,
    pub actual: Sql,
    pub expected: Sql,
    /// Why the test cannot run.
    pub errors: Vec<Diagnostic>,
}
