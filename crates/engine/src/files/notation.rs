//! Local ways of writing numbers and dates, as SQL that rewrites them plainly and leaves all other text as it is.

use dripstone_model::Diagnostic;

use super::{ReadOptions, Result, SQL, join};

const TIMES: [&str; 6] = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"];
/// These group thousands wherever they are used.
const NEUTRAL_GROUPING: &str = " '\u{a0}\u{202f}\u{2019}";

#[derive(Debug, Clone)]
pub(super) struct Numbers {
    decimal: char,
    grouping: String,
}

impl Numbers {
    pub(super) fn with_decimal(decimal: char) -> Self {
        Self { decimal, grouping: format!("{}{NEUTRAL_GROUPING}", if decimal == ',' { '.' } else { ',' }) }
    }

    pub(super) fn given(options: &ReadOptions) -> Result<Option<Self>> {
        let one_of = |flag: &str, given: &Option<String>, allowed: &str| match given.as_ref().map(|it| it.parse()) {
            None => Ok(None),
            Some(Ok(separator)) if allowed.contains(separator) => Ok(Some::<char>(separator)),
            Some(_) => Err(Diagnostic::new(format!("{flag} cannot be `{}`", given.as_deref().unwrap_or_default()))),
        };
        let decimal = one_of("--decimal-separator", &options.decimal_separator, ".,")?;
        let thousands =
            one_of("--thousands-separator", &options.thousands_separator, &format!(".,_{NEUTRAL_GROUPING}"))?;
        match (decimal, thousands) {
            (None, None) => Ok(None),
            _ if decimal == thousands => {
                Err(Diagnostic::new("--decimal-separator and --thousands-separator must differ"))
            }
            (Some(decimal), None) => Ok(Some(Self::with_decimal(decimal))),
            (Some(decimal), Some(thousands)) => Ok(Some(Self { decimal, grouping: thousands.into() })),
            (None, Some('.')) => Ok(Some(Self::with_decimal(','))),
            (None, Some(thousands)) => Ok(Some(Self { decimal: '.', grouping: thousands.into() })),
        }
    }

    pub(super) fn reads(&self, text: &str) -> String {
        let Self { decimal, grouping } = self;
        let whole = format!(r"\d*|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+");
        matches(text, &format!(r"^\s*[+-]?({whole})([{decimal}]\d+)?([eE][+-]?\d+)?\s*$"))
    }

    pub(super) fn rewrite(&self, text: &str) -> String {
        let separators = SQL.literal(&format!("{}{}", self.decimal, self.grouping));
        format!("CASE WHEN {} THEN translate({text}, {separators}, '.') ELSE {text} END", self.reads(text))
    }
}

#[derive(Debug, Clone)]
pub(super) struct Dates {
    formats: Vec<String>,
    /// Keeps other text from the parser, which is slow to fail.
    shape: &'static str,
}

impl Dates {
    pub(super) fn given(format: &str) -> Self {
        let times =
            if ["%H", "%I", "%-H", "%-I"].iter().any(|hour| format.contains(hour)) { &[""] } else { &TIMES[..] };
        Self { formats: times.iter().map(|time| format!("{format}{time}")).collect(), shape: r"\d" }
    }

    /// `first` and `second` are `%d` and `%m` in either order.
    pub(super) fn year_last(first: &str, second: &str) -> Self {
        let dates = ['/', '.', '-'].map(|mark| format!("{first}{mark}{second}{mark}%Y"));
        Self::at_any_time(&dates, r"^\s*\d\d?[/.-]\d\d?[/.-]\d{4}")
    }

    pub(super) fn named_months() -> Self {
        let dates = ["%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"].map(str::to_owned);
        Self::at_any_time(&dates, r"^\s*(\d\d?[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d\d?, )\d{4}")
    }

    /// Neither the order nor the century of these can be known.
    pub(super) fn short_years() -> Self {
        let orders = ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"];
        let dates: Vec<_> = ["/", ".", "-"].iter().flat_map(|mark| orders.map(|it| it.replace('/', mark))).collect();
        Self::at_any_time(&dates, r"^\s*(\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d-\d\d-)\d\d(\s|$)")
    }

    fn at_any_time(dates: &[String], shape: &'static str) -> Self {
        Self {
            formats: TIMES.iter().flat_map(|time| dates.iter().map(move |date| format!("{date}{time}"))).collect(),
            shape,
        }
    }

    fn parse(&self, text: &str) -> String {
        let formats = join(self.formats.iter().map(|format| SQL.literal(format)), ", ");
        // `%Y` would take `26` for the year 26.
        let written =
            format!("nullif(regexp_replace(CAST(try_strptime({text}, [{formats}]) AS VARCHAR), '^00.*', ''), '')");
        format!("CASE WHEN {} THEN {written} END", matches(text, self.shape))
    }

    pub(super) fn reads(&self, text: &str) -> String {
        format!("({}) IS NOT NULL", self.parse(text))
    }

    pub(super) fn rewrite(&self, text: &str) -> String {
        let has_time = matches(text, if self.formats.len() == 1 { "" } else { ":" });
        let parsed = self.parse(text);
        format!("coalesce(CASE WHEN {has_time} THEN {parsed} ELSE replace({parsed}, ' 00:00:00', '') END, {text})")
    }
}

pub(super) fn matches(text: &str, pattern: &str) -> String {
    format!("regexp_matches({text}, {})", SQL.literal(pattern))
}

/// The option that would most likely make `value` fit, or say what it means.
pub(super) fn advice(value: &str) -> Option<String> {
    let value = value.trim();
    let numbers: Vec<_> = value.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
    let marks: Vec<_> = value.chars().filter(|c| !c.is_ascii_digit()).collect();
    match (&numbers[..], &marks[..]) {
        ([], _) => Some(format!("if `{value}` stands for a missing value, add --null '{value}'")),
        ([day, month, year, ..], [mark @ ('/' | '.' | '-'), again, ..])
            if mark == again && day.len().max(month.len()) < 3 =>
        {
            let year = if year.len() == 2 { "%y" } else { "%Y" };
            Some(format!(
                "add --date-format '%d{mark}%m{mark}{year}' if the day comes first, \
                 or --date-format '%m{mark}%d{mark}{year}' if the month does"
            ))
        }
        _ if marks.iter().all(|mark| "+-.,".contains(*mark)) && value.contains([',', '.']) => {
            let mark = value.chars().rfind(|mark| ",.".contains(*mark))?;
            let may_group = numbers.last()?.len() == 3;
            (mark == ',' || may_group).then(|| {
                format!("add --decimal-separator '{mark}' if `{mark}` starts the fraction, or --thousands-separator '{mark}' if it groups thousands")
            })
        }
        _ if numbers.len() > 1 && numbers[0].len() < 3 && marks.len() > 1 => {
            Some("if this is a date, give its form, as in --date-format '%d-%b-%y'".to_owned())
        }
        _ => None,
    }
}
