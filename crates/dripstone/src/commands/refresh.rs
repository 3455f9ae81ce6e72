//! The commands that work through models and report on each.

use dripstone_engine::Access;
use dripstone_engine::files::ReadOptions;
use dripstone_model::{Diagnostic, Dialect, Graph, Kind, Model, Selection, Strategy, TableName, Upsert, WriteOptions};
use dripstone_refresh::{Event, Request};
use jiff::Timestamp;

use crate::Exit;
use crate::args::{Common, OverrideArgs, PlanArgs, ReadingArgs, RestoreArgs, RunArgs, TestArgs, UpsertArgs};
use crate::context::Context;
use crate::output::{Progress, Tense};

pub fn run(common: &Common, args: &RunArgs) -> Result<(), Exit> {
    refresh(common, args, if args.dry_run { Tense::Planned { sql: true } } else { Tense::Done })
}

pub fn plan(common: &Common, args: &PlanArgs) -> Result<(), Exit> {
    refresh(common, &args.run, Tense::Planned { sql: args.sql })
}

fn refresh(common: &Common, args: &RunArgs, tense: Tense) -> Result<(), Exit> {
    let context = Context::new(common, &args.overrides)?;
    let request = Request {
        full_refresh: args.full_refresh,
        due: args.due,
        keep_history: args.keep_history,
        from: context.instant("--from", args.from.as_deref())?,
        to: context.instant("--to", args.to.as_deref())?,
        ..Request::default()
    };
    let (now, jobs) = (context.instant("--now", args.now.as_deref())?, args.jobs.map(usize::from));
    Pass { selection: args.selection.selection(), request, now, jobs, tense, json: args.json }
        .over(&context, &context.graph()?)
}

/// One run or plan, however it was asked for.
pub(super) struct Pass {
    pub selection: Selection,
    pub request: Request,
    pub now: Option<Timestamp>,
    pub jobs: Option<usize>,
    pub tense: Tense,
    pub json: bool,
}

impl Pass {
    pub(super) fn over(self, context: &Context, graph: &Graph) -> Result<(), Exit> {
        let Self { selection, request, now, jobs, tense, json } = self;
        let selected = select(graph, &selection)?;
        let is_reported = |model: &&Model| model.kind != Kind::Declaration || !model.errors.is_empty();
        let models: Vec<_> = selected.iter().map(|&index| &graph.models()[index]).filter(is_reported).collect();
        check_periods(&request, &models).map_err(Exit::wrong)?;

        let progress = Progress::start(context, models.iter().map(|model| &model.table), tense, json);
        let observer = |event: Event| progress.observe(event);
        let engine = context.settings.target.dialect();
        if context.settings.dialect == Dialect::BigQuery && engine == Dialect::Trino {
            observer(Event::Notice(&format!("the project's SQL is BigQuery's, and {engine} runs it untranslated")));
        }
        let (access, jobs) = match tense {
            // One at a time, so that a plan reads in order.
            Tense::Planned { .. } => (Access::Read, 1),
            _ => (Access::Write, jobs.unwrap_or_else(|| context.jobs())),
        };
        let mut warehouse = context.open(access, graph.schemas_written(&selected), now, &observer)?;
        let reports = warehouse.run(graph, &selected, &request, jobs).map_err(|error| context.failed(error))?;
        drop(warehouse);
        progress.finish(context, &reports)
    }
}

pub(super) fn select(graph: &Graph, selection: &Selection) -> Result<Vec<usize>, Exit> {
    // The name may be missing because its file is broken.
    selection.apply(graph).map_err(|error| Exit::Wrong(graph.errors().into_iter().cloned().chain([error]).collect()))
}

pub(super) fn only_model(graph: &Graph, names: &[String]) -> Result<usize, Exit> {
    match select(graph, &Selection { include: names.to_vec(), ..Selection::default() })?[..] {
        [index] => Ok(index),
        _ => Err(Exit::wrong(
            Diagnostic::new(format!("`{}` names several models", names.join(",")))
                .hint("name one, as SCHEMA.NAME if need be"),
        )),
    }
}

fn check_periods(request: &Request, models: &[&Model]) -> Result<(), Diagnostic> {
    if request.from.zip(request.to).is_some_and(|(from, to)| from >= to) {
        return Err(Diagnostic::new("--to must be later than --from").hint("the end is not included"));
    }
    let has_window = |model: &&Model| model.incremental().is_some_and(|it| matches!(it.strategy, Strategy::Window(_)));
    if request.from.or(request.to).is_some() && !models.iter().any(has_window) {
        return Err(Diagnostic::new("--from and --to redo periods of window models, and none is selected"));
    }
    Ok(())
}

pub fn upsert(common: &Common, args: UpsertArgs) -> Result<(), Exit> {
    let context = Context::new(common, &OverrideArgs::default())?;
    let names = |names: Vec<String>| names.into_iter().filter(|name| !name.trim().is_empty()).collect();
    let options = WriteOptions {
        insertion_mode: Some(args.mode),
        unique_key: names(args.keys),
        recency_field: args.recency,
        merge_update_columns: args.update_columns.map(names),
        merge_exclude_columns: args.exclude_columns.map(names),
        allow_empty: args.allow_empty,
        ..WriteOptions::default()
    };
    let upsert =
        Upsert { source: args.source, destination: args.destination, options, base: std::env::current_dir().ok() };
    upsert.incremental().map_err(Exit::wrong)?;
    let ReadingArgs { delimiter, skip, encoding, date_format, decimal_separator, thousands_separator, null } =
        args.reading;
    let reading = ReadOptions {
        delimiter,
        skip,
        encoding,
        date_format,
        decimal_separator,
        thousands_separator,
        null,
        ..Default::default()
    };

    let (access, tense) =
        if args.dry_run { (Access::Rehearse, Tense::Rehearsed) } else { (Access::Write, Tense::Done) };
    let table = upsert.typed_destination().map_err(Exit::wrong)?;
    let table = table.as_sql(context.settings.target.dialect());
    let progress = Progress::start(&context, [&table].into_iter(), tense, args.json);
    let observer = |event: Event| progress.observe(event);
    let mut warehouse = context.open(access, table.schema.iter().cloned().collect(), None, &observer)?;
    let report = warehouse.upsert(&upsert, &reading).map_err(|error| context.failed(error))?;
    drop(warehouse);
    observer(Event::Finished(&report));
    progress.finish(&context, &[report])
}

pub fn restore(common: &Common, args: &RestoreArgs) -> Result<(), Exit> {
    let context = Context::new(common, &args.overrides)?;
    let graph = context.graph()?;
    let index = only_model(&graph, std::slice::from_ref(&args.model))?;
    let model = &graph.models()[index];
    if !model.errors.is_empty() {
        return Err(Exit::Wrong(model.errors.clone()));
    }
    let progress = Progress::start(&context, [&model.table].into_iter(), Tense::Done, args.json);
    let observer = |event: Event| progress.observe(event);
    let mut warehouse = context.open(Access::Write, model.table.schema.iter().cloned().collect(), None, &observer)?;
    let report = warehouse.restore(&graph, index).map_err(|error| context.failed(error))?;
    drop(warehouse);
    observer(Event::Finished(&report));
    progress.finish(&context, &[report])
}

pub fn test(common: &Common, args: &TestArgs) -> Result<(), Exit> {
    let context = Context::new(common, &args.overrides)?;
    let project = context.project()?;
    // A broken file may have held tests, or a model under test.
    let broken: Vec<_> = project.graph.errors().into_iter().cloned().collect();
    let selection = Selection { include: args.tests.clone(), ..Selection::default() };
    let tests = selection.tests(&project.tests).map_err(|error| Exit::Wrong([&broken[..], &[error]].concat()))?;
    let names: Vec<_> = tests.iter().map(|test| TableName::bare(&test.name)).collect();

    let progress = Progress::start(&context, names.iter(), Tense::Done, false);
    let observer = |event: Event| progress.observe(event);
    let warehouse = context.open(Access::Read, Vec::new(), None, &observer)?;
    let reports =
        tests.into_iter().map(|test| warehouse.test(test)).inspect(|report| observer(Event::Finished(report)));
    progress.finish(&context, &reports.collect::<Vec<_>>())?;
    if broken.is_empty() { Ok(()) } else { Err(Exit::Wrong(broken)) }
}
