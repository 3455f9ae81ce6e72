//! Queries that must return no rows.

use dripstone_model::{Context, Diagnostic, Model};

use super::{Failure, Job, Outcome, Work, Worker, table};
use crate::{Report, Sample};

const ROWS_SHOWN: usize = 5;

/// Like Dataform, leaves a view of the offending rows behind, whether or not there are any.
pub(super) fn run(worker: &mut Worker, job: &Job) -> Outcome<Report> {
    let report = table::refresh(worker, job)?;
    worker.transaction(&job.model.table, &[], |work| {
        let view = work.planner.table(&job.model.table);
        check(work, job.model, &view).map_err(|failure| match failure.is_shown() {
            true => failure.map(|error| error.hint(format!("the view {} has them all", job.model.table))),
            false => failure,
        })
    })?;
    let reason =
        if worker.warehouse.options.access == dripstone_engine::Access::Read { "must find no rows" } else { "passed" };
    Ok(Report { reason: reason.to_owned(), ..report })
}

pub(super) fn check_before_commit(work: &mut Work, assertion: &Model) -> Outcome<()> {
    let query =
        work.planner.single_query(&assertion.definition.render(&Context::default())?.query.unwrap_or_default())?;
    let withheld = |error: Diagnostic| error.hint("the model was rolled back: nothing of this batch was published");
    check(work, assertion, &format!("(\n{}\n) AS offending", query.text)).map_err(|failure| failure.map(withheld))
}

fn check(work: &mut Work, assertion: &Model, source: &str) -> Outcome<()> {
    let count = work.probe(&format!("SELECT count(*) FROM {source}"))?.and_then(|mut row| row.remove(0));
    let Some(count) = count.filter(|count| count != "0") else {
        return Ok(());
    };
    let mut sample = Sample::default();
    work.session.read(&format!("SELECT * FROM {source} LIMIT {ROWS_SHOWN}"), &mut sample)?;
    let rows = if count == "1" { "row" } else { "rows" };
    let error = Diagnostic::new(format!("assertion `{}` found {count} {rows}", assertion.table.name));
    Err(Failure::from(error.at(assertion.origin.clone())).showing(sample))
}
