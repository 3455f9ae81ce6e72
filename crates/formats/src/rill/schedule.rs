//! `refresh` and `retry`.

use std::fmt;
use std::sync::Arc;

use croner::Cron;
use croner::parser::CronParser;
use dripstone_model::{Calendar, Diagnostic, Retry, Schedule, Trigger};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex_lite::Regex;

use crate::fields::Fields;
use crate::settings::{parse_duration, time_zone};

const RETRIED_ERRORS: [&str; 4] = ["OvercommitTracker", "Bad Gateway", "Timeout", "Connection refused"];

#[derive(Debug)]
struct CronCalendar {
    text: String,
    cron: Cron,
    zone: TimeZone,
}

impl Calendar for CronCalendar {
    fn next(&self, instant: Timestamp) -> Option<Timestamp> {
        let whole_second = Timestamp::from_second(instant.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        self.cron.find_next_occurrence(&whole_second, false).ok().map(|time| time.timestamp())
    }
}

impl fmt::Display for CronCalendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.text, self.zone.iana_name().unwrap_or("UTC"))
    }
}

/// The schedule, and whether the model is disabled.
pub fn refresh(fields: &mut Fields, is_dev: bool, project_zone: Option<&str>) -> (Schedule, bool) {
    let zone = fields.parsed("time_zone", time_zone);
    let cron = fields.parsed("cron", |text| cron(text, zone.as_deref().or(project_zone)));
    let mut triggers: Vec<_> = cron.into_iter().chain(fields.parsed("every", every)).collect();
    if fields.flag("run_in_dev") != Some(true) && is_dev {
        triggers.clear();
    }
    let ignores_dependencies = !fields.flag("ref_update").unwrap_or(triggers.is_empty());
    (Schedule { triggers, ignores_dependencies }, fields.flag("disable").unwrap_or(false))
}

fn every(text: &str) -> Result<Trigger, Diagnostic> {
    parse_duration(text).map(Trigger::Every)
}

fn cron(text: &str, zone: Option<&str>) -> Result<Trigger, Diagnostic> {
    let own_zone = text.trim_start_matches("CRON_").strip_prefix("TZ=").and_then(|rest| rest.split_once(' '));
    let (zone, text) = own_zone.map_or((zone, text), |(zone, rest)| (Some(zone), rest.trim()));
    if let Some(duration) = text.strip_prefix("@every ") {
        return every(duration);
    }
    let zone = zone.map(time_zone).transpose()?.and_then(|name| TimeZone::get(&name).ok()).unwrap_or(TimeZone::UTC);
    let cron = CronParser::builder().sloppy_ranges(true).build().parse(&text.replace("@midnight", "@daily"));
    let cron = cron.map_err(|error| {
        Diagnostic::new(format!("`{text}` is not a cron schedule: {error}"))
            .hint("give minute, hour, day, month and weekday, as in \"0 8 * * 1-5\"")
    })?;
    Ok(Trigger::Calendar(Arc::new(CronCalendar { text: text.to_owned(), cron, zone })))
}

pub fn retry(fields: &mut Fields) -> Retry {
    let mut patterns = Vec::new();
    for pattern in fields.texts("if_error_matches").unwrap_or_else(|| RETRIED_ERRORS.map(str::to_owned).into()) {
        match Regex::new(&pattern) {
            Ok(pattern) => patterns.push(pattern),
            Err(error) => {
                let error = Diagnostic::new(format!("`{pattern}` is not a regular expression: {error}"));
                fields.report("if_error_matches", error);
            }
        }
    }
    Retry {
        attempts: fields.number("attempts", 0, 1000).unwrap_or(3).max(1),
        delay: fields.parsed("delay", parse_duration).unwrap_or(SignedDuration::from_secs(5)),
        doubles: fields.flag("exponential_backoff").unwrap_or(true),
        applies: Arc::new(move |message| patterns.iter().any(|pattern| pattern.is_match(message))),
    }
}
