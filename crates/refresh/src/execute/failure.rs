use dripstone_engine::{Error, ErrorKind};
use dripstone_model::{Diagnostic, Location, Sql, TableName};

use crate::{Action, Report, Sample};

pub(crate) type Outcome<T> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: ErrorKind,
    pub diagnostic: Box<Diagnostic>,
    pub sample: Option<Box<Sample>>,
}

impl Failure {
    /// An engine's error, placed on the user's line if `sql` has one.
    pub(crate) fn in_sql(error: Error, sql: &Sql) -> Self {
        let location = error.position.map_or_else(|| sql.start(), |position| sql.locate(position));
        Self::from(error).at(location)
    }

    pub(crate) fn at(self, location: Option<Location>) -> Self {
        self.map(|diagnostic| diagnostic.at(location))
    }

    pub(crate) fn map(self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> Self {
        Self { diagnostic: Box::new(change(*self.diagnostic)), ..self }
    }

    pub(crate) fn showing(self, sample: Sample) -> Self {
        Self { sample: Some(Box::new(sample)), ..self }
    }

    /// For one that came after a write that cannot be rolled back, and so must not be tried again.
    pub(crate) fn after_write(self) -> Self {
        let written = |error: Diagnostic| error.hint("the rows were written: this engine cannot roll them back");
        Self { kind: ErrorKind::Unsettled, ..self.map(written) }
    }

    /// Whether it is known that nothing was committed, and the user has not asked to stop.
    pub(crate) fn may_repeat(&self) -> bool {
        !matches!(self.kind, ErrorKind::Cancelled | ErrorKind::Unsettled)
    }

    pub(crate) fn report(self, table: &TableName, kind: &'static str, origin: Option<&Location>) -> Report {
        if self.kind == ErrorKind::Cancelled {
            return Report::new(table, kind, Action::Fail, "cancelled and rolled back");
        }
        let reason = self.diagnostic.message.lines().next().unwrap_or_default();
        let report = Report::new(table, kind, Action::Fail, reason);
        Report {
            errors: vec![self.diagnostic.at(origin.cloned())],
            sample: self.sample.map(|sample| *sample),
            ..report
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { kind: error.kind, diagnostic: Box::new(error.into()), sample: None }
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { kind: ErrorKind::Other, diagnostic: Box::new(diagnostic), sample: None }
    }
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Self {
        *failure.diagnostic
    }
}
