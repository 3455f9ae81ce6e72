//! SQLX and the JavaScript API of Dataform and SQLAnvil.
//!
//! The JavaScript under `js/` only records what a project asks for and runs its callbacks. Checking configs,
//! resolving names and putting SQL together all happen in Rust, and no interpreter outlives `load`.

mod action;
mod actions_yaml;
mod assertions;
mod braces;
mod columns;
mod compiler;
mod config;
mod definition;
mod graph_json;
mod host;
mod interpreter;
mod lexer;
mod limits;
mod lower;
mod modules;
mod registry;
mod storage;
mod strategy;
mod template;
mod trace;

pub(crate) use definition::{fill_markers, marker};

use std::collections::HashMap;
use std::sync::Arc;

use dripstone_model::{Diagnostic, Model, UnitTest};
use serde_json::{Map, Value};

use crate::catalog::Catalog;
use crate::{Settings, source};
use action::Action;
use config::Type;
use registry::Registry;

/// A project's SQLX actions, compiled.
pub struct Actions {
    actions: Vec<Arc<Action>>,
    catalog: Catalog,
    settings: Arc<Settings>,
}

impl Actions {
    /// `catalog` holds the tables of other formats, which `ref` can name too.
    pub fn load(settings: &Settings, catalog: Catalog, warnings: &mut Vec<Diagnostic>) -> Self {
        let settings = Arc::new(settings.clone());
        let Registry { mut actions, catalog, .. } = compile(&settings, catalog, warnings);
        let mut tests = HashMap::new();
        for action in &mut actions {
            lower::check(action);
            if action.config.kind == Type::Test
                && let Some(other) = tests.insert(action.config.name.clone(), action.origin.clone())
            {
                let error = Diagnostic::new(format!("the test `{}` is defined twice", action.config.name));
                action.report(error.hint(format!("the other definition is at {other}")));
            }
            warnings.append(&mut action.config.warnings);
            if action.errors.is_empty() && !action.config.disabled {
                warnings.extend(definition::obstacle(action));
            }
        }
        Self { actions: actions.into_iter().map(Arc::new).collect(), catalog, settings }
    }

    pub fn models(&self) -> impl Iterator<Item = Model> {
        let actions = self.actions.iter().filter(|action| action.config.kind != Type::Test);
        let actions = actions.filter(|action| !action.declared.name.is_empty());
        actions.map(|action| lower::model(action, &self.catalog, &self.settings))
    }

    pub fn tests(&self) -> Vec<UnitTest> {
        self.actions
            .iter()
            .filter(|action| action.config.kind == Type::Test)
            .map(|test| lower::unit_test(test))
            .collect()
    }

    pub fn dataform_graph(&self, errors: &[&Diagnostic]) -> Map<String, Value> {
        graph_json::graph(self, errors)
    }
}

fn compile(settings: &Arc<Settings>, catalog: Catalog, warnings: &mut Vec<Diagnostic>) -> Registry {
    let files = Arc::new(Files::find(settings));
    let Some(first) = files.definitions.iter().chain(&files.configs).next().cloned() else {
        return Registry::new(catalog);
    };
    let (shared, others) = (Arc::clone(settings), catalog.clone());
    let compiled =
        limits::supervise(move |clock, deliver| compiler::compile(&shared, &files, others.clone(), clock, deliver));
    let unstarted = |error| Diagnostic::new(format!("cannot start the JavaScript interpreter: {error}"));
    match compiled.and_then(|compiled| compiled.map_err(unstarted)) {
        Ok((registry, found)) => {
            warnings.extend(found);
            registry
        }
        Err(error) => {
            let mut registry = Registry::new(catalog);
            registry.add_placeholder(source::unshown(&first, 1), error, settings);
            registry
        }
    }
}

/// Each list is in order of path.
struct Files {
    includes: Vec<String>,
    /// Every `actions.yaml`.
    configs: Vec<String>,
    definitions: Vec<String>,
    is_dataform_2: bool,
}

impl Files {
    fn find(settings: &Settings) -> Self {
        let pins_dataform_3 = || {
            let manifest = modules::manifest(&settings.folder, "").unwrap_or_default();
            let version = manifest["dependencies"]["@dataform/core"].as_str().unwrap_or_default();
            version.trim_start_matches(['^', '~', '>', '=']).starts_with('3')
        };
        let is_dataform_2 = settings.workflow.legacy && !pins_dataform_3();
        let mut includes = source::list(&settings.folder, "includes", 1);
        includes.retain(|path| source::extension(path) == "js");
        let (configs, mut definitions): (Vec<_>, Vec<_>) = source::list(&settings.folder, "definitions", usize::MAX)
            .into_iter()
            .partition(|path| path.ends_with("/actions.yaml"));
        definitions.retain(|path| source::extension(path) == "js" || is_template(path, is_dataform_2));
        Self { includes, configs, definitions, is_dataform_2 }
    }
}

fn is_template(path: &str, is_dataform_2: bool) -> bool {
    let extension = source::extension(path);
    extension == "sqlx" || extension == "sql" && is_dataform_2 && path.starts_with("definitions/")
}
