//! Changing a value's type without changing the value. Engines' own casts round and truncate in silence.

use crate::{DataType, Family, Spelling};

const ENDS_IN_OFFSET: &str = r":\d\d(\.\d*)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)\s*$";
/// Engines read `01/02/26` too, each in its own way.
const YEAR_FIRST: &str = r"^\s*(\d{4}[-/]\d\d?[-/]\d\d?|-?infinity)";
/// A leading zero is part of a code, which a number would lose.
const WHOLE_PART: &str = r"^\s*[+-]?(0|[1-9]\d*)?";

/// Converts a value for which [`misfit`] is false.
pub fn convert(spelling: &dyn Spelling, value: &str, from: &DataType, to: &DataType) -> String {
    if from == to {
        return value.to_owned();
    }
    cast_by(&|value, to| format!("CAST({value} AS {to})"), spelling, value, from, to)
}

fn cast_by(
    cast: &dyn Fn(&str, &str) -> String,
    spelling: &dyn Spelling,
    value: &str,
    from: &DataType,
    to: &DataType,
) -> String {
    let any_number = spelling.type_of(Family::Decimal(None)).filter(|found| found.family == Family::Decimal(None));
    match (from.family, to.family, any_number) {
        // Some engines refuse `2.0` as an integer.
        (Family::Text(_), Family::Integer { .. }, Some(number)) => cast(&cast(value, &number.sql), &to.sql),
        // A direct cast would drop the offset and keep the digits.
        (Family::Text(_), Family::Timestamp { zoned: false, .. }, _) => format!(
            "CASE WHEN {} THEN {} ELSE {} END",
            spelling.matches(value, ENDS_IN_OFFSET),
            cast(&cast(value, "TIMESTAMP WITH TIME ZONE"), &to.sql),
            cast(value, &to.sql),
        ),
        _ => cast(value, &to.sql),
    }
}

/// A condition that is true for the values that would not survive [`convert`]. `None` if every value does.
/// Run it with `Session::attempt`: failing to bind or to convert means the same as finding a value.
pub fn misfit(spelling: &dyn Spelling, value: &str, from: &DataType, to: &DataType) -> Option<String> {
    if from == to || to.family.holds(from.family) {
        return None;
    }
    let try_cast = |value: &str, to: &str| spelling.try_cast(value, to);
    let converted = cast_by(&try_cast, spelling, value, from, to);
    let back = try_cast(&converted, &from.sql);
    let fits = match from.family {
        Family::Text(_) => text_fits(spelling, value, &converted, to),
        // Numbers that differ only in trailing zeros are the same number.
        Family::Decimal(_) => format!("{back} = {value}"),
        // The spacing of a document is not part of its value.
        Family::Json if to.family == Family::Json => "TRUE".to_owned(),
        _ => format!("{} = {}", spelling.exact(&back, from), spelling.exact(value, from)),
    };
    Some(format!("{value} IS NOT NULL AND ({converted} IS NOT NULL AND {fits}) IS NOT TRUE"))
}

/// Text has many spellings of one value, so casting it back proves nothing: its form is checked instead.
fn text_fits(spelling: &dyn Spelling, text: &str, converted: &str, to: &DataType) -> String {
    let like = |pattern: &str| spelling.matches(text, pattern);
    let double = |value: &str| spelling.try_cast(value, "DOUBLE PRECISION");
    let as_text = format!("CAST({converted} AS VARCHAR)");
    let same_double = format!("{} = {}", double(&as_text), double(text));
    let any_number = like(&format!(r"{WHOLE_PART}(\.\d*)?([eE][+-]?\d+)?\s*$|^\s*[+-]?(NaN|nan|[iI]nf(inity)?)\s*$"));
    let no_finer_than = |digits: u8| format!("NOT {}", like(&format!(r"\.\d{{{digits}}}\d*[1-9]")));
    match to.family {
        Family::Decimal(None) => any_number,
        Family::Integer { .. } | Family::Decimal(_) => {
            let scale = to.family.digits().map_or(0, |(_, scale)| scale.min(255));
            let plain = like(&format!(r"{WHOLE_PART}(\.\d{{0,{scale}}}0*)?\s*$"));
            let scientific = like(r"^\s*[+-]?\d(\.\d{0,14})?[eE][+-]?\d+\s*$");
            format!("({plain} OR {scientific} AND {same_double})")
        }
        Family::Float { bits: 64 } => {
            // A double keeps 15 digits of any number, and is printed with up to 17.
            let too_long = like(r"^[^eE1-9]*[1-9](\.?\d){16,}\.?[1-9]");
            let long_whole = like(r"^\s*[+-]?\d{16,}(\.0*)?\s*$");
            format!("{any_number} AND NOT {too_long} AND (NOT {long_whole} OR abs({converted}) < 9007199254740992)")
        }
        Family::Float { .. } => format!("{any_number} AND {same_double}"),
        Family::Date => {
            format!("{} AND NOT {}", like(YEAR_FIRST), like(r"\d[ T]+[0:.]*[1-9]|[ T][0:.]+ ?[+-][0:]*[1-9]"))
        }
        Family::Timestamp { digits, .. } => format!("{} AND {}", like(YEAR_FIRST), no_finer_than(digits)),
        Family::Text(_) => format!("{as_text} = {text}"),
        Family::Nested => {
            let bare = |text: &str| format!("translate({text}, ' \"''', '')");
            format!("{} = {}", bare(&as_text), bare(text))
        }
        Family::Other { comparable: true } => without_limit(&to.sql)
            .map_or_else(|| "TRUE".to_owned(), |whole| format!("{converted} = {}", spelling.try_cast(text, &whole))),
        Family::Null | Family::Boolean | Family::Json | Family::Other { .. } => "TRUE".to_owned(),
    }
}

/// For a type that rounds or cuts to a stated size, such as `time(0)`, the one that does not.
fn without_limit(sql: &str) -> Option<String> {
    let (name, rest) = sql.split_once('(')?;
    let (limit, after) = rest.split_once(')')?;
    let name = if name == "bit" { "bit varying" } else { name };
    limit.split(',').all(|number| number.parse::<i32>().is_ok()).then(|| format!("{name}{after}"))
}

/// A type of the stored column's family that is meant to hold both its values and the batch's.
/// Where the engine has none wide enough this is its widest, so both sides still go through [`misfit`].
pub fn widen(spelling: &dyn Spelling, stored: &DataType, batch: &DataType) -> Option<DataType> {
    use Family::*;
    let wider = match (stored.family, batch.family) {
        (Text(_), Text(_)) | (Date, Timestamp { .. }) | (Nested, Nested) => Some(batch.clone()),
        (Text(_), _) => spelling.type_of(Text(None)),
        (Timestamp { digits, zoned }, Timestamp { digits: other, zoned: other_zoned }) => {
            spelling.type_of(Timestamp { digits: digits.max(other), zoned: zoned || other_zoned })
        }
        (own, other) if !own.is_number() || !other.is_number() => None,
        (own, other) if other.holds(own) => Some(batch.clone()),
        (Float { .. }, _) | (_, Float { .. }) => spelling.type_of(Float { bits: 64 }),
        (own, other) => {
            let digits = own.digits().zip(other.digits()).map(|(own, other)| (own.0.max(other.0), own.1.max(other.1)));
            spelling.type_of(Decimal(digits.map(|(whole, scale)| (whole + scale, scale))))
        }
    };
    wider.filter(|wider| wider != stored)
}
