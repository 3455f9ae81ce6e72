//! Statements that run as users wrote them: operations, hooks and `query`.

use dripstone_engine::RowSink;
use dripstone_engine::files::ReadOptions;
use dripstone_model::{Context, Dialect, Model, Sql, TableName, Upsert, tokens};

use super::query::refuse_undeclared;
use super::subject::Subject;
use super::{Failure, Handling, Job, Outcome, Work, Worker, host, upsert};
use crate::ledger::is_harmless;
use crate::plan::Effect;
use crate::plan::rebuild::Shape;
use crate::plan::statements::Statement;
use crate::state::State;
use crate::{Action, Counts, Report};

/// Everything between two statements that cannot be in a transaction commits together.
pub(super) fn run(worker: &mut Worker, job: &Job) -> Outcome<Report> {
    let (model, planner) = (job.model, worker.warehouse.planner);
    let skipped = |work: &mut Work| Ok(Subject::read(work, job)?.skipped(work));
    if let Some(report) = job.request.due.then(|| worker.transaction(&model.table, &[], skipped)).transpose()?.flatten()
    {
        return Ok(report);
    }
    let context = Context { now: worker.warehouse.clock(), ..Context::default() };
    let script = model.definition.render(&context)?;
    let statements = planner.statements(&script.before)?;
    let mut tables = destinations(worker, &statements)?;
    tables.push(model.table.clone());

    let (mut counts, mut notes) = (Counts::default(), Vec::new());
    for part in statements.chunk_by(|one, next| one.is_outside() == next.is_outside()) {
        if part[0].is_outside() {
            run_outside(worker, part)?;
            continue;
        }
        let (written, said) = worker.transaction(&model.table, &tables, |work| {
            part.iter().try_for_each(|statement| run_statement(work, Some(model), statement, true))?;
            Ok((work.counts, std::mem::take(&mut work.notes)))
        })?;
        counts += written;
        notes.extend(said);
    }

    if let Some(program) = script.program.as_ref().filter(|_| !worker.warehouse.is_plan()) {
        let run = |work: &mut Work| host::lend(work, &model.table, |host| program.run(&context, host));
        worker.persisting(model, |worker| worker.transaction(&model.table, &tables, run))?;
    }

    // Logged apart, since the statements may have written to another database or changed the role.
    worker.reset();
    worker.transaction(&model.table, std::slice::from_ref(&model.table), |work| {
        let subject = Subject::read(work, job)?;
        let mut state = State::default();
        if let Some(output) =
            subject.stored.as_ref().filter(|_| model.kind == dripstone_model::Kind::Operation { has_output: true })
        {
            let shape =
                Shape { table: &model.table, kind: output.kind, columns: &output.columns, layout: &model.layout };
            work.run(planner.comments(&shape, &model.docs, &mut state))?;
        }
        (work.counts, work.notes) = (counts, notes.clone());
        let reason = match statements.len() {
            _ if script.program.is_some() => "its own code".to_owned(),
            1 => "1 statement".to_owned(),
            count => format!("{count} statements"),
        };
        subject.conclude_run(work, Action::Build, &reason, state)
    })
}

/// The tables that the statements upsert into, to take a turn at before the transaction starts.
pub(super) fn destinations(worker: &mut Worker, statements: &[Statement]) -> Outcome<Vec<TableName>> {
    let mut tables = Vec::new();
    for statement in statements {
        if let Statement::Upsert(call, sql) = statement {
            tables
                .push(worker.bare(|work| upsert::destination(work, call)).map_err(|failure| failure.at(sql.start()))?);
        }
    }
    Ok(tables)
}

/// The rows that hooks write are not the model's, and their settings end with it.
pub(super) fn run_hooks(work: &mut Work, model: &Model, hooks: &[Statement]) -> Outcome<()> {
    for hook in hooks {
        let local = if let Statement::Plain { sql, .. } = hook { work.planner.local_setting(sql) } else { None };
        work.soiled = true;
        // Some settings exist only for the whole database.
        if local.map(|sql| work.try_probe(&sql)).transpose()?.is_none_or(|outcome| outcome.is_err()) {
            run_statement(work, Some(model), hook, false)?;
        }
    }
    Ok(())
}

/// Runs a statement if it belongs in the transaction. Unless it `count`s, the rows that it writes are not reported.
pub(super) fn run_statement(work: &mut Work, model: Option<&Model>, statement: &Statement, count: bool) -> Outcome<()> {
    match statement {
        Statement::Plain { sql, .. } if sql.dialect.is_some() => {
            work.run_translated(sql, Handling::Run { model, count })?
        }
        Statement::Plain { sql, effect, .. } => {
            let hermetic = model.filter(|model| model.hermetic && !work.is_plan());
            if let Some((model, query)) = hermetic.zip(work.planner.inner_query(sql)) {
                // A query that does not stand alone is the engine's to judge, as part of its statement.
                if work.try_probe(&format!("SELECT 1 FROM (\n{}\n) AS q LIMIT 0", query.text))?.is_ok() {
                    refuse_undeclared(work, model, &query)?;
                }
            }
            work.soiled = true;
            if !is_harmless(&sql.text, work.planner.spelling.dialect()) {
                work.disturb();
            }
            work.execute(sql, if count { effect.clone() } else { Effect::None })?;
        }
        // What a call does depends on the statements before it, which a plan does not run.
        Statement::Upsert(_, sql) if work.is_plan() => work.execute(sql, Effect::None)?,
        Statement::Upsert(call, sql) => {
            // A hook's call may write its own model's table, whose state is then written over.
            if !count {
                work.disturb();
            }
            let (counts, notes) = (std::mem::take(&mut work.counts), std::mem::take(&mut work.notes));
            let report =
                upsert::write(work, call, &ReadOptions::default()).map_err(|failure| failure.at(sql.start()))?;
            (work.counts, work.notes) = (counts, [notes, report.notes].concat());
            if count {
                work.counts += report.counts;
            }
        }
        Statement::Outside(_) => {}
    }
    Ok(())
}

pub(super) fn run_outside(worker: &mut Worker, statements: &[Statement]) -> Outcome<()> {
    statements.iter().try_for_each(|statement| match statement {
        Statement::Outside(sql) => worker.bare(|work| {
            work.disturb();
            work.execute(sql, Effect::None)
        }),
        Statement::Plain { .. } | Statement::Upsert(..) => Ok(()),
    })
}

pub(crate) fn calls_upsert(sql: &Sql, dialect: Dialect) -> bool {
    tokens::script(sql, dialect).iter().any(|statement| Upsert::from_call(statement, dialect).is_some())
}

/// Each statement commits by itself, as at any SQL prompt, unless the user starts a transaction.
pub(crate) fn query(worker: &mut Worker, sql: &Sql, sink: &mut dyn RowSink) -> Outcome<Vec<Report>> {
    let dialect = worker.warehouse.planner.spelling.dialect();
    let mut reports = Vec::new();
    for statement in tokens::script(sql, dialect) {
        match Upsert::from_call(&statement, dialect).transpose()? {
            Some(call) => reports.push(upsert::upsert(worker, &call, &ReadOptions::default())),
            None => worker.bare(|work| {
                if !tokens::only_reads(&statement.text, dialect) {
                    work.disturb();
                }
                work.session.read(&statement.text, sink).map_err(|error| Failure::in_sql(error, &statement))
            })?,
        }
        if reports.last().is_some_and(|report| report.action == Action::Fail) {
            break;
        }
    }
    Ok(reports)
}
