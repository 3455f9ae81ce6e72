//! Brings back a kept table, rows and state together.

use dripstone_engine::RelationKind;
use dripstone_model::{Diagnostic, Kind, Model, Sql};

use super::table::{Query, Subject};
use super::{Job, Outcome, Work, Worker, build};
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
    // The rows come back as they were, not as the model's strategy would have them.
    let plain = Model { kind: Kind::Table, ..job.model.clone() };
    let as_table = Job { model: &plain, assertions: Vec::new(), ..*job };
    let subject = Subject::read(work, &as_table)?;
    match &subject.stored {
        Some(stored) if stored.kind == RelationKind::Table => subject.keep(work)?,
        _ => work.run(planner.drop_tombstones(subject.record.state.as_ref()))?,
    }
    let query = Query::describe(work, Sql::new(format!("SELECT * FROM {}", planner.table(&kept.copy)), None))?;
    let (physical, _) = build::write(work, &subject, query, false, false)?;
    work.run(planner.discard(&kept))?;

    let State { comments, indexes, storage, partitioning, .. } = physical;
    let state = State {
        comments,
        indexes,
        storage,
        partitioning,
        history: true,
        restored: true,
        ..kept.state.unwrap_or_default()
    };
    if state.differs_from(&reading::definition(job.model, planner.spelling.dialect())?) {
        work.notes.push(
            "the definition has changed since, so the model is held until --full-refresh or --keep-history".to_owned(),
        );
    }
    let reason = format!("restored the copy from {}", kept.kept_at.strftime("%F %T UTC"));
    Ok(Report { kind: job.model.kind.name(), ..subject.conclude(work, Action::Build, &reason, state)? })
}
