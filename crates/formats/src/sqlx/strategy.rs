//! The options of an incremental table.

use dripstone_model::{Diagnostic, Format, Incremental, WriteOptions};
use serde_json::Value;

use super::config::Config;
use crate::fields::{self, Fields};

pub const KEYS: [&str; 14] = [
    "incrementalStrategy",
    "uniqueKey",
    "insertionMode",
    "recencyField",
    "mergeUpdateColumns",
    "mergeExcludeColumns",
    "deletionColumn",
    "allowEmpty",
    "incrementKey",
    "incrementGrain",
    "incrementOffset",
    "onSchemaChange",
    "changeMode",
    "protected",
];

pub fn read(config: &mut Config, fields: &mut Fields) -> Option<Incremental> {
    let strategy = word(fields, "incrementalStrategy", &["unspecified", "merge", "insert_overwrite"])
        .map(|name| name.trim_start_matches("incremental_strategy_").to_owned())
        .filter(|name| name != "unspecified");
    let options = WriteOptions {
        incremental_strategy: strategy.clone(),
        unique_key: fields.texts("uniqueKey").unwrap_or_default(),
        insertion_mode: fields.text("insertionMode"),
        recency_field: fields.text("recencyField"),
        merge_update_columns: fields.texts("mergeUpdateColumns"),
        merge_exclude_columns: fields.texts("mergeExcludeColumns"),
        deletion_column: fields.text("deletionColumn"),
        allow_empty: fields.flag("allowEmpty").unwrap_or(false),
        increment_key: fields.text("incrementKey"),
        increment_grain: fields.text("incrementGrain"),
        increment_offset: fields.number("incrementOffset", 0, 1_000_000),
        partition_by: config
            .given("partitionBy")
            .filter(|value| is_set(value))
            .cloned()
            .and_then(fields::texts)
            .unwrap_or_default(),
        has_partitions: false,
        on_schema_change: word(fields, "onSchemaChange", &["ignore", "fail", "extend", "synchronize"]),
        change_mode: fields.text("changeMode"),
        protected: fields.flag("protected").unwrap_or(false),
    };
    config.given.extend([
        ("uniqueKey", options.unique_key.clone().into()),
        ("protected", options.protected.into()),
        ("onSchemaChange", options.on_schema_change.as_deref().unwrap_or("ignore").to_uppercase().into()),
        (
            "incrementalStrategy",
            strategy.as_deref().unwrap_or("incremental_strategy_unspecified").to_uppercase().into(),
        ),
    ]);
    resolve(options).map_err(|(key, error)| fields.report(&key, error)).ok()
}

fn resolve(options: WriteOptions) -> Result<Incremental, (String, Diagnostic)> {
    let refuse = |key: &str, message: &str, hint: &str| Err((key.to_owned(), Diagnostic::new(message).hint(hint)));
    match options.incremental_strategy.as_deref() {
        Some("merge") if options.unique_key.is_empty() && options.insertion_mode.is_none() => {
            let hint = "to take the whole row as the key, set `insertionMode`";
            return refuse("incrementalStrategy", "the merge strategy needs `uniqueKey`", hint);
        }
        _ => {}
    }
    options.resolve(Format::Sqlx)
}

/// Dataform treats an empty or zero option as absent.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

/// A word in lower case. Dataform also takes an enum's number, which is a position in `numbered`.
fn word(fields: &mut Fields, key: &'static str, numbered: &[&str]) -> Option<String> {
    let text = fields.text(key)?.to_lowercase();
    Some(text.parse().ok().and_then(|number: usize| numbered.get(number)).map_or(text, |&name| name.to_owned()))
}
