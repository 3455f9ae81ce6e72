//! The assertions that a table's config asks for. Their names and SQL are those that Dataform gives them.

use dripstone_model::{Diagnostic, Dialect, Location, Sql};
use serde_json::Value;

use super::action::Action;
use crate::Settings;
use crate::fields::{self, Fields, find_key};

#[derive(Debug, Default)]
pub struct InlineAssertions {
    unique_keys: Vec<Vec<String>>,
    row_conditions: Vec<String>,
    non_null: Vec<String>,
}

impl InlineAssertions {
    pub fn read(fields: &mut Fields) -> Self {
        // A key's columns may themselves be in a list, which Dataform pastes in with bare commas.
        let columns = |value| -> Option<Vec<String>> {
            fields::items(value).into_iter().map(|part| Some(fields::texts(part)?.join(","))).collect()
        };
        let key = |mut value: Value| columns(value.get_mut("uniqueKey").map(Value::take).unwrap_or(value));
        let keys = |value| fields::items(value).into_iter().map(key).collect::<Option<Vec<_>>>();
        let mut unique_keys = fields.typed("uniqueKeys", "a list of lists of columns", keys).unwrap_or_default();
        if let Some(key) = fields.typed("uniqueKey", "a list of columns", columns).filter(|key| !key.is_empty()) {
            if !unique_keys.is_empty() {
                let error = Diagnostic::new("`uniqueKey` and `uniqueKeys` cannot be used together");
                fields.report("uniqueKey", error.hint("list every key in `uniqueKeys`"));
            }
            unique_keys = vec![key];
        }
        Self {
            unique_keys,
            row_conditions: fields.texts("rowConditions").unwrap_or_default(),
            non_null: fields.texts("nonNull").unwrap_or_default(),
        }
    }
}

/// The ending of the name and the query of each of the assertions of `parent`.
pub fn queries(parent: &Action, settings: &Settings) -> Vec<(String, Sql)> {
    let InlineAssertions { unique_keys, row_conditions, non_null } = &parent.config.assertions;
    if unique_keys.is_empty() && row_conditions.is_empty() && non_null.is_empty() {
        return Vec::new();
    }
    let engine = settings.quoting();
    let table = engine.table(&parent.table);
    let block = find_key(&parent.origin, "assertions");
    let mut queries = Vec::new();

    // SQLAnvil quotes these columns for PostgreSQL; Dataform never does.
    let quotes = settings.dialect != Dialect::BigQuery && !settings.workflow.legacy;
    let column = |name: &String| {
        let is_expression = name.contains(['(', ',', '"', '`', '.']);
        if quotes && !is_expression { engine.identifier(name) } else { name.clone() }
    };
    for (number, key) in unique_keys.iter().enumerate() {
        let columns = key.iter().map(column).collect::<Vec<_>>().join(", ");
        let counts =
            format!("  SELECT\n    {columns},\n    COUNT(1) AS index_row_count\n  FROM {table}\n  GROUP BY {columns}");
        let mut sql = Sql::new("", block.clone());
        push(
            &mut sql,
            &format!("\nSELECT\n  *\nFROM (\n{counts}\n  ) AS data\nWHERE index_row_count > 1\n"),
            &block.find("uniqueKey"),
        );
        queries.push((format!("uniqueKey_{number}"), sql));
    }

    let written =
        row_conditions.iter().map(|condition| (condition.clone(), block.find("rowConditions").find(condition)));
    let required = non_null.iter().map(|column| (format!("{column} IS NOT NULL"), block.find("nonNull").find(column)));
    let mut sql = Sql::new("", block.clone());
    for (condition, at) in written.chain(required) {
        let (joint, label) = (if sql.text.is_empty() { "" } else { "UNION ALL" }, engine.literal(&condition));
        let select = format!(
            "{joint}\nSELECT\n  {label} AS failing_row_condition,\n  *\nFROM {table}\nWHERE NOT ({condition})\n"
        );
        push(&mut sql, &select, &at);
    }
    queries.extend((!sql.text.is_empty()).then(|| ("rowConditions".to_owned(), sql)));
    queries
}

fn push(sql: &mut Sql, text: &str, at: &Location) {
    sql.anchors.push(dripstone_model::Anchor { offset: sql.text.len(), line: at.line });
    sql.text.push_str(text);
}
