//! What follows from files having been saved.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};

use dripstone_model::{Diagnostic, Kind};

use super::board::{Board, Status};
use super::{Cause, Job, Order, Service, Snapshot, Task};

impl Service {
    /// Reads the files again. While they are watched, that also refreshes what is new or edited.
    pub fn reload(&self) {
        let _only_one = self.reloading.lock().unwrap_or_else(PoisonError::into_inner);
        let before = self.snapshot();
        // What a save has to build depends on what is built, which right after the start is not known yet.
        if !before.names.is_empty() && self.board().entries.values().all(|entry| entry.standing.is_none()) {
            self.survey(false);
        }
        let loaded = self.workspace.load().and_then(|project| match project.target == before.project.target {
            true => Ok(Arc::new(Snapshot::new(project))),
            false => {
                let message = format!("the settings now name another target, {}", project.target_name);
                Err(vec![Diagnostic::new(message).hint("start `dripstone serve` again to use it")])
            }
        });
        self.change(|board| match loaded {
            Ok(snapshot) => {
                board.load_errors.clear();
                let edited = board.adopt(snapshot);
                if self.is_watching {
                    follow(board, &before, edited);
                }
                board.wants_survey |= board.statuses().contains(&Status::Unknown);
            }
            Err(errors) => board.load_errors = errors,
        });
    }
}

fn follow(board: &mut Board, before: &Snapshot, mut edited: Vec<usize>) {
    let (now, statuses) = (Arc::clone(&board.snapshot), board.statuses());
    let (models, graph) = (now.models(), &now.project.graph);
    let interrupted = interrupt(board, before, &now);

    // A save that changes nothing is still a good time to build what is not built.
    let text = |snapshot: &Snapshot, it: usize| snapshot.models()[it].origin.as_ref().map(|at| Arc::clone(&at.file));
    let is_under_way = |it: usize| {
        let mut open = board.jobs.iter().filter(|job| job.finished_at.is_none() && job.order.cause != Cause::Schedule);
        open.any(|job| {
            job.unfinished.contains(&now.names[it]) && !job.cancellation.is_model_cancelled(&models[it].table)
        })
    };
    let is_saved = |&it: &usize| before.position(&now.names[it]).is_some_and(|old| text(before, old) != text(&now, it));
    let is_unbuilt = |&it: &usize| matches!(statuses[it], Status::New | Status::Edited | Status::Failed);
    edited.extend((0..models.len()).filter(is_unbuilt).filter(is_saved).filter(|&it| !is_under_way(it)));
    // An edit that was undone before it ran leaves the table as it should be, unless it is committing right now.
    edited.retain(|&it| {
        !matches!(statuses[it], Status::Built | Status::Behind | Status::Differs)
            || interrupted.contains(&now.names[it])
    });

    // Half-typed statements could delete rows that nothing keeps.
    let is_safe =
        |&it: &usize| !matches!(models[it].kind, Kind::Operation { .. } | Kind::Declaration) && !models[it].disabled;
    edited.retain(is_safe);
    edited.sort_unstable();
    edited.dedup();
    let mut chosen = dripstone_refresh::reached_by_edits(graph, &edited);
    let never_ran =
        |&it: &usize| board.entries[&now.names[it]].standing.as_ref().is_some_and(|it| it.definition.is_none());
    let lacking = graph.relatives(&chosen, true, false).into_iter().filter(never_ran);
    chosen.extend(lacking.collect::<Vec<_>>());
    let mut names = now.runnable(chosen.into_iter().filter(is_safe));
    names.extend(now.runnable(graph.relatives(&edited, false, true)).intersection(&interrupted).cloned());
    if names.is_empty() {
        return;
    }

    let subjects = edited.iter().map(|&it| now.names[it].clone());
    match board.jobs.iter_mut().find(|job| job.is_queued() && job.order.cause == Cause::Save) {
        Some(job) => {
            let subjects: BTreeSet<_> = subjects.chain(job.order.subjects.drain(..)).collect();
            names.append(&mut job.order.models);
            *job = Job::new(job.id, Order::refresh(Cause::Save, subjects.into_iter().collect(), names));
        }
        None => _ = board.enqueue(Order::refresh(Cause::Save, subjects.collect(), names)),
    }
}

/// Stops the running job's work on models that are no longer as it knows them. Gives the models that a refresh which
/// someone asked for had still to do, since those behind a stopped model are then left undone.
fn interrupt(board: &Board, before: &Snapshot, now: &Snapshot) -> BTreeSet<String> {
    let Some(job) = board.jobs.iter().find(|job| job.is_running() && job.order.task == Task::Refresh) else {
        return BTreeSet::new();
    };
    for (position, name) in before.names.iter().enumerate().filter(|(_, name)| job.unfinished.contains(*name)) {
        if now.position(name).is_none_or(|it| now.definitions[it] != before.definitions[position]) {
            job.cancellation.cancel_model(&before.models()[position].table);
        }
    }
    if job.order.cause == Cause::Schedule { BTreeSet::new() } else { job.unfinished.clone() }
}
