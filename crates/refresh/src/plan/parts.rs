//! Which partitions of a model's input a run loads.

use std::collections::{HashMap, HashSet};

use dripstone_model::{Diagnostic, Part, Value};

use crate::state::PartRecord;

/// Ties a row to the partition that gave it. The name is Rill's, since its users' SQL may mention it.
pub(crate) const PART_COLUMN: &str = "__rill_partition";

pub(crate) type Records = HashMap<String, PartRecord>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PartChoice {
    /// Those that are new or have changed. The others look for none, and pick among those already known.
    #[default]
    Changed,
    Errored,
    Keys(Vec<String>),
    /// Those whose `field`, as text, lies between these, both included.
    Range {
        field: String,
        start: Option<String>,
        end: Option<String>,
    },
}

/// One that failed is not tried again until it changes or is asked for, unless it holds up a rebuild.
pub(crate) fn changed(listed: &[Part], records: &Records, retry: bool) -> Vec<Part> {
    let mut seen = HashSet::new();
    let is_changed = |part: &&Part| {
        records.get(&part.key).is_none_or(|record| {
            part.watermark > record.part.watermark
                || split_signature(part).0 != split_signature(&record.part).0
                || retry && record.error.is_some()
        })
    };
    listed.iter().filter(|part| seen.insert(&part.key)).filter(is_changed).cloned().collect()
}

/// The signature as listed, and the digest of the partition's files if a run has added one.
pub(crate) fn split_signature(part: &Part) -> (&str, &str) {
    let signature = part.signature.as_deref().unwrap_or_default();
    signature.split_once(':').unwrap_or((signature, ""))
}

pub(crate) fn chosen(records: &[PartRecord], choice: &PartChoice) -> Result<Vec<Part>, Diagnostic> {
    let keys = || records.iter().map(|record| record.part.key.as_str());
    let fields = || records.iter().flat_map(|record| record.part.values.keys()).map(String::as_str);
    match choice {
        PartChoice::Keys(wanted) => {
            wanted.iter().find(|key| !keys().any(|known| known == *key)).map_or(Ok(()), |key| {
                Err(Diagnostic::new(format!("no partition has the key `{key}`"))
                    .hint("`dripstone project partitions MODEL` lists them"))
            })?
        }
        PartChoice::Range { field, .. } if !fields().any(|known| known == field) => {
            return Err(Diagnostic::new(format!("no partition has the field `{field}`")).suggest(field, fields()));
        }
        _ => {}
    }
    let is_chosen = |record: &&PartRecord| match choice {
        PartChoice::Changed => false,
        PartChoice::Errored => record.error.is_some(),
        PartChoice::Keys(keys) => keys.contains(&record.part.key),
        PartChoice::Range { field, start, end } => {
            record.part.values.get(field).filter(|it| **it != Value::Null).is_some_and(|value| {
                let text = value.to_string();
                start.as_ref().is_none_or(|start| text >= *start) && end.as_ref().is_none_or(|end| text <= *end)
            })
        }
    };
    Ok(records.iter().filter(is_chosen).map(|record| record.part.clone()).collect())
}

/// A partition as users know it. A file's path says it all.
pub(crate) fn describe(part: &Part) -> String {
    match part.values.get("path") {
        Some(path) if part.values.contains_key("uri") => path.to_string(),
        _ => super::list(&part.values, |(name, value)| format!("{name} = {value}")),
    }
}
