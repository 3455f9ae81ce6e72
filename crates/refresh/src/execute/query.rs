//! From a rendered script to a query that the target can run, and what is known of its columns.

use dripstone_engine::{Column, ErrorKind};
use dripstone_model::{Context, Diagnostic, Kind, Model, Script, Source, Sql, TableName, tokens};

use super::{Job, Outcome, Work, host};
use crate::plan::columns::{Pair, in_order};
use crate::plan::quoted;
use crate::plan::reading::{self, Origin};

pub(super) struct Query {
    pub sql: Sql,
    pub described: Vec<Column>,
    pub origins: Vec<Origin>,
    /// Each column as a new table would have it.
    pub own: Vec<Pair>,
}

pub(super) enum Obtained {
    Query(Query),
    /// The model's program has nothing to write.
    Nothing,
    /// In a plan: only the run can tell.
    Unknown,
}

impl Query {
    pub(super) fn describe(work: &mut Work, sql: Sql) -> Outcome<Self> {
        let described = work.describe(&sql)?;
        let origins = reading::origins(&sql.text, &described, work.planner.spelling.dialect());
        Self::new(work, sql, described, origins)
    }

    pub(super) fn new(work: &Work, sql: Sql, described: Vec<Column>, origins: Vec<Origin>) -> Outcome<Self> {
        let own = work.planner.own_columns(&described, &origins).map_err(|error| error.at(sql.start()))?;
        Ok(Self { own: in_order(&described, &own), sql, described, origins })
    }

    /// Runs the script's program, or brings its rows from another source, if it has one.
    pub(super) fn obtain(work: &mut Work, job: &Job, script: &Script, context: &Context) -> Outcome<Obtained> {
        let unknown = |work: &mut Work, what: String| {
            work.planned
                .push(format!("-- How this is written depends on its columns, which only the run can tell.\n{what}"));
            Ok(Obtained::Unknown)
        };
        let query = match &script.program {
            Some(_) if work.is_plan() => return unknown(work, "-- The model's own code gives the query.".to_owned()),
            Some(program) => host::lend(work, &job.model.table, |host| program.run(context, host))?,
            None => Some(script.query.clone().unwrap_or_default()),
        };
        let Some(query) = query else {
            return Ok(Obtained::Nothing);
        };
        let waits_for_others = work.is_plan() && (!script.before.is_empty() || job.follows_refresh);
        let sql = work.own_query(&query, matches!(job.model.kind, Kind::View { .. }), waits_for_others)?;
        if work.is_plan() && !work.is_at_hand(&script.source) {
            return unknown(work, format!("-- On {:?}:\n{}", script.source, sql.text));
        }
        let sql = work.bring(&script.source, sql)?;
        if work.is_plan()
            && work.planner.capabilities.bills_reads
            && matches!(job.model.kind, Kind::Table | Kind::Incremental(_))
        {
            let hooks = script.before.iter().flat_map(|hook| tokens::script(hook, work.planner.spelling.dialect()));
            work.session.estimate(&hooks.chain([sql.clone()]).map(|it| it.text).collect::<Vec<_>>().join(";\n"));
        }
        let query = match Self::describe(work, sql.clone()) {
            Err(failure) if waits_for_others && failure.kind == ErrorKind::Statement => return unknown(work, sql.text),
            query => query?,
        };
        if job.model.hermetic && script.source == Source::Target {
            refuse_undeclared(work, job.model, &sql)?;
        }
        if !context.incremental {
            work.note_skipped_options(job.model);
        }
        Ok(Obtained::Query(query))
    }
}

pub(super) fn refuse_undeclared(work: &mut Work, model: &Model, query: &Sql) -> Outcome<()> {
    let dialect = work.planner.spelling.dialect();
    let declared: Vec<_> = model.dependencies.iter().chain([&model.table]).map(|table| table.folded(dialect)).collect();
    let mut undeclared: Vec<TableName> = work.session.tables_read(&query.text)?;
    let covers = |declared: &TableName, table: &TableName| match declared.name.strip_suffix('*') {
        Some(prefix) => declared.schema == table.schema && table.name.starts_with(prefix),
        None => declared == table,
    };
    undeclared.retain(|table| !declared.iter().any(|declared| covers(declared, &table.folded(dialect))));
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
