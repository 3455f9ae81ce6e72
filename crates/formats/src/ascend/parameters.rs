//! Parameters, and the `${…}` and `$<` by which YAML refers to them.

use std::collections::BTreeMap;

use dripstone_model::{Diagnostic, Secrets};
use serde_json::{Map, Value};

const SPLICE: &str = "$<";
/// References followed in all for one value. It stops both a cycle and an explosion.
const MOST_REFERENCES: usize = 10_000;
const DEEPEST_REFERENCE: usize = 32;

/// Kept as written, since a stock profile refers to much that exists only on Ascend's own service.
#[derive(Clone, Default)]
pub struct Parameters(Value);

impl Parameters {
    /// Lays `layer` over these. Its `$<` splices in what the layers so far say.
    pub fn under(&self, layer: Option<Value>) -> Self {
        let mut merged = self.0.clone();
        if let Some(layer) = layer {
            merge(&mut merged, self.splice(layer));
        }
        Self(merged)
    }

    /// A variable named `a.b` sets `b` within `a`. It is text, unless it replaces something that is not.
    pub fn under_vars(&self, vars: &BTreeMap<String, String>) -> Self {
        let mut merged = self.0.clone();
        for (name, text) in vars {
            let is_typed = self.get(name).is_some_and(|old| !old.is_string());
            let value = serde_json::from_str(text).ok().filter(|_| is_typed).unwrap_or_else(|| text.as_str().into());
            merge(&mut merged, name.rsplit('.').fold(value, |inner, key| Value::from_iter([(key, inner)])));
        }
        Self(merged)
    }

    /// For code to read. A parameter that cannot be worked out is left out, and so fails only where it is used.
    pub fn resolved(&self, secrets: &mut Secrets) -> Value {
        self.resolvable(&self.0, secrets).filter(Value::is_object).unwrap_or_else(|| Map::new().into())
    }

    fn resolvable(&self, value: &Value, secrets: &mut Secrets) -> Option<Value> {
        match value {
            Value::Object(map) => {
                Some(map.iter().filter_map(|(key, value)| Some((key, self.resolvable(value, secrets)?))).collect())
            }
            other => self.expand(other.clone(), secrets).ok(),
        }
    }

    /// Fills in every reference. An error comes with the reference at fault, to find its line by.
    pub fn expand(&self, value: Value, secrets: &mut Secrets) -> Result<Value, (String, Diagnostic)> {
        Expansion { parameters: self, secrets, budget: MOST_REFERENCES }.value(self.splice(value), 0)
    }

    fn get(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.0, |value, key| value.get(key)).filter(|value| !value.is_null())
    }

    fn splice(&self, value: Value) -> Value {
        match value {
            Value::Object(mut map) => {
                let source = map.shift_remove(SPLICE);
                let path = source.as_ref().and_then(Value::as_str).map(|text| text.trim_matches(['$', '{', '}']));
                let spliced = path.and_then(|path| self.get(path.strip_prefix("parameters.")?));
                let mut result = spliced.cloned().unwrap_or_default();
                merge(&mut result, map.into_iter().map(|(key, value)| (key, self.splice(value))).collect());
                result
            }
            Value::Array(items) => items.into_iter().map(|item| self.splice(item)).collect(),
            other => other,
        }
    }
}

fn merge(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            upper.into_iter().for_each(|(key, value)| merge(lower.entry(key).or_insert(Value::Null), value));
        }
        (lower, upper) => *lower = upper,
    }
}

struct Expansion<'a> {
    parameters: &'a Parameters,
    secrets: &'a mut Secrets,
    budget: usize,
}

type Expanded = Result<Value, (String, Diagnostic)>;

impl Expansion<'_> {
    fn value(&mut self, value: Value, depth: usize) -> Expanded {
        match value {
            Value::Object(map) => map.into_iter().map(|(key, value)| Ok((key, self.value(value, depth)?))).collect(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item, depth)).collect(),
            Value::String(text) if text.starts_with("$parameters.") => self.reference(&text[1..], depth),
            Value::String(text) => self.text(&text, depth),
            other => Ok(other),
        }
    }

    /// A text that is one reference and nothing else takes the type of what it refers to.
    fn text(&mut self, text: &str, depth: usize) -> Expanded {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, (reference, after))) =
            rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
        {
            let value = self.reference(reference, depth)?;
            if reference.len() + "${}".len() == text.len() {
                return Ok(value);
            }
            filled = filled + before + &value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            rest = after;
        }
        Ok((filled + rest).into())
    }

    fn reference(&mut self, reference: &str, depth: usize) -> Expanded {
        let (name, fallback) = reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
        let name = name.trim();
        let refuse = |message: String, hint: &str| Err((name.to_owned(), Diagnostic::new(message).hint(hint)));
        if depth > DEEPEST_REFERENCE || self.budget == 0 {
            return refuse(format!("`{name}` refers to itself, or to too much"), "give it a plain value");
        }
        self.budget -= 1;
        let (found, hint) = match name.split_once('.') {
            Some(("parameters", path)) => {
                let value = self.parameters.get(path).map(|value| self.value(value.clone(), depth + 1)).transpose();
                let value = value.map_err(|(_, error)| (name.to_owned(), error))?;
                (value, "set it under `parameters`, choose a profile with --environment, or give it with --vars")
            }
            Some((store @ ("env" | "secret" | "secrets" | "vaults"), path)) => {
                let value = std::env::var(path.rsplit('.').next().unwrap_or(path)).ok();
                value.iter().filter(|_| store != "env").for_each(|secret| self.secrets.add(secret));
                (value.map(Value::from), "set the environment variable that its last part names")
            }
            _ => (None, "a reference starts with `parameters.`, `env.`, `secret.` or `vaults.`"),
        };
        found.or(fallback.map(Value::from)).map_or_else(|| refuse(format!("`{name}` is not set"), hint), Ok)
    }
}
