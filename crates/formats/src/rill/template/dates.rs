//! Sprig's dates. A time is RFC 3339 text, so that state and partition values serve as they are.

use gotmpl::{Result, Value};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::values::{fault, instant, string, text};

/// The parts of Go's reference time, each before any that it starts with.
const LAYOUT: [(&str, &str); 26] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("Z07:00", "%:z"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    (".000000", ".%6f"),
    (".000", ".%3f"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("%", "%%"),
];

fn strftime(mut layout: &str) -> String {
    let mut format = String::new();
    while let Some(first) = layout.chars().next() {
        let plain = &layout[..first.len_utf8()];
        let (from, to) = LAYOUT.into_iter().find(|(part, _)| layout.starts_with(part)).unwrap_or((plain, plain));
        format += to;
        layout = &layout[from.len()..];
    }
    format
}

pub fn time(value: &Value) -> Result<Timestamp> {
    let time = match value {
        Value::Int(seconds) => Timestamp::from_second(*seconds).ok(),
        _ => value.as_str().and_then(instant),
    };
    time.ok_or_else(|| fault("expected a date or a timestamp"))
}

pub fn format(layout: &Value, value: &Value, zone: &str) -> Result<Value> {
    let zone = if zone == "UTC" || zone == "Local" { TimeZone::UTC } else { TimeZone::get(zone).map_err(fault)? };
    let (layout, time) = (text(layout)?, time(value)?.to_zoned_datetime(zone));
    let layout = if time.offset().is_zero() { layout.replace("Z07:00", "Z") } else { layout };
    strtime::format(strftime(&layout), &time).map(string).map_err(fault)
}

pub fn parse(layout: &Value, value: &Value) -> Result<Value> {
    let (layout, value) = (text(layout)?, text(value)?);
    let layout = if value.ends_with('Z') { layout.replace("Z07:00", "Z") } else { layout };
    let parts = strtime::parse(strftime(&layout), value).map_err(fault)?;
    let time = parts.to_timestamp().or_else(|_| TimeZone::UTC.to_timestamp(parts.to_datetime()?));
    time.map(string).map_err(fault)
}

pub fn shift(duration: &Value, value: &Value) -> Result<Value> {
    let duration: SignedDuration = text(duration)?.parse().map_err(|_| fault("expected a duration such as -24h"))?;
    time(value)?.checked_add(duration).map(string).map_err(fault)
}
