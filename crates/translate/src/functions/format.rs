//! `FORMAT`.

use crate::translator::{Outcome, Translator};
use crate::types::Type;
use crate::value::Value;

impl Translator<'_> {
    pub(super) fn format(&mut self, values: Vec<Value>) -> Outcome<Value> {
        let mut rest = values[0].text().ok_or_else(|| self.refuse("FORMAT with a format that is not a literal"))?;
        let (mut parts, mut arguments) = (Vec::new(), values[1..].iter().cloned());
        while let Some((before, after)) = rest.split_once('%') {
            let end = after
                .find(|c: char| c.is_alphabetic() || c == '%')
                .ok_or_else(|| self.wrong("FORMAT ends inside a specifier"))?;
            let (options, letter) = (&after[..end], after[end..].chars().next().unwrap_or_default());
            parts.push(self.string(before));
            parts.push(match letter {
                '%' => self.string("%"),
                _ => {
                    let argument = arguments.next().ok_or_else(|| self.wrong("FORMAT has too few arguments"))?;
                    self.formatted(argument, options, letter)?
                }
            });
            rest = &after[end + letter.len_utf8()..];
        }
        if arguments.next().is_some() {
            return Err(self.wrong("FORMAT has too many arguments"));
        }
        parts.retain(|part| part.text() != Some(""));
        self.concat([parts, vec![self.string(rest)]].concat())
    }

    fn formatted(&mut self, value: Value, options: &str, letter: char) -> Outcome<Value> {
        let has_only = |allowed: &str| options.chars().all(|c| c.is_ascii_digit() || allowed.contains(c));
        let specifier = self.string(&format!("%{}{letter}", options.replace('\'', ",")));
        let (ty, template) = match (letter, &value.ty) {
            ('s', _) if options.is_empty() => return self.coerce(value, &Type::String),
            ('d' | 'i', _) if options.is_empty() => {
                return self.coerce(value, &Type::Int).and_then(|number| self.cast(number, &Type::String));
            }
            ('t', Type::Null | Type::Int | Type::String | Type::Bool | Type::Date | Type::Timestamp)
            | ('T', Type::Null | Type::Int | Type::Bool)
                if options.is_empty() =>
            {
                let text = self.cast(value, &Type::String)?;
                return self.coalesce(vec![text, self.string("NULL")]);
            }
            ('s', _) if has_only("-") => (Type::String, "printf($2, $1)"),
            ('d', _) if has_only("-+ ") || options == "'" => (Type::Int, "printf($2, $1)"),
            ('x' | 'X' | 'o', _) if has_only("-") => (Type::Int, "printf($2, $1)"),
            ('f' | 'e' | 'E' | 'g', Type::Float | Type::Null | Type::Unknown) if has_only("-+ .") => {
                (Type::Float, "replace(printf($2, $1), '-nan', 'nan')")
            }
            (_, ty) => return Err(self.refuse(format!("`%{options}{letter}` of {ty} in FORMAT"))),
        };
        self.refuse_if(!self.is_duckdb(), &format!("`%{options}{letter}` in FORMAT"))?;
        let value = self.coerce(value, &ty)?;
        let template = if matches!(letter, 'x' | 'X' | 'o') {
            "CASE WHEN $1 < 0 THEN error('FORMAT of a negative number in another base cannot be translated') ELSE printf($2, $1) END"
        } else {
            template
        };
        self.fill(template, &[value, specifier], Type::String)
    }
}
