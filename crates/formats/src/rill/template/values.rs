//! The data that templates see, and conversions for their functions.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use dripstone_model::{Context, Value as Cell, Values};
use gotmpl::{Result, TemplateError, Value};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Surroundings, Template, pasting};

pub fn data(context: &Context, around: &Surroundings) -> Value {
    let row = |values: Option<&Values>| map(values.into_iter().flatten().map(|(name, value)| (&**name, cell(value))));
    let (state, partition, env) = (row(context.state), row(context.partition), &around.variables.tree);
    map([
        ("args", map([("state", state.clone())])),
        ("state", state),
        ("split", partition.clone()),
        ("partition", partition),
        ("env", env.clone()),
        ("vars", env.clone()),
        ("environment", string(&around.variables.environment)),
        ("self", map([("name", string(&around.name))])),
        ("table", string(Template::TABLE)),
    ])
}

fn cell(value: &Cell) -> Value {
    match value {
        Cell::Null => Value::Nil,
        Cell::Boolean(flag) => Value::Bool(*flag),
        // A number that neither type would print back digit for digit stays text.
        Cell::Number(digits) => match (digits.parse(), digits.parse::<f64>()) {
            (Ok(whole), _) => Value::Int(whole),
            (_, Ok(float)) if float == 0.0 || float.to_string() == *digits => Value::Float(float),
            _ => string(pasting::mark(digits)),
        },
        Cell::Text(text) => string(pasting::mark(text)),
        Cell::List(items) => list(items.iter().map(cell)),
    }
}

pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect::<BTreeMap<_, _>>()))
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::List(items.into_iter().collect())
}

pub fn string(text: impl Display) -> Value {
    Value::String(text.to_string().into())
}

pub fn fault(message: impl Display) -> TemplateError {
    TemplateError::Exec(message.to_string())
}

pub fn text(value: &Value) -> Result<String> {
    match value {
        Value::Nil => Err(fault("a value is NULL or missing")),
        _ => Ok(value.to_string()),
    }
}

pub fn whole(value: &Value) -> Result<i64> {
    value.as_int().or_else(|| value.as_str()?.trim().parse().ok()).ok_or_else(|| fault("expected a whole number"))
}

pub fn float(value: &Value) -> Result<f64> {
    value.as_float().or_else(|| value.as_str()?.trim().parse().ok()).ok_or_else(|| fault("expected a number"))
}

pub fn items(value: &Value) -> Result<&[Value]> {
    match value {
        Value::List(items) => Ok(items),
        _ => Err(fault("expected a list")),
    }
}

/// A timestamp or a date. Without a zone it is in UTC.
pub fn instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}
