//! Timeframes, and the times that filters and windows compare a column with.

use dripstone_model::{Diagnostic, Grain, Periods};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::Outcome;
use super::syntax::Node;

pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Debug, Clone, Copy, Default)]
pub struct Calendar {
    /// Days after Monday.
    pub week_start: u8,
    /// Fiscal year Y starts this many months after January of Y.
    pub fiscal_offset: i16,
}

impl Calendar {
    /// For a unit's name in the singular, such as `week` or `fiscal_year`.
    pub fn periods(self, unit: &str) -> Option<Periods> {
        let (unit, year_start) = match unit.strip_prefix("fiscal_") {
            Some(unit @ ("quarter" | "year")) => (unit, self.fiscal_offset.rem_euclid(12) as u8),
            _ => (unit, 0),
        };
        let grain: Grain = unit.parse().ok()?;
        Some(Periods { week_start: if grain == Grain::Week { self.week_start } else { 0 }, year_start, ..grain.into() })
    }
}

/// A part of a time that recurs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cycle {
    TimeOfDay,
    HourOfDay,
    DayOfWeek,
    DayOfWeekIndex,
    DayOfMonth,
    DayOfYear,
    WeekOfYear,
    MonthName,
    MonthNumber { fiscal: bool },
    QuarterOfYear { fiscal: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timeframe {
    Raw,
    /// Text with this many digits of the second.
    Fraction(u8),
    Truncated {
        periods: Periods,
        /// Quarters and years are named as the fiscal calendar names them.
        fiscal: bool,
    },
    Cyclic(Cycle),
}

impl Timeframe {
    pub fn parse(name: &str, calendar: Calendar) -> Option<Self> {
        let fiscal = name.starts_with("fiscal_");
        Some(Self::Cyclic(match name {
            "raw" => return Some(Self::Raw),
            "millisecond" => return Some(Self::Fraction(3)),
            "microsecond" => return Some(Self::Fraction(6)),
            "time_of_day" => Cycle::TimeOfDay,
            "hour_of_day" => Cycle::HourOfDay,
            "day_of_week" => Cycle::DayOfWeek,
            "day_of_week_index" => Cycle::DayOfWeekIndex,
            "day_of_month" => Cycle::DayOfMonth,
            "day_of_year" => Cycle::DayOfYear,
            "week_of_year" => Cycle::WeekOfYear,
            "month_name" => Cycle::MonthName,
            "month_num" | "fiscal_month_num" => Cycle::MonthNumber { fiscal },
            "quarter_of_year" | "fiscal_quarter_of_year" => Cycle::QuarterOfYear { fiscal },
            _ => return Some(Self::Truncated { periods: truncation(name, calendar)?, fiscal }),
        }))
    }

    pub fn periods(self) -> Option<Periods> {
        if let Self::Truncated { periods, .. } = self { Some(periods) } else { None }
    }
}

fn truncation(name: &str, calendar: Calendar) -> Option<Periods> {
    let unit = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let periods = calendar.periods(if unit == "time" { "second" } else { unit }).filter(|_| unit != "day")?;
    if unit == name {
        return Some(periods);
    }
    let multiple: u8 = name[unit.len()..].parse().ok().filter(|&multiple| multiple > 1)?;
    let whole = match periods.grain {
        Grain::Minute => 60,
        Grain::Hour => 24,
        _ => return None,
    };
    (multiple < whole && whole % multiple == 0).then_some(Periods { multiple, ..periods })
}

/// Whether each of the `inner` periods lies within one of the `outer`.
pub fn nests(inner: Periods, outer: Periods) -> bool {
    let seconds = |periods: Periods| match periods.grain {
        Grain::Second => Some(1),
        Grain::Minute => Some(60 * u32::from(periods.multiple)),
        Grain::Hour => Some(3600 * u32::from(periods.multiple)),
        Grain::Day => Some(86_400),
        _ => None,
    };
    match (seconds(inner), months(inner.grain), months(outer.grain)) {
        (Some(inner), ..) => seconds(outer).is_none_or(|outer| outer % inner == 0),
        (_, Some(short), Some(long)) => {
            long % short == 0 && i64::from(inner.year_start.abs_diff(outer.year_start)) % short == 0
        }
        _ => inner == outer,
    }
}

fn months(grain: Grain) -> Option<i64> {
    match grain {
        Grain::Month => Some(1),
        Grain::Quarter => Some(3),
        Grain::Year => Some(12),
        _ => None,
    }
}

/// How a column holds time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Datatype {
    Timestamp,
    Date,
    /// Seconds since 1970.
    Epoch,
    YyyyMmDd,
}

impl Datatype {
    pub fn of(field: &Node) -> Outcome<Self> {
        let Some(node) = field.get("datatype") else { return Ok(Self::Timestamp) };
        match node.text.as_str() {
            "timestamp" | "datetime" => Ok(Self::Timestamp),
            "date" => Ok(Self::Date),
            "epoch" => Ok(Self::Epoch),
            "yyyymmdd" => Ok(Self::YyyyMmDd),
            other => Err(node.error(format!("`{other}` is not one of timestamp, datetime, date, epoch, yyyymmdd"))),
        }
    }
}

/// A column of times, as it is stored.
#[derive(Debug, Clone, PartialEq)]
pub struct Times {
    pub sql: String,
    pub datatype: Datatype,
    /// The zone that its times are shown in, if that is not the database's.
    pub zone: Option<TimeZone>,
}

/// A time on the wall clock, which may follow Dripstone's.
#[derive(Debug, Clone, PartialEq)]
pub struct Moment {
    pub start: Start,
    pub steps: Vec<(Grain, i64)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Start {
    Fixed(DateTime),
    /// Of the period that holds the clock's time.
    Current(Periods),
}

impl Moment {
    pub fn new(start: Start) -> Self {
        Self { start, steps: Vec::new() }
    }

    pub fn plus(&self, count: i64, grain: Grain) -> Self {
        Self { start: self.start, steps: [&self.steps[..], &[(grain, count)]].concat() }
    }

    pub fn follows_clock(&self) -> bool {
        matches!(self.start, Start::Current(_))
    }

    pub fn resolve(&self, now: Timestamp, zone: &TimeZone) -> Outcome<DateTime> {
        let start = match self.start {
            Start::Fixed(time) => Some(time),
            Start::Current(periods) => period_start(zone.to_datetime(now), periods),
        };
        let step = |time, &(grain, count): &(Grain, i64)| shift(time, grain, count);
        let time = start.and_then(|start| self.steps.iter().try_fold(start, step)).filter(|time| time.year() >= 1);
        time.ok_or_else(|| Diagnostic::new("a date filter reaches outside the years 1 to 9999"))
    }
}

fn shift(time: DateTime, grain: Grain, count: i64) -> Option<DateTime> {
    let span = match grain {
        Grain::Second => Span::new().try_seconds(count),
        Grain::Minute => Span::new().try_minutes(count),
        Grain::Hour => Span::new().try_hours(count),
        Grain::Day => Span::new().try_days(count),
        Grain::Week => Span::new().try_weeks(count),
        Grain::Month | Grain::Quarter | Grain::Year => Span::new().try_months(count.checked_mul(months(grain)?)?),
    };
    time.checked_add(span.ok()?).ok()
}

fn period_start(time: DateTime, periods: Periods) -> Option<DateTime> {
    let (date, at) = (time.date(), |hour, minute, second| Some(time.date().at(hour, minute, second, 0)));
    let midnight = |date: Date| date.to_datetime(Time::midnight());
    match periods.grain {
        Grain::Second => at(time.hour(), time.minute(), time.second()),
        Grain::Minute => at(time.hour(), time.minute(), 0),
        Grain::Hour => at(time.hour(), 0, 0),
        Grain::Day => Some(midnight(date)),
        Grain::Week => {
            let elapsed = i64::from(date.weekday().to_monday_zero_offset()) - i64::from(periods.week_start);
            shift(midnight(date), Grain::Day, -elapsed.rem_euclid(7))
        }
        Grain::Month | Grain::Quarter | Grain::Year => {
            let elapsed = i64::from(date.month()) - 1 - i64::from(periods.year_start);
            shift(midnight(date.first_of_month()), Grain::Month, -elapsed.rem_euclid(months(periods.grain)?))
        }
    }
}
