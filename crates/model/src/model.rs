use std::sync::Arc;

use jiff::SignedDuration;

use crate::{
    ChangeMode, Definition, Diagnostic, Incremental, Layout, Location, Partitioner, Retry, Schedule, Sql, Strategy,
    TableName,
};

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
    /// For an assertion: a failure is only a warning.
    pub lenient: bool,
    /// For a table: only the rows that changes in its inputs reach are computed again, where that is sure to be right.
    pub auto: bool,
    /// For a model that is not incremental: an edit stops it, as `ChangeMode::Manual` does one that is.
    pub manual: bool,
    /// It has local rows for a declared table, and so must never take the place of the real one.
    pub stands_in: bool,
    /// Its first row is stored with each write, and is `Context::state` in the next. Only `query` and `source` count.
    pub state_query: Option<Arc<dyn Definition>>,
    /// The query is rendered and written once for each partition. Unless the strategy says which rows a partition
    /// replaces, they are tied to it by a first column, `__rill_partition`.
    pub partitioner: Option<Arc<dyn Partitioner>>,
    pub schedule: Schedule,
    pub retry: Option<Retry>,
    /// For the whole model, after which it is cancelled.
    pub timeout: Option<SignedDuration>,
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
            lenient: false,
            auto: false,
            manual: false,
            stands_in: false,
            state_query: None,
            partitioner: None,
            schedule: Schedule::default(),
            retry: None,
            timeout: None,
            errors: Vec::new(),
        }
    }

    /// Whether a run leaves a table or a view under its name. Of assertions, only SQLX's do.
    pub fn has_relation(&self) -> bool {
        match self.kind {
            Kind::Table | Kind::View { .. } | Kind::Incremental(_) => true,
            Kind::Operation { has_output } => has_output,
            Kind::Assertion { .. } => self.format == Format::Sqlx,
            Kind::Declaration => false,
        }
    }

    /// Formats read `auto` as a strategy, but it keeps no history and so makes a plain table. `all` asks it of each.
    pub fn settle_auto(&mut self, all: bool) {
        if let Some(change_mode) =
            self.incremental().filter(|it| it.strategy == Strategy::Auto).map(|it| it.change_mode)
        {
            (self.kind, self.auto, self.manual) = (Kind::Table, true, change_mode == ChangeMode::Manual);
            self.state_query = None;
        }
        self.auto |= all && self.kind == Kind::Table && self.partitioner.is_none();
    }

    pub fn strategy_name(&self) -> Option<&'static str> {
        self.incremental().map(|it| it.strategy.name()).or(self.auto.then_some(Strategy::Auto.name()))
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
    /// Always what its query gives.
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
    Rill,
    LookMl,
    Ascend,
    /// The arguments of `upsert`.
    Upsert,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlx => "sqlx",
            Self::Rill => "rill",
            Self::LookMl => "lookml",
            Self::Ascend => "ascend",
            Self::Upsert => "upsert",
        }
    }

    /// The format's own rule for edits. Where that is to rebuild, an edit upstream counts as one too.
    pub fn change_mode(self) -> ChangeMode {
        match self {
            Self::Rill | Self::LookMl => ChangeMode::Reset,
            Self::Sqlx | Self::Ascend | Self::Upsert => ChangeMode::Patch,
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
            Self::Rill | Self::LookMl | Self::Ascend => name.to_owned(),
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
    /// May be empty.
    pub description: String,
    /// BigQuery's, which decide who may read the column.
    pub policy_tags: Vec<String>,
}

/// A model's query over made-up inputs, and the rows that it should give.
#[derive(Debug, Clone)]
pub struct UnitTest {
    pub name: String,
    pub origin: Location,
    pub tags: Vec<String>,
    /// Pre-operations, of which only those that end with the script are run.
    pub before: Vec<Sql>,
    pub actual: Sql,
    pub expected: Sql,
    /// Why the test cannot run.
    pub errors: Vec<Diagnostic>,
}
