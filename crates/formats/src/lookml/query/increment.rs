//! From an `increment_key`, which names a dimension, to a window over the stored columns.

use std::sync::Arc;

use dripstone_model::tokens::{self, Token};
use dripstone_model::{Periods, Window};

use super::fields::Field;
use super::select::{Clauses, Column};
use super::{Compiler, Place, Purpose, Request};
use crate::lookml::Outcome;
use crate::lookml::draft::{Hole, plain};
use crate::lookml::syntax::Node;
use crate::lookml::time::{Datatype, Timeframe, Times, nests};

const LIMITED: &str = "it has a limit";

pub enum Increment {
    /// Its offset is yet to be set.
    Window(Window),
    /// Replacing the newest periods would not give the rows of a rebuild, for this reason.
    Rebuild(String),
}

fn window(key: String, expression: Option<String>, periods: Periods, times: &Times) -> Increment {
    let zone = times.zone.as_ref().and_then(|zone| zone.iana_name()).map(str::to_owned);
    Increment::Window(Window { key, expression, periods, zone, offset: 0 })
}

/// Whether the column is a date or a timestamp that needs no conversion.
fn is_plain(times: &Times) -> bool {
    times.zone.is_none() && matches!(times.datatype, Datatype::Timestamp | Datatype::Date)
}

impl Compiler<'_> {
    /// A group's name alone means its date.
    fn key_field(&mut self, key: &Node, place: &Place) -> Outcome<Field> {
        self.field(&key.text, place)
            .or_else(|error| self.field(&format!("{}_date", key.text), place).map_err(|_| error.at(key.at.clone())))
    }

    fn words(&self, draft: &str) -> Vec<String> {
        tokens::words(&plain(draft), self.speller.0)
    }

    fn has_window_function(&self, draft: &str) -> bool {
        self.words(draft).iter().any(|word| word == "over")
    }

    /// The query of a SQL derived table, and how it increments.
    pub fn keyed_statement(&mut self, sql: &Node, key: &Node, place: &Place) -> Outcome<(String, Increment)> {
        let field = self.key_field(key, place)?;
        let periods = periods(&field, key)?;
        let times = self.with_purpose(Purpose::Key, |this| this.times(&field))?;
        if field.place.view.text != place.view.text || !self.marks.holes.is_empty() || !self.common.is_empty() {
            return Err(
                key.error(format!("`increment_key` must depend on nothing but the columns of `{}`", place.alias))
            );
        }
        // Users also write the view's name where `${TABLE}` belongs.
        let (stored, prefix) = (plain(&times.sql), format!("{}.", place.alias));
        let stored = stored.strip_prefix(&prefix).unwrap_or(&stored);
        let increment = match tokens::scan(stored, self.speller.0).as_deref() {
            Some([(Token::Word(column), _)]) if is_plain(&times) => window(column.value.clone(), None, periods, &times),
            _ => {
                let expression = self.speller.wall_clock(&Times { sql: stored.to_owned(), ..times.clone() });
                window(field.name, Some(expression), periods, &times)
            }
        };

        let words = self.words(&sql.text);
        let is_limit = |word: &String| word == "limit" || word == "fetch";
        let brackets_around = words.iter().take_while(|word| *word == "(").count();
        let ending = words.iter().rev().take(brackets_around).take_while(|word| *word == ")").count();
        if words.iter().rev().skip(ending).take_while(|word| *word != ")").any(is_limit) {
            return Ok((self.statement(sql, place, Purpose::Ordinary)?, Increment::Rebuild(LIMITED.to_owned())));
        }
        // These must see the rows that they would in a rebuild, so the tag lets all through.
        let needs_all_rows = self.has_window_function(&sql.text) || words.iter().any(is_limit);
        let purpose = if needs_all_rows { Purpose::Ordinary } else { Purpose::Increment };
        Ok((self.statement(sql, place, purpose)?, increment))
    }

    /// Adds the window's test on the source column to `clauses`.
    pub(super) fn native_increment(
        &mut self,
        request: &Request,
        base: &Place,
        columns: &[Column],
        clauses: &mut Clauses,
    ) -> Outcome<Option<Increment>> {
        let Some(key) = &request.increment_key else { return Ok(None) };
        let named = || columns.iter().find(|column| column.name == key.text).map(|column| column.field.clone());
        let field = self.key_field(key, base).or_else(|error| named().ok_or(error))?;
        let periods = periods(&field, key)?;

        let derived = request.node.all("derived_column").filter_map(|column| column.word("sql"));
        let rebuild = |reason: &str| Ok(Some(Increment::Rebuild(reason.to_owned())));
        if request.node.get("limit").is_some() {
            return rebuild(LIMITED);
        }
        if clauses.values.iter().map(String::as_str).chain(derived).any(|sql| self.has_window_function(sql)) {
            return rebuild("a window function looks across its periods");
        }
        let Some((column, periods)) = key_column(&field, periods, columns) else {
            return rebuild(&format!("`{}` is not among its columns", field.full_name()));
        };

        let (times, name) = (self.times(&field)?, self.speller.name(&column.name));
        let expression = match column.field.timeframe() {
            Some(Timeframe::Truncated { periods, fiscal }) => self.timeframes.parsed(&name, periods, fiscal),
            Some(Timeframe::Fraction(_)) => Some(self.speller.to_timestamp(&name)),
            _ => (!is_plain(&times)).then(|| self.speller.wall_clock(&Times { sql: name, ..times.clone() })),
        };
        let increment = window(self.speller.fold(&column.name), expression, periods, &times);
        clauses.row_tests.push(self.marks.hole(Hole::Window(times)));
        Ok(Some(increment))
    }
}

fn periods(field: &Field, key: &Node) -> Outcome<Periods> {
    field.timeframe().and_then(Timeframe::periods).filter(|_| field.node.key.starts_with("dimension")).ok_or_else(
        || {
            key.error(format!(
                "`increment_key` must be a dimension of absolute, truncated time, and `{}` is not",
                field.name
            ))
            .hint("use a timeframe such as hour, date, week, month or year")
        },
    )
}

/// A column that shows the same times as `key`, and periods that cut through none of its rows.
fn key_column<'a>(key: &Field, periods: Periods, columns: &'a [Column]) -> Option<(&'a Column, Periods)> {
    let is_kin = |it: &&Column| it.field.place.alias == key.place.alias && Arc::ptr_eq(&it.field.node, &key.node);
    let kin = || columns.iter().filter(is_kin).filter_map(|it| Some((it, it.field.timeframe()?)));
    let fits =
        |frame: &Timeframe| frame.periods().map_or(!matches!(frame, Timeframe::Cyclic(_)), |own| nests(own, periods));
    let finer = kin().filter(|(_, frame)| fits(frame)).min_by_key(|(it, _)| it.field.name != key.name);
    // A coarser column makes its own periods the unit, which redoes more than was asked and never less.
    let coarser = || kin().find_map(|(it, frame)| Some((it, frame.periods().filter(|own| nests(periods, *own))?)));
    finer.map(|(column, _)| (column, periods)).or_else(coarser)
}
