//! Adding to dates and times, taking them apart, truncating them and counting between them.

use sqlparser::ast::{DateTimeField, Expr, Interval};

use super::moment_type;
use crate::marks;
use crate::scope::Scope;
use crate::translator::{Outcome, Translator};
use crate::types::Type;
use crate::value::{Known, Value};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const UNITS: [(&str, i64); 6] = [
    ("MICROSECOND", 1),
    ("MILLISECOND", 1000),
    ("SECOND", SECOND),
    ("MINUTE", 60 * SECOND),
    ("HOUR", 3600 * SECOND),
    ("DAY", DAY),
];
const WEEKDAYS: [&str; 7] = ["SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// A day or less, in microseconds.
    Micros(i64),
    /// With its first day, where Sunday is 0.
    Week(usize),
    IsoWeek,
    Months(i64),
    IsoYear,
}

/// Which of a function's arguments is a part.
pub(crate) fn place_of_part(function: &str) -> Option<usize> {
    match function.split_once('_')? {
        ("LAST", "DAY") => Some(1),
        (ty, "TRUNC") => moment_type(ty).map(|_| 1),
        (ty, "DIFF") => moment_type(ty).map(|_| 2),
        _ => None,
    }
}

impl Translator<'_> {
    pub(crate) fn part(&self, written: &str) -> Outcome<Part> {
        let name = written.to_ascii_uppercase();
        let unit = UNITS.iter().find(|(unit, _)| *unit == name).map(|(_, micros)| Part::Micros(*micros));
        let week = WEEKDAYS.iter().position(|day| name == format!("WEEK({day})")).map(Part::Week);
        Ok(match name.as_str() {
            "WEEK" => Part::Week(0),
            "ISOWEEK" => Part::IsoWeek,
            "MONTH" => Part::Months(1),
            "QUARTER" => Part::Months(3),
            "YEAR" => Part::Months(12),
            "ISOYEAR" => Part::IsoYear,
            _ => unit.or(week).ok_or_else(|| self.refuse(format!("the date part {written}")))?,
        })
    }

    pub(crate) fn interval(&mut self, interval: &Interval, scope: &Scope) -> Outcome<Value> {
        let count = self.expression(&interval.value, scope)?;
        let count = count.text().and_then(|text| text.trim().parse().ok()).map(Value::int).unwrap_or(count);
        let (Some(field), None, false) = (&interval.leading_field, &interval.last_field, count.ty == Type::String)
        else {
            return Err(self.refuse(format!("`{interval}`")));
        };
        let known = Known::Interval(Box::new(self.coerce(count, &Type::Int)?), self.part(&field.to_string())?);
        Ok(Value::new(marks::refusal("an INTERVAL value", self.at), Type::Interval).knowing(known))
    }

    fn count_and_part(&self, interval: Value) -> Outcome<(Value, Part)> {
        match interval.known {
            Some(Known::Interval(count, part @ (Part::Micros(_) | Part::Months(_) | Part::Week(0)))) => {
                Ok((*count, part))
            }
            _ => Err(self.refuse("anything but `INTERVAL n PART` here")),
        }
    }

    pub(super) fn times(&mut self, count: Value, factor: i64) -> Outcome<Value> {
        match count.known {
            _ if factor == 1 => Ok(count),
            Some(Known::Int(count)) if count.checked_mul(factor).is_some() => Ok(Value::int(count * factor)),
            _ => self.call("multiply", vec![count, Value::int(factor)]),
        }
    }

    pub(super) fn plus_micros(&mut self, value: Value, micros: Value) -> Outcome<Value> {
        if micros.number() == Some(0.0) { Ok(value) } else { self.call("add_micros", vec![value, micros]) }
    }

    /// `+` and `-` make a DATETIME of a DATE.
    pub(crate) fn shift_by_operator(&mut self, value: Value, interval: Value, is_back: bool) -> Outcome<Value> {
        let value =
            if matches!(value.ty, Type::Date | Type::String) { self.coerce(value, &Type::Datetime)? } else { value };
        self.shift(value, interval, is_back)
    }

    pub(super) fn shift(&mut self, value: Value, interval: Value, is_back: bool) -> Outcome<Value> {
        let ((count, part), sign) = (self.count_and_part(interval)?, if is_back { -1 } else { 1 });
        let is_near = value.sql.starts_with("current_") && count.number().is_some_and(|count| count.abs() < 1000.0);
        let ty = value.ty.clone();
        let shifted = match (&ty, part) {
            (Type::Date | Type::Datetime | Type::Unknown, Part::Months(months)) => {
                let months = self.times(count, sign * months)?;
                self.call("add_months", vec![value, months]).and_then(|shifted| self.cast(shifted, &ty))?
            }
            (Type::Date, Part::Micros(DAY) | Part::Week(_)) => {
                let days = self.times(count, sign * if part == Part::Week(0) { 7 } else { 1 })?;
                self.call("add_days", vec![value, days])?
            }
            (Type::Datetime | Type::Unknown, Part::Week(_)) => {
                self.times(count, sign * 7 * DAY).and_then(|it| self.plus_micros(value, it))?
            }
            (Type::Datetime | Type::Timestamp | Type::Time | Type::Unknown, Part::Micros(micros)) => {
                self.times(count, sign * micros).and_then(|micros| self.plus_micros(value, micros))?
            }
            _ => return Err(self.wrong(format!("BigQuery cannot add this date part to a {ty}"))),
        };
        if is_near || ty == Type::Time { Ok(shifted) } else { self.call("in_range", vec![shifted]) }
    }

    pub(super) fn series(&mut self, of_dates: bool, start: Value, end: Value, step: Option<Value>) -> Outcome<Value> {
        let (count, part) = step.map_or(Ok((Value::int(1), Part::Micros(DAY))), |step| self.count_and_part(step))?;
        let (months, days) = match (of_dates, part) {
            (false, Part::Micros(micros)) => {
                let micros = self.times(count, micros)?;
                return self.call("generate_timestamps", vec![start, end, micros]);
            }
            (true, Part::Months(months)) => (months, 0),
            (true, Part::Week(_)) => (0, 7),
            (true, Part::Micros(DAY)) => (0, 1),
            _ => return Err(self.wrong("BigQuery cannot step by this date part here")),
        };
        let arguments = vec![start, end, self.times(count.clone(), months)?, self.times(count, days)?];
        self.call("generate_dates", arguments)
    }

    /// The functions that `place_of_part` knows. `values` are the other arguments.
    pub(crate) fn by_part(&mut self, name: &str, values: Vec<Value>, part: Part) -> Outcome<Value> {
        let (first, second) = name.split_once('_').unwrap_or_default();
        let usual = moment_type(first).unwrap_or(Type::Date);
        let is_unknown = values.first().is_some_and(|value| value.ty == Type::Unknown);
        match (second, &values[..]) {
            ("TRUNC", [value] | [value, _]) => {
                let value = self.moment(value.clone(), &usual)?;
                let truncated = self.truncate(value, part, values.get(1).cloned())?;
                Ok(if is_unknown { Value::new(truncated.sql, Type::Unknown) } else { truncated })
            }
            ("DIFF", [_, _]) => {
                let (values, _) = self.unify(values, &format!("the arguments of {name}"))?;
                let (end, start) = (self.moment(values[0].clone(), &usual)?, self.moment(values[1].clone(), &usual)?);
                self.difference(end, start, part)
            }
            ("DAY", [value]) => {
                let date = self.moment(value.clone(), &usual).and_then(|value| self.cast(value, &Type::Date))?;
                let first = self.truncate(date, part, None)?;
                let template = match part {
                    Part::Months(months) => format!("(CAST($1 + INTERVAL '{months} months' AS DATE) - 1)"),
                    Part::Week(_) | Part::IsoWeek => "($1 + 6)".to_owned(),
                    Part::IsoYear => "(CAST(date_trunc('week', make_date(extract(isoyear FROM $1)::int + 1, 1, 4)::timestamp) AS DATE) - 1)".to_owned(),
                    Part::Micros(_) => return Err(self.wrong("LAST_DAY needs a week or more")),
                };
                self.fill(&template, &[first], Type::Date)
            }
            _ => Err(self.refuse(format!("{name} with these arguments"))),
        }
    }

    fn truncate(&mut self, value: Value, part: Part, zone: Option<Value>) -> Outcome<Value> {
        let ty = value.ty.clone();
        match (&ty, part) {
            // Within a repeated hour, only the instant tells which of the two is meant.
            (Type::Timestamp, Part::Micros(micros)) if micros < DAY => {
                return self.once(vec![value], |this, values| {
                    let local = this.local(values[0].clone(), zone)?;
                    let since = this.call("micros", vec![local])?;
                    let back =
                        this.fill(&format!("(- (($1 % {micros} + {micros}) % {micros}))"), &[since], Type::Int)?;
                    this.plus_micros(values[0].clone(), back)
                });
            }
            _ if ty == Type::Timestamp || zone.is_some() => {
                let local = self.local(value, zone.clone())?;
                return self.truncate(local, part, None).and_then(|local| self.instant(local, zone));
            }
            (Type::Date, Part::Micros(DAY)) => return Ok(value),
            (Type::Date, Part::Micros(_)) => return Err(self.wrong("a DATE has no part below a day")),
            _ => {}
        }
        let unit = |unit: &str| format!("date_trunc('{unit}', $1)");
        let template = match part {
            Part::Micros(micros) => unit(UNITS.iter().find(|(_, it)| *it == micros).map_or("", |(name, _)| name)),
            Part::IsoWeek | Part::Week(1) => unit("week"),
            Part::Week(day) => {
                format!("(date_trunc('week', $1 + INTERVAL '{0} days') - INTERVAL '{0} days')", (8 - day) % 7)
            }
            Part::Months(1) => unit("month"),
            Part::Months(3) => unit("quarter"),
            Part::Months(_) => unit("year"),
            Part::IsoYear => "date_trunc('week', make_date(extract(isoyear FROM $1)::int, 1, 4)::timestamp)".to_owned(),
        };
        let local = self.as_datetime(value)?;
        self.fill(&template, &[local], Type::Datetime).and_then(|truncated| self.cast(truncated, &ty))
    }

    pub(super) fn as_datetime(&mut self, value: Value) -> Outcome<Value> {
        match value.ty {
            Type::Time => self.fill("(DATE '1970-01-01' + $1)", &[value], Type::Datetime),
            _ => self.cast(value, &Type::Datetime),
        }
    }

    /// Whole units that have passed between timestamps, and boundaries crossed between all others.
    fn difference(&mut self, end: Value, start: Value, part: Part) -> Outcome<Value> {
        let unit = match (&end.ty, part) {
            (Type::Date, Part::Micros(DAY)) => return self.fill("CAST($1 - $2 AS BIGINT)", &[end, start], Type::Int),
            (_, Part::Micros(micros)) => micros,
            (Type::Timestamp | Type::Time, _) => {
                return Err(self.wrong(format!("BigQuery cannot count this date part between {}s", end.ty)));
            }
            (_, Part::Week(_) | Part::IsoWeek) => 7 * DAY,
            (_, Part::Months(months)) => months,
            (_, Part::IsoYear) => 1,
        };
        let mut position = |value: Value| match part {
            _ if value.ty == Type::Timestamp => self.call("micros", vec![value]),
            Part::IsoYear => self.fill("CAST(extract(isoyear FROM $1) AS BIGINT)", &[value], Type::Int),
            Part::Months(months) => {
                let template = format!(
                    "CAST(extract(year FROM $1) * 12 + extract(month FROM $1) - (extract(month FROM $1) - 1) % {months} AS BIGINT)"
                );
                self.fill(&template, &[value], Type::Int)
            }
            _ => {
                let truncated = self.truncate(value, part, None).and_then(|value| self.as_datetime(value))?;
                self.call("micros", vec![truncated])
            }
        };
        let sides = [position(end)?, position(start)?];
        self.fill(&format!("(($1 - $2) {} {unit})", self.either("//", "/")), &sides, Type::Int)
    }

    pub(crate) fn extract(&mut self, field: &DateTimeField, source: &Expr, scope: &Scope) -> Outcome<Value> {
        let (source, zone) = match source {
            Expr::AtTimeZone { timestamp, time_zone } => (&**timestamp, Some(self.expression(time_zone, scope)?)),
            _ => (source, None),
        };
        let value = self.expression(source, scope)?;
        let value = if value.ty == Type::Unknown {
            value
        } else {
            self.moment(value, &if zone.is_some() { Type::Timestamp } else { Type::Datetime })?
        };
        let value = if value.ty == Type::Timestamp || zone.is_some() { self.local(value, zone)? } else { value };
        let name = field.to_string();
        match moment_type(&name) {
            Some(ty) => self.cast(value, &ty),
            None => self.field_of(&name, value),
        }
    }

    pub(super) fn field_of(&mut self, name: &str, value: Value) -> Outcome<Value> {
        let plain = |field: &str| format!("extract({field} FROM $1)");
        let micros = format!("CAST({} AS BIGINT)", plain("microseconds"));
        let divided = self.either("//", "/");
        let number = match name {
            "DAYOFWEEK" => plain("dow") + " + 1",
            "DAYOFYEAR" => plain("doy"),
            _ => match self.part(name)? {
                Part::Micros(micros) if micros < DAY && value.ty == Type::Date => {
                    return Err(self.wrong(format!("a DATE has no {name}")));
                }
                Part::Micros(1) => format!("{micros} % 1000000"),
                Part::Micros(1000) => format!("{micros} % 1000000 {divided} 1000"),
                Part::Micros(SECOND) => format!("{micros} {divided} 1000000"),
                Part::IsoWeek => plain("week"),
                // Days before the year's first such weekday are in week 0.
                Part::Week(day) => {
                    format!("CAST({} + 6 - ({} + {}) % 7 AS BIGINT) {divided} 7", plain("doy"), plain("dow"), 7 - day)
                }
                _ => plain(&name.to_lowercase()),
            },
        };
        self.fill(&format!("CAST({number} AS BIGINT)"), &[value], Type::Int)
    }
}
