//! Converts to arrays and structs by way of JSON text. BigQuery's own cast takes no text and no other type of array,
//! and pairs a struct's fields by position.

use super::SQL;
use super::schema::TYPES;
use super::spelling::BigQuerySpelling;
use crate::conversion::{self, Cast};
use crate::{DataType, Family, Spelling};

enum Form<'a> {
    Array(&'a str),
    /// Each field's name and type.
    Struct(Vec<(&'a str, &'a str)>),
    Scalar(DataType),
}

/// Takes apart a type as `Field` spells it, where every name is in backticks.
fn form(sql: &str) -> Form<'_> {
    let inner = |opening: &str| sql.strip_prefix(opening)?.strip_suffix('>');
    if let Some(element) = inner("ARRAY<") {
        return Form::Array(element);
    }
    let Some(fields) = inner("STRUCT<") else {
        let family = TYPES.iter().find(|(name, ..)| *name == sql).map(|(.., family)| *family);
        return Form::Scalar(DataType::new(sql, family.unwrap_or(Family::Other { comparable: true })));
    };
    let (mut depth, mut is_quoted) = (0, false);
    let ends_field = |c: char| {
        is_quoted ^= c == '`';
        depth += if is_quoted { 0 } else { i32::from(c == '<') - i32::from(c == '>') };
        c == ',' && depth == 0 && !is_quoted
    };
    Form::Struct(
        fields.split(ends_field).filter_map(|field| field.trim().strip_prefix('`')?.split_once("` ")).collect(),
    )
}

fn member(json: &str, name: &str) -> String {
    format!("JSON_QUERY({json}, {})", SQL.literal(&format!("$.\"{name}\"")))
}

fn is_null(json: &str) -> String {
    format!("coalesce(TRIM({json}), 'null') = 'null'")
}

fn text() -> DataType {
    DataType::new("STRING", Family::Text(None))
}

/// `None` unless `value` can be had as JSON text.
pub(super) fn as_json(value: &str, of: &DataType) -> Option<String> {
    matches!(of.family, Family::Text(_) | Family::Json | Family::Nested).then(|| BigQuerySpelling.text(value, Some(of)))
}

pub(super) fn from_json(cast: Cast, json: &str, to: &str, depth: usize) -> String {
    match form(to) {
        Form::Array(element) => format!(
            "ARRAY(SELECT {} FROM UNNEST(JSON_QUERY_ARRAY({json})) AS _e{depth} WITH OFFSET AS _o{depth} ORDER BY _o{depth})",
            from_json(cast, &format!("_e{depth}"), element, depth + 1)
        ),
        Form::Struct(fields) => {
            let field =
                |(name, to): &(&str, &str)| format!("{} AS `{name}`", from_json(cast, &member(json, name), to, depth));
            format!("IF({}, NULL, STRUCT({}))", is_null(json), fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        Form::Scalar(to) => {
            let value = if to.family == Family::Json { json.to_owned() } else { format!("JSON_VALUE({json}, '$')") };
            BigQuerySpelling.convert(cast, &value, &text(), &to).unwrap_or(value)
        }
    }
}

/// True if some part of `json` would not survive `from_json`. An array cannot hold NULL.
pub(super) fn misfit(json: &str, to: &str, depth: usize) -> String {
    let starts = |bracket: &str| BigQuerySpelling.matches(json, &format!(r"^\s*[{bracket}]"));
    let lost = match form(to) {
        Form::Array(element) => {
            let item = format!("_e{depth}");
            let lost = format!("{} OR {}", is_null(&item), misfit(&item, element, depth + 1));
            format!(
                "NOT {} OR EXISTS (SELECT 1 FROM UNNEST(JSON_QUERY_ARRAY({json})) AS {item} WHERE {lost})",
                starts(r"\[")
            )
        }
        Form::Struct(fields) => {
            let names: Vec<_> = fields.iter().map(|(name, _)| SQL.literal(name)).collect();
            let keys =
                format!("UNNEST(JSON_KEYS(SAFE.PARSE_JSON({json}, wide_number_mode => 'round'), 1)) AS _k{depth}");
            let unknown =
                format!("EXISTS (SELECT 1 FROM {keys} WHERE TRIM(_k{depth}, '\"') NOT IN ({}))", names.join(", "));
            let inner = fields.iter().map(|(name, to)| misfit(&member(json, name), to, depth + 1));
            [format!("NOT {}", starts("{")), unknown].into_iter().chain(inner).collect::<Vec<_>>().join(" OR ")
        }
        Form::Scalar(to) if to.family == Family::Json => "FALSE".to_owned(),
        Form::Scalar(to) => {
            let value = format!("JSON_VALUE({json}, '$')");
            let lossy = conversion::misfit(&BigQuerySpelling, &value, &text(), &to);
            lossy.into_iter().fold(format!("{value} IS NULL"), |null, lossy| format!("{null} OR {lossy}"))
        }
    };
    // Text that is not JSON at all gives NULL for each of its parts.
    let broken = if depth == 0 { format!("JSON_QUERY({json}, '$') IS NULL OR ") } else { String::new() };
    format!("(NOT {} AND ({broken}{lost}))", is_null(json))
}
