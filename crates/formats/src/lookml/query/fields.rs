//! From a reference to the field that it names.

use std::sync::Arc;

use dripstone_model::{Diagnostic, Grain};

use super::{Compiler, Place};
use crate::lookml::Outcome;
use crate::lookml::syntax::Node;
use crate::lookml::time::Timeframe;

const ROLES: [&str; 5] = ["dimension", "dimension_group", "measure", "filter", "parameter"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    /// As the field's `type` says.
    Declared,
    Time(Timeframe),
    Duration(Grain),
}

#[derive(Clone)]
pub struct Field {
    pub place: Place,
    /// With its timeframe or interval, if it is one of a group.
    pub name: String,
    pub node: Arc<Node>,
    pub kind: Type,
}

impl Field {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.place.alias, self.name)
    }

    pub fn is_measure(&self) -> bool {
        self.node.key == "measure"
    }

    pub fn declared_type(&self) -> &str {
        self.node.word("type").unwrap_or("string")
    }

    pub fn timeframe(&self) -> Option<Timeframe> {
        if let Type::Time(timeframe) = self.kind { Some(timeframe) } else { None }
    }
}

impl Compiler<'_> {
    /// `reference` is `field` or `view.field`, as seen from `place`.
    pub(super) fn field(&mut self, reference: &str, place: &Place) -> Outcome<Field> {
        let (place, name) = match reference.trim().split_once('.') {
            Some((alias, name)) => (self.place(alias, place)?, name),
            None => (place.clone(), reference.trim()),
        };
        let fields = place.view.children.iter().filter_map(|node| Some((Arc::clone(node), self.answers(node, name)?)));
        let Some((node, kind)) = fields.max_by_key(|(node, _)| claim(node, name)) else {
            return Err(unknown(name, &place.view));
        };
        self.basis.add(&place.view.text, &node);
        let name = if node.key == "dimension_group" { name.to_owned() } else { node.text.clone() };
        Ok(Field { place, name, node, kind })
    }

    /// A view that the query does not join is found too: its parameters can be read, though its columns cannot.
    pub(super) fn place(&self, alias: &str, from: &Place) -> Outcome<Place> {
        if let Some(place) = [Some(from), self.query.base.as_ref()].into_iter().flatten().find(|it| it.alias == alias) {
            return Ok(place.clone());
        }
        match self.join(alias) {
            Some(join) => {
                let view = self.scope.views.get(join.word("from").unwrap_or(alias));
                Ok(Place { alias: alias.to_owned(), view: view.map_err(|error| error.at(join.at.clone()))? })
            }
            None if from.view.text == alias => Ok(from.clone()),
            None => self.scope.views.get(alias).map(|view| Place::of(&view)),
        }
    }

    fn answers(&self, node: &Node, name: &str) -> Option<Type> {
        if !ROLES.contains(&node.key.as_str()) || !name.contains(&node.text) && node.get("alias").is_none() {
            return None;
        }
        let timeframe = |name: &str| Timeframe::parse(name, self.timeframes.calendar).map(Type::Time);
        let duration = |unit: &str| unit.parse().ok().map(Type::Duration);
        let mut names = [&node.text].into_iter().chain(node.items("alias").map(|alias| &alias.text));
        if node.key == "dimension_group" && node.word("type").is_none_or(|kind| matches!(kind, "time" | "duration")) {
            return names.find_map(|group| match node.word("type") {
                Some("duration") => duration(name.strip_suffix(group.as_str())?.strip_suffix("s_")?),
                _ => timeframe(name.strip_prefix(group.as_str())?.strip_prefix('_')?),
            });
        }
        names.find(|known| *known == name)?;
        let kind = node.word("type").and_then(|kind| match kind.split_once('_') {
            Some(("date", rest)) => timeframe(rest),
            Some(("duration", unit)) => duration(unit),
            _ if kind == "date" => timeframe("date"),
            _ if kind == "datetime" => timeframe("time"),
            _ => None,
        });
        Some(kind.unwrap_or(Type::Declared))
    }
}

/// A group answers to any timeframe and a field to its aliases, but neither hides a field declared under that name.
fn claim(node: &Node, name: &str) -> u8 {
    let own = &node.text;
    let is_timeframe = |it: &Arc<Node>| name == format!("{own}_{}", it.text);
    let is_interval = |it: &Arc<Node>| name == format!("{}s_{own}", it.text);
    if own == name {
        2
    } else {
        u8::from(node.items("timeframes").any(is_timeframe) || node.items("intervals").any(is_interval))
    }
}

fn unknown(name: &str, view: &Node) -> Diagnostic {
    let mut known = Vec::new();
    for field in view.children.iter().filter(|child| ROLES.contains(&child.key.as_str())) {
        if field.key == "dimension_group" {
            let timeframes = field.items("timeframes").map(|it| it.text.as_str()).chain(["date"]);
            known.extend(timeframes.map(|timeframe| format!("{}_{timeframe}", field.text)));
        } else {
            known.push(field.text.clone());
        }
    }
    Diagnostic::new(format!("the view `{}` has no field `{name}`", view.text))
        .suggest(name, known.iter().map(String::as_str))
}
