//! Lays one definition over another, as `extends` and refinements do.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Outcome;
use super::syntax::{Node, PERSISTENCE, Shape};

const SPLICE_LIMIT: usize = 1 << 20;

/// These add to what they are laid over.
const ADDITIVE: [&str; 7] = ["filters", "sorts", "sort", "extends", "bind_filters", "allowed_value", "access_filter"];

/// Setting one of a group takes back the others.
const RIVALS: [&[&str]; 4] = [
    &["sql_table_name", "derived_table"],
    &["sql", "explore_source", "sql_create", "create_process", "case"],
    &["sql_on", "foreign_key"],
    &PERSISTENCE,
];

pub fn merge(base: &Node, over: &Node) -> Outcome<Node> {
    let is_additive = |node: &Node| ADDITIVE.contains(&node.key.as_str());
    let is_merged = |node: &Node| node.shape == Shape::Block && !is_additive(node) && node.key != "when";
    let set: HashSet<_> = over.children.iter().map(|child| child.key.as_str()).collect();
    let is_replaced = |old: &Node| {
        let key = old.key.as_str();
        if set.contains(key) {
            return !is_merged(old) && !is_additive(old)
                || key == "explore_source" && over.word(key) != Some(&old.text);
        }
        let is_chosen = |rival: &&str| set.contains(rival) && over.word(rival) != Some("no");
        RIVALS.iter().any(|group| group.contains(&key) && group.iter().any(is_chosen))
    };

    let kept: Vec<_> = base.children.iter().filter(|old| !is_replaced(old)).collect();
    let blocks = kept.iter().enumerate().filter(|(_, old)| is_merged(old));
    let blocks: HashMap<_, _> = blocks.map(|(position, old)| ((&old.key, &old.text), position)).collect();
    let mut children: Vec<_> = kept.iter().map(|&old| Arc::clone(old)).collect();
    for new in &over.children {
        match blocks.get(&(&new.key, &new.text)).filter(|_| is_merged(new)) {
            Some(&position) => children[position] = Arc::new(merge(&children[position], new)?),
            // A view reached along two lines of inheritance brings its additions twice.
            None if is_additive(new) && children.iter().any(|old| Arc::ptr_eq(old, new)) => {}
            None => children.push(splice(base, new)?),
        }
    }
    Ok(Node { key: over.key.clone(), text: over.text.clone(), shape: over.shape, children, at: over.at.clone() })
}

/// Puts the older value in place of `${EXTENDED}` in SQL and of `EXTENDED*` in a list.
fn splice(base: &Node, new: &Arc<Node>) -> Outcome<Arc<Node>> {
    const IN_SQL: &str = "${EXTENDED}";
    let is_marker = |item: &Arc<Node>| item.text == "EXTENDED*";
    let markers = match new.shape {
        Shape::Raw => new.text.matches(IN_SQL).count(),
        Shape::List => new.children.iter().filter(|item| is_marker(item)).count(),
        Shape::Text | Shape::Block => 0,
    };
    let Some(old) = (markers > 0).then(|| base.get(&new.key)).flatten() else {
        return Ok(Arc::clone(new));
    };
    if markers * (old.text.len() + old.children.len()) > SPLICE_LIMIT {
        return Err(new.error("`EXTENDED` expands beyond the limit of 1 MiB"));
    }
    let items = new.children.iter().flat_map(|it| if is_marker(it) { old.children.clone() } else { vec![it.clone()] });
    let text = new.text.replace(IN_SQL, &super::draft::closed(old.text.trim()));
    Ok(Arc::new(Node { text, children: items.collect(), ..Node::clone(new) }))
}
