//! When `run --due` refreshes a model, and how hard it tries.

use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::Sql;

#[derive(Debug, Clone, Default)]
pub struct Schedule {
    /// The model is due when any of them says so. It is also due if it has one and its table is missing or outdated.
    pub triggers: Vec<Trigger>,
    /// A refresh of what the model reads does not make it due.
    pub ignores_dependencies: bool,
}

#[derive(Debug, Clone)]
pub enum Trigger {
    /// This long after the last run.
    Every(SignedDuration),
    /// When one of the calendar's times has passed since the last run.
    Calendar(Arc<dyn Calendar>),
    /// When the first cell of this query's result differs from the one at the last run.
    /// Models that give the same text share one answer in a run.
    Value(Sql),
    /// Never by itself, but the model counts as scheduled.
    Once,
}

pub trait Calendar: fmt::Debug + fmt::Display + Send + Sync {
    /// The first time after `instant`.
    fn next(&self, instant: Timestamp) -> Option<Timestamp>;
}

/// Tries a failed write again. With partitions, each is tried by itself.
#[derive(Clone)]
pub struct Retry {
    /// Including the first.
    pub attempts: u32,
    pub delay: SignedDuration,
    /// The delay doubles each time.
    pub doubles: bool,
    /// Whether an error's message is worth another try.
    pub applies: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}
