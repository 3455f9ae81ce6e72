//! `CAST`.

use crate::translator::{Outcome, Translator};
use crate::types::Type;
use crate::value::{Known, Value};

impl Translator<'_> {
    pub(crate) fn cast(&mut self, value: Value, to: &Type) -> Outcome<Value> {
        use Type::*;
        let function = match (&value.ty, to) {
            (from, to) if from == to => return Ok(value),
            (_, Unknown | Null) => return Ok(value),
            (Null, _) => return Ok(self.retyped(&value, to)),
            (Unknown | Other(_), _) | (_, Other(_)) if !to.is_nested() || value.ty == Unknown => {
                return Ok(self.retyped(&value, to));
            }
            (Array(_) | Struct(_), Array(_) | Struct(_)) => return self.cast_nested(value, to),
            (Int, Float) if value.is_literal() => return self.number(&format!("{:?}", value.number().unwrap_or(0.0))),
            (Int | Numeric, Float) | (Int, Numeric | String) | (Bool, String) | (Date, String | Datetime) => {
                return Ok(self.retyped(&value, to));
            }
            (Datetime, Date | Time) => return Ok(self.retyped(&value, to)),
            (Float, Numeric) => match &value.known {
                Some(Known::Float(text)) => return Ok(self.retyped(&self.string(text), to)),
                _ => "float_to_numeric",
            },
            (Date | Datetime, Timestamp) => return self.instant(value, None),
            (Timestamp, Date | Datetime | Time) => {
                return self.local(value, None).and_then(|local| self.cast(local, to));
            }
            (Timestamp, String) => return self.timestamp_text(value, None),
            (String, Date | Datetime | Timestamp | Time) => return self.read_moment(value, to, None),
            (Float | Numeric | Bool | String, Int) => "to_int",
            (Int | String, Bool) => "to_bool",
            (String, Float) => "to_float",
            (String, Numeric) => "to_numeric",
            (String, Bytes) => "to_bytes",
            (Float | Numeric | Bytes | Datetime | Time, String) => "to_string",
            (from, to) => return Err(self.refuse(format!("a cast from {from} to {to}"))),
        };
        self.call(function, vec![value])
    }
}
