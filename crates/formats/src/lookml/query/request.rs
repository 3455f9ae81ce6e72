//! What a native derived table or an aggregate table asks of an explore.

use std::sync::Arc;

use dripstone_model::Location;
use jiff::tz::TimeZone;

use crate::lookml::Outcome;
use crate::lookml::syntax::{Node, Shape};

/// A field with what is said of it: a filter, a direction or the name of its column.
pub struct Mention {
    pub field: String,
    pub value: String,
    pub at: Location,
}

impl Mention {
    pub fn new(field: &str, value: &str, node: &Node) -> Self {
        Self { field: field.trim().to_owned(), value: value.to_owned(), at: node.at.clone() }
    }
}

pub struct Request {
    pub explore: String,
    /// The `explore_source` or `query` block.
    pub node: Arc<Node>,
    /// A column with no name is called `VIEW_FIELD`.
    pub columns: Vec<Mention>,
    pub increment_key: Option<Arc<Node>>,
}

const SHARED: [&str; 6] = ["filters", "sorts", "sort", "limit", "timezone", "expression_custom_filter"];

impl Request {
    pub fn of_native_table(source: &Arc<Node>) -> Outcome<Self> {
        source
            .allow_only(&[&SHARED, &["column", "derived_column", "bind_filters", "bind_all_filters", "dev_filters"]])?;
        let column = |column: &Arc<Node>| {
            column.allow_only(&[&["field"]])?;
            Ok(Mention::new(column.word("field").unwrap_or(&column.text), &column.text, column))
        };
        let columns = source.all("column").map(column).collect::<Outcome<_>>()?;
        Ok(Self { explore: source.text.clone(), node: Arc::clone(source), columns, increment_key: None })
    }

    pub fn of_aggregate_table(explore: &str, query: &Arc<Node>) -> Outcome<Self> {
        let lists = ["dimensions", "pivots", "measures"];
        query.allow_only(&[&SHARED, &lists, &["label", "description"]])?;
        let columns =
            lists.iter().flat_map(|list| query.items(list)).map(|it| Mention::new(&it.text, "", it)).collect();
        Ok(Self { explore: explore.to_owned(), node: Arc::clone(query), columns, increment_key: None })
    }

    /// Each with `ASC` or `DESC`.
    pub fn sorts(&self) -> Outcome<Vec<Mention>> {
        let sort = |item: &Arc<Node>| {
            let (field, direction) = match item.shape {
                Shape::Block => (
                    item.required("field")?.text.as_str(),
                    if item.flag("desc") == Some(true) { "desc" } else { "asc" },
                ),
                _ if item.key.is_empty() => item.text.split_once(' ').unwrap_or((&item.text, "asc")),
                _ => (item.key.as_str(), item.text.as_str()),
            };
            match direction.trim().to_uppercase().as_str() {
                known @ ("ASC" | "DESC") => Ok(Mention::new(field, known, item)),
                _ => Err(item.error(format!("a sort is `asc` or `desc`, not `{direction}`"))),
            }
        };
        self.node.items("sorts").chain(self.node.all("sort")).map(sort).collect()
    }

    /// `outer` is the zone of the query that this one is inlined in, if there is such a query.
    pub fn zone(&self, outer: Option<Option<TimeZone>>) -> Outcome<Option<TimeZone>> {
        let Some(node) = self.node.get("timezone") else { return Ok(None) };
        if matches!(node.text.as_str(), "query_timezone" | "user_timezone") {
            return outer.ok_or_else(|| {
                node.error(format!("a persistent table cannot follow `{}`", node.text)).hint("name a time zone")
            });
        }
        TimeZone::get(node.text.trim()).map(Some).map_err(|_| {
            node.error(format!("unknown time zone `{}`", node.text)).hint("use an IANA name, such as Europe/London")
        })
    }
}

/// The `filters` of a block, as lists of pairs or in the older form with `field` and `value`.
pub fn filters(block: &Node) -> Outcome<Vec<Mention>> {
    let filter = |item: &Arc<Node>| match item.shape {
        Shape::Block => Ok(Mention::new(&item.required("field")?.text, &item.required("value")?.text, item)),
        Shape::Text if !item.key.is_empty() && item.key != "filters" => Ok(Mention::new(&item.key, &item.text, item)),
        _ => Err(item.error("a filter needs a field and a value").hint("write it like [status: \"paid\"]")),
    };
    block.items("filters").map(filter).collect()
}

/// The column of an aggregate table that holds `view.field`.
pub fn column_name(full_name: &str) -> String {
    full_name.replace('.', "_")
}
