//! The options that say how a warehouse stores a table.

use dripstone_model::{Diagnostic, Dialect, Index, Layout, Location, Partition, Partitioning, Strategy};
use serde_json::{Map, Value};

use super::config::Config;
use super::strategy::is_set;
use crate::fields::Fields;

/// Each may stand at the top of a config or under `bigquery`.
pub const BIGQUERY_KEYS: [&str; 9] = [
    "partitionBy",
    "clusterBy",
    "updatePartitionFilter",
    "labels",
    "partitionExpirationDays",
    "requirePartitionFilter",
    "additionalOptions",
    "incrementalPredicates",
    "iceberg",
];

pub fn read(config: &mut Config, fields: &mut Fields) {
    config.keep(fields, &BIGQUERY_KEYS);
    fields.nested("bigquery", |fields| config.keep(fields, &BIGQUERY_KEYS));
    fields.skip(&["preserveGovernanceControls", "mysql", "redshift", "snowflake", "sqldatawarehouse", "presto"]);

    let mut row_security = false;
    fields.nested("supabase", |fields| {
        config.layout = fields.nested("postgres", layout).unwrap_or_default();
        row_security = fields.flag("enableRls").unwrap_or(false);
        for key in ["publishToRealtime", "ownerRole", "vectors"] {
            if fields.value(key).is_some_and(|value| value != false) {
                let warning = Diagnostic::new(format!("`{key}` is not applied")).at(fields.locate(key));
                config.warnings.push(warning.hint("write the statement in `post_operations`"));
            }
        }
    });
    if let Some(postgres) = fields.value("postgres") {
        config.layout = fields.within("postgres", postgres.clone(), layout);
        config.given.push(("postgres", postgres));
    }
    config.layout.row_security = row_security;
}

/// Puts BigQuery's options in the layout, and gives what is wrong with them. Elsewhere they are only hints.
pub fn apply_bigquery(config: &mut Config, origin: &Location, target: Dialect) -> Vec<Diagnostic> {
    let given = |key: &str| config.given(key).filter(|value| is_set(value)).cloned();
    let entries: Map<_, _> = BIGQUERY_KEYS.iter().filter_map(|&key| Some((key.to_owned(), given(key)?))).collect();
    if entries.is_empty() {
        return Vec::new();
    }
    let overwrites = config.incremental.as_ref().is_some_and(|it| matches!(it.strategy, Strategy::Partitions(_)));
    // On a merge these only limit a bill. Here they decide which rows are deleted.
    let filter = ["updatePartitionFilter", "incrementalPredicates"].into_iter().find(|key| entries.contains_key(*key));
    match (target, filter) {
        (Dialect::BigQuery, _) if entries.contains_key("iceberg") => config.unsupported = Some("`iceberg`".to_owned()),
        (Dialect::BigQuery, _) => {}
        (_, Some(key)) if overwrites => {
            config.unsupported = Some(format!("`{key}` with `insert_overwrite`, which replaces partitions whole,"));
        }
        _ => {}
    }
    let mut errors = Vec::new();
    Fields::read(entries.into(), origin, &mut errors, |fields| bigquery(&mut config.layout, fields));
    errors.retain(|_| target == Dialect::BigQuery);
    errors
}

fn bigquery(layout: &mut Layout, fields: &mut Fields) {
    layout.partition_by = fields.texts("partitionBy").unwrap_or_default();
    layout.cluster_by = fields.texts("clusterBy").unwrap_or_default();
    layout.require_partition_filter = fields.flag("requirePartitionFilter").unwrap_or(false);
    layout.partition_expiration_days = fields.number("partitionExpirationDays", 1, u32::MAX);
    layout.labels = fields.text_map("labels");
    layout.options = fields.text_map("additionalOptions");
    layout.update_filters.extend(fields.text("updatePartitionFilter"));
    layout.update_filters.extend(fields.texts("incrementalPredicates").unwrap_or_default());
    fields.skip_rest();
}

fn layout(fields: &mut Fields) -> Layout {
    // A materialized view is brought up to date by every run, whatever the policy.
    fields.skip(&["refreshPolicy"]);
    Layout {
        indexes: fields.list("indexes", index),
        fillfactor: fields.number("fillfactor", 10, 100).map(|percent| percent as u8),
        unlogged: fields.flag("unlogged").unwrap_or(false),
        tablespace: fields.text("tablespace"),
        partitioning: fields.nested("partition", partitioning),
        no_data: fields.flag("noData").unwrap_or(false),
        ..Layout::default()
    }
}

fn index(fields: &mut Fields) -> Index {
    Index {
        name: fields.text("name"),
        columns: columns(fields),
        method: choice(fields, "method", &["btree", "hash", "gin", "gist", "brin"]).map(str::to_owned),
        unique: fields.flag("unique").unwrap_or(false),
        predicate: fields.text("where"),
        include: fields.texts("include").unwrap_or_default(),
        opclass: fields.text("opclass"),
    }
}

fn partitioning(fields: &mut Fields) -> Partitioning {
    let partition = |fields: &mut Fields| Partition {
        name: required(fields, "name", Fields::text),
        values: required(fields, "values", Fields::text),
        partitioning: fields.nested("subPartition", partitioning).map(Box::new),
    };
    Partitioning {
        kind: choice(fields, "kind", &["RANGE", "LIST", "HASH"]).unwrap_or("RANGE").to_owned(),
        columns: columns(fields),
        partitions: fields.list("partitions", partition),
        include_default: fields.flag("includeDefault").unwrap_or(false),
    }
}

fn columns(fields: &mut Fields) -> Vec<String> {
    required(fields, "columns", |fields, key| fields.texts(key).filter(|columns| !columns.is_empty()))
}

fn required<'a, T: Default>(
    fields: &mut Fields<'a>,
    key: &'static str,
    read: impl FnOnce(&mut Fields<'a>, &'static str) -> Option<T>,
) -> T {
    read(fields, key).unwrap_or_else(|| {
        fields.report(key, Diagnostic::new(format!("`{key}` is required here")));
        T::default()
    })
}

/// One of `names`, in any letter case or by its position, as Dataform's and SQLAnvil's enums are written.
fn choice(fields: &mut Fields, key: &'static str, names: &[&'static str]) -> Option<&'static str> {
    fields.typed(key, &format!("one of {}", names.join(", ")), |value| match value {
        Value::String(text) => names.iter().copied().find(|name| name.eq_ignore_ascii_case(&text)),
        other => names.get(usize::try_from(other.as_u64()?).ok()?).copied(),
    })
}
