//! Dates and times: the functions that make and convert them.

mod arithmetic;
mod elements;
mod reading;
mod writing;
mod zone;

pub(crate) use self::arithmetic::{Part, place_of_part};
use crate::translator::{Outcome, Translator};
use crate::types::Type;
use crate::value::Value;

/// Whether the name reads the clock even without parentheses.
pub(crate) fn is_clock(name: &str) -> bool {
    name.to_ascii_uppercase().strip_prefix("CURRENT_").and_then(moment_type).is_some()
}

fn moment_type(name: &str) -> Option<Type> {
    Type::named(name).filter(|ty| matches!(ty, Type::Date | Type::Datetime | Type::Timestamp | Type::Time))
}

impl Translator<'_> {
    pub(crate) fn bare_clock(&mut self, name: &str) -> Outcome<Option<Value>> {
        if is_clock(name) { self.time_function(&name.to_ascii_uppercase(), &[]) } else { Ok(None) }
    }

    /// `None` for any other function.
    pub(crate) fn time_function(&mut self, name: &str, values: &[Value]) -> Outcome<Option<Value>> {
        let (first, second) = name.split_once('_').unwrap_or((name, ""));
        let zone = |at: usize| values.get(at).cloned();
        Ok(Some(match (first, second, moment_type(first).or(moment_type(second)), values) {
            ("CURRENT", _, Some(Type::Timestamp), []) => Value::new("current_timestamp", Type::Timestamp),
            // The connection's zone is the default one.
            ("CURRENT", _, Some(Type::Date), []) => Value::new("current_date", Type::Date),
            ("CURRENT", _, Some(ty), [] | [_]) => {
                let now = self.local(Value::new("current_timestamp", Type::Timestamp), zone(0))?;
                self.cast(now, &ty)?
            }
            ("FORMAT", _, Some(ty), [format, value] | [format, value, _]) => {
                let value = self.moment(value.clone(), &ty)?;
                self.write_moment(value, &self.format_of(format)?, zone(2))?
            }
            ("PARSE", _, Some(ty), [format, text] | [format, text, _]) => {
                self.parse_moment(text.clone(), &self.format_of(format)?, &ty, zone(2))?
            }
            (_, "ADD" | "SUB", Some(ty), [value, interval]) => {
                let value = self.moment(value.clone(), &ty)?;
                self.shift(value, interval.clone(), second == "SUB")?
            }
            ("LAST", "DAY", _, [_]) => self.by_part(name, values.to_vec(), Part::Months(1))?,
            ("GENERATE", "DATE_ARRAY" | "TIMESTAMP_ARRAY", _, [start, end] | [start, end, _]) => {
                self.series(second == "DATE_ARRAY", start.clone(), end.clone(), zone(2))?
            }
            ("STRING", "", _, [value] | [value, _]) if value.ty != Type::Json => {
                let value = self.coerce(value.clone(), &Type::Timestamp)?;
                self.timestamp_text(value, zone(1))?
            }
            (_, "", Some(ty), [_, ..]) => self.construct(&ty, values)?,
            _ => return Ok(None),
        }))
    }

    /// BigQuery's functions for one type take the others too, and then follow those. Text becomes `usual`.
    fn moment(&mut self, value: Value, usual: &Type) -> Outcome<Value> {
        match value.ty {
            Type::Date | Type::Datetime | Type::Timestamp | Type::Time => Ok(value),
            _ => self.coerce(value, usual),
        }
    }

    /// `DATE(…)`, `DATETIME(…)`, `TIME(…)` and `TIMESTAMP(…)`.
    fn construct(&mut self, ty: &Type, values: &[Value]) -> Outcome<Value> {
        match (ty, values) {
            (Type::Date, [_, _, _]) => self.call("make_date", values.to_vec()),
            (Type::Time, [_, _, _]) => self.call("make_time", values.to_vec()),
            (Type::Datetime, [_, _, _, _, _, _]) => {
                let parts =
                    vec![self.construct(&Type::Date, &values[..3])?, self.construct(&Type::Time, &values[3..])?];
                self.call("on_date", parts)
            }
            (Type::Datetime, [_, Value { ty: Type::Time, .. }]) => self.call("on_date", values.to_vec()),
            // A literal with a time of day is taken for a timestamp.
            (Type::Date, [value]) if value.text().is_some_and(|text| text.trim().len() > 10) => {
                let instant = self.cast(value.clone(), &Type::Timestamp)?;
                self.cast(instant, ty)
            }
            (_, [value]) => self.cast(value.clone(), ty),
            (Type::Timestamp, [value, zone]) if value.ty == Type::String => {
                self.read_moment(value.clone(), ty, Some(zone.clone()))
            }
            (Type::Timestamp, [value, zone]) => self.instant(value.clone(), Some(zone.clone())),
            (_, [value, zone]) => self.local(value.clone(), Some(zone.clone())).and_then(|local| self.cast(local, ty)),
            _ => Err(self.refuse(format!("{ty} with {} arguments", values.len()))),
        }
    }
}
