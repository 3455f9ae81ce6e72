//! All that generated SQL spells differently from one engine to the next.
//!
//! Times are worked on as wall-clock timestamps without a zone, which `wall_clock` makes of any column.

use dripstone_model::Dialect::{self, BigQuery, DuckDb, Postgres, Trino};
use dripstone_model::Grain;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use super::time::{Datatype, Times};

#[derive(Debug, Clone, Copy)]
pub struct Speller(pub Dialect);

/// What is done with the values of a group.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reduction {
    Sum,
    Average,
    /// Between 0 and 1, interpolated.
    Quantile(f64),
}

impl Speller {
    /// Quoted, yet the same name as when users write it without quotes.
    pub fn name(self, name: &str) -> String {
        self.0.identifier(&self.fold(name))
    }

    pub fn fold(self, name: &str) -> String {
        if self.0 == Postgres { name.to_ascii_lowercase() } else { name.to_owned() }
    }

    pub fn text(self, text: &str) -> String {
        self.0.literal(text)
    }

    pub fn to_text(self, sql: &str) -> String {
        format!("CAST({sql} AS {})", if self.0 == BigQuery { "STRING" } else { "VARCHAR" })
    }

    pub fn to_integer(self, sql: &str) -> String {
        format!("CAST({sql} AS {})", if self.0 == BigQuery { "INT64" } else { "BIGINT" })
    }

    pub fn to_float(self, sql: &str) -> String {
        format!("CAST({sql} AS {})", if self.0 == BigQuery { "FLOAT64" } else { "DOUBLE PRECISION" })
    }

    pub fn to_timestamp(self, sql: &str) -> String {
        match self.0 {
            DuckDb | Postgres => format!("CAST({sql} AS TIMESTAMP)"),
            BigQuery => format!("CAST({sql} AS DATETIME)"),
            Trino => format!("CAST({sql} AS TIMESTAMP(6))"),
        }
    }

    /// In `pattern`, a backslash makes the next character literal.
    pub fn like(self, sql: &str, pattern: &str) -> String {
        let escape = if matches!(self.0, DuckDb | Trino) && pattern.contains('\\') { r" ESCAPE '\'" } else { "" };
        format!("{sql} LIKE {}{escape}", self.text(pattern))
    }

    pub fn wall_clock(self, times: &Times) -> String {
        let sql = &times.sql;
        let stored = match (times.datatype, self.0) {
            (Datatype::Timestamp | Datatype::Date, _) => sql.clone(),
            (Datatype::Epoch, DuckDb | Postgres) => format!("to_timestamp({sql})"),
            (Datatype::Epoch, BigQuery) => format!("TIMESTAMP_SECONDS(CAST({sql} AS INT64))"),
            (Datatype::Epoch, Trino) => format!("from_unixtime({sql})"),
            (Datatype::YyyyMmDd, DuckDb) => format!("strptime({}, '%Y%m%d')", self.to_text(sql)),
            (Datatype::YyyyMmDd, Postgres) => format!("to_date({}, 'YYYYMMDD')", self.to_text(sql)),
            (Datatype::YyyyMmDd, BigQuery) => format!("PARSE_DATE('%Y%m%d', {})", self.to_text(sql)),
            (Datatype::YyyyMmDd, Trino) => format!("date_parse({}, '%Y%m%d')", self.to_text(sql)),
        };
        let Some(zone) = times.zone.as_ref().map(|zone| self.text(zone.iana_name().unwrap_or("UTC"))) else {
            return self.to_timestamp(&stored);
        };
        match self.0 {
            DuckDb | Postgres => format!("(CAST({stored} AS TIMESTAMP WITH TIME ZONE) AT TIME ZONE {zone})"),
            BigQuery => format!("DATETIME(CAST({stored} AS TIMESTAMP), {zone})"),
            Trino => self.to_timestamp(&format!("CAST({stored} AS TIMESTAMP(6) WITH TIME ZONE) AT TIME ZONE {zone}")),
        }
    }

    /// BigQuery compares no two types of time with each other, but reads bare text as any of them.
    pub fn time_literal(self, time: DateTime) -> String {
        match self.0 {
            BigQuery if time == time.start_of_day() => format!("'{}'", time.date()),
            BigQuery => format!("'{}'", time.strftime("%F %T%.f")),
            _ => format!("TIMESTAMP '{}'", time.strftime("%F %T%.f")),
        }
    }

    pub fn date_literal(self, date: Date) -> String {
        if self.0 == BigQuery { format!("'{date}'") } else { format!("DATE '{date}'") }
    }

    /// `None` where a column without a zone could not be compared with it.
    pub fn instant_literal(self, instant: Timestamp) -> Option<String> {
        let time = instant.strftime("%F %T%.f");
        match self.0 {
            DuckDb | Postgres => Some(format!("TIMESTAMP WITH TIME ZONE '{time}+00'")),
            Trino => Some(format!("TIMESTAMP '{time} UTC'")),
            BigQuery => None,
        }
    }

    /// Weeks start on Monday.
    pub fn truncate(self, time: &str, grain: Grain) -> String {
        match (self.0, grain) {
            (BigQuery, Grain::Week) => format!("DATETIME_TRUNC({time}, ISOWEEK)"),
            (BigQuery, _) => format!("DATETIME_TRUNC({time}, {})", grain.name().to_uppercase()),
            _ => format!("date_trunc('{}', {time})", grain.name()),
        }
    }

    /// `count` is SQL for a whole number.
    pub fn add(self, time: &str, count: &str, grain: Grain) -> String {
        match (self.0, grain) {
            (DuckDb | Postgres, Grain::Quarter) => format!("({time} + ({count}) * INTERVAL '3 month')"),
            (DuckDb | Postgres, _) => format!("({time} + ({count}) * INTERVAL '1 {}')", grain.name()),
            (BigQuery, _) => format!("DATETIME_ADD({time}, INTERVAL ({count}) {})", grain.name().to_uppercase()),
            (Trino, _) => format!("date_add('{}', {count}, {time})", grain.name()),
        }
    }

    /// `part` is a word that every engine's `EXTRACT` takes, or `DOY`, or `WEEK` for the ISO week.
    pub fn extract(self, time: &str, part: &str) -> String {
        match (self.0, part) {
            (BigQuery, "DOY") => format!("EXTRACT(DAYOFYEAR FROM {time})"),
            (BigQuery, "WEEK") => format!("EXTRACT(ISOWEEK FROM {time})"),
            (Postgres, _) => self.to_integer(&format!("floor(EXTRACT({part} FROM {time}))")),
            _ => format!("EXTRACT({part} FROM {time})"),
        }
    }

    /// From 0 for Monday to 6.
    pub fn weekday(self, time: &str) -> String {
        match self.0 {
            DuckDb | Postgres => format!("({} - 1)", self.extract(time, "ISODOW")),
            BigQuery => format!("MOD(EXTRACT(DAYOFWEEK FROM {time}) + 5, 7)"),
            Trino => format!("(day_of_week({time}) - 1)"),
        }
    }

    /// `pattern` is made of `%Y %m %d %H %M %S %f %A %B` and punctuation.
    pub fn format(self, time: &str, pattern: &str) -> String {
        let spelt =
            |codes: &[(&str, &str)]| codes.iter().fold(pattern.to_owned(), |it, (from, to)| it.replace(from, to));
        match self.0 {
            DuckDb => format!("strftime({time}, '{pattern}')"),
            BigQuery => format!("FORMAT_DATETIME('{}', {time})", spelt(&[("%S.%f", "%E6S")])),
            Trino => format!("date_format({time}, '{}')", spelt(&[("%M", "%i"), ("%A", "%W"), ("%B", "%M")])),
            Postgres => {
                let date = [("%Y", "YYYY"), ("%m", "MM"), ("%d", "DD"), ("%A", "FMDay"), ("%B", "FMMonth")];
                let clock = [("%H", "HH24"), ("%M", "MI"), ("%S", "SS"), ("%f", "US")];
                format!("to_char({time}, '{}')", spelt(&[&date[..], &clock].concat()))
            }
        }
    }

    /// With a fraction, and negative if `end` comes first.
    pub fn seconds_between(self, start: &str, end: &str) -> String {
        match self.0 {
            DuckDb | Postgres => format!("EXTRACT(EPOCH FROM ({end} - {start}))"),
            BigQuery => format!("(DATETIME_DIFF({end}, {start}, MICROSECOND) / 1e6)"),
            Trino => format!("(date_diff('millisecond', {start}, {end}) / 1e3)"),
        }
    }

    /// The whole part of a quotient, rounded towards zero.
    pub fn quotient(self, dividend: &str, divisor: i64) -> String {
        let truncate = if self.0 == Trino { "truncate" } else { "trunc" };
        self.to_integer(&format!("{truncate}({} / {divisor})", self.to_float(dividend)))
    }

    /// The distinct values, in order, with commas between them.
    pub fn list(self, value: &str) -> String {
        let value = self.to_text(value);
        match self.0 {
            Trino => {
                format!("array_join(array_sort(array_agg(DISTINCT {value}) FILTER (WHERE {value} IS NOT NULL)), ', ')")
            }
            _ => format!("string_agg(DISTINCT {value}, ', ' ORDER BY {value})"),
        }
    }

    pub fn reduce(self, reduction: Reduction, value: &str) -> String {
        match (reduction, self.0) {
            (Reduction::Sum, _) => format!("SUM({value})"),
            (Reduction::Average, _) => format!("AVG({value})"),
            (Reduction::Quantile(share), DuckDb | Postgres) => {
                format!("percentile_cont({share}) WITHIN GROUP (ORDER BY {})", self.to_float(value))
            }
            (Reduction::Quantile(share), BigQuery) => {
                let sorted = format!("ARRAY_AGG({value} IGNORE NULLS ORDER BY {value})");
                self.interpolate(&sorted, &format!("COUNT({value})"), share)
            }
            (Reduction::Quantile(share), Trino) => {
                self.interpolate(&format!("array_sort(array_agg({value}))"), &format!("COUNT({value})"), share)
            }
        }
    }

    /// Takes the value of each `key` once. `None` if the engine cannot.
    pub fn reduce_once(self, reduction: Reduction, value: &str, key: &str) -> Option<String> {
        let keyed = format!("CASE WHEN {key} IS NOT NULL THEN {value} END");
        let counted_key = format!("CASE WHEN {value} IS NOT NULL THEN {key} END");
        let count = format!("COUNT(DISTINCT {counted_key})");
        Some(match (self.0, reduction) {
            (DuckDb, _) => {
                let values = format!("[pair['v'] FOR pair IN list(DISTINCT struct_pack(k := {key}, v := {keyed}))]");
                match reduction {
                    Reduction::Sum => format!("list_sum({values})"),
                    Reduction::Average => format!("list_avg({values})"),
                    Reduction::Quantile(share) => {
                        format!("list_aggregate(CAST({values} AS DOUBLE[]), 'quantile_cont', {share})")
                    }
                }
            }
            (Postgres, _) => {
                let pairs =
                    format!("SELECT DISTINCT * FROM unnest(array_agg({key}), array_agg({keyed})) AS pair (k, v)");
                format!("(SELECT {} FROM ({pairs}) AS pair)", self.reduce(reduction, "pair.v"))
            }
            (BigQuery | Trino, Reduction::Average) => {
                format!("({} / NULLIF({count}, 0))", self.to_float(&self.reduce_once(Reduction::Sum, value, key)?))
            }
            // BigQuery cannot unnest an aggregate, so a hash of the key keeps equal values apart.
            (BigQuery, Reduction::Sum) => {
                let hash = format!("CAST(FARM_FINGERPRINT({}) AS BIGNUMERIC) * 1000000000", self.to_text(&counted_key));
                format!("(SUM(DISTINCT {hash} + CAST({value} AS BIGNUMERIC)) - SUM(DISTINCT {hash}))")
            }
            (BigQuery, Reduction::Quantile(_)) => return None,
            (Trino, Reduction::Sum) => {
                let values = format!("map_values(map_agg({counted_key}, CAST({value} AS DECIMAL(38, 9))))");
                format!("reduce({values}, CAST(0 AS DECIMAL(38, 9)), (total, v) -> total + v, total -> total)")
            }
            (Trino, Reduction::Quantile(share)) => {
                self.interpolate(&format!("array_sort(map_values(map_agg({counted_key}, {value})))"), &count, share)
            }
        })
    }

    /// For engines whose own quantile is approximate.
    fn interpolate(self, sorted: &str, count: &str, share: f64) -> String {
        let position = format!("({} * (NULLIF({count}, 0) - 1))", self.to_float(&share.to_string()));
        let [low, high] = ["floor", "ceil"].map(|round| {
            let index = self.to_integer(&format!("{round}({position})"));
            if self.0 == Trino {
                format!("element_at({sorted}, {index} + 1)")
            } else {
                format!("{sorted}[SAFE_OFFSET({index})]")
            }
        });
        format!("({low} + ({position} - floor({position})) * ({high} - {low}))")
    }
}
