//! Column descriptions.

use serde::Serialize;
use serde_json::Value;

use crate::fields::Fields;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub path: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bigquery_policy_tags: Vec<String>,
}

/// Reads `columns`: a map from names to descriptions, or a list whose entries have a `path`.
pub fn read(fields: &mut Fields) -> Vec<Column> {
    let mut columns = Vec::new();
    read_into(&mut columns, fields, &[]);
    columns
}

fn read_into(columns: &mut Vec<Column>, fields: &mut Fields, parent: &[String]) {
    let entries: Vec<(Option<String>, Value)> = fields
        .typed("columns", "a map from names to descriptions", |value| match value {
            Value::Object(map) => Some(map.into_iter().map(|(name, value)| (Some(name), value)).collect()),
            Value::Array(list) => Some(list.into_iter().map(|value| (None, value)).collect()),
            _ => None,
        })
        .unwrap_or_default();
    for (name, value) in entries {
        let mut path: Vec<String> = parent.iter().cloned().chain(name.clone()).collect();
        if let (Some(_), Value::String(description)) = (&name, &value) {
            columns.push(Column { path, description: Some(description.clone()), ..Column::default() });
            continue;
        }
        fields.within(name.as_deref().unwrap_or("columns"), value, |fields| {
            if name.is_none() {
                path.extend(fields.texts("path").unwrap_or_default());
            }
            // Dataform 2's catalog annotations.
            fields.skip(&["displayName", "dimension", "aggregator", "expression"]);
            columns.push(Column {
                path: path.clone(),
                description: fields.text("description"),
                tags: fields.texts("tags").unwrap_or_default(),
                bigquery_policy_tags: fields.texts("bigqueryPolicyTags").unwrap_or_default(),
            });
            read_into(columns, fields, &path);
        });
    }
}
