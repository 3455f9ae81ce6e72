//! The server without its HTTP: one board, and the threads that change it.

mod board;
mod clock;
mod gate;
mod job;
mod runner;
mod saves;
mod snapshot;
mod watch;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dripstone_model::Diagnostic;
use dripstone_refresh::{Cancellation, Standing, Warehouse};
use jiff::Timestamp;
use tokio::sync::watch::{Receiver, Sender};

use self::board::Board;
use self::gate::Gate;
pub use self::gate::Unread;
pub use self::job::{Cause, Job, Order, Task};
pub use self::snapshot::Snapshot;
use self::watch::Saves;
use crate::Workspace;

/// What a schedule's check is done with sooner than this is not shown, or the page would flicker with each.
const GLIMPSE: Duration = Duration::from_millis(400);

pub struct Service {
    workspace: Box<dyn Workspace>,
    pub is_watching: bool,
    poll: Duration,
    board: Mutex<Board>,
    /// These two are told of every change to the board, for threads and for requests.
    changed: Condvar,
    revisions: Sender<u64>,
    gate: Gate,
    /// Until its thread takes it.
    saves: Mutex<Option<Saves>>,
    /// Held while the files are read, so that an older reading cannot replace a newer.
    reloading: Mutex<()>,
    /// Cancelled when the server stops. Every read of the target is its child.
    pub life: Cancellation,
}

impl Service {
    pub fn new(workspace: Box<dyn Workspace>, is_watching: bool, poll: Duration) -> Result<Arc<Self>, Vec<Diagnostic>> {
        // Watching comes first, so that no save falls between the reading and the watching.
        let saves = is_watching.then(|| Saves::start(workspace.folder())).transpose();
        let mut board = Board::new(Snapshot::new(workspace.load()?));
        board.watch_error = saves.as_ref().err().map(watch::complaint);
        Ok(Arc::new(Self {
            workspace,
            is_watching,
            poll,
            revisions: Sender::new(board.revision),
            board: Mutex::new(board),
            changed: Condvar::new(),
            gate: Gate::default(),
            saves: Mutex::new(saves.ok().flatten()),
            reloading: Mutex::default(),
            life: Cancellation::default(),
        }))
    }

    /// Runs jobs, watches files and fires schedules for as long as `front` runs.
    pub fn beside(&self, front: impl FnOnce() -> std::io::Result<()>) -> std::io::Result<()> {
        let saves = self.saves.lock().unwrap_or_else(PoisonError::into_inner).take();
        std::thread::scope(|scope| {
            let thread = || std::thread::Builder::new().stack_size(crate::STACK_SIZE);
            let outcome = (|| {
                thread().spawn_scoped(scope, || runner::work(self))?;
                thread().spawn_scoped(scope, || clock::tick(self))?;
                thread().spawn_scoped(scope, || saves.map(|saves| saves.follow(self)))?;
                front()
            })();
            self.stop();
            outcome
        })
    }

    pub fn stop(&self) {
        self.life.cancel();
        self.change(|board| {
            board.is_stopping = true;
            board.jobs.iter().filter(|job| job.is_running()).for_each(|job| job.cancellation.cancel());
        });
    }

    /// For looking. What is changed through this reaches no page.
    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        let mut board = self.board();
        board.revision += 1;
        let outcome = change(&mut board);
        self.revisions.send_replace(board.revision);
        self.changed.notify_all();
        outcome
    }

    pub fn revisions(&self) -> Receiver<u64> {
        self.revisions.subscribe()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.board().snapshot)
    }

    pub fn enqueue(&self, order: Order) -> u64 {
        self.change(|board| board.enqueue(order))
    }

    pub fn cancel(&self, id: u64) {
        self.change(|board| {
            if let Some(job) = board.job(id).filter(|job| job.finished_at.is_none()) {
                job.cancellation.cancel();
                job.finished_at = job.is_queued().then(Timestamp::now);
            }
        });
    }

    pub fn read<T>(
        &self,
        snapshot: &Snapshot,
        cancellation: &Cancellation,
        work: impl Fn(&mut Warehouse) -> Result<T, Diagnostic>,
    ) -> Result<T, Unread> {
        self.gate.read(&snapshot.project, cancellation, work)
    }

    /// Asks the target where each model stands. `is_news` says that another program may have written to any table.
    fn survey(&self, is_news: bool) -> bool {
        let (snapshot, began) = (self.snapshot(), Timestamp::now());
        let standings = self.read(&snapshot, &self.life, |warehouse| warehouse.standings(&snapshot.project.graph));
        self.change(|board| {
            board.is_target_busy = matches!(standings, Err(Unread::Busy));
            match standings {
                Ok(standings) => record(board, &snapshot, standings, began, is_news),
                Err(Unread::Failed(error)) => board.target_error = Some(error),
                Err(Unread::Busy) => {}
            }
            !board.is_target_busy
        })
    }
}

/// A report that came after the survey `began` is newer than what that found.
fn record(board: &mut Board, snapshot: &Snapshot, standings: Vec<Standing>, began: Timestamp, is_news: bool) {
    (board.target_error, board.is_target_busy) = (None, false);
    for (name, standing) in snapshot.names.iter().zip(standings) {
        let entry = board.entries.get_mut(name).filter(|it| it.report.as_ref().is_none_or(|(at, _)| *at <= began));
        let Some(entry) = entry else { continue };
        let ran_at = |standing: &Standing| standing.last_run.as_ref().map(|run| run.started_at);
        let ran_elsewhere = ran_at(&standing) > entry.report.as_ref().map(|(at, _)| *at);
        if is_news || ran_elsewhere && entry.standing.as_ref().is_some_and(|old| ran_at(old) != ran_at(&standing)) {
            entry.version = board.revision;
        }
        if ran_elsewhere {
            (entry.report, entry.printed) = Default::default();
        }
        entry.standing = Some(standing);
    }
}
