//! What a refresh tells its caller, as it goes and at the end.

use std::time::Duration;

use dripstone_engine::{Column, Row, RowSink, Usage};
use dripstone_model::{Diagnostic, Secrets, TableName};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Build,
    Increment,
    Skip,
    Fail,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Build => "build",
            Self::Increment => "increment",
            Self::Skip => "skip",
            Self::Fail => "fail",
        }
    }
}

/// Rows really written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub inserted: i64,
    pub updated: i64,
    pub deleted: i64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

#[derive(Debug, Clone)]
pub struct Report {
    pub table: TableName,
    /// As `Kind::name` gives it.
    pub kind: &'static str,
    pub action: Action,
    pub reason: String,
    pub counts: Counts,
    pub elapsed: Duration,
    pub usage: Usage,
    pub notes: Vec<String>,
    pub errors: Vec<Diagnostic>,
    /// The rows that show why it failed.
    pub sample: Option<Sample>,
    /// Only from `verify`.
    pub difference: Option<crate::Difference>,
    /// Only in a plan.
    pub statements: Vec<String>,
    /// The state that the table is left with.
    pub(crate) record: Option<Box<crate::state::Record>>,
}

impl Report {
    pub(crate) fn new(table: &TableName, kind: &'static str, action: Action, reason: impl Into<String>) -> Self {
        Self {
            table: table.clone(),
            kind,
            action,
            reason: reason.into(),
            counts: Counts::default(),
            elapsed: Duration::ZERO,
            usage: Usage::default(),
            notes: Vec::new(),
            errors: Vec::new(),
            sample: None,
            difference: None,
            statements: Vec::new(),
            record: None,
        }
    }

    pub(crate) fn redact(&mut self, secrets: &Secrets) {
        let errors = self.errors.iter_mut().flat_map(|error| error.hints.iter_mut().chain([&mut error.message]));
        let samples = self.sample.iter_mut().chain(self.difference.iter_mut().map(|it| &mut it.sample));
        let cells = samples.flat_map(|sample| sample.rows.iter_mut().flatten().flatten());
        for text in
            self.notes.iter_mut().chain(&mut self.statements).chain([&mut self.reason]).chain(errors).chain(cells)
        {
            *text = secrets.redact(text);
        }
    }
}

/// The first rows of a result.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// How many rows are enough.
    pub most: Option<usize>,
}

impl RowSink for Sample {
    fn columns(&mut self, columns: &[Column]) -> bool {
        self.columns = columns.to_vec();
        true
    }

    fn row(&mut self, row: &[Option<&str>]) -> bool {
        self.rows.push(row.iter().map(|cell| cell.map(str::to_owned)).collect());
        self.most.is_none_or(|most| self.rows.len() < most)
    }
}

pub enum Event<'a> {
    /// Another run, or another program, is using this.
    Waiting(&'a str),
    Started(&'a TableName),
    Retrying {
        table: &'a TableName,
        cause: &'a str,
    },
    /// One of the planner's statements has ended.
    Ran {
        sql: &'a str,
        elapsed: Duration,
    },
    /// So many of a model's partitions have been tried.
    Progress {
        table: &'a TableName,
        done: usize,
        total: usize,
    },
    /// A model's own code printed this.
    Printed {
        table: &'a TableName,
        line: &'a str,
    },
    Finished(&'a Report),
    /// Something that concerns no one model.
    Notice(&'a str),
}

pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);
