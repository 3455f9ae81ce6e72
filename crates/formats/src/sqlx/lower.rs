//! Turns compiled actions into models and unit tests.

use std::sync::Arc;

use dripstone_model::{ColumnDoc, Diagnostic, Docs, Format, Kind, Model, Sql, Strategy, UnitTest};

use super::action::{Action, Pass};
use super::config::Type;
use super::definition::{Evaluated, MARKER_START};
use crate::Settings;
use crate::catalog::Catalog;

/// Finds the mistakes that show only in the finished SQL.
pub fn check(action: &mut Action) {
    let Action { config, queries, .. } = &*action;
    let passes = || [&queries.full].into_iter().chain(&queries.incremental);
    let mut errors = Vec::new();

    let is_window = config.incremental.as_ref().map(|incremental| matches!(incremental.strategy, Strategy::Window(_)));
    // Options that did not resolve have their own error.
    if !is_window.unwrap_or(matches!(config.kind, Type::Incremental | Type::Unknown)) {
        let all = passes().flat_map(|Pass { statements, before, after }| statements.iter().chain(before).chain(after));
        let marked = all.chain(&queries.filter).find_map(|sql| Some((sql, sql.text.find(MARKER_START)?)));
        errors.extend(marked.map(|(sql, offset)| {
            Diagnostic::new("`incrementCondition` needs an incremental model with an `incrementKey`")
                .at(sql.locate(offset).map(|at| at.find("incrementCondition")))
                .hint("set `incrementKey` in the config to the column that holds the time")
        }));
    }
    if config.kind.is_dataset() || config.kind == Type::Assertion {
        if passes().any(|pass| pass.statements.len() > 1) && action.errors.is_empty() {
            errors.push(Diagnostic::new("the query must be one text, not a list"));
        }
        let queries = passes().flat_map(|pass| &pass.statements).filter(|_| config.kind.is_dataset());
        errors.extend(queries.filter(|sql| sql.text.trim_end().ends_with(';')).map(|sql| {
            Diagnostic::new("a model's query cannot end with a semicolon")
                .at(sql.locate(sql.text.trim_end().len() - 1).filter(|_| !sql.anchors.is_empty()))
                .hint("remove it")
        }));
    }
    errors.into_iter().for_each(|error| action.report(error));
}

pub fn model(action: &Arc<Action>, catalog: &Catalog, settings: &Settings) -> Model {
    let config = &action.config;
    let table = |entry: usize| catalog.entries()[entry].table.clone();
    let kind = match config.kind {
        Type::View => Kind::View { materialized: config.materialized },
        Type::Incremental => config.incremental.clone().map_or(Kind::Table, Kind::Incremental),
        Type::Operations => Kind::Operation { has_output: config.has_output },
        Type::Assertion => Kind::Assertion { parent: action.parent.map(table) },
        Type::Declaration if config.unsupported.is_none() => Kind::Declaration,
        Type::Declaration | Type::Unsupported(_) => Kind::Operation { has_output: false },
        Type::Table | Type::Test | Type::Unknown => Kind::Table,
    };
    let described = config.columns.iter().filter(|column| !column.path.is_empty());
    let columns =
        described.filter(|it| it.description.is_some() || !it.bigquery_policy_tags.is_empty()).map(|column| {
            ColumnDoc {
                path: column.path.clone(),
                description: column.description.clone().unwrap_or_default(),
                policy_tags: column.bigquery_policy_tags.clone(),
            }
        });
    Model {
        declared: action.declared.clone(),
        origin: Some(action.origin.clone()),
        dependencies: action.dependencies.iter().map(|dependency| table(dependency.entry)).collect(),
        tags: config.tags.clone(),
        docs: Docs { description: config.description.clone(), columns: columns.collect() },
        layout: config.layout.clone(),
        disabled: action.is_disabled(settings),
        hermetic: config.hermetic.unwrap_or(false),
        on_assertion_failure: config.on_assertion_failure,
        errors: action.errors.clone(),
        ..Model::new(action.table.clone(), Format::Sqlx, kind, Arc::new(Evaluated(Arc::clone(action))))
    }
}

pub fn unit_test(action: &Action) -> UnitTest {
    let statement = |number: usize| -> Sql { action.queries.full.statements.get(number).cloned().unwrap_or_default() };
    UnitTest {
        name: action.config.name.clone(),
        origin: action.origin.clone(),
        tags: action.config.tags.clone(),
        before: action.queries.full.before.clone(),
        expected: statement(0),
        actual: statement(2),
        errors: action.errors.clone(),
    }
}
