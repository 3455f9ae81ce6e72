use dripstone_model::Diagnostic;
use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Reads `90s`, `10m`, `7d`, `7 days` or a bare number of seconds. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<SignedDuration, Diagnostic> {
    let text = text.trim();
    let duration = match text.parse() {
        Ok(seconds) => SignedDuration::try_from_secs_f64(seconds),
        Err(_) => text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())),
    };
    let longest = SignedDuration::from_hours(100 * 366 * 24);
    duration.ok().filter(|duration| (SignedDuration::ZERO..=longest).contains(duration)).ok_or_else(|| {
        Diagnostic::new(format!("`{text}` is not a length of time between zero and 100 years"))
            .hint("write it like 90s, 10m, 12h or 7 days")
    })
}
