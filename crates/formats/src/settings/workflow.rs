//! `workflow_settings.yaml` and `dataform.json`.

use std::collections::BTreeMap;
use std::path::Path;

use dripstone_model::{Diagnostic, Dialect, Location};
use serde_json::{Map, Value};

use super::Layer;
use crate::fields::Fields;
use crate::source;

#[derive(Debug, Clone, Default)]
pub struct Workflow {
    /// `None` when the project has neither file.
    pub warehouse: Option<String>,
    pub layer: Layer,
    pub environments: BTreeMap<String, Layer>,
    pub assertion_prefix: Option<String>,
    pub disable_assertions: bool,
    /// The settings came from `dataform.json`.
    pub legacy: bool,
    /// Settings that only the project's JavaScript reads.
    pub passed_on: Map<String, Value>,
}

impl Workflow {
    pub fn load(folder: &Path, errors: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let yaml = source::read_if_present(folder, "workflow_settings.yaml")?;
        let json = source::read_if_present(folder, "dataform.json")?;
        let (value, file, legacy) = match (yaml, json) {
            (None, None) => return Ok(Self::default()),
            (Some(file), None) => (source::parse_yaml(&file.text, &file)?, file, false),
            (None, Some(file)) => (source::parse_json(&file.text, &file)?, file, true),
            (Some(_), Some(file)) => {
                return Err(Diagnostic::new("the project has both dataform.json and workflow_settings.yaml")
                    .at(Location::new(&file, 1))
                    .hint("move what is still needed to workflow_settings.yaml and delete dataform.json"));
            }
        };
        Ok(Fields::read(value, &Location::new(&file, 1), errors, |fields| Self::read(fields, legacy)))
    }

    fn read(fields: &mut Fields, legacy: bool) -> Self {
        let mut text = |current, old| fields.text(if legacy { old } else { current });
        let mut layer = Layer {
            database: text("defaultProject", "defaultDatabase"),
            schema: text("defaultDataset", "defaultSchema"),
            assertion_schema: text("defaultAssertionDataset", "assertionSchema"),
            database_suffix: text("projectSuffix", "databaseSuffix"),
            schema_suffix: text("datasetSuffix", "schemaSuffix"),
            table_prefix: text("namePrefix", "tablePrefix"),
            location: fields.text("defaultLocation"),
            vars: fields.text_map("vars"),
            credentials: None,
        };
        if legacy {
            layer.database = layer.database.or(fields.text("gcloudProjectId"));
            fields.skip(&["useRunCache", "concurrentActionsLimit", "concurrentQueryLimit", "idempotentActionRetries"]);
        }
        fields.skip(&["dataformCoreVersion", "sqlanvilCoreVersion", "lineage", "lineageEnabled"]);
        if fields.value("extension").is_some() {
            fields.report("extension", Diagnostic::new("compiler extensions are not supported"));
        }

        let platforms = fields.named("connections", |connection| {
            let platform = connection.text("platform");
            connection.skip_rest();
            platform
        });
        let warehouse = fields.parsed("warehouse", |name| match platforms.get(name) {
            Some(Some(platform)) => Ok(platform.to_lowercase()),
            _ if WAREHOUSES.contains(&name.to_lowercase().as_str()) => Ok(name.to_lowercase()),
            _ => Err(Diagnostic::new(format!("unknown warehouse `{name}`"))
                .suggest(name, WAREHOUSES.into_iter().chain(platforms.keys().map(String::as_str)))),
        });
        let passed_on = [
            "defaultReservation",
            "defaultIcebergConfig",
            "defaultNotebookRuntimeOptions",
            "includeTestsInCompiledGraph",
            "preserveGovernanceControls",
        ];
        Self {
            warehouse: Some(warehouse.unwrap_or_else(|| "bigquery".to_owned())),
            layer,
            environments: fields.named("environments", |environment| Layer {
                database: environment.text("defaultDatabase"),
                location: environment.text("defaultLocation"),
                schema_suffix: environment.text("schemaSuffix"),
                credentials: environment.text("credentials"),
                vars: environment.text_map("vars"),
                ..Layer::default()
            }),
            assertion_prefix: fields.text("builtinAssertionNamePrefix"),
            disable_assertions: fields.flag("disableAssertions").unwrap_or(false),
            legacy,
            passed_on: passed_on.into_iter().filter_map(|key| Some((key.to_owned(), fields.value(key)?))).collect(),
        }
    }

    pub fn dialect(&self) -> Option<Dialect> {
        match self.warehouse.as_deref()? {
            "bigquery" => Some(Dialect::BigQuery),
            "postgres" | "supabase" | "redshift" => Some(Dialect::Postgres),
            "presto" | "trino" => Some(Dialect::Trino),
            "duckdb" => Some(Dialect::DuckDb),
            _ => None,
        }
    }
}

const WAREHOUSES: [&str; 10] = [
    "bigquery",
    "postgres",
    "supabase",
    "redshift",
    "presto",
    "trino",
    "duckdb",
    "mysql",
    "snowflake",
    "sqldatawarehouse",
];
