//! All that the page shows without asking the target. Every change has a revision, so that only news is sent.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use dripstone_model::{Diagnostic, Kind};
use dripstone_refresh::{PastRun, Standing};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::job::{Cause, Job, Order};
use super::snapshot::Snapshot;
use crate::json;

const JOBS_KEPT: usize = 50;
/// A page asks for news at least this often, even in the background.
const PAGE_INTERVAL: Duration = Duration::from_secs(70);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The target has not been asked yet.
    #[default]
    Unknown,
    New,
    Built,
    /// Something that it reads has been written since.
    Behind,
    /// Its last `verify` found differences, and it has not run since.
    Differs,
    Edited,
    Failed,
    Broken,
    Disabled,
    Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Queued,
    Running,
}

/// What the page is told of one model.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Shown {
    pub status: Status,
    activity: Option<Activity>,
    /// Partitions done, and in all.
    progress: Option<(usize, usize)>,
    last_run: Option<Value>,
    failed_partitions: u64,
    /// Rises whenever its table may have changed.
    version: u64,
}

pub struct Verification {
    pub at: Timestamp,
    pub differs: bool,
    pub report: Value,
}

#[derive(Default)]
pub struct Entry {
    pub verification: Option<Verification>,
    pub standing: Option<Standing>,
    pub running_since: Option<Instant>,
    pub progress: Option<(usize, usize)>,
    pub version: u64,
    /// Its newest report from this server, and when that came.
    pub report: Option<(Timestamp, Value)>,
    /// When a run here last found it up to date, or made it so.
    pub checked_at: Option<Timestamp>,
    /// What its code printed in its last run here.
    pub printed: VecDeque<String>,
    /// Its last definition that compiled.
    pub definition: Option<String>,
    pub shown: Shown,
    shown_at: u64,
}

impl Entry {
    pub fn has_run_since(&self, instant: Timestamp) -> bool {
        self.standing.as_ref().and_then(|it| it.last_run.as_ref()).is_some_and(|run| run.started_at > instant)
    }
}

pub struct Board {
    pub snapshot: Arc<Snapshot>,
    /// A model that goes away keeps its own, so that it is not new when a checkout or an editor brings its file back.
    pub entries: HashMap<String, Entry>,
    /// Oldest first.
    pub jobs: VecDeque<Job>,
    /// Why the files could not be read again. The snapshot is then an older one.
    pub load_errors: Vec<Diagnostic>,
    pub target_error: Option<Diagnostic>,
    pub watch_error: Option<Diagnostic>,
    pub is_target_busy: bool,
    pub is_stopping: bool,
    pub wants_survey: bool,
    /// When the target's file was last changed, as the last job left it.
    pub own_change: Option<SystemTime>,
    /// When a page last asked for news.
    pub seen_at: Option<Instant>,
    pub revision: u64,
    pub project_revision: u64,
    jobs_given: u64,
}

impl Board {
    pub fn new(snapshot: Snapshot) -> Self {
        // A page that outlives the server must find everything newer than what it has.
        let revision = Timestamp::now().as_microsecond().unsigned_abs();
        let mut board = Self {
            snapshot: Arc::new(snapshot),
            entries: HashMap::new(),
            jobs: VecDeque::new(),
            load_errors: Vec::new(),
            target_error: None,
            watch_error: None,
            is_target_busy: false,
            is_stopping: false,
            wants_survey: false,
            own_change: None,
            seen_at: None,
            revision,
            project_revision: revision,
            jobs_given: 0,
        };
        board.adopt(Arc::clone(&board.snapshot));
        board
    }

    /// Takes the project as it has now been read, and gives the models that are new or edited.
    pub fn adopt(&mut self, snapshot: Arc<Snapshot>) -> Vec<usize> {
        let mut edited = Vec::new();
        for (position, (name, definition)) in snapshot.names.iter().zip(&snapshot.definitions).enumerate() {
            let entry = self.entries.entry(name.clone()).or_default();
            if definition.is_some() && entry.definition != *definition {
                entry.definition.clone_from(definition);
                edited.push(position);
            }
        }
        (self.snapshot, self.project_revision) = (snapshot, self.revision);
        edited
    }

    pub fn has_viewer(&self) -> bool {
        self.seen_at.is_some_and(|at| at.elapsed() < PAGE_INTERVAL)
    }

    pub fn job(&mut self, id: u64) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.id == id)
    }

    pub fn enqueue(&mut self, order: Order) -> u64 {
        self.jobs_given += 1;
        self.jobs.push_back(Job::new(self.jobs_given, order));
        if self.jobs.len() > JOBS_KEPT && self.jobs[0].finished_at.is_some() {
            self.jobs.pop_front();
        }
        self.jobs_given
    }

    /// Works out what is shown of each model, and notes where that has changed.
    fn settle(&mut self) {
        let (snapshot, mut written) = (&self.snapshot, Vec::<Option<Timestamp>>::new());
        let open: Vec<_> = self.jobs.iter().filter(|job| job.finished_at.is_none()).collect();
        for (position, (model, name)) in snapshot.models().iter().zip(&snapshot.names).enumerate() {
            let entry = self.entries.entry(name.clone()).or_default();
            let last_run = entry.standing.as_ref().and_then(|standing| standing.last_run.as_ref());
            let inputs_written = snapshot.project.graph.parents(position).iter().filter_map(|&it| written[it]).max();
            let is_stored = matches!(model.kind, Kind::Table | Kind::Incremental(_));
            written.push(if is_stored { entry.standing.as_ref().and_then(|it| it.written_at) } else { inputs_written });

            let checked_at = last_run.map(|run| run.started_at).max(entry.checked_at);
            let has_failed =
                last_run.is_some_and(|run| run.action == "fail" && Some(run.started_at) > entry.checked_at);
            let status = match &entry.standing {
                _ if !model.errors.is_empty() => Status::Broken,
                _ if model.kind == Kind::Declaration => Status::Source,
                _ if model.disabled => Status::Disabled,
                None => Status::Unknown,
                Some(it) if it.failed_partitions > 0 || has_failed => Status::Failed,
                Some(Standing { definition: None, .. }) => Status::New,
                Some(it) if it.definition != snapshot.definitions[position] => Status::Edited,
                Some(_) if entry.verification.as_ref().is_some_and(|it| it.differs && !entry.has_run_since(it.at)) => {
                    Status::Differs
                }
                Some(_) if is_stored && inputs_written > checked_at => Status::Behind,
                Some(_) => Status::Built,
            };
            // A look at what is due passes every model, and mostly does nothing.
            let is_wanted = open.iter().any(|job| job.order.cause != Cause::Schedule && job.unfinished.contains(name));
            let is_running = entry.running_since.is_some_and(|since| is_wanted || since.elapsed() > super::GLIMPSE);
            let shown = Shown {
                status,
                activity: if is_running { Some(Activity::Running) } else { is_wanted.then_some(Activity::Queued) },
                progress: entry.progress,
                last_run: last_run.map(PastRun::to_json),
                failed_partitions: entry.standing.as_ref().map_or(0, |standing| standing.failed_partitions),
                version: entry.version,
            };
            if shown != entry.shown {
                (entry.shown, entry.shown_at) = (shown, self.revision);
            }
        }
    }

    pub fn statuses(&mut self) -> Vec<Status> {
        self.settle();
        self.snapshot.names.iter().map(|name| self.entries[name].shown.status).collect()
    }

    /// Everything small, and the models that have changed since the revision `after`.
    pub fn news(&mut self, after: u64) -> Value {
        self.settle();
        let secrets = &self.snapshot.project.secrets;
        let entries = self.snapshot.names.iter().map(|name| (name, &self.entries[name]));
        let changed = entries.filter(|(_, entry)| entry.shown_at.max(self.project_revision) > after);
        let is_told = |job: &&Job| {
            let is_slow =
                job.started_at.is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() > super::GLIMPSE);
            job.order.cause != Cause::Schedule || job.finished_at.is_some() || is_slow
        };
        let troubles = self.load_errors.iter().chain(&self.target_error).chain(&self.watch_error);
        json!({
            "revision": self.revision,
            "project_revision": self.project_revision,
            "errors": json::diagnostics(troubles, secrets),
            "target_busy": self.is_target_busy,
            "jobs": self.jobs.iter().rev().filter(is_told).map(Job::summary).collect::<Value>(),
            "models": changed.map(|(name, entry)| (name.clone(), json!(entry.shown))).collect::<Map<_, _>>(),
        })
    }
}
