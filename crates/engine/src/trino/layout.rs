//! A model's partitions and clustering as Iceberg's table properties.

use dripstone_model::tokens::{self, Token};
use dripstone_model::{Layout, TableName};

use super::client::Client;
use super::{SQL, cell};
use crate::{Column, Result};

const PERIODS: [&str; 4] = ["year", "month", "day", "hour"];
/// The properties that mean the same for any columns. A model's other options are some other engine's.
const PLAIN_PROPERTIES: [&str; 2] = ["format", "format_version"];

fn words(expression: &str) -> Vec<String> {
    let words = tokens::words(&expression.replace('`', "\"").to_lowercase(), SQL);
    words.iter().map(|word| word.trim_matches(['"', '\'']).to_owned()).collect()
}

/// Iceberg's own transforms, and the ways in which SQL truncates a time. Any other expression is passed over.
fn partition(expression: &str, columns: &[Column]) -> Option<String> {
    let column = |name: &str| columns.iter().find(|column| column.name == name);
    let period = |period: &str, name: &str| {
        let is_sound = PERIODS.contains(&period) && column(name)?.data_type.family.is_time();
        is_sound.then(|| format!("{period}({})", SQL.identifier(name)))
    };
    let words = words(expression);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [name] => column(name).map(|_| SQL.identifier(name)),
        ["date", "(", name, ")"] | ["cast", "(", name, "as", "date", ")"] => period("day", name),
        [unit, "(", name, ")"] => period(unit, name),
        [transform @ ("bucket" | "truncate"), "(", name, ",", size, ")"] => {
            column(name).map(|_| format!("{transform}({}, {size})", SQL.identifier(name)))
        }
        ["date_trunc" | "datetime_trunc" | "timestamp_trunc", "(", one, ",", other, ")"] => {
            period(other, one).or_else(|| period(one, other))
        }
        _ => None,
    }
}

fn order(expression: &str, columns: &[Column]) -> Option<String> {
    let words = words(expression);
    let (name, direction) = words.split_first().filter(|(name, _)| columns.iter().any(|it| it.name == **name))?;
    Some([&[SQL.identifier(name)], direction].concat().join(" "))
}

/// What follows a new table's name.
pub(super) fn properties(layout: &Layout, columns: &[Column]) -> String {
    let array = |name: &str, items: &[String], spell: fn(&str, &[Column]) -> Option<String>| {
        let items: Vec<_> = items.iter().filter_map(|item| Some(SQL.literal(&spell(item, columns)?))).collect();
        (!items.is_empty()).then(|| format!("{name} = ARRAY[{}]", items.join(", ")))
    };
    let arrays =
        [array("partitioning", &layout.partition_by, partition), array("sorted_by", &layout.cluster_by, order)];
    let plain = PLAIN_PROPERTIES.map(|name| Some(format!("{name} = {}", layout.options.get(name)?)));
    let properties: Vec<_> = arrays.into_iter().chain(plain).flatten().collect();
    if properties.is_empty() { String::new() } else { format!(" WITH ({})", properties.join(", ")) }
}

/// `wanted`, with the table's present properties where it names none. `CREATE OR REPLACE` would reset them.
pub(super) fn inherited(client: &mut Client, table: &TableName, wanted: &Layout) -> Result<Layout> {
    let shown = client.query(&format!("SHOW CREATE TABLE {}", SQL.table(table)))?;
    let listed = shown.first().and_then(|row| cell(row, 0).rsplit_once("\nWITH (\n")).map_or("", |(_, listed)| listed);
    let mut layout = wanted.clone();
    for (name, value) in listed.lines().filter_map(|line| line.trim().trim_end_matches(',').split_once(" = ")) {
        let text = |(token, _)| if let Token::SingleQuotedString(text) = token { Some(text) } else { None };
        let texts = || tokens::scan(value, SQL).unwrap_or_default().into_iter().filter_map(text).collect();
        match name {
            "partitioning" if wanted.partition_by.is_empty() => layout.partition_by = texts(),
            "sorted_by" if wanted.cluster_by.is_empty() => layout.cluster_by = texts(),
            _ if PLAIN_PROPERTIES.contains(&name) => {
                _ = layout.options.entry(name.to_owned()).or_insert(value.to_owned())
            }
            _ => {}
        }
    }
    Ok(layout)
}
