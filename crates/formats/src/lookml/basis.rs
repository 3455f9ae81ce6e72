//! The LookML that decides a table's rows. Edits are judged on it, so a change in how SQL is generated is no edit.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use dripstone_model::{Dialect, tokens};

use super::syntax::{Node, PERSISTENCE, Shape};
use super::table::LAYOUT;

/// These change no row. Any that is not listed is taken to.
const COSMETIC: [&str; 36] = [
    "action",
    "alias",
    "allow_fill",
    "alpha_sort",
    "bypass_suggest_restrictions",
    "can_filter",
    "description",
    "dev_filters",
    "drill_fields",
    "fields",
    "full_suggestions",
    "group_item_label",
    "group_label",
    "hidden",
    "html",
    "increment_key",
    "increment_offset",
    "intervals",
    "label",
    "label_from_parameter",
    "link",
    "map_layer_name",
    "order_by_field",
    "required_access_grants",
    "skip_drill_filter",
    "suggest_dimension",
    "suggest_explore",
    "suggest_persist_for",
    "suggestable",
    "suggestions",
    "synonyms",
    "tags",
    "timeframes",
    "value_format",
    "value_format_name",
    "view_label",
];

#[derive(Default)]
pub struct Basis {
    /// Each with the name of what holds it.
    nodes: Vec<(String, Arc<Node>)>,
    seen: HashSet<(String, usize)>,
    facts: BTreeSet<String>,
}

impl Basis {
    pub fn add(&mut self, owner: &str, node: &Arc<Node>) {
        if self.seen.insert((owner.to_owned(), Arc::as_ptr(node).addr())) {
            self.nodes.push((owner.to_owned(), Arc::clone(node)));
        }
    }

    pub fn add_fact(&mut self, fact: String) {
        self.facts.insert(fact);
    }

    pub fn fingerprint(&self, dialect: Dialect) -> String {
        let nodes = self.nodes.iter().map(|(owner, node)| format!("{owner} {}", spell(node, dialect)));
        let parts: BTreeSet<_> = nodes.chain(self.facts.iter().cloned()).collect();
        parts.into_iter().collect::<Vec<_>>().join("\n")
    }
}

fn spell(node: &Node, dialect: Dialect) -> String {
    let is_decisive = |child: &&Arc<Node>| {
        let key = child.key.as_str();
        node.shape == Shape::List
            || node.key == "when"
            || ![&COSMETIC[..], &PERSISTENCE, &LAYOUT].iter().any(|it| it.contains(&key))
    };
    let mut children: Vec<_> = node.children.iter().filter(is_decisive).collect();
    if node.shape == Shape::Block {
        children.sort_by_key(|child| &child.key);
    }
    let text = match node.shape {
        Shape::Raw if node.key.starts_with("sql") => {
            tokens::words(&node.text.replace("-- if prod --", ""), dialect).join(" ")
        }
        Shape::Raw => node.text.split_whitespace().collect::<Vec<_>>().join(" "),
        _ => node.text.clone(),
    };
    let children: Vec<_> = children.into_iter().map(|child| spell(child, dialect)).collect();
    format!("{} {} {text} [{}]", node.key, text.len(), children.join(" "))
}
