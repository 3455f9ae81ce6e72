//! The `FROM` clause: the joins that a query needs, in order, and whose rows they repeat.

use std::collections::BTreeSet;
use std::sync::Arc;

use dripstone_model::{Diagnostic, tokens};

use super::{Compiler, Place};
use crate::lookml::Outcome;
use crate::lookml::draft::plain;
use crate::lookml::syntax::Node;

const JOIN_LIMIT: usize = 200;

pub struct Join {
    alias: String,
    /// Empty for a view that only holds fields.
    pub clause: String,
    /// The `sql_where` and `sql_having` that it brings.
    pub row_test: Option<String>,
    pub group_test: Option<String>,
    /// The aliases that it hangs from, directly or not.
    ancestors: BTreeSet<String>,
    /// Whether a row of its view may meet many rows on the left, and a row on the left many of its view.
    many_left: bool,
    many_right: bool,
    /// It needs or spells the alias of a join whose rows repeat, and so may hang from it.
    may_repeat: bool,
    kind: &'static str,
}

impl Compiler<'_> {
    pub(super) fn join(&self, alias: &str) -> Option<&Arc<Node>> {
        self.query.explore.as_ref()?.all("join").rfind(|join| join.text == alias)
    }

    /// Notes that the SQL mentions this alias.
    pub(super) fn reach(&mut self, alias: &str) -> Outcome<()> {
        if let (Some(explore), Some(base), None) = (&self.query.explore, &self.query.base, self.join(alias))
            && base.alias != alias
        {
            let known = explore.all("join").map(|join| join.text.as_str()).chain([base.alias.as_str()]);
            let error = Diagnostic::new(format!("the explore `{}` does not join `{alias}`", explore.text));
            return Err(error.suggest(alias, known));
        }
        self.query.used.insert(alias.to_owned());
        Ok(())
    }

    /// The joins for the aliases used so far, each after those that it needs.
    pub(super) fn joins(&mut self, explore: &Node, base: &Place) -> Outcome<Vec<Join>> {
        for always in explore.items("always_join") {
            self.reach(&always.text).map_err(|error| error.at(always.at.clone()))?;
        }
        let (wanted, mut joins) = (self.query.used.clone(), Vec::new());
        for join in explore.all("join").filter(|join| wanted.contains(&join.text)) {
            self.add_join(&join.text, base, &mut joins, &mut Vec::new())?;
        }
        Ok(joins)
    }

    fn add_join(&mut self, alias: &str, base: &Place, joins: &mut Vec<Join>, waiting: &mut Vec<String>) -> Outcome<()> {
        let is_done = alias == base.alias || joins.iter().any(|join| join.alias == alias);
        let Some(node) = self.join(alias).filter(|_| !is_done).cloned() else { return Ok(()) };
        if waiting.iter().any(|other| other == alias) {
            return Err(node.error(format!("these joins need each other: {} → {alias}", waiting.join(" → "))));
        }
        if joins.len() + waiting.len() >= JOIN_LIMIT {
            return Err(node.error(format!("the query needs more than the limit of {JOIN_LIMIT} joins")));
        }
        self.basis.add("", &node);
        self.query.used.clear();
        let mut join = self.compile_join(&node, base).map_err(|error| error.at(node.at.clone()))?;
        waiting.push(alias.to_owned());
        let needs = std::mem::take(&mut self.query.used);
        for needed in needs.iter().filter(|needed| *needed != alias) {
            self.add_join(needed, base, joins, waiting)?;
        }
        // `required_joins` and `sql_where` may name a join that stands beside this one, so only the clause counts.
        let words = tokens::words(&plain(&join.clause), self.speller.0);
        let is_spelt = |alias: &str| {
            words.windows(2).any(|pair| pair[1] == "." && pair[0].trim_matches(['"', '`']).eq_ignore_ascii_case(alias))
        };
        for other in joins.iter() {
            let (is_needed, is_spelt) = (needs.contains(&other.alias), is_spelt(&other.alias));
            if join.ancestors.contains(&other.alias) || is_needed && is_spelt {
                join.ancestors.extend(other.ancestors.iter().chain([&other.alias]).cloned());
            }
            let repeats = other.many_left && !other.clause.is_empty() || other.may_repeat;
            join.may_repeat |= repeats && (is_needed || is_spelt);
        }
        waiting.pop();
        joins.push(join);
        Ok(())
    }

    fn compile_join(&mut self, node: &Node, base: &Place) -> Outcome<Join> {
        node.refuse_slips(&["relationship", "sql", "sql_on", "sql_where", "sql_having"])?;
        let kind = match node.word("type").unwrap_or("left_outer") {
            "left_outer" => "LEFT",
            "inner" => "INNER",
            "full_outer" => "FULL",
            "cross" => "CROSS",
            other => return Err(node.error(format!("`{other}` is not one of left_outer, inner, full_outer, cross"))),
        };
        let usual = if kind == "CROSS" { "many_to_many" } else { "many_to_one" };
        let relationship = node.word("relationship").unwrap_or(usual);
        let Some((left @ ("one" | "many"), right @ ("one" | "many"))) = relationship.split_once("_to_") else {
            return Err(node.error(format!("`{relationship}` is not a relationship, such as many_to_one")));
        };
        let place = self.place(&node.text, base)?;
        let clause = self.clause(node, kind, &place, base)?;
        let ancestors = self.query.used.iter().filter(|alias| **alias != node.text).cloned().collect();
        for required in node.items("required_joins") {
            self.reach(&required.text)?;
        }
        let mut test = |key| node.sql(key).map(|sql| self.join_sql(sql, &place, base)).transpose();
        let (row_test, group_test) = (test("sql_where")?, test("sql_having")?);
        Ok(Join {
            alias: node.text.clone(),
            clause,
            row_test,
            group_test,
            ancestors,
            may_repeat: false,
            many_left: left == "many",
            many_right: right == "many",
            kind,
        })
    }

    fn clause(&mut self, node: &Node, kind: &str, place: &Place, base: &Place) -> Outcome<String> {
        if let Some(sql) = node.get("sql") {
            return self.join_sql(sql, place, base);
        }
        let on = match (node.sql("sql_on"), node.get("foreign_key")) {
            (Some(on), _) => self.join_sql(on, place, base)?,
            (None, Some(key)) => {
                let foreign = self.field(&key.text, base).and_then(|field| self.value(&field))?;
                let needs_key = || key.error(format!("`foreign_key` needs a primary key in `{}`", place.view.text));
                format!("{foreign} = {}", self.primary_key(place)?.ok_or_else(needs_key)?)
            }
            (None, None) if kind == "CROSS" => return Ok(format!("CROSS JOIN {}", self.source(node, place)?)),
            (None, None) if place.view.get("derived_table").or(place.view.sql("sql_table_name")).is_none() => {
                return Ok(String::new());
            }
            (None, None) => return Err(node.error(format!("the join `{}` needs `sql_on`", node.text))),
        };
        Ok(format!("{} JOIN {} ON {on}", if kind == "CROSS" { "INNER" } else { kind }, self.source(node, place)?))
    }

    /// A bare field is the base view's, or else the joined view's.
    fn join_sql(&mut self, sql: &Node, joined: &Place, base: &Place) -> Outcome<String> {
        self.sql(sql, base).or_else(|error| self.sql(sql, joined).map_err(|_| error))
    }

    /// `owner`, an explore or a join, may name another table than the view does.
    pub(super) fn source(&mut self, owner: &Node, place: &Place) -> Outcome<String> {
        let table = match owner.sql("sql_table_name") {
            Some(name) => self.sql(name, place)?,
            None => self.table(place)?,
        };
        Ok(format!("{table} AS {}", self.speller.name(&place.alias)))
    }
}

/// The aliases whose rows the joins repeat, and those that they may leave NULL.
pub fn effects(joins: &[Join], base: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let (mut repeated, mut optional, none) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let real = || joins.iter().filter(|join| !join.clause.is_empty());
    for (alias, ancestors) in joins.iter().map(|join| (join.alias.as_str(), &join.ancestors)).chain([(base, &none)]) {
        // Seen from this view, the joins that lead to it are walked backwards, and the others forwards.
        let leads_here = |join: &Join| join.alias == alias || ancestors.contains(&join.alias);
        // Of two that lead here side by side, a relationship speaks of only one.
        let branches = |join: &Join| {
            let is_in_line = |other: &Join| {
                other.alias == join.alias
                    || other.ancestors.contains(&join.alias)
                    || join.ancestors.contains(&other.alias)
            };
            join.many_right && real().any(|other| leads_here(other) && !is_in_line(other))
        };
        if real().any(|join| {
            if leads_here(join) { join.many_left || join.may_repeat || branches(join) } else { join.many_right }
        }) {
            repeated.insert(alias.to_owned());
        }
        if real().any(|join| join.kind == "FULL" || join.alias == alias && join.kind == "LEFT") {
            optional.insert(alias.to_owned());
        }
    }
    (repeated, optional)
}
