//! Rill's models and sources.

mod assertions;
mod config;
mod connectors;
mod glob;
mod listing;
mod lower;
mod output;
mod partitions;
mod query;
mod reader;
mod resources;
mod schedule;
mod storage;
mod template;
mod variables;
mod yaml;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use dripstone_model::{Diagnostic, Model, TableName, Target};

use crate::Settings;
use crate::catalog::Catalog;
use crate::fields::find_key;
use crate::front::{Front, Remarks};
use crate::naming::Naming;
pub use assertions::guard_dependants;
use config::Config;
use query::Scope;
use resources::Resource;

struct Project {
    config: Config,
    /// Each with its name as declared and in the target.
    resources: Vec<(Resource, [TableName; 2])>,
}

pub fn is_project(folder: &Path) -> bool {
    resources::FOLDERS.iter().chain(&[config::PATH]).any(|name| folder.join(name).exists())
}

pub fn read(settings: &Settings, remarks: &mut Remarks) -> Option<Box<dyn Front>> {
    if !is_project(&settings.folder) {
        return None;
    }
    let layer = &settings.effective;
    let mut config = Config::load(&settings.folder, settings.environment.as_deref(), &layer.vars);
    let named = |mut resource: Resource| {
        let declare = |name: &str| TableName {
            database: layer.database.clone(),
            schema: layer.schema.clone(),
            name: name.to_owned(),
        };
        let stored = resource.renamed().unwrap_or(&resource.name);
        let mut errors = Vec::new();
        let names = [declare(&resource.name), settings.physical(&declare(stored), Naming::Chosen, &mut errors)];
        resource.errors.extend(errors.into_iter().map(|error| error.at(resource.origin.clone())));
        (resource, names)
    };
    let resources = resources::find(&mut config, &mut remarks.warnings).into_iter().map(named).collect();
    config.connectors.register_secrets(&mut remarks.secrets);
    Some(Box::new(Project { config, resources }))
}

impl Front for Project {
    fn declare(&self, catalog: &mut Catalog) {
        for (resource, [declared, table]) in &self.resources {
            catalog.add(declared, table, true);
            if let Some(name) = resource.renamed() {
                catalog.add(&TableName { name: name.to_owned(), ..declared.clone() }, table, true);
            }
        }
    }

    fn lower(self: Box<Self>, settings: &Settings, catalog: &Catalog, remarks: &mut Remarks) -> Vec<Model> {
        let scope = Arc::new(Scope { settings: settings.clone(), catalog: catalog.clone(), config: self.config });
        if self.resources.is_empty() {
            remarks.warnings.extend(scope.config.errors.iter().cloned());
        }
        self.resources
            .into_iter()
            .flat_map(|(resource, names)| lower::models(resource, names, &scope, remarks))
            .collect()
    }
}

/// The database behind `olap_connector`. With a driver that Dripstone lacks there is none, and its models fail by name.
pub fn target(
    folder: &Path,
    environment: Option<&str>,
    vars: &BTreeMap<String, String>,
) -> Result<Option<Target>, Diagnostic> {
    if !folder.join(config::PATH).exists() {
        return Ok(None);
    }
    let Config { connectors, origin, .. } = Config::load(folder, environment, vars);
    if !["duckdb", "postgres"].contains(&connectors.driver(&connectors.olap).as_str()) {
        return Ok(None);
    }
    let at = origin.map(|origin| find_key(&origin, "olap_connector"));
    let connector = connectors.get(&connectors.olap)?;
    match connector.database(folder) {
        // Rill writes to a database file of the user's only when told that it may.
        Ok(Some(Target::DuckDb(_))) if connector.property("mode") != Some("readwrite") => {
            Err(Diagnostic::new(format!("the OLAP connector `{}` is read-only", connector.name))
                .at(at)
                .hint("give it `mode: readwrite`, or name another target with --target"))
        }
        Err(_) if connector.driver == "duckdb" => Ok(None),
        database => database.map_err(|error| error.at(at)),
    }
}
