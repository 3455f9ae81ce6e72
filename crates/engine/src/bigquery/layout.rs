//! Partitioning, clustering and options, as DDL.

use std::collections::BTreeMap;

use dripstone_model::{Layout, tokens};

use super::SQL;
use crate::{Column, Family};

const MOST_CLUSTER_COLUMNS: usize = 4;

/// What stands between a table's name and its `AS`.
pub(super) fn clauses(layout: &Layout, columns: &[Column]) -> String {
    let named =
        |text: &str| columns.iter().find(|column| column.name.eq_ignore_ascii_case(text.trim().trim_matches('`')));
    let partition = |text: &String| {
        let words = tokens::words(text, SQL);
        let (cast, bare) = match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["cast", "(", name, "as", "date", ")"] => (named(name), None),
            _ => (None, named(text)),
        };
        match cast.or(bare).map(|column| (SQL.identifier(&column.name), column.data_type.family)) {
            Some((name, Family::Date)) => Some(name),
            Some((name, Family::Timestamp { .. })) => Some(format!("DATE({name})")),
            Some(_) => None,
            None => Some(text.clone()),
        }
    };
    let partitioning = layout.partition_by.iter().find_map(partition);
    // Only a time or a range of numbers can be partitioned by. Clustering serves other columns nearly as well.
    let others = layout.partition_by.iter().filter(|text| layout.cluster_by.is_empty() && partition(text).is_none());
    let quoted = |text: &String| named(text).map_or(text.clone(), |column| SQL.identifier(&column.name));
    let others = others.filter(|text| named(text).is_some()).take(MOST_CLUSTER_COLUMNS);
    let clustering: Vec<_> = layout.cluster_by.iter().chain(others).map(quoted).collect();

    let mut clauses = String::new();
    clauses.extend(partitioning.as_ref().map(|by| format!("\nPARTITION BY {by}")));
    clauses.extend((!clustering.is_empty()).then(|| format!("\nCLUSTER BY {}", clustering.join(", "))));
    clauses.extend(spelt(options(layout, partitioning.is_some())).map(|options| format!("\n{options}")));
    clauses
}

pub(super) fn options(layout: &Layout, is_partitioned: bool) -> BTreeMap<String, String> {
    let pair = |(name, value): (&String, &String)| format!("({}, {})", SQL.literal(name), SQL.literal(value));
    let labels = format!("[{}]", layout.labels.iter().map(pair).collect::<Vec<_>>().join(", "));
    let own = [
        ("labels", (!layout.labels.is_empty()).then_some(labels)),
        (
            "partition_expiration_days",
            layout.partition_expiration_days.filter(|_| is_partitioned).map(|days| days.to_string()),
        ),
        ("require_partition_filter", (layout.require_partition_filter && is_partitioned).then(|| "TRUE".to_owned())),
    ];
    own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(layout.options.clone()).collect()
}

pub(super) fn spelt(options: BTreeMap<String, String>) -> Option<String> {
    let options: Vec<_> = options.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    (!options.is_empty()).then(|| format!("OPTIONS ({})", options.join(", ")))
}
