//! Descriptions and policy tags. Only the API reaches nested fields and tags, so no SQL is used for any.

use dripstone_model::{Docs, TableName};
use serde_json::{Value, json};

use super::api::Api;
use super::catalog::Table;
use crate::Result;

/// In characters.
const LONGEST_OF_TABLE: usize = 16_384;
const LONGEST_OF_COLUMN: usize = 1024;

pub(super) struct Change {
    pub table: TableName,
    pub docs: Docs,
    /// The paths that were described last time, with the table's own as the empty one.
    pub formerly: Vec<String>,
}

impl Change {
    /// Writes only what differs. A tag is never taken off, since a slip would then open a column to everyone.
    pub(super) fn apply(&self, api: &Api) -> Result<()> {
        let Some(Table { resource, .. }) = Table::get(api, &self.table)? else { return Ok(()) };
        let mut patch = json!({});
        let description = self.description("", self.docs.description.as_deref(), LONGEST_OF_TABLE);
        if let Some(text) = description.filter(|text| resource["description"].as_str().unwrap_or_default() != text) {
            patch["description"] = json!(text);
        }
        let mut fields = resource["schema"]["fields"].clone();
        self.annotate(&mut fields, "");
        if fields != resource["schema"]["fields"] {
            patch["schema"] = json!({ "fields": fields });
        }
        if patch != json!({}) {
            api.on_table("PATCH", &self.table, "").json(&patch).send()?;
        }
        Ok(())
    }

    fn description(&self, path: &str, wanted: Option<&str>, longest: usize) -> Option<String> {
        let cleared = self.formerly.iter().any(|former| former.eq_ignore_ascii_case(path)).then_some("");
        Some(wanted.filter(|text| !text.is_empty()).or(cleared)?.chars().take(longest).collect())
    }

    fn annotate(&self, fields: &mut Value, parent: &str) {
        for field in fields.as_array_mut().into_iter().flatten() {
            let path = format!("{parent}{}", field["name"].as_str().unwrap_or_default());
            let doc = self.docs.columns.iter().find(|doc| doc.path.join(".").eq_ignore_ascii_case(&path));
            let description = self.description(&path, doc.map(|doc| doc.description.as_str()), LONGEST_OF_COLUMN);
            if let Some(text) = description.filter(|text| field["description"].as_str().unwrap_or_default() != text) {
                field["description"] = json!(text);
            }
            if let Some(doc) = doc.filter(|doc| !doc.policy_tags.is_empty()) {
                field["policyTags"] = json!({ "names": doc.policy_tags });
            }
            if let Some(inner) = field.get_mut("fields") {
                self.annotate(inner, &format!("{path}."));
            }
        }
    }
}
