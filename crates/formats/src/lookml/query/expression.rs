//! Looker's expression language, in which `expression_custom_filter` is written.

use dripstone_model::{Diagnostic, Grain};

use super::{Compiler, Place, within_limit};
use crate::lookml::draft::Hole;
use crate::lookml::filters::numbers::is_number;
use crate::lookml::syntax::Node;
use crate::lookml::time::Timeframe;
use crate::lookml::{Outcome, is_word};

const DEPTH_LIMIT: usize = 32;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 5] = [&["OR"], &["AND"], &["<=", ">=", "!=", "=", "<", ">"], &["+", "-"], &["*", "/"]];
const COMPARISONS: usize = 2;

impl Compiler<'_> {
    pub(super) fn expression(&mut self, node: &Node, place: &Place) -> Outcome<String> {
        let mut parser = Parser { compiler: self, place, rest: &node.text, depth: 0 };
        let sql =
            parser.binary(0).and_then(|sql| if parser.ahead().is_empty() { Ok(sql) } else { Err(parser.stuck()) });
        sql.map_err(|error| error.at(node.at.clone()))
    }
}

struct Parser<'a, 'b> {
    compiler: &'a mut Compiler<'b>,
    place: &'a Place,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a, '_> {
    fn ahead(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').unwrap_or_default().1.trim_start();
        }
        self.rest
    }

    fn stuck(&mut self) -> Diagnostic {
        match self.ahead().split_whitespace().next() {
            Some(word) => Diagnostic::new(format!("cannot read the expression at `{word}`")),
            None => Diagnostic::new("the expression ends too soon"),
        }
    }

    fn skip(&mut self, token: &str) -> bool {
        let Some((start, rest)) = self.ahead().split_at_checked(token.len()) else { return false };
        let is_there = start.eq_ignore_ascii_case(token) && !(token.ends_with(is_word) && rest.starts_with(is_word));
        self.rest = if is_there { rest } else { self.rest };
        is_there
    }

    fn expect(&mut self, token: &str) -> Outcome<()> {
        if self.skip(token) { Ok(()) } else { Err(self.stuck().hint(format!("`{token}` should come next"))) }
    }

    fn until(&mut self, closer: char) -> Outcome<&'a str> {
        let (text, rest) =
            self.rest.split_once(closer).ok_or_else(|| Diagnostic::new(format!("`{closer}` is missing")))?;
        self.rest = rest;
        Ok(text)
    }

    fn binary(&mut self, level: usize) -> Outcome<String> {
        let Some(operators) = OPERATORS.get(level) else { return self.nested(Self::atom) };
        if level == COMPARISONS && self.skip("NOT") {
            return Ok(format!("(NOT {})", self.nested(|parser| parser.binary(level))?));
        }
        let (mut sql, mut is_compound) = (self.binary(level + 1)?, false);
        while let Some(&operator) = operators.iter().find(|operator| self.skip(operator)) {
            let right = self.binary(level + 1)?;
            sql += &match operator {
                "/" => format!(" / NULLIF({}, 0)", self.compiler.speller.to_float(&right)),
                _ => format!(" {operator} {right}"),
            };
            is_compound = true;
            within_limit(&sql)?;
        }
        Ok(if is_compound { format!("({sql})") } else { sql })
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Outcome<String>) -> Outcome<String> {
        if self.depth >= DEPTH_LIMIT {
            return Err(Diagnostic::new(format!("the expression is nested deeper than the limit of {DEPTH_LIMIT}")));
        }
        self.depth += 1;
        let sql = read(self)?;
        self.depth -= 1;
        within_limit(&sql).and(Ok(sql))
    }

    fn atom(&mut self) -> Outcome<String> {
        if self.skip("(") {
            return self.binary(0).and_then(|sql| self.expect(")").and(Ok(sql)));
        } else if self.skip("-") {
            return Ok(format!("(-{})", self.nested(Self::atom)?));
        } else if self.skip("\"") {
            return self.until('"').map(|text| self.compiler.speller.text(text));
        } else if self.skip("${") {
            return self.until('}').and_then(|reference| self.field(reference));
        }
        let end = self.ahead().find(|c| !is_word(c) && c != '.').unwrap_or(self.rest.len());
        let (word, before) = (self.rest[..end].to_lowercase(), self.rest);
        self.rest = &self.rest[end..];
        match word.as_str() {
            "yes" => Ok("TRUE".to_owned()),
            "no" => Ok("FALSE".to_owned()),
            "null" => Ok("NULL".to_owned()),
            _ if is_number(&word) => Ok(word),
            "matches_filter" => self.matches_filter(),
            _ if !word.is_empty() && self.skip("(") => {
                let mut arguments = Vec::new();
                while !self.skip(")") {
                    if !arguments.is_empty() {
                        self.expect(",")?;
                    }
                    arguments.push(self.binary(0)?);
                }
                self.call(&word, &arguments).ok_or_else(|| {
                    Diagnostic::new(format!(
                        "the function `{word}` with {} arguments is not supported",
                        arguments.len()
                    ))
                })
            }
            _ => {
                self.rest = before;
                Err(self.stuck())
            }
        }
    }

    fn field(&mut self, reference: &str) -> Outcome<String> {
        let field = self.compiler.field(reference, self.place)?;
        match field.timeframe() {
            // NULL counts as No, as it does in a column and in a filter.
            None if field.declared_type() == "yesno" => {
                Ok(format!("COALESCE({}, FALSE)", self.compiler.value(&field)?))
            }
            None | Some(Timeframe::Cyclic(_)) => self.compiler.value(&field),
            Some(timeframe) => {
                self.compiler.times(&field).map(|times| self.compiler.timeframes.typed(&times, timeframe))
            }
        }
    }

    fn matches_filter(&mut self) -> Outcome<String> {
        self.expect("(").and_then(|()| self.expect("${"))?;
        let field = self.until('}').and_then(|reference| self.compiler.field(reference, self.place))?;
        self.expect(",").and_then(|()| self.expect("`"))?;
        let expression = self.until('`')?;
        self.expect(")")?;
        Ok(format!("({})", self.compiler.condition(&field, expression)?))
    }

    fn call(&mut self, name: &str, arguments: &[String]) -> Option<String> {
        let (speller, timeframes) = (self.compiler.speller, self.compiler.timeframes);
        let on_unit = name.strip_suffix('s').and_then(|name| name.split_once('_'));
        if let Some((verb, periods)) = on_unit.and_then(|(verb, unit)| Some((verb, timeframes.calendar.periods(unit)?)))
        {
            return match (verb, arguments) {
                ("add", [count, time]) => Some(speller.add(time, count, periods.grain)),
                ("diff", [start, end]) => Some(timeframes.duration(start, end, periods.grain)),
                ("trunc", [time]) => Some(timeframes.period_start(time, periods)),
                ("extract", [time]) => Some(speller.extract(time, &periods.grain.name().to_uppercase())),
                _ => None,
            };
        }
        Some(match (name, arguments) {
            ("now", []) => speller.to_timestamp(&self.compiler.marks.hole(Hole::Now(self.compiler.query.zone.clone()))),
            ("date", [year, month, day]) => {
                let steps = [(year, 2000, Grain::Year), (month, 1, Grain::Month), (day, 1, Grain::Day)];
                let start = speller.to_timestamp("'2000-01-01'");
                steps
                    .into_iter()
                    .fold(start, |time, (part, first, unit)| speller.add(&time, &format!("{part} - {first}"), unit))
            }
            ("is_null", [value]) => format!("({value} IS NULL)"),
            ("if", [test, yes, no]) => format!("CASE WHEN {test} THEN {yes} ELSE {no} END"),
            ("contains", [text, part]) => format!("(strpos({text}, {part}) > 0)"),
            ("concat", [_, ..]) => {
                format!("({})", arguments.iter().map(|part| speller.to_text(part)).collect::<Vec<_>>().join(" || "))
            }
            ("abs" | "ceiling" | "floor" | "length" | "lower" | "upper" | "sqrt" | "exp" | "ln", [_])
            | ("mod" | "power" | "round", [_, _])
            | ("replace", [_, _, _])
            | ("coalesce", [_, _, ..]) => format!("{name}({})", arguments.join(", ")),
            _ => return None,
        })
    }
}
