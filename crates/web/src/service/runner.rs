//! Does the jobs, one after another, and puts what happens on the board.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use dripstone_engine::Access;
use dripstone_model::{Diagnostic, TableName};
use dripstone_refresh::{Action, Cancellation, Check, Counts, Event, PastRun, Report, Request, Warehouse};
use jiff::Timestamp;

use super::board::{Board, Entry, Verification};
use super::job::Verdict;
use super::{Cause, Order, Service, Snapshot, Task};
use crate::json;

const LINES_KEPT: usize = 200;
/// An open page asks for the new rows at once, and would otherwise wait for the file to be closed and opened again.
const LINGER: Duration = Duration::from_millis(60);

struct Turn {
    id: u64,
    order: Order,
    cancellation: Cancellation,
    snapshot: Arc<Snapshot>,
}

pub fn work(service: &Service) {
    loop {
        let is_idle = |board: &mut Board| !board.is_stopping && !board.jobs.iter().any(|job| job.is_queued());
        if service.changed.wait_while(service.board(), is_idle).unwrap_or_else(PoisonError::into_inner).is_stopping {
            return;
        }
        if let Some(turn) = service.change(take_turn) {
            let outcome = turn.carry_out(service);
            service.change(|board| turn.finish(board, outcome));
        }
    }
}

fn take_turn(board: &mut Board) -> Option<Turn> {
    let job = board.jobs.iter_mut().find(|job| job.is_queued() && !board.is_stopping)?;
    job.started_at = Some(Timestamp::now());
    let (order, cancellation) = (job.order.clone(), job.cancellation.clone());
    Some(Turn { id: job.id, order, cancellation, snapshot: Arc::clone(&board.snapshot) })
}

impl Turn {
    fn carry_out(&self, service: &Service) -> Result<(), Diagnostic> {
        let Self { order, snapshot, .. } = self;
        let (project, graph) = (&snapshot.project, &snapshot.project.graph);
        let selected: Vec<_> =
            (0..snapshot.names.len()).filter(|&it| order.models.contains(&snapshot.names[it])).collect();
        let observer = |event: Event| self.observe(service, event);
        let check = Check { repair: order.task == Task::Repair, ..Check::default() };
        let access = if order.task == Task::Verify { check.access() } else { Access::Write };
        let options = (project.options)(access, graph.schemas_written(&selected), self.cancellation.clone(), &observer);
        let request = Request {
            full_refresh: order.full,
            keep_history: order.keep_history,
            due: order.cause == Cause::Schedule,
            parts: order.parts.clone(),
            ..Request::default()
        };
        service.gate.write(project, options, |warehouse: &mut Warehouse| {
            service.change(|board| board.job(self.id).map(|job| job.waiting_for = None));
            match order.task {
                Task::Refresh => _ = warehouse.run(graph, &selected, &request, project.jobs)?,
                Task::Verify | Task::Repair => _ = warehouse.verify(graph, &selected, &check, project.jobs)?,
                Task::Restore => {
                    for &position in &selected {
                        observer(Event::Started(&graph.models()[position].table));
                        observer(Event::Finished(&warehouse.restore(graph, position)?));
                    }
                }
            }
            // After a cancellation this fails, and the next look at the target makes up for it.
            let began = Timestamp::now();
            if let Ok(standings) = warehouse.standings(graph) {
                service.change(|board| super::record(board, snapshot, standings, began, false));
            }
            if self.is_awaited(&mut service.board()) {
                std::thread::sleep(LINGER.saturating_sub(began.duration_until(Timestamp::now()).unsigned_abs()));
            }
            Ok(())
        })
    }

    fn is_awaited(&self, board: &mut Board) -> bool {
        let has_news = board.job(self.id).is_some_and(|job| !job.reports.is_empty());
        has_news && board.has_viewer() && self.snapshot.project.file().is_some()
    }

    fn observe(&self, service: &Service, event: Event) {
        let is_routine = matches!(&event, Event::Finished(report) if self.is_not_due(report));
        let on_entry = |table: &TableName, change: &dyn Fn(&mut Entry)| {
            service.change(|board| board.entries.get_mut(&table.to_string()).map(change));
        };
        match event {
            Event::Waiting(what) => {
                service.change(|board| board.job(self.id).map(|job| job.waiting_for = Some(what.to_owned())));
            }
            Event::Started(table) => on_entry(table, &|entry| {
                entry.running_since = Some(Instant::now());
                if self.order.cause != Cause::Schedule {
                    entry.printed.clear();
                }
            }),
            Event::Progress { table, done, total } => on_entry(table, &|entry| entry.progress = Some((done, total))),
            Event::Printed { table, line } => on_entry(table, &|entry| {
                entry.printed.push_back(self.snapshot.project.secrets.redact(line));
                entry.printed.drain(..entry.printed.len().saturating_sub(LINES_KEPT));
            }),
            Event::Finished(report) => service.change(|board| self.note(board, report)),
            _ => {}
        }
        if !is_routine {
            service.workspace.echo(event);
        }
    }

    /// A look at what is due passes over most models, and meets the same broken ones each time.
    fn is_not_due(&self, report: &Report) -> bool {
        let model = self.snapshot.position(&report.table.to_string()).map(|it| &self.snapshot.models()[it]);
        self.order.cause == Cause::Schedule
            && (report.action == Action::Skip || model.is_some_and(|model| !model.errors.is_empty()))
    }

    fn note(&self, board: &mut Board, report: &Report) {
        let (name, now, revision) = (report.table.to_string(), Timestamp::now(), board.revision);
        let is_told = !self.is_not_due(report);
        let is_cancelled = self.cancellation.is_model_cancelled(&report.table) && report.errors.is_empty();
        let mut report = report.clone();
        if is_cancelled && report.action == Action::Fail {
            report.action = Action::Skip;
        }
        let (action, shown) = (report.action, json::report(&report, &self.snapshot.project.secrets));
        if let Some(job) = board.job(self.id) {
            job.unfinished.remove(&name);
            job.waiting_for = None;
            job.reports.extend(is_told.then(|| (Verdict::of(&report), shown.clone())));
        }
        let Some(entry) = board.entries.get_mut(&name) else { return };
        (entry.running_since, entry.progress) = (None, None);
        if !is_told {
            return;
        }
        entry.version = revision;
        if matches!(self.order.task, Task::Verify | Task::Repair) {
            let differs = action == Action::Skip && Verdict::of(&report) == Verdict::Failed;
            if Verdict::of(&report) != Verdict::Skipped {
                entry.verification = Some(Verification { at: now, differs, report: shown });
            }
            // A table that equals its rebuild is not behind.
            entry.checked_at = entry.checked_at.max((Verdict::of(&report) == Verdict::Succeeded).then_some(now));
            entry.report.take_if(|_| action == Action::Increment);
            return;
        }
        entry.report = Some((now, shown));
        if action == Action::Skip {
            entry.checked_at = entry.checked_at.max(report.needed_nothing().then_some(now));
            return;
        }
        // The survey after the job has the last word. This colours the graph until then.
        let standing = entry.standing.get_or_insert_default();
        let started_at = now.checked_sub(report.elapsed).unwrap_or(now);
        standing.written_at = standing.written_at.max((report.counts != Counts::default()).then_some(started_at));
        standing.last_run = Some(PastRun {
            started_at,
            seconds: report.elapsed.as_secs_f64(),
            action: action.name().to_owned(),
            reason: report.reason.clone(),
            counts: report.counts,
        });
        if action != Action::Fail && self.order.task == Task::Refresh {
            standing.definition = self.snapshot.position(&name).and_then(|it| self.snapshot.definitions[it].clone());
            standing.failed_partitions = 0;
        }
    }

    fn finish(&self, board: &mut Board, outcome: Result<(), Diagnostic>) {
        let error = outcome.err().filter(|_| !self.cancellation.is_cancelled());
        board.own_change = super::clock::last_change(&self.snapshot);
        board.entries.values_mut().for_each(|entry| (entry.running_since, entry.progress) = (None, None));
        board.wants_survey |= self.cancellation.is_cancelled();
        let Some(job) = board.job(self.id) else { return };
        (job.finished_at, job.waiting_for) = (Some(Timestamp::now()), None);
        job.error = error.map(|error| json::diagnostic(&error, &self.snapshot.project.secrets));
        if self.order.cause == Cause::Schedule && job.reports.is_empty() && job.error.is_none() {
            board.jobs.retain(|job| job.id != self.id);
        }
    }
}
