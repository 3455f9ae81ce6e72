//! YAML read components.

mod connection;
mod files;
mod program;

use std::sync::Arc;

use dripstone_model::{
    Definition, Diagnostic, Dialect, Kind, Secrets, Source, Strategy, TableName, TypedName, WriteOptions, tokens,
};
use serde_json::Value;

use super::Component;
use super::definitions::{Programmed, Unrunnable};
use super::lower::unsupported;
use super::options::{self, named_items, one_of, required, sql_type};
use crate::Settings;
use crate::fields::Fields;
use connection::Connection;
use files::Files;
use program::{Case, Column, Origin, Read};

pub fn lower(
    fields: &mut Fields,
    component: &Component,
    settings: &Settings,
    secrets: &mut Secrets,
) -> (Kind, Arc<dyn Definition>) {
    let (kind, cursor) = strategy(fields);
    let at = fields.locate("connection");
    let connection = required(fields, "connection")
        .and_then(|name| Connection::find(&name, &settings.folder).map_err(|it| fields.report("connection", it)).ok());
    let Some(connection) = connection else {
        fields.skip_rest();
        return (kind, Arc::new(unsupported(component, "a read without a connection")));
    };
    let parameters = &component.flow.scope.parameters;
    let opened = match connection.driver.as_str() {
        "local_file" => {
            let files = driver(fields, "local_file", Files::read);
            connection.root(parameters, secrets).map(|root| {
                let source = Source::DuckDb { extensions: Vec::new(), setup: Vec::new() };
                files.map(|files| (Origin::Files(Box::new(files.under(settings.folder.clone(), root))), source))
            })
        }
        "postgres" => match driver(fields, "postgres", |postgres| relation(postgres, &connection)) {
            Some(Relation::Several) => {
                fields.skip_rest();
                let Unrunnable(error) = unsupported(component, "`tables`");
                return (kind, Arc::new(Unrunnable(error.hint("write one component for each table"))));
            }
            Some(Relation::One(relation)) => connection
                .postgres(parameters, secrets)
                .map(|target| Some((Origin::Relation(relation), Source::Other(target)))),
            None => Ok(None),
        },
        other => {
            fields.skip_rest();
            let Unrunnable(error) = unsupported(component, &format!("reading through a `{other}` connection"));
            let hint = "Dripstone reads `local_file` and `postgres` connections; a Python `@read` can fetch anything";
            return (kind, Arc::new(Unrunnable(Diagnostic { location: Some(at), ..error }.hint(hint))));
        }
    };
    let (columns, case) = (columns(fields), Case::read(fields));
    let (origin, source) = match opened {
        Ok(Some(opened)) => opened,
        Ok(None) => return (kind, Arc::new(unsupported(component, "a read without a source"))),
        // A password that is not set need not stop anything else from compiling.
        Err(error) => return (kind, Arc::new(Unrunnable(error))),
    };
    let repeats_are_harmless = matches!(&kind, Kind::Incremental(it) if matches!(it.strategy, Strategy::Merge(_)));
    let fingerprint = serde_json::json!([origin.fingerprint(), columns, case, cursor]).to_string();
    let own_table = (component.table.clone(), settings.target.dialect());
    let read = Read { origin, source: source.clone(), columns, case, cursor, repeats_are_harmless, own_table, at };
    (kind, Arc::new(Programmed { program: Arc::new(read), source, fingerprint }))
}

fn driver<T>(fields: &mut Fields, key: &'static str, read: impl FnOnce(&mut Fields) -> Option<T>) -> Option<T> {
    if !fields.has(key) {
        fields.report("connection", Diagnostic::new(format!("a read through this connection needs `{key}`")));
    }
    fields.nested(key, read).flatten()
}

enum Relation {
    /// What follows `FROM`.
    One(String),
    Several,
}

fn relation(fields: &mut Fields, connection: &Connection) -> Option<Relation> {
    if fields.value("tables").or(fields.value("queries")).is_some() {
        return Some(Relation::Several);
    }
    if let Some(query) = fields.text("query") {
        let statements = tokens::statements(&dripstone_model::Sql::new(query, None), Dialect::Postgres);
        let [query] = &statements[..] else {
            fields.report("query", Diagnostic::new("`query` must be one statement"));
            return None;
        };
        return Some(Relation::One(format!("(\n{}\n) AS source", query.text)));
    }
    let table = table_name(fields, "table")?;
    let schema = table.schema.or_else(|| connection.schema());
    Some(Relation::One(Dialect::Postgres.table(&TableName { database: None, schema, name: table.name })))
}

/// `SCHEMA.NAME`, or a map of the parts.
pub fn table_name(fields: &mut Fields, key: &'static str) -> Option<TableName> {
    let name = match fields.value(key) {
        Some(Value::String(text)) => TypedName::parse(&text).map(|name| name.exact()),
        Some(map @ Value::Object(_)) => fields.within(key, map, |parts| {
            let (database, schema) = (parts.text("database"), parts.text("schema"));
            parts.text("name").map(|name| TableName { database, schema, name })
        }),
        _ => None,
    };
    if name.is_none() {
        fields.report(key, Diagnostic::new(format!("`{key}` must name a table")).hint("give its `schema` and `name`"));
    }
    name
}

/// How rows are written, and the column by which new ones are found.
fn strategy(fields: &mut Fields) -> (Kind, Option<String>) {
    let strategy = match fields.value("strategy") {
        Some(Value::String(name)) => Value::from_iter([(name, Value::Null)]),
        other => other.unwrap_or_default(),
    };
    fields.within("strategy", strategy, |strategy| {
        // Reading partition by partition gives the same rows as reading all.
        strategy.skip(&["full", "partitioned"]);
        let cursor = strategy.nested("replication", |replication| {
            replication.nested("incremental", |incremental| required(incremental, "column_name")).flatten()
        });
        let cursor = cursor.flatten();
        let on_schema_change = strategy.text("on_schema_change");
        let writing = strategy.typed("incremental", "`append` or `merge`", |value| named_items(value)?.pop());
        let Some((name, given)) = writing.or(cursor.as_ref().map(|_| ("append".to_owned(), Value::Null))) else {
            return (Kind::Table, None);
        };
        let kind = strategy.within(&name, given, |given| {
            let options = options::write_options(given);
            let on_schema_change = on_schema_change.or(options.on_schema_change.clone());
            let options = WriteOptions { incremental_strategy: Some(name.clone()), on_schema_change, ..options };
            if cursor.is_some() && options.insertion_mode.as_deref().is_some_and(|it| it.eq_ignore_ascii_case("full")) {
                let error = Diagnostic::new("`insertion_mode: full` would delete every row that is not fetched again");
                given.report("insertion_mode", error.hint("remove it, or `replication`"));
            }
            let only_adds = one_of(&name, &[("append", ()), ("merge", ())]);
            only_adds
                .map_err(|error| given.report(&name, error))
                .map_or(Kind::Table, |()| options::incremental(options, given))
        });
        (kind, cursor)
    })
}

fn columns(fields: &mut Fields) -> Vec<Column> {
    let items = fields.typed("columns", "a list of columns, each a name or a name with options", named_items);
    let column = |(name, given): (String, Value)| {
        let (cast, alias) = fields.within(&name, given, |it| (it.parsed("cast", sql_type), it.text("as")));
        Column { name, cast, alias }
    };
    items.unwrap_or_default().into_iter().map(column).collect()
}
