//! What `verify` is asked, and what it finds.

use std::fmt;

use dripstone_engine::Access;
use dripstone_model::{Kind, Model};
use serde::{Serialize, Serializer};

use crate::Sample;

#[derive(Debug, Clone, Default)]
pub struct Check {
    /// Write the difference.
    pub repair: bool,
    /// Columns to leave out of the comparison, in whichever tables have them.
    pub ignored: Vec<String>,
}

impl Check {
    /// Whether a model stores rows that could differ from its query's.
    pub fn applies_to(model: &Model) -> bool {
        matches!(model.kind, Kind::Table | Kind::Incremental(_) | Kind::View { materialized: true })
    }

    /// What the warehouse has to be opened with.
    pub fn access(&self) -> Access {
        if self.repair { Access::Write } else { Access::Rehearse }
    }
}

/// Rows that the table lacks, that a rebuild would not give, and that have the right key but other values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub rows: Tally,
    /// The columns by which rows were paired. Without any, a changed row is both missing and extra.
    pub key: Vec<String>,
    /// Some of the rows. The first column says `missing` or `extra`, or for a changed row `stored` and then `rebuilt`.
    #[serde(serialize_with = "as_table")]
    pub sample: Sample,
    /// For window and partitions models, in order.
    pub periods: Vec<(String, Tally)>,
}

fn as_table<S: Serializer>(sample: &Sample, serializer: S) -> Result<S::Ok, S::Error> {
    let columns: Vec<_> = sample.columns.iter().map(|column| &column.name).collect();
    serde_json::json!({ "columns": columns, "rows": sample.rows }).serialize(serializer)
}

impl Difference {
    pub fn is_empty(&self) -> bool {
        self.rows == Tally::default()
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.missing += other.missing;
        self.extra += other.extra;
        self.changed += other.changed;
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { missing, extra, changed } = self.rows;
        if self.is_empty() {
            return f.write_str("equal to a full rebuild");
        }
        let parts =
            [(missing, "missing"), (extra, "extra"), (changed, "changed")].into_iter().filter(|(count, _)| *count > 0);
        let rows = if missing + extra + changed == 1 { "row" } else { "rows" };
        write!(f, "{} {rows}", crate::plan::list(parts, |(count, kind)| format!("{count} {kind}")))?;
        if self.key.is_empty() { Ok(()) } else { write!(f, ", by {}", crate::plan::quoted(&self.key)) }
    }
}
