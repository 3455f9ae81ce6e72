//! The SQL of timeframes and durations, and the way back from a stored timeframe to a time.

use dripstone_model::{Grain, Periods};

use super::dialect::Speller;
use super::time::{Calendar, Cycle, Timeframe, Times};

#[derive(Clone, Copy)]
pub struct Timeframes {
    pub speller: Speller,
    pub calendar: Calendar,
}

impl Timeframes {
    /// As a query shows it.
    pub fn shown(self, times: &Times, timeframe: Timeframe) -> String {
        let (speller, time) = (self.speller, self.speller.wall_clock(times));
        match timeframe {
            Timeframe::Raw => times.sql.clone(),
            Timeframe::Fraction(digits) => {
                format!("substr({}, 1, {})", speller.format(&time, "%Y-%m-%d %H:%M:%S.%f"), 20 + digits)
            }
            Timeframe::Cyclic(cycle) => self.cycle(&time, cycle),
            Timeframe::Truncated { periods, fiscal } => {
                let pattern = match periods.grain {
                    Grain::Day => return format!("CAST({time} AS DATE)"),
                    Grain::Year => return speller.extract(&self.in_year(&time, fiscal), "YEAR"),
                    Grain::Quarter => {
                        return speller
                            .format(&speller.truncate(&self.in_year(&time, fiscal), Grain::Quarter), "%Y-%m");
                    }
                    Grain::Second => "%Y-%m-%d %H:%M:%S",
                    Grain::Minute => "%Y-%m-%d %H:%M",
                    Grain::Hour => "%Y-%m-%d %H",
                    Grain::Week => "%Y-%m-%d",
                    Grain::Month => "%Y-%m",
                };
                speller.format(&self.period_start(&time, periods), pattern)
            }
        }
    }

    /// The start of the period that `column` shows. `None` if the column is that already.
    pub fn parsed(self, column: &str, periods: Periods, fiscal: bool) -> Option<String> {
        let text = match periods.grain {
            Grain::Day => return None,
            Grain::Second | Grain::Week => column.to_owned(),
            Grain::Minute => format!("{column} || ':00'"),
            Grain::Hour => format!("{column} || ':00:00'"),
            Grain::Month | Grain::Quarter => format!("{column} || '-01'"),
            Grain::Year => format!("lpad({}, 4, '0') || '-01-01'", self.speller.to_text(column)),
        };
        let offset = if fiscal { self.calendar.fiscal_offset.into() } else { 0 };
        Some(self.moved(&self.speller.to_timestamp(&text), offset, Grain::Month))
    }

    /// As a wall-clock timestamp.
    pub fn typed(self, times: &Times, timeframe: Timeframe) -> String {
        let time = self.speller.wall_clock(times);
        timeframe.periods().map(|periods| self.period_start(&time, periods)).unwrap_or(time)
    }

    pub fn period_start(self, time: &str, periods: Periods) -> String {
        let Periods { grain, multiple, week_start, year_start } = periods;
        if multiple > 1 {
            let excess = format!("-MOD({}, {multiple})", self.speller.extract(time, &grain.name().to_uppercase()));
            return self.speller.add(&self.speller.truncate(time, grain), &excess, grain);
        }
        let (lag, unit) = if grain == Grain::Week { (week_start, Grain::Day) } else { (year_start, Grain::Month) };
        let start = self.speller.truncate(&self.moved(time, -i64::from(lag), unit), grain);
        self.moved(&start, lag.into(), unit)
    }

    /// The whole units that have passed between two wall-clock times.
    pub fn duration(self, start: &str, end: &str, unit: Grain) -> String {
        let speller = self.speller;
        let seconds = |length| speller.quotient(&speller.seconds_between(start, end), length);
        let months = |length| {
            let apart = |part| format!("({} - {})", speller.extract(end, part), speller.extract(start, part));
            let crossed = format!("(12 * {} + {})", apart("YEAR"), apart("MONTH"));
            let reached = speller.add(start, &crossed, Grain::Month);
            let unfinished = format!(
                "CASE WHEN {start} <= {end} AND {reached} > {end} THEN 1 WHEN {start} > {end} AND {reached} < {end} THEN -1 ELSE 0 END"
            );
            speller.quotient(&format!("{crossed} - {unfinished}"), length)
        };
        match unit {
            Grain::Second => seconds(1),
            Grain::Minute => seconds(60),
            Grain::Hour => seconds(3600),
            Grain::Day => seconds(86_400),
            Grain::Week => seconds(7 * 86_400),
            Grain::Month => months(1),
            Grain::Quarter => months(3),
            Grain::Year => months(12),
        }
    }

    fn moved(self, time: &str, count: i64, unit: Grain) -> String {
        if count == 0 { time.to_owned() } else { self.speller.add(time, &count.to_string(), unit) }
    }

    /// Moves a fiscal year onto the calendar year of the same name.
    fn in_year(self, time: &str, fiscal: bool) -> String {
        self.moved(time, if fiscal { -i64::from(self.calendar.fiscal_offset) } else { 0 }, Grain::Month)
    }

    fn cycle(self, time: &str, cycle: Cycle) -> String {
        let speller = self.speller;
        match cycle {
            Cycle::TimeOfDay => speller.format(time, "%H:%M"),
            Cycle::HourOfDay => speller.extract(time, "HOUR"),
            Cycle::DayOfWeek => speller.format(time, "%A"),
            Cycle::DayOfWeekIndex => format!("MOD({} + {}, 7)", speller.weekday(time), 7 - self.calendar.week_start),
            Cycle::DayOfMonth => speller.extract(time, "DAY"),
            Cycle::DayOfYear => speller.extract(time, "DOY"),
            Cycle::WeekOfYear => speller.extract(time, "WEEK"),
            Cycle::MonthName => speller.format(time, "%B"),
            Cycle::MonthNumber { fiscal } => speller.extract(&self.in_year(time, fiscal), "MONTH"),
            Cycle::QuarterOfYear { fiscal } => {
                format!("('Q' || {})", speller.to_text(&speller.extract(&self.in_year(time, fiscal), "QUARTER")))
            }
        }
    }
}
