//! Queries that must return no rows.

use dripstone_model::{Context, Diagnostic, Model};

use super::subject::Subject;
use super::{Failure, Job, Outcome, Work, Worker, host, table};
use crate::state::State;
use crate::{Action, Report, Sample};

const ROWS_SHOWN: usize = 5;

pub(super) fn run(worker: &mut Worker, job: &Job) -> Outcome<Report> {
    let model = job.model;
    // As in Dataform, SQLX assertions leave a view of the offending rows behind, whether or not there are any.
    let viewed = model.has_relation().then(|| table::refresh(worker, job)).transpose()?;
    if let Some(skipped) = viewed.clone().filter(|report| report.action == Action::Skip) {
        return Ok(skipped);
    }
    let verdict = if worker.warehouse.is_plan() { "must find no rows" } else { "passed" };
    worker.transaction(&model.table, &[], |work| {
        if let Some(report) = &viewed {
            let view = work.planner.table(&model.table);
            let hint = |error: Diagnostic| error.hint(format!("the view {} has them all", model.table));
            return offences(work, model, &view)?
                .map_or_else(|| Ok(Report { reason: verdict.to_owned(), ..report.clone() }), |it| Err(it.map(hint)));
        }
        let subject = Subject { job, stored: None, record: work.record(&model.table)? };
        if let Some(report) = subject.skipped(work) {
            return Ok(report);
        }
        match check(work, model)? {
            Some(failure) if !model.lenient => return Err(failure),
            warning => work.notes.extend(warning.map(|failure| format!("warning: {}", failure.diagnostic.message))),
        }
        subject.conclude_run(work, Action::Build, verdict, State::default())
    })
}

pub(super) fn check_before_commit(work: &mut Work, assertion: &Model) -> Outcome<()> {
    let withheld = |error: Diagnostic| error.hint("the model was rolled back: nothing of this batch was published");
    check(work, assertion)?.map_or(Ok(()), |failure| Err(failure.map(withheld)))
}

/// The outer error is one that kept the assertion from being checked.
fn check(work: &mut Work, assertion: &Model) -> Outcome<Option<Failure>> {
    let context = Context { now: work.warehouse.clock(), ..Context::default() };
    let script = assertion.definition.render(&context)?;
    let query = match &script.program {
        Some(_) if work.is_plan() => None,
        Some(program) => match host::lend(work, &assertion.table, |host| Ok(program.run(&context, host)))? {
            Ok(query) => query,
            Err(error) => return Ok(Some(error.into())),
        },
        None => script.query,
    };
    let Some(query) = query else {
        return Ok(None);
    };
    let mut query = work.single_query(&query)?;
    if let Some((table, copy)) = &work.stand_in {
        if script.program.is_some() || !query.text.contains(table) {
            let name = &assertion.table.name;
            return Err(Diagnostic::new(format!(
                "assertion `{name}` cannot be checked before the write on this engine"
            ))
            .hint("write it in SQL that refers to the model, or do not ask for a rollback")
            .at(assertion.origin.clone())
            .into());
        }
        query.text = query.text.replace(table, copy);
    }
    if !work.is_plan() {
        work.describe(&query)?;
    }
    offences(work, assertion, &format!("(\n{}\n) AS offending", query.text))
}

fn offences(work: &mut Work, assertion: &Model, source: &str) -> Outcome<Option<Failure>> {
    let count = work.probe(&format!("SELECT count(*) FROM {source}"))?.and_then(|mut row| row.remove(0));
    let Some(count) = count.filter(|count| count != "0") else {
        return Ok(None);
    };
    let mut sample = Sample::default();
    work.session.read(&format!("SELECT * FROM {source} LIMIT {ROWS_SHOWN}"), &mut sample)?;
    let rows = if count == "1" { "row" } else { "rows" };
    let error = Diagnostic::new(format!("assertion `{}` found {count} {rows}", assertion.table.name));
    Ok(Some(Failure::from(error.at(assertion.origin.clone())).showing(sample)))
}
