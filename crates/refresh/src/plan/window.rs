//! The window strategy: which periods to replace, and the one predicate that says so.

use dripstone_engine::{DataType, Family, Row, Spelling};
use dripstone_model::{Bounds, Diagnostic, Format, Grain, Periods, TableName, Window};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{RoundMode, Span, Timestamp, Unit, ZonedDateTime, ZonedDateTimeRound};

use super::atomic::Doomed;
use super::reach::Reach;
use super::{Batch, Effect, Planner, Step, all, unless};

/// Period arithmetic for one key.
pub(crate) struct WindowKey {
    /// Over the table's columns, without a table before them.
    pub sql: String,
    pub data_type: DataType,
    spelling: &'static dyn Spelling,
    periods: Periods,
    offset: u32,
    /// A key without a zone holds this zone's wall-clock times, and is reckoned with as UTC.
    zone: TimeZone,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Range {
    pub bounds: Bounds,
    pub description: String,
}

impl WindowKey {
    pub(crate) fn new(
        window: &Window,
        sql: String,
        data_type: &DataType,
        zone: &TimeZone,
        format: Format,
        planner: &Planner,
    ) -> Result<Self, Diagnostic> {
        let family = data_type.family;
        if !family.is_time() {
            let (name, option, found) = (&window.key, format.option("increment_key"), &data_type.sql);
            return Err(Diagnostic::new(format!("`{name}` in `{option}` must be a date or a timestamp, not {found}")));
        }
        let finer_than_key = family == Family::Date && unit(window.periods.grain).is_some();
        let periods = if finer_than_key { Grain::Day.into() } else { window.periods };
        let zone = window.zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(|| zone.clone());
        Ok(Self { sql, data_type: data_type.clone(), spelling: planner.spelling, periods, offset: window.offset, zone })
    }

    fn is_zoned(&self) -> bool {
        matches!(self.data_type.family, Family::Timestamp { zoned: true, .. })
    }

    fn as_key(&self, instant: Timestamp) -> Option<ZonedDateTime> {
        let local = instant.to_zoned_datetime(self.zone.clone());
        if self.is_zoned() { Some(local) } else { local.datetime().to_zoned_datetime(TimeZone::UTC).ok() }
    }

    fn literal(&self, time: &ZonedDateTime) -> String {
        let text = match self.data_type.family {
            Family::Date => time.date().to_string(),
            _ if self.is_zoned() => time.timestamp().strftime("%F %T%.6f").to_string(),
            _ => time.strftime("%F %T%.f").to_string(),
        };
        self.spelling.time_literal(self.data_type.family, &text)
    }

    /// Finds the newest stored key that was not in the future at `clock`.
    pub(crate) fn newest(&self, planner: &Planner, table: &TableName, clock: Timestamp) -> String {
        let key = &self.sql;
        let past = all(self.as_key(clock).map(|clock| format!("{key} <= {}", self.literal(&clock))));
        format!("SELECT {} FROM {} WHERE {past}", planner.text(&format!("max({key})")), planner.table(table))
    }

    /// `newest` for the week before `clock` alone, where it mostly is. That reads few of a table's partitions.
    pub(crate) fn newest_of_late(&self, planner: &Planner, table: &TableName, clock: Timestamp) -> Option<String> {
        let since = self.floor(&self.as_key(clock.checked_sub(jiff::SignedDuration::from_hours(7 * 24)).ok()?)?)?;
        Some(format!("{} AND {} >= {}", self.newest(planner, table, clock), self.sql, self.literal(&since)))
    }

    /// The result of `newest`.
    pub(crate) fn instant(&self, row: &Row) -> Option<Timestamp> {
        let text = row.first()?.as_deref()?;
        match self.is_zoned() {
            true => parse_instant(text),
            // A wall-clock time that the zone skipped must not move forward, past stored rows.
            false => self.zone.to_ambiguous_timestamp(text.parse::<DateTime>().ok()?).earlier().ok(),
        }
    }

    /// From `offset` periods before the one that holds `newest`. Everything, if there is no such time.
    pub(crate) fn back_from(&self, newest: Option<Timestamp>) -> Range {
        let back = |newest: Timestamp| {
            let by_calendar = self.step(&self.floor(&self.as_key(newest)?)?, -i64::from(self.offset))?;
            // An hour that the wall clock skipped is no period, so short periods are counted in real time too.
            let real =
                unit(self.periods.grain).and_then(|_| newest.checked_sub(self.span(i64::from(self.offset))?).ok());
            let by_stopwatch = real.and_then(|real| self.floor(&self.as_key(real)?));
            by_stopwatch.into_iter().chain([by_calendar]).min()
        };
        self.range(newest.and_then(back), None)
    }

    /// The whole periods that `from` to `to` touches.
    pub(crate) fn between(&self, from: Option<Timestamp>, to: Option<Timestamp>) -> Range {
        let ceiling = |to: ZonedDateTime| {
            self.floor(&to).and_then(|floor| if floor == to { Some(to) } else { self.step(&floor, 1) })
        };
        self.range(from.and_then(|from| self.floor(&self.as_key(from)?)), to.and_then(|to| ceiling(self.as_key(to)?)))
    }

    fn range(&self, start: Option<ZonedDateTime>, end: Option<ZonedDateTime>) -> Range {
        // Engines and calendars disagree about years before the first.
        let start = start.filter(|start| start.year() >= 1);
        let show = |time| self.show(time);
        let description = match (&start, &end) {
            (None, None) => "all periods".to_owned(),
            (Some(start), None) => format!("from {}", show(start)),
            (None, Some(end)) => format!("before {}", show(end)),
            (Some(start), Some(end)) => format!("from {} until {}", show(start), show(end)),
        };
        Range {
            bounds: Bounds { start: start.map(|it| self.literal(&it)), end: end.map(|it| self.literal(&it)) },
            description,
        }
    }

    /// The starts of the period after the one that holds `newest` and of the `most` before it, each as a literal and
    /// as it is shown.
    pub(crate) fn starts(&self, newest: Timestamp, most: usize) -> Vec<(String, String)> {
        let next = self.as_key(newest).and_then(|newest| self.step(&self.floor(&newest)?, 1));
        let earlier = |start: &ZonedDateTime| self.floor(&start.checked_sub(Span::new().nanoseconds(1)).ok()?);
        let starts = std::iter::successors(next, earlier).take_while(|start| start.year() >= 1).take(most + 1);
        starts.map(|start| (self.literal(&start), self.show(&start))).collect()
    }

    fn show(&self, time: &ZonedDateTime) -> String {
        time.strftime(if unit(self.periods.grain).is_some() { "%F %T" } else { "%F" }).to_string()
    }

    fn floor(&self, time: &ZonedDateTime) -> Option<ZonedDateTime> {
        if let Some(unit) = unit(self.periods.grain) {
            return time
                .round(
                    ZonedDateTimeRound::new()
                        .smallest(unit)
                        .increment(i64::from(self.periods.multiple))
                        .mode(RoundMode::Trunc),
                )
                .ok();
        }
        let date = time.date();
        let months_back = |length: i8| {
            let since_start = (date.month() - 1 - (self.periods.year_start % 12) as i8).rem_euclid(length);
            date.first_of_month().checked_sub(Span::new().months(since_start)).ok()
        };
        let first = match self.periods.grain {
            Grain::Week => {
                let since_start =
                    (date.weekday().to_monday_zero_offset() - (self.periods.week_start % 7) as i8).rem_euclid(7);
                date.checked_sub(Span::new().days(since_start)).ok()?
            }
            Grain::Month => months_back(1)?,
            Grain::Quarter => months_back(3)?,
            Grain::Year => months_back(12)?,
            _ => date,
        };
        first.to_zoned_datetime(time.time_zone().clone()).ok()
    }

    fn span(&self, periods: i64) -> Option<Span> {
        let periods = periods * i64::from(self.periods.multiple);
        let span = match self.periods.grain {
            Grain::Second => Span::new().try_seconds(periods),
            Grain::Minute => Span::new().try_minutes(periods),
            Grain::Hour => Span::new().try_hours(periods),
            Grain::Day => Span::new().try_days(periods),
            Grain::Week => Span::new().try_weeks(periods),
            Grain::Month => Span::new().try_months(periods),
            Grain::Quarter => Span::new().try_months(periods * 3),
            Grain::Year => Span::new().try_years(periods),
        };
        span.ok()
    }

    fn step(&self, start: &ZonedDateTime, periods: i64) -> Option<ZonedDateTime> {
        self.floor(&start.checked_add(self.span(periods)?).ok()?)
    }
}

/// Reads an instant as engines write it: with an offset, or with a space and then an offset or a zone's name.
pub(crate) fn parse_instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let (time, zone) = text.rsplit_once(' ')?;
        let named = || TimeZone::get(zone).ok()?.to_ambiguous_timestamp(time.parse().ok()?).earlier().ok();
        format!("{time}{zone}").parse().ok().or_else(named)
    })
}

/// The unit of a grain finer than a day.
fn unit(grain: Grain) -> Option<Unit> {
    match grain {
        Grain::Second => Some(Unit::Second),
        Grain::Minute => Some(Unit::Minute),
        Grain::Hour => Some(Unit::Hour),
        Grain::Day | Grain::Week | Grain::Month | Grain::Quarter | Grain::Year => None,
    }
}

impl Planner {
    /// What lies before the query's `reach` is left alone.
    pub(crate) fn replace_window(
        &self,
        table: &TableName,
        batch: &Batch,
        (key, key_type): (&str, &DataType),
        range: &Range,
        reach: Reach,
    ) -> Vec<Step> {
        let table = self.table(table);
        let wanted = format!("{} AS _s WHERE {}", batch.table, range.bounds.predicate(key));
        let mut replaced = range.bounds.predicate(key);
        let mut steps = Vec::new();
        if reach != Reach::Whole {
            let first =
                if reach == Reach::FromFirstDay { format!("CAST(min({key}) AS DATE)") } else { format!("min({key})") };
            let reached = format!("({key} IS NULL OR {key} >= (SELECT {first} FROM {} AS _s))", batch.table);
            let spared = format!(
                "SELECT {} FROM {table} AS _t WHERE {replaced} AND {} HAVING count(*) > 0",
                self.text(&format!("max({key})")),
                unless(&reached)
            );
            let note = |row: &Row| {
                let last = row[0].as_deref().unwrap_or_default();
                format!(
                    "the query limits itself, by the clock or otherwise, and may not reach {last}: stored rows up to then were left alone"
                )
            };
            steps.push(Step::Note(spared, Box::new(note)));
            replaced = format!("{replaced} AND {reached}");
        }
        if !self.capabilities.transactions {
            let (from, filter) = (format!("{table} WHERE {replaced}"), Some(range.bounds.predicate(key)));
            let doomed = Doomed { keys: vec![(key, key_type)], values: vec![key.to_owned()], from, filter };
            steps.push(self.replace_rows(&table, &doomed, &batch.columns, &wanted));
            return steps;
        }
        steps.push(Step::counted(format!("DELETE FROM {table} AS _t WHERE {replaced}"), Effect::Deletes));
        steps.push(self.insert(&table, &batch.columns, &wanted, Effect::Inserts));
        steps
    }
}
