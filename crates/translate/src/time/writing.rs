//! Dates and times as text.

use super::elements::Element;
use super::zone::Zone;
use crate::translator::{Outcome, Translator};
use crate::types::Type;
use crate::value::Value;

/// Codes that DuckDB's `strftime` has too, with the pattern of PostgreSQL's `to_char` for each.
const PATTERNS: [(&str, &str); 17] = [
    ("A", "FMDay"),
    ("a", "Dy"),
    ("B", "FMMonth"),
    ("b", "Mon"),
    ("d", "DD"),
    ("j", "DDD"),
    ("m", "MM"),
    ("u", "ID"),
    ("V", "IW"),
    ("y", "YY"),
    ("Y", "YYYY"),
    ("H", "HH24"),
    ("I", "HH12"),
    ("M", "MI"),
    ("S", "SS"),
    ("p", "AM"),
    ("f", "US"),
];

impl Translator<'_> {
    /// As a cast to STRING writes it.
    pub(crate) fn timestamp_text(&mut self, instant: Value, zone: Option<Value>) -> Outcome<Value> {
        self.once(vec![instant], |this, values| {
            let local = this.local(values[0].clone(), zone.clone())?;
            let parts = vec![local, this.offset_text(values[0].clone(), zone, ":", false)?];
            this.concat(parts)
        })
    }

    pub(super) fn write_moment(&mut self, value: Value, format: &[Element], zone: Option<Value>) -> Outcome<Value> {
        let value = if zone.is_some() { self.coerce(value, &Type::Timestamp)? } else { value };
        self.once(vec![value], |this, values| {
            let value = &values[0];
            let local = if value.ty == Type::Timestamp {
                this.local(value.clone(), zone.clone())?
            } else {
                this.as_datetime(value.clone())?
            };
            let mut parts = Vec::new();
            for element in format {
                parts.push(match element {
                    Element::Text(character) => this.string(&character.to_string()),
                    Element::Code(code) => this.written(code, value, &local, zone.clone())?,
                });
            }
            let text = this.concat([parts, vec![this.string("")]].concat())?;
            this.substitute("CASE WHEN $1 IS NOT NULL THEN $2 END", &[local, text], Type::String)
        })
    }

    fn written(&mut self, code: &str, value: &Value, local: &Value, zone: Option<Value>) -> Outcome<Value> {
        let is_of_day = code.ends_with(['H', 'I', 'k', 'l', 'M', 'S', 'p', 'P']);
        let is_of_instant = matches!(code, "z" | "Ez" | "Z" | "s");
        let unfit = self.refuse(format!("the format element %{code} for a {}", value.ty));
        if is_of_instant && value.ty != Type::Timestamp || value.ty == if is_of_day { Type::Date } else { Type::Time } {
            return Err(unfit);
        }
        let template = match code {
            "z" | "Ez" => return self.offset_text(value.clone(), zone, if code == "z" { "" } else { ":" }, true),
            "Z" if matches!(self.zone(zone)?, Zone::Fixed(0)) => return Ok(self.string("UTC")),
            "s" => return self.call("UNIX_SECONDS", vec![value.clone()]),
            "Y" => return self.field_of("YEAR", local.clone()),
            "G" => return self.field_of("ISOYEAR", local.clone()),
            "Q" => return self.field_of("QUARTER", local.clone()),
            "U" | "W" => {
                let week = self.field_of(if code == "U" { "WEEK" } else { "WEEK(MONDAY)" }, local.clone())?;
                return self.fill("lpad(CAST($1 AS TEXT), 2, '0')", &[week], Type::String);
            }
            "f" => return Err(unfit),
            _ => self.template_of(code).ok_or(unfit)?,
        };
        self.fill(&template, std::slice::from_ref(local), Type::String)
    }

    fn template_of(&self, code: &str) -> Option<String> {
        let pattern = |code: &str| {
            let (_, pattern) = PATTERNS.iter().find(|(known, _)| *known == code)?;
            Some(self.either(format!("strftime($1, '%{code}')"), format!("to_char($1, '{pattern}')")))
        };
        let spaced = |code: &str| Some(format!("regexp_replace({}, '^0', ' ')", pattern(code)?));
        let seconds = format!("{} || '.' || {}", pattern("S")?, pattern("f")?);
        let digits = code.strip_prefix('E').and_then(|rest| rest.strip_suffix('S')?.parse::<usize>().ok());
        match (code, digits) {
            ("e", _) => spaced("d"),
            ("k", _) => spaced("H"),
            ("l", _) => spaced("I"),
            ("P", _) => Some(format!("lower({})", pattern("p")?)),
            ("E4Y", _) => pattern("Y"),
            ("C", _) => Some(format!("left({}, 2)", pattern("Y")?)),
            ("g", _) => Some("lpad(CAST(extract(isoyear FROM $1) % 100 AS TEXT), 2, '0')".to_owned()),
            ("w", _) => Some("CAST(extract(dow FROM $1) AS TEXT)".to_owned()),
            ("E*S", _) => Some(format!("rtrim(rtrim({seconds}, '0'), '.')")),
            (_, Some(0)) => pattern("S"),
            (_, Some(digits @ ..=15)) => Some(format!("rpad({seconds}, {}, '0')", digits + 3)),
            _ => pattern(code),
        }
    }
}
