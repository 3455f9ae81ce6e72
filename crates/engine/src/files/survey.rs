//! Chooses how each field is read: by the first of a list of readings that no value in the files rules out.

use dripstone_model::Diagnostic;

use super::look::Look;
use super::notation::{self, DECIMAL_COMMA, Notation, VALUE, matches};
use super::{Cells, Content, Origin, ReadOptions, Result, SQL, cell, column_named, csv, join};
use crate::conversion::{convert, ends_in_zone, misfit};
use crate::duckdb::DuckDbSpelling;
use crate::{Column, Family, Spelling};

const SAMPLE_ROWS: usize = 2048;
const DECIMAL_DIGITS: u16 = 38;

/// A notation, and a type to which it is converted.
#[derive(Clone, PartialEq)]
struct Reading {
    ruled_out_by: String,
    output: Output,
}

#[derive(Clone, PartialEq)]
enum Output {
    Expression(String),
    /// A decimal with as many places as the longest of these plain numbers.
    Decimal(String),
    Doubtful(String),
}

/// For a destination that exists: text, which the caller converts.
fn as_text(notation: &Notation) -> Reading {
    let output = notation.doubtful.clone().map_or_else(|| Output::Expression(notation.plain.clone()), Output::Doubtful);
    Reading { ruled_out_by: notation.ruled_out_by.clone(), output }
}

/// For a new table: the types that a notation's values may have, the narrowest first.
fn typed(notation: &Notation, families: &[Family]) -> Vec<Reading> {
    let Notation { ruled_out_by, plain, doubtful } = notation;
    let or_doubt = |output| doubtful.clone().map_or(output, Output::Doubtful);
    let reading = |family: &Family| {
        let (from, to) = (DuckDbSpelling.type_of(Family::Text(None))?, DuckDbSpelling.type_of(*family)?);
        let lossy = misfit(&DuckDbSpelling, "plain", &from, &to)?;
        let like = |pattern: &str| matches("plain", pattern);
        // A conversion keeps these values, but not what their form says about them.
        let unlike = match family {
            Family::Boolean => format!("NOT {}", like(r"(?i)^\s*(true|false)\s*$")),
            Family::Integer { .. } => like(r"[+.eE]"),
            Family::Float { .. } => {
                let rounded = format!(
                    "{} AND CAST(TRY_CAST(plain AS DOUBLE) AS VARCHAR) <> trim(plain)",
                    like(r"^[^eE1-9]*[1-9](\.?\d){15}")
                );
                format!("{} OR {rounded}", like(r"^\s*\+\d*\s*$|^\s*\d+[eE]\d|[eE][+-]?([3-9]\d\d|\d{4})"))
            }
            Family::Decimal(_) => {
                let unlike = format!("NOT {}", like(r"^\s*-?(0|[1-9]\d*)(\.\d+)?\s*$"));
                let ruled_out_by = format!("({ruled_out_by}) OR {}", bind(&unlike, plain));
                return Some(Reading { ruled_out_by, output: or_doubt(Output::Decimal(plain.clone())) });
            }
            Family::Date => format!("NOT {}", like(r"^\s*\d{4}[-/]\d\d?[-/]\d\d?\s*$")),
            Family::Timestamp { zoned: false, .. } => like(&format!("{}|inf", ends_in_zone())),
            _ => like("inf"),
        };
        let converted = convert(&DuckDbSpelling, plain, &from, &to);
        let unfit = bind(&format!("CASE WHEN {unlike} THEN true ELSE {lossy} END"), plain);
        Some(Reading {
            ruled_out_by: format!("({ruled_out_by}) OR {unfit}"),
            output: or_doubt(Output::Expression(converted)),
        })
    };
    families.iter().filter_map(reading).collect()
}

/// A `condition` on `plain`, with the expression for that written and computed only once.
fn bind(condition: &str, plain: &str) -> String {
    format!("list_transform([{plain}], lambda plain: {condition})[1]")
}

fn readings(
    content: Content,
    destination: Option<Option<Family>>,
    numbers: &[Notation],
    dates: &[Notation],
) -> Vec<Reading> {
    const NUMBERS: [Family; 3] =
        [Family::Integer { bits: 64, signed: true }, Family::Float { bits: 64 }, Family::Decimal(None)];
    const TIMES: [Family; 3] =
        [Family::Date, Family::Timestamp { digits: 6, zoned: false }, Family::Timestamp { digits: 6, zoned: true }];
    let all =
        |notations: &[Notation], families| notations.iter().flat_map(|it| typed(it, families)).collect::<Vec<_>>();
    let plain = [notation::unless("false", VALUE)];
    let booleans = all(&plain, &[Family::Boolean]);
    match (content, destination) {
        (Content::Untyped | Content::Strings, Some(Some(family))) if family.is_number() => {
            numbers.iter().map(as_text).collect()
        }
        (_, Some(Some(family))) if family.is_time() && content != Content::Nested => {
            dates.iter().map(as_text).collect()
        }
        (_, Some(_)) | (Content::Mixed | Content::Nested, None) => Vec::new(),
        (Content::Untyped, None) => [booleans, all(numbers, &NUMBERS), all(dates, &TIMES)].concat(),
        (Content::Strings, None) => all(dates, &TIMES),
        (Content::Numbers, None) => all(&plain, &NUMBERS),
        (Content::Booleans, None) => booleans,
    }
}

/// Spaces alone are no number or date.
fn filled(field: usize) -> String {
    format!("CASE WHEN {0} >= '!' OR {1} THEN {0} END", cell(field), matches(&cell(field), r"\S"))
}

/// The expression over `cells` that gives each field.
pub(super) fn outputs(
    look: &mut Look,
    cells: &Cells,
    options: &ReadOptions,
    destination: Option<&[Column]>,
) -> Result<Vec<String>> {
    if let Some(format) = &options.date_format {
        let valid = look.rows(&format!("SELECT try_strptime('', {})", SQL.literal(format)));
        if valid.is_err() || !format.contains(['%']) || !format.contains(['y', 'Y']) {
            return Err(Diagnostic::new(format!("--date-format `{format}` is not a format like '%d/%m/%Y'")));
        }
    }
    let family_in = |columns, field: usize| Some(column_named(columns, &cells.fields[field].name)?.data_type.family);
    let is_named = |field: usize| options.text_columns.iter().any(|it| super::same_name(it, &cells.fields[field].name));
    let family = |field| {
        if is_named(field) { Some(Some(Family::Text(None))) } else { destination.map(|it| family_in(it, field)) }
    };
    let families: Vec<_> = (0..cells.fields.len()).map(family).collect();
    let is_text = |field: &usize| {
        matches!(
            (families[*field], cells.fields[*field].content),
            (Some(None | Some(Family::Text(_))), _) | (Some(_), Content::Nested)
        )
    };

    let mut survey = Survey { look, cells };
    survey.sample((0..cells.fields.len()).filter(|field| !is_text(field)))?;
    // `1.234` is a plain number, except beside `2,5`, between semicolons, or where only whole numbers belong.
    let (comma, number) = (matches("value", DECIMAL_COMMA), matches("value", r"^[\s\d.,+-]*$"));
    let commas = format!("SELECT 1 FROM sample GROUP BY field HAVING bool_or({comma}) AND bool_and({number})");
    let is_local = survey.look.value(&commas)?.is_some()
        || matches!(&cells.origin, Origin::Csv(sheets) if sheets.iter().any(|sheet| sheet.header.delimiter == ";"));
    let dates = notation::dates(options.date_format.as_deref());
    let candidates = cells.fields.iter().zip(&families).map(|(field, family)| {
        let is_whole = matches!(family, Some(Some(Family::Integer { .. } | Family::Decimal(Some((_, 0))))));
        Ok(readings(field.content, *family, &notation::numbers(options, is_local || is_whole)?, &dates))
    });
    let chosen = survey.choose(candidates.collect::<Result<_>>()?, destination.is_none())?;

    let output = |(field, reading): (usize, Option<Reading>)| match reading.map(|reading| reading.output) {
        Some(Output::Expression(expression)) => Ok(expression.replace(VALUE, &filled(field))),
        Some(Output::Decimal(plain)) => survey.decimal(field, &plain.replace(VALUE, &filled(field))),
        Some(Output::Doubtful(condition)) => survey.doubt(field, &condition)?.map_or(Ok(cell(field)), Err),
        _ if destination.is_none() && cells.fields[field].content == Content::Nested => {
            Ok(format!("CAST({} AS JSON)", cell(field)))
        }
        _ if destination.is_none() || is_text(&field) => Ok(cell(field)),
        _ => Ok(filled(field)),
    };
    chosen.into_iter().enumerate().map(output).collect()
}

struct Survey<'a> {
    look: &'a mut Look,
    cells: &'a Cells,
}

impl Survey<'_> {
    /// Computes `aggregates` of `fields` over all rows.
    fn over_filled(&mut self, fields: &[usize], aggregates: &str) -> Result<Vec<Option<String>>> {
        let values = join(fields.iter().map(|field| format!("{} AS {}", filled(*field), cell(*field))), ", ");
        let found = self.look.rows(&format!("SELECT {aggregates} FROM (SELECT {values} FROM ({}))", self.cells.query));
        let found = found.map_err(|error| match &self.cells.origin {
            Origin::Csv(sheets) => csv::fault_behind(self.look, sheets, &error).unwrap_or(error),
            Origin::Json(_) => error,
        });
        Ok(found?.concat())
    }

    /// Fills the table `sample` with the first rows' values.
    fn sample(&mut self, fields: impl Iterator<Item = usize>) -> Result<()> {
        self.look.rows("CREATE TABLE sample (field INTEGER, value VARCHAR)")?;
        let pairs = join(fields.map(|field| format!("{{field: {field}, value: {}}}", filled(field))), ", ");
        if !pairs.is_empty() {
            self.look.rows(&format!(
                "INSERT INTO sample SELECT DISTINCT * FROM (SELECT unnest([{pairs}], recursive := true) \
                 FROM (FROM ({}) LIMIT {SAMPLE_ROWS})) WHERE value IS NOT NULL",
                self.cells.query
            ))?;
        }
        Ok(())
    }

    /// Drops from the front of each field's list the readings that the sample rules out.
    fn narrow(&mut self, candidates: &mut [Vec<Reading>]) -> Result<()> {
        let mut unsettled: Vec<_> = (0..candidates.len()).collect();
        loop {
            unsettled.retain(|field| !candidates[*field].is_empty());
            // Asking about all fields at once saves planning the same long condition for each.
            let Some(&longest) = unsettled.iter().max_by_key(|field| candidates[**field].len()) else { return Ok(()) };
            let reading = candidates[longest][0].clone();
            let asked: Vec<_> = unsettled.extract_if(.., |field| candidates[*field][0] == reading).collect();
            let ruled_out = self.look.rows(&format!(
                "SELECT field FROM sample WHERE field IN ({}) GROUP BY field HAVING bool_or({})",
                join(asked.iter().map(usize::to_string), ", "),
                reading.ruled_out_by.replace(VALUE, "value")
            ))?;
            for field in ruled_out.iter().flatten().flatten().filter_map(|field| field.parse::<usize>().ok()) {
                candidates[field].remove(0);
                unsettled.push(field);
            }
        }
    }

    /// Tries what fits the sample on the whole files. A value that rules it out joins the sample for another round.
    fn choose(&mut self, mut candidates: Vec<Vec<Reading>>, types_wanted: bool) -> Result<Vec<Option<Reading>>> {
        let mut unproven: Vec<_> = (0..candidates.len()).collect();
        if types_wanted {
            // Nothing rules anything out for a field without values, which is safest as text.
            let sampled = self.look.rows("SELECT DISTINCT field FROM sample")?.concat();
            let unseen: Vec<_> = (0..candidates.len()).filter(|it| !sampled.contains(&Some(it.to_string()))).collect();
            let found = self.find(&unseen, |_| "true".to_owned())?;
            unseen.iter().filter(|field| !found.contains(field)).for_each(|field| candidates[*field].clear());
        }
        while !unproven.is_empty() {
            self.narrow(&mut candidates)?;
            unproven.retain(|field| candidates[*field].first().is_some_and(|it| it.ruled_out_by != "false"));
            unproven = self.find(&unproven, |field| candidates[field][0].ruled_out_by.clone())?;
        }
        Ok(candidates.into_iter().map(|readings| readings.into_iter().next()).collect())
    }

    /// The `fields` that have a value which meets their `condition`, in one pass. That value is added to the sample.
    fn find(&mut self, fields: &[usize], condition: impl Fn(usize) -> String) -> Result<Vec<usize>> {
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        let witness = |field: &usize| {
            format!("min(CASE WHEN {} THEN {} END)", condition(*field).replace(VALUE, &cell(*field)), cell(*field))
        };
        let mut found = Vec::new();
        let witnesses = self.over_filled(fields, &join(fields.iter().map(witness), ", "))?;
        for (field, value) in fields.iter().zip(witnesses) {
            if let Some(value) = value {
                self.look.rows(&format!("INSERT INTO sample VALUES ({field}, {})", SQL.literal(&value)))?;
                found.push(*field);
            }
        }
        Ok(found)
    }

    fn decimal(&mut self, field: usize, plain: &str) -> Result<String> {
        let longest = |part: u8| format!("max(length(split_part(trim({plain}, ' -'), '.', {part})))");
        let digits = self.over_filled(&[field], &format!("{}, {}", longest(1), longest(2)))?;
        let [whole, scale] =
            [0, 1].map(|at| digits[at].as_ref().and_then(|it| it.parse().ok()).unwrap_or(DECIMAL_DIGITS));
        if whole.saturating_add(scale) > DECIMAL_DIGITS {
            return Ok(cell(field));
        }
        Ok(format!("CAST({plain} AS DECIMAL({DECIMAL_DIGITS}, {scale}))"))
    }

    fn doubt(&mut self, field: usize, condition: &str) -> Result<Option<Diagnostic>> {
        let (name, rows) = (&self.cells.fields[field].name, &self.cells.query);
        let first =
            format!("SELECT {} FROM ({rows}) WHERE {} LIMIT 1", cell(field), condition.replace(VALUE, &cell(field)));
        let Some(value) = self.look.value(&first)? else { return Ok(None) };
        let mut doubt = Diagnostic::new(format!("`{value}` in column `{name}` can be read in more than one way"));
        doubt.hints.extend(notation::advice(&value));
        Ok(Some(doubt.at(self.cells.locate(self.look, field, &value))))
    }
}
