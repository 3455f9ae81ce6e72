//! The compiled actions in the shape of `dataform compile --json`.

use dripstone_model::{Context, Diagnostic, Sql, TableName};
use serde_json::{Map, Value, json};

use super::Actions;
use super::action::Action;
use super::config::{Config, Type};
use super::definition::{fill_markers, is_blank};
use super::storage::BIGQUERY_KEYS;
use super::strategy::is_set;
use crate::Settings;

/// The release of Dataform whose behaviour is followed, for packages that ask.
pub const CORE_VERSION: &str = "3.0.69";

/// An object that leaves out what is absent or an empty list, as Dataform's output does.
#[derive(Default)]
struct Record(Map<String, Value>);

impl Record {
    fn put(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        match value.into() {
            Value::Null => {}
            Value::Array(items) if items.is_empty() => {}
            Value::Object(map) if map.is_empty() => {}
            value => _ = self.0.insert(key.to_owned(), value),
        }
        self
    }

    fn finish(&mut self) -> Value {
        Value::Object(std::mem::take(&mut self.0))
    }
}

pub fn project_config(settings: &Settings) -> Value {
    let (layer, workflow) = (&settings.effective, &settings.workflow);
    let warehouse = workflow.warehouse.clone().unwrap_or_else(|| match settings.dialect {
        dripstone_model::Dialect::Postgres => "postgres".to_owned(),
        other => other.to_string().to_lowercase(),
    });
    let mut config = Record(workflow.passed_on.clone());
    config
        .put("warehouse", warehouse)
        .put("defaultSchema", layer.schema.clone())
        .put("assertionSchema", layer.assertion_schema.clone())
        .put("defaultDatabase", layer.database.clone())
        .put("defaultLocation", layer.location.clone())
        .put("databaseSuffix", layer.database_suffix.clone())
        .put("schemaSuffix", layer.schema_suffix.clone())
        .put("tablePrefix", layer.table_prefix.clone())
        .put("builtinAssertionNamePrefix", workflow.assertion_prefix.clone())
        .put("disableAssertions", workflow.disable_assertions.then_some(true));
    config.0.insert("vars".to_owned(), json!(layer.vars));
    config.finish()
}

pub fn graph(actions: &Actions, errors: &[&Diagnostic]) -> Map<String, Value> {
    let mut graph = Record::default();
    graph.put("projectConfig", project_config(&actions.settings));
    let listed = || actions.actions.iter().filter(|action| action.config.kind != Type::Unknown);
    for action in listed() {
        let list = match &action.config.kind {
            Type::Table | Type::View | Type::Incremental => "tables".to_owned(),
            Type::Operations | Type::Unsupported("rlsPolicy" | "realtimePublication" | "wrapper" | "vectorIndex") => {
                "operations".to_owned()
            }
            other => format!("{}s", other.name()),
        };
        if let Value::Array(list) = graph.0.entry(list).or_insert_with(|| json!([])) {
            list.push(record(action, actions));
        }
    }
    let error = |error: &&Diagnostic| {
        let path = error.location.as_ref().map(|at| at.file.path.as_str());
        Record::default().put("fileName", path).put("message", error.message.as_str()).finish()
    };
    let errors = Record::default().put("compilationErrors", errors.iter().map(error).collect::<Value>()).finish();
    graph.0.insert("graphErrors".to_owned(), errors);
    graph.put("dataformCoreVersion", CORE_VERSION);
    graph.put("targets", listed().map(|action| target(&action.declared)).collect::<Value>());
    graph.0
}

fn target(name: &TableName) -> Value {
    let mut target = Record::default();
    target.put("schema", name.schema.as_deref()).put("name", name.name.as_str());
    target.put("database", name.database.as_deref()).finish()
}

fn text(sql: &Sql) -> String {
    fill_markers(sql, &Context::default()).text
}

fn texts<'a>(list: impl IntoIterator<Item = &'a Sql>) -> Value {
    list.into_iter().map(text).collect()
}

fn record(action: &Action, actions: &Actions) -> Value {
    let Action { config, queries, .. } = action;
    let entry = |entry: usize| target(&actions.catalog.entries()[entry].table);
    let statement = |number: usize| queries.full.statements.get(number).map(text);
    let given = |key| config.given(key).cloned();
    let hermetic = config.hermetic.or((config.kind.is_dataset() || config.kind == Type::Operations).then_some(false));
    let disabled = action.is_disabled(&actions.settings);

    let mut record = Record::default();
    record
        .put("target", target(&action.table))
        .put("canonicalTarget", target(&action.canonical))
        .put("fileName", config.file_name.as_deref().unwrap_or(&action.origin.file.path))
        .put(
            "dependencyTargets",
            action.dependencies.iter().map(|dependency| entry(dependency.entry)).collect::<Value>(),
        )
        .put("tags", tags(config))
        .put("disabled", (disabled || config.kind.is_dataset()).then_some(disabled))
        .put("hermeticity", hermetic.map(|hermetic| if hermetic { "HERMETIC" } else { "NON_HERMETIC" }))
        .put("actionDescriptor", descriptor(action))
        .put("jitCode", given("jitCode"));
    match config.kind {
        Type::Table | Type::View | Type::Incremental => table(&mut record, action),
        Type::Operations => {
            record.put("queries", texts(&queries.full.statements)).put("hasOutput", config.has_output.then_some(true));
        }
        Type::Test => {
            record
                .put("name", config.name.as_str())
                .put("expectedOutputQuery", statement(0))
                .put("testQuery", statement(1));
        }
        Type::Assertion => _ = record.put("query", statement(0)).put("parentAction", action.parent.map(entry)),
        Type::Unsupported(_) => {
            _ = record.put("query", statement(0)).put("import", given("import")).put("export", given("export"))
        }
        Type::Declaration | Type::Unknown => {}
    }
    record.finish()
}

/// Dataform leaves out repeats, except on tables.
fn tags(config: &Config) -> Value {
    let is_kept = |(at, tag): &(usize, &String)| config.kind.is_dataset() || !config.tags[..*at].contains(tag);
    config.tags.iter().enumerate().filter(is_kept).map(|(_, tag)| tag.as_str()).collect()
}

fn descriptor(Action { config, .. }: &Action) -> Value {
    Record::default()
        .put("description", config.description.as_deref())
        .put("columns", json!(config.columns))
        .put("bigqueryLabels", config.given("labels").cloned())
        .put("metadata", config.given("metadata").cloned())
        .put("reservation", config.given("reservation").cloned())
        .finish()
}

fn table(record: &mut Record, Action { config, queries, .. }: &Action) {
    let mut bigquery = Record::default();
    for key in BIGQUERY_KEYS {
        bigquery.put(key, config.given(key).filter(|value| is_set(value)).cloned());
    }
    record
        .put("type", config.kind.name())
        .put("enumType", config.kind.name().to_uppercase())
        .put("query", queries.full.statements.first().map(text))
        .put("preOps", texts(queries.full.before.iter().filter(|sql| !is_blank(sql))))
        .put("postOps", texts(queries.full.after.iter().filter(|sql| !is_blank(sql))))
        .put("materialized", config.materialized.then_some(true))
        .put("bigquery", bigquery.finish());
    for key in ["postgres", "uniqueKey", "protected", "onSchemaChange", "incrementalStrategy"] {
        record.put(key, config.given(key).cloned());
    }
    if let Some(pass) = &queries.incremental {
        record
            .put("incrementalQuery", pass.statements.first().map(text))
            .put("incrementalPreOps", texts(&pass.before))
            .put("incrementalPostOps", texts(&pass.after))
            .put("where", queries.filter.as_ref().map(text));
    }
}
