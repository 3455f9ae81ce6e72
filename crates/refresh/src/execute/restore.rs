//! Brings back a kept table, rows and state together.

use dripstone_model::Diagnostic;

use super::subject::Subject;
use super::{Job, Outcome, Work, Worker};
use crate::plan::reading;
use crate::state::{Kept, State};
use crate::{Action, Report};

pub(crate) fn restore(worker: &mut Worker, job: &Job) -> Report {
    let table = &job.model.table;
    worker.report(job.model, |worker| worker.transaction(table, std::slice::from_ref(table), |work| write(work, job)))
}

fn write(work: &mut Work, job: &Job) -> Outcome<Report> {
    let planner = work.planner;
    let Some(kept) = Kept::of(work.session, &planner, &job.model.table)?.into_iter().next() else {
        return Err(Diagnostic::new(format!("no copy of `{}` is kept", job.model.table))
            .hint("a copy is made when a rebuild replaces rows that were written incrementally, or by something else")
            .into());
    };
    let subject = Subject::read(work, job)?;
    subject.retire(work, subject.is_table())?;
    let state = State { history: true, restored: true, ..kept.state.clone().unwrap_or_default() };
    work.postpone(&job.model.table, [planner.unlist(&kept)]);
    let has_copy = kept.snapshot.is_none() || work.session.inspect(&kept.copy)?.is_some();
    let state = subject.replace_with(work, &kept.copy, kept.snapshot.as_deref().filter(|_| !has_copy), state, &[])?;

    if state.differs_from(&reading::digests(job.model, planner.spelling.dialect())?.definition) {
        work.notes.push(
            "the definition has changed since, so the model is held until --full-refresh or --keep-history".to_owned(),
        );
    }
    let (parts, reason) = (state.partitioned, format!("restored the copy from {}", kept.kept_at.strftime("%F %T UTC")));
    let report = subject.conclude(work, Action::Build, &reason, state)?;
    work.run(parts.then(|| planner.forget_parts(&kept.copy))).map(|()| report)
}
