//! A piece of work that someone asked for, and what became of it.

use std::collections::BTreeSet;

use dripstone_refresh::{Action, Cancellation, PartChoice, Report};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Refresh,
    Verify,
    Repair,
    Restore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Request,
    Save,
    Schedule,
}

#[derive(Debug, Clone)]
pub struct Order {
    pub task: Task,
    pub cause: Cause,
    /// Those that it is known by. With none, it is about the whole project.
    pub subjects: Vec<String>,
    /// All that it works on. Names outlast a reload, where positions do not.
    pub models: BTreeSet<String>,
    pub full: bool,
    pub keep_history: bool,
    pub parts: PartChoice,
}

impl Order {
    pub fn refresh(cause: Cause, subjects: Vec<String>, models: BTreeSet<String>) -> Self {
        let parts = PartChoice::Changed;
        Self { task: Task::Refresh, cause, subjects, models, full: false, keep_history: false, parts }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    Failed,
    Skipped,
}

impl Verdict {
    /// A comparison that writes nothing is reported as a skip, whatever it finds.
    pub fn of(report: &Report) -> Self {
        match (report.action, &report.difference) {
            (Action::Fail, _) => Self::Failed,
            (Action::Skip, None) => Self::Skipped,
            (Action::Skip, Some(difference)) if !difference.is_empty() => Self::Failed,
            _ => Self::Succeeded,
        }
    }
}

pub struct Job {
    pub id: u64,
    pub order: Order,
    pub cancellation: Cancellation,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// Those of its models that have no report yet.
    pub unfinished: BTreeSet<String>,
    /// What another run or program is keeping from it.
    pub waiting_for: Option<String>,
    pub reports: Vec<(Verdict, Value)>,
    /// Why it could not be done at all.
    pub error: Option<Value>,
}

impl Job {
    pub fn new(id: u64, order: Order) -> Self {
        Self {
            id,
            unfinished: order.models.clone(),
            order,
            cancellation: Cancellation::default(),
            started_at: None,
            finished_at: None,
            waiting_for: None,
            reports: Vec::new(),
            error: None,
        }
    }

    pub fn is_queued(&self) -> bool {
        self.started_at.is_none() && self.finished_at.is_none()
    }

    pub fn is_running(&self) -> bool {
        self.started_at.is_some() && self.finished_at.is_none()
    }

    fn tally(&self, verdict: Verdict) -> usize {
        self.reports.iter().filter(|report| report.0 == verdict).count()
    }

    pub fn summary(&self) -> Value {
        let status = match () {
            () if self.is_queued() => "queued",
            () if self.is_running() => "running",
            () if self.cancellation.is_cancelled() => "cancelled",
            () if self.error.is_some() || self.tally(Verdict::Failed) > 0 => "failed",
            () => "succeeded",
        };
        let order = &self.order;
        json!({
            "id": self.id,
            "action": order.task,
            "cause": order.cause,
            "full": order.full,
            "retry": order.parts != PartChoice::Changed,
            "models": order.subjects,
            "status": status,
            "started_at": self.started_at,
            "finished_at": self.finished_at,
            "waiting_for": self.waiting_for,
            "total": order.models.len(),
            "done": order.models.len() - self.unfinished.len(),
            "succeeded": self.tally(Verdict::Succeeded),
            "failed": self.tally(Verdict::Failed),
            "skipped": self.tally(Verdict::Skipped),
            "error": self.error,
        })
    }

    pub fn detail(&self) -> Value {
        let mut detail = self.summary();
        detail["reports"] = self.reports.iter().map(|report| report.1.clone()).collect();
        detail
    }
}
