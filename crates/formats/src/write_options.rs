//! The options of the strategies, as the formats that use snake case spell them.

use dripstone_model::WriteOptions;
use serde_json::Value;

use crate::fields::{self, Fields};

pub fn write_options(fields: &mut Fields) -> WriteOptions {
    WriteOptions {
        incremental_strategy: fields.text("incremental_strategy"),
        unique_key: columns(fields, "unique_key").unwrap_or_default(),
        insertion_mode: fields.text("insertion_mode"),
        recency_field: fields.text("recency_field"),
        merge_update_columns: columns(fields, "merge_update_columns"),
        merge_exclude_columns: columns(fields, "merge_exclude_columns"),
        deletion_column: fields.text("deletion_column"),
        allow_empty: fields.flag("allow_empty").unwrap_or(false),
        increment_key: fields.text("increment_key"),
        increment_grain: fields.text("increment_grain"),
        increment_offset: fields.number("increment_offset", 0, 1_000_000),
        partition_by: fields.texts("partition_by").unwrap_or_default(),
        on_schema_change: fields.text("on_schema_change"),
        change_mode: fields.text("change_mode"),
        protected: fields.flag("protected").unwrap_or(false),
        ..WriteOptions::default()
    }
}

/// A list of names, or one text with commas between them.
pub fn columns(fields: &mut Fields, key: &'static str) -> Option<Vec<String>> {
    fields.typed(key, "a list of columns, or text with commas between them", |value| match value {
        Value::String(text) => {
            Some(text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
        }
        other => fields::texts(other),
    })
}
