//! Filters as SQL, and the values that they give to parameters.

use dripstone_model::Diagnostic;

use super::fields::{Field, Type};
use super::{Compiler, Filter};
use crate::lookml::draft::Hole;
use crate::lookml::filters::{self, dates, numbers, strings};
use crate::lookml::time::{Cycle, Datatype, Moment, Timeframe, Times};
use crate::lookml::{Outcome, constants, is_word};

enum Grammar {
    Dates,
    Numbers,
    Strings,
    YesNo,
}

fn grammar(field: &Field) -> Grammar {
    match field.kind {
        Type::Time(Timeframe::Cyclic(
            Cycle::TimeOfDay | Cycle::DayOfWeek | Cycle::MonthName | Cycle::QuarterOfYear { .. },
        )) => Grammar::Strings,
        Type::Time(Timeframe::Cyclic(_)) | Type::Duration(_) => Grammar::Numbers,
        Type::Time(_) => Grammar::Dates,
        Type::Declared => match field.declared_type() {
            "yesno" => Grammar::YesNo,
            "string" | "unquoted" | "zipcode" | "tier" | "bin" | "location" | "list" => Grammar::Strings,
            _ => Grammar::Numbers,
        },
    }
}

impl Compiler<'_> {
    /// Whether the field meets the filter.
    pub(super) fn condition(&mut self, field: &Field, expression: &str) -> Outcome<String> {
        if expression.trim().is_empty() {
            return Ok("TRUE".to_owned());
        }
        let sql = match (field.node.key.as_str(), grammar(field)) {
            ("filter", Grammar::YesNo) => self.value(field)?,
            ("filter", _) => return self.templated(field, expression),
            // Dates are compared as they are stored, so that the engine can skip rows.
            (_, Grammar::Dates) => self.times(field)?.sql,
            _ => self.value(field)?,
        };
        self.test(field, &sql, expression)
    }

    /// A `filter` field's own SQL, whose `condition` tags take the expression even if only a measure gives it.
    fn templated(&mut self, field: &Field, expression: &str) -> Outcome<String> {
        let (count, is_new) = (self.query.filters.len(), !self.filters_on(field).iter().any(|it| it == expression));
        self.query.filters.extend(is_new.then(|| Filter { field: field.full_name(), expression: expression.into() }));
        let sql = self.within(field, |this| this.own_sql(field));
        self.query.filters.truncate(count);
        sql
    }

    /// Whether `sql` meets a filter that is written for `field`.
    pub(super) fn test(&mut self, field: &Field, sql: &str, expression: &str) -> Outcome<String> {
        constants::check(expression)?;
        if sql.len().saturating_mul(expression.matches(',').count()) > super::SIZE_LIMIT_MIB << 20 {
            return Err(super::too_large());
        }
        match grammar(field) {
            Grammar::YesNo => filters::yes_no(sql, expression),
            Grammar::Numbers => numbers::condition(sql, expression),
            Grammar::Strings => {
                let of_explore = self.query.explore.as_ref().and_then(|explore| explore.get("case_sensitive"));
                let setting =
                    field.node.get("case_sensitive").or(of_explore).or(self.scope.parameter("case_sensitive"));
                Ok(strings::condition(sql, expression, setting.is_none_or(|it| it.text != "no"), self.speller))
            }
            Grammar::Dates => {
                let (times, terms) = (self.times_of(field, sql)?, dates::parse(expression, self.timeframes.calendar)?);
                Ok(dates::condition(sql, terms, |moment| self.moment(moment, &times)))
            }
        }
    }

    fn moment(&mut self, moment: Moment, times: &Times) -> String {
        // A date has no zone to convert from, yet today is still the query's day.
        let is_date = matches!(times.datatype, Datatype::Date | Datatype::YyyyMmDd);
        let clock = if is_date { &self.query.zone } else { &times.zone }.clone();
        self.marks.hole(Hole::Time { moment, clock, datatype: times.datatype, zone: times.zone.clone() })
    }

    /// The query's filters on this field.
    pub(super) fn filters_on(&self, field: &Field) -> Vec<String> {
        let name = field.full_name();
        self.query.filters.iter().filter(|it| it.field == name).map(|it| it.expression.clone()).collect()
    }

    /// One end of the range that `expression` names, or NULL.
    pub(super) fn date_bound(&mut self, field: &Field, expression: &str, is_start: bool) -> Outcome<String> {
        let moment = match dates::parse(expression, self.timeframes.calendar)?.into_iter().next() {
            Some(dates::Term::Range(start, _)) if is_start => start,
            Some(dates::Term::Range(_, end)) => end,
            _ => None,
        };
        let Some(moment) = moment else { return Ok("NULL".to_owned()) };
        let times = self.times_of(field, "")?;
        let literal = self.moment(moment, &times);
        Ok(match times.datatype {
            Datatype::Timestamp => format!("CAST({literal} AS TIMESTAMP)"),
            Datatype::Date => format!("CAST({literal} AS DATE)"),
            Datatype::Epoch | Datatype::YyyyMmDd => literal,
        })
    }

    /// A parameter's value, as SQL.
    pub(super) fn parameter(&mut self, field: &Field) -> Outcome<String> {
        let default = || field.node.word("default_value").unwrap_or_default().to_owned();
        let given = self.filters_on(field).pop().unwrap_or_else(default);
        let (text, kind) = (strings::unescaped(&given), field.declared_type());
        match grammar(field) {
            Grammar::Dates => self.date_bound(field, &given, true),
            Grammar::Strings if kind != "unquoted" => Ok(self.speller.text(&text)),
            Grammar::Strings if text.chars().all(|c| is_word(c) || ".$".contains(c)) => Ok(text),
            _ if text.is_empty() => Ok("NULL".to_owned()),
            Grammar::Numbers if numbers::is_number(&text) => Ok(text),
            Grammar::YesNo => Ok(["yes", "true"].contains(&text.to_lowercase().as_str()).to_string()),
            _ => Err(Diagnostic::new(format!("`{given}` is not a value for the {kind} parameter `{}`", field.name))),
        }
    }
}
