//! The life of one run of a table, view or incremental model: decide, hooks, write, hooks, log, all in one transaction.

use dripstone_engine::{Column, ErrorKind, Relation, RelationKind};
use dripstone_model::{Context, Diagnostic, Kind, Model, OnAssertionFailure, Script, Sql, Strategy, TableName};

use super::build::{self, Built};
use super::increment::{self, Increment, WindowRun};
use super::operation::{destinations, run_outside, run_statements};
use super::{Job, Outcome, Work, Worker, assertion};
use crate::plan::columns::{Pair, Rule, in_order};
use crate::plan::decision::{Way, decide, holds_history};
use crate::plan::quoted;
use crate::plan::reading::{self, Origin};
use crate::plan::rebuild::Shape;
use crate::plan::statements::Statement;
use crate::state::{Record, State};
use crate::{Action, Report};

/// A query, and what is known of its columns before it runs.
pub(super) struct Query {
    pub sql: Sql,
    pub described: Vec<Column>,
    pub origins: Vec<Origin>,
    /// Each column as a new table would have it.
    pub own: Vec<Pair>,
}

impl Query {
    pub(super) fn describe(work: &mut Work, sql: Sql) -> Outcome<Self> {
        let described = work.describe(&sql)?;
        let origins = reading::origins(&sql.text, &described, work.planner.spelling.dialect());
        let own = work.planner.own_columns(&described, &origins).map_err(|error| error.at(sql.start()))?;
        Ok(Self { own: in_order(&described, &own), sql, described, origins })
    }
}

/// The table that is written, as it was before.
pub(super) struct Subject<'a> {
    pub job: &'a Job<'a>,
    pub stored: Option<Relation>,
    pub record: Record,
}

impl<'a> Subject<'a> {
    pub(super) fn read(work: &mut Work, job: &'a Job<'a>) -> Outcome<Self> {
        Ok(Self { job, stored: work.session.inspect(&job.model.table)?, record: work.record(&job.model.table)? })
    }

    /// Copies the table aside before it is replaced, and says so.
    pub(super) fn keep(&self, work: &mut Work) -> Outcome<()> {
        let (options, table) = (&work.warehouse.options, &self.job.model.table);
        work.run(work.planner.keep(
            table,
            &self.record,
            jiff::Timestamp::now(),
            work.warehouse.clock(),
            options.keep_for,
        ))?;
        let (span, name) = (options.keep_for, &self.job.model.declared.name);
        let span = if span.as_hours() >= 48 { format!("{} days", span.as_hours() / 24) } else { format!("{span:#}") };
        work.notes.push(format!("the old rows are kept for {span}: `dripstone restore {name}` brings them back"));
        Ok(())
    }

    /// Logs the run with the state that it leaves.
    pub(super) fn conclude(&self, work: &mut Work, action: Action, reason: &str, state: State) -> Outcome<Report> {
        let model = self.job.model;
        let report = Report {
            counts: std::mem::take(&mut work.counts),
            notes: std::mem::take(&mut work.notes),
            ..Report::new(&model.table, model.kind.name(), action, reason)
        };
        work.log(&report, &Record { sequence: self.record.sequence + 1, state: Some(state) })?;
        Ok(report)
    }
}

/// Why an attempt was rolled back, to be made again differently.
enum Again {
    /// These pre-operations have to run first, outside the transaction.
    After(Vec<Statement>),
    /// The table is empty and the full query has nothing for it, so the incremental one gets its chance.
    Incrementally,
}

#[derive(Default)]
struct Known {
    outside_done: bool,
    full_query_is_empty: bool,
}

pub(super) fn refresh(worker: &mut Worker, job: &Job) -> Outcome<Report> {
    let (model, planner) = (job.model, worker.warehouse.planner);
    let definition = reading::definition(model, planner.spelling.dialect())?;
    let mut tables = vec![model.table.clone()];
    for incremental in [false, true].into_iter().filter(|&it| !it || model.incremental().is_some()) {
        let script = model.definition.render(&Context { incremental, ..Context::default() })?;
        tables.extend(destinations(worker, &planner.statements(&[script.before, script.after].concat())?)?);
    }

    let mut known = Known::default();
    loop {
        match worker.transaction(&model.table, &tables, |work| attempt(work, job, &definition, &known))? {
            Ok((report, after)) => {
                let committed =
                    |error: Diagnostic| error.hint("the rows were written: this statement runs after the commit");
                run_outside(worker, &after).map_err(|failure| failure.map(committed))?;
                return Ok(report);
            }
            Err(Again::After(before)) => {
                run_outside(worker, &before)?;
                known.outside_done = true;
            }
            Err(Again::Incrementally) => {
                worker.reset();
                known.full_query_is_empty = true;
            }
        }
    }
}

fn attempt(
    work: &mut Work,
    job: &Job,
    definition: &str,
    known: &Known,
) -> Outcome<Result<(Report, Vec<Statement>), Again>> {
    let (model, planner) = (job.model, work.planner);
    let mut subject = Subject::read(work, job)?;
    let old = subject.record.state.clone();
    let mut decision = decide(model, definition, subject.stored.as_ref(), old.as_ref(), job.request)?;
    if decision.way == Way::Load && known.full_query_is_empty {
        decision.way = Way::Increment;
    }
    work.notes = decision.notes;

    let window = match (model.incremental().map(|it| &it.strategy), &subject.stored) {
        (Some(Strategy::Window(window)), Some(stored)) if decision.way == Way::Increment => {
            Some(WindowRun::find(work, job, window, stored, old.as_ref())?)
        }
        _ => None,
    };
    let context = Context {
        incremental: decision.way == Way::Increment,
        window: window.as_ref().map(|window| &window.range.bounds),
        now: work.warehouse.clock(),
        ..Context::default()
    };
    let script = model.definition.render(&context)?;
    let (before, after) = (planner.statements(&script.before)?, planner.statements(&script.after)?);
    if before.iter().any(Statement::is_outside) && !known.outside_done {
        work.abandoned = true;
        return Ok(Err(Again::After(before)));
    }
    let (action, reason) = match &window {
        Some(window) => (Action::Increment, format!("{}, {}", decision.reason, window.range.description)),
        None if decision.way == Way::Increment => (Action::Increment, decision.reason),
        None => (Action::Build, decision.reason),
    };

    if decision.way == Way::Build {
        match &subject.stored {
            Some(stored) if holds_history(stored, old.as_ref()) => subject.keep(work)?,
            _ => work.run(planner.drop_tombstones(old.as_ref()))?,
        }
    }
    if !before.is_empty() {
        run_statements(work, &before, false)?;
        subject.stored = work.session.inspect(&model.table)?;
    }
    let Some(query) = describe(work, job, &script, !before.is_empty())? else {
        return Ok(Ok((subject.conclude(work, action, &reason, State::default())?, Vec::new())));
    };

    let (mut state, built) = match &subject.stored {
        Some(stored) if decision.way != Way::Build => {
            let evolve = if decision.edited || stored.is_empty {
                &[][..]
            } else {
                old.as_ref().map_or(&[][..], |old| &old.columns)
            };
            let chosen = model.incremental().and_then(|it| it.on_schema_change);
            let rule = chosen.map_or(Rule::Evolve { expected: evolve }, Rule::Chosen);
            let by_clock = window.is_some() && reading::limited_by_clock(&script, planner.spelling.dialect());
            let write = Increment {
                subject: &subject,
                stored,
                rule,
                window: window.as_ref().map(|it| (it, by_clock)),
                files: None,
            };
            let (mut state, rows) = increment::write(work, &write, query)?;
            if decision.way == Way::Load && rows == Some(0) {
                work.abandoned = true;
                return Ok(Err(Again::Incrementally));
            }
            state.mixed = !stored.is_empty && (state.mixed || decision.edited);
            (state, Built::default())
        }
        _ => build::write(work, &subject, query, !decision.edited, after.iter().any(Statement::defines))?,
    };
    state.kind = model.kind.name().to_owned();
    state.definition = Some(definition.to_owned());
    state.restored = false;
    state.clock = window.map_or(Some(work.warehouse.clock()), |window| window.next_clock);

    run_statements(work, &after, false)?;
    built.restore_deferred(work, &model.table)?;
    if model.on_assertion_failure == OnAssertionFailure::Rollback {
        job.assertions.iter().filter(|it| !it.disabled).try_for_each(|it| assertion::check_before_commit(work, it))?;
    }
    Ok(Ok((subject.conclude(work, action, &reason, state)?, after)))
}

/// `None` in a plan, when the query cannot be bound until other work is done.
fn describe(work: &mut Work, job: &Job, script: &Script, has_hooks: bool) -> Outcome<Option<Query>> {
    let sql = work.planner.single_query(&script.query.clone().unwrap_or_default())?;
    let query = match Query::describe(work, sql.clone()) {
        Err(failure)
            if work.is_plan() && (has_hooks || job.upstream_changes) && failure.kind == ErrorKind::Statement =>
        {
            work.planned.push(format!(
                "-- How this is written depends on its columns, which only the run can tell.\n{}",
                sql.text
            ));
            return Ok(None);
        }
        query => query?,
    };
    if job.model.hermetic {
        refuse_undeclared(work, job.model, &sql)?;
    }
    Ok(Some(query))
}

fn refuse_undeclared(work: &mut Work, model: &Model, query: &Sql) -> Outcome<()> {
    let dialect = work.planner.spelling.dialect();
    let declared: Vec<_> = model.dependencies.iter().chain([&model.table]).map(|table| table.folded(dialect)).collect();
    let mut undeclared: Vec<TableName> = work.session.tables_read(&query.text)?;
    undeclared.retain(|table| !declared.contains(&table.folded(dialect)));
    undeclared.sort();
    undeclared.dedup();
    let Some(first) = undeclared.first() else {
        return Ok(());
    };
    Err(Diagnostic::new(format!("the model is hermetic, but reads {} without declaring it", quoted(&undeclared)))
        .hint(format!("refer to it with ref(\"{}\"), declaring it first if it is a source", first.name))
        .at(query.start().map(|start| start.find(&first.name)))
        .into())
}

pub(super) fn relation_kind(work: &Work, model: &Model) -> RelationKind {
    match model.kind {
        Kind::View { materialized: false } | Kind::Assertion { .. } => RelationKind::View,
        Kind::View { materialized: true } if work.planner.capabilities.materialized_views => {
            RelationKind::MaterializedView
        }
        _ => RelationKind::Table,
    }
}

/// Comments, indexes and storage options. `stored` is the relation if the write left its indexes alone.
pub(super) fn finish(
    work: &mut Work,
    model: &Model,
    shape: &Shape,
    lookup: &[Column],
    stored: Option<&Relation>,
    state: &mut State,
) -> Outcome<()> {
    let planner = work.planner;
    let indexes = match stored {
        Some(stored) => stored.indexes.clone(),
        None if !planner.capabilities.layouts || work.is_plan() => Vec::new(),
        None => work.session.inspect(shape.table)?.map(|relation| relation.indexes).unwrap_or_default(),
    };
    work.run(planner.indexes(shape, lookup, &indexes, state).into_iter().chain(planner.row_security(shape)))?;
    work.run(planner.comments(shape, &model.docs, state))
}
