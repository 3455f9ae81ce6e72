//! The JSON that the command line and the page's API have in common.

use dripstone_model::Diagnostic;
use serde_json::{Value, json};

use crate::{Kept, PastRun, Report};

impl Report {
    pub fn to_json(&self) -> Value {
        let mut value = json!({
            "name": self.table.to_string(),
            "kind": self.kind,
            "action": self.action.name(),
            "reason": self.reason,
            "inserted": self.counts.inserted,
            "updated": self.counts.updated,
            "deleted": self.counts.deleted,
            "seconds": self.elapsed.as_millis() as f64 / 1000.0,
            "notes": self.notes,
            "errors": self.errors.iter().map(Diagnostic::to_string).collect::<Vec<_>>(),
        });
        let usage = self.usage;
        let sent = Some(usage.statements).filter(|&sent| sent > 0);
        for (name, number) in [
            ("statements_sent", sent),
            ("bytes_billed", usage.bytes_billed),
            ("bytes_estimated", usage.bytes_estimated),
        ] {
            number.into_iter().for_each(|number| value[name] = json!(number));
        }
        if let Some(difference) = &self.difference {
            value["difference"] = json!(difference);
        }
        value
    }
}

impl PastRun {
    pub fn to_json(&self) -> Value {
        json!({
            "started_at": self.started_at, "seconds": self.seconds, "action": self.action, "reason": self.reason,
            "inserted": self.counts.inserted, "updated": self.counts.updated, "deleted": self.counts.deleted,
        })
    }
}

impl Kept {
    pub fn to_json(&self) -> Value {
        json!({ "table": self.copy.to_string(), "rows": self.rows, "kept_at": self.kept_at, "expires_at": self.expires_at })
    }
}
