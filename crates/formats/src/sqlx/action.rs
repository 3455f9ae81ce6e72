//! One action, from its config to its SQL.

use dripstone_model::{Diagnostic, Location, Sql, TableName};
use serde_json::{Map, Value};

use super::config::{self, Config, Type};
use crate::Settings;
use crate::naming::Naming;
use crate::settings::Layer;

pub struct Action {
    pub config: Config,
    pub origin: Location,
    pub declared: TableName,
    /// Dataform's `canonicalTarget`: the name before flags, environments and chained setters.
    pub canonical: TableName,
    pub table: TableName,
    /// The schema when the assertions were set, which goes into their names.
    pub schema_for_assertions: Option<String>,
    pub queries: Queries,
    pub dependencies: Vec<Dependency>,
    /// The catalog's entry for the table whose config asks for this assertion.
    pub parent: Option<usize>,
    pub errors: Vec<Diagnostic>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dependency {
    /// In the catalog.
    pub entry: usize,
    pub with_assertions: Option<bool>,
}

#[derive(Debug, Default)]
pub struct Queries {
    pub full: Pass,
    pub incremental: Option<Pass>,
    /// `incremental_where`.
    pub filter: Option<Sql>,
}

/// What one evaluation of an action gives.
#[derive(Debug, Clone, Default)]
pub struct Pass {
    /// Only an operation has several.
    pub statements: Vec<Sql>,
    pub before: Vec<Sql>,
    pub after: Vec<Sql>,
}

impl Action {
    /// `changes` are the config that made the action, then whatever was set on it.
    pub fn new(changes: Vec<Map<String, Value>>, origin: Location, settings: &Settings) -> Self {
        let mut options = Map::with_capacity(changes.first().map_or(0, Map::len));
        let (mut first, mut schema_for_assertions) = (None, None);
        for change in changes {
            let sets_assertions = change.contains_key("assertions");
            config::merge(&mut options, change);
            let text =
                |key| options.get(key).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned);
            first.get_or_insert_with(|| (text("database"), text("schema")));
            if sets_assertions {
                schema_for_assertions = text("schema").or(settings.effective.schema.clone());
            }
        }
        let mut errors = Vec::new();
        let mut config = Config::read(options, &origin, &mut errors);
        let naming = match config.kind {
            Type::Declaration => Naming::External,
            Type::Operations if !config.has_output => Naming::Generated,
            Type::Test | Type::Unknown => Naming::Generated,
            _ => Naming::Chosen,
        };
        errors.extend(super::storage::apply_bigquery(&mut config, &origin, settings.target.dialect()));
        let mut action = Self::named(config, origin, naming, settings);
        let (database, schema) = first.unwrap_or_default();
        action.canonical = qualify(database, schema, &action.config, &settings.canonical);
        action.schema_for_assertions = schema_for_assertions;
        action.errors.extend(errors);
        action
    }

    pub fn named(config: Config, origin: Location, naming: Naming, settings: &Settings) -> Self {
        let name_in = |layer| qualify(config.database.clone(), config.schema.clone(), &config, layer);
        let (declared, canonical) = (name_in(&settings.effective), name_in(&settings.canonical));
        let mut errors = Vec::new();
        Self {
            table: settings.physical(&declared, naming, &mut errors),
            errors: errors.into_iter().map(|error| error.at(origin.clone())).collect(),
            config,
            origin,
            declared,
            canonical,
            schema_for_assertions: None,
            queries: Queries::default(),
            dependencies: Vec::new(),
            parent: None,
        }
    }

    pub fn is_disabled(&self, settings: &Settings) -> bool {
        self.config.disabled || self.config.kind == Type::Assertion && settings.workflow.disable_assertions
    }

    pub fn report(&mut self, error: Diagnostic) {
        let error = error.at(self.origin.clone());
        // Callbacks run more than once, and a loop may repeat a mistake without end.
        if self.errors.len() < 100 && !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }
}

fn qualify(database: Option<String>, schema: Option<String>, config: &Config, defaults: &Layer) -> TableName {
    let assertion_schema = || defaults.assertion_schema.clone().filter(|_| config.kind == Type::Assertion);
    TableName {
        database: database.or_else(|| defaults.database.clone()),
        schema: schema.or_else(assertion_schema).or_else(|| defaults.schema.clone()),
        name: config.name.clone(),
    }
}
