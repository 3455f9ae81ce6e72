//! The options that say how a warehouse stores a table.

use dripstone_model::{Diagnostic, Index, Layout, Partition, Partitioning};
use serde_json::Value;

use super::config::Config;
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
        row_security: false,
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
