//! The formats of `FORMAT_DATE`, `PARSE_DATE` and their kin, and of `CAST … FORMAT`.

use sqlparser::ast::CastFormat;

use crate::translator::{Outcome, Translator};
use crate::types::Type;
use crate::value::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Element {
    Text(char),
    /// What follows a `%`.
    Code(String),
}

const SHORTHANDS: [(&str, &str); 10] = [
    ("F", "%Y-%m-%d"),
    ("T", "%H:%M:%S"),
    ("X", "%H:%M:%S"),
    ("R", "%H:%M"),
    ("D", "%m/%d/%y"),
    ("x", "%m/%d/%y"),
    ("c", "%a %b %e %H:%M:%S %Y"),
    ("h", "%b"),
    ("n", "\n"),
    ("t", "\t"),
];

/// The elements of `CAST … FORMAT` that mean what a `%` code does, longest first.
const MODELS: [(&str, &str); 9] = [
    ("YYYY", "%E4Y"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("DDD", "%j"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
];

fn elements(format: &str) -> Vec<Element> {
    let (mut found, mut characters) = (Vec::new(), format.chars());
    while let Some(character) = characters.next() {
        if character != '%' {
            found.push(Element::Text(character));
            continue;
        }
        let mut code = String::new();
        for next in characters.by_ref() {
            code.push(next);
            if !(next == 'E' || code.starts_with('E') && (next == '*' || next.is_ascii_digit())) {
                break;
            }
        }
        match SHORTHANDS.iter().find(|(short, _)| *short == code) {
            Some((_, long)) => found.extend(elements(long)),
            None if code == "%" => found.push(Element::Text('%')),
            None => found.push(Element::Code(code)),
        }
    }
    found
}

impl Translator<'_> {
    pub(super) fn format_of(&self, format: &Value) -> Outcome<Vec<Element>> {
        format.text().map(elements).ok_or_else(|| self.refuse("a date's format that is not a literal"))
    }

    pub(crate) fn cast_with_format(&mut self, value: Value, to: &Type, format: &CastFormat) -> Outcome<Value> {
        let (model, zone) = match format {
            CastFormat::Value(model) => (self.literal(model)?, None),
            CastFormat::ValueAtTimeZone(model, zone) => (self.literal(model)?, Some(self.literal(zone)?)),
        };
        let model = model.text().unwrap_or_default().to_ascii_uppercase();
        let refusal = self.refuse(format!("a cast from {} to {to} with FORMAT '{model}'", value.ty));
        let (mut format, mut rest) = (String::new(), model.as_str());
        while let Some(first) = rest.chars().next() {
            let (length, code) = match MODELS.iter().find(|(element, _)| rest.starts_with(element)) {
                Some((element, code)) if !rest.starts_with("SSS") => (element.len(), *code),
                _ if "-./,';: ".contains(first) => (1, &rest[..1]),
                _ => return Err(refusal),
            };
            format.push_str(code);
            rest = &rest[length..];
        }
        // What a model leaves out is taken from today's date.
        let is_whole = *to == Type::Time || ["%E4Y", "%m", "%d"].iter().all(|code| format.contains(code));
        let is_moment = |ty: &Type| matches!(ty, Type::Date | Type::Datetime | Type::Timestamp | Type::Time);
        match to {
            Type::String if is_moment(&value.ty) || value.ty == Type::Unknown => {
                let value = self.moment(value, &Type::Datetime)?;
                self.write_moment(value, &elements(&format), zone)
            }
            _ if is_moment(to) && is_whole && !format.contains("%I") => {
                self.parse_moment(value, &elements(&format), to, zone)
            }
            _ => Err(refusal),
        }
    }
}
