//! Reads the rows under a CSV file's header as text, and places those that are malformed.

use dripstone_model::{Diagnostic, Location};

use super::header::{self, Header};
use super::look::{File, Look, number_after, path_list};
use super::{Cells, Content, Field, Origin, ReadOptions, Result, SQL, cell, join, same_name, unless_marked};

/// How many rows of each file are checked before the real read, which checks them all.
const CHECKED_ROWS: usize = 20_000;
const TOO_FEW: &str = "this row has fewer cells than the header";
const MALFORMED: &str = "a malformed row is in ";

/// One file, and how it is laid out.
#[derive(Debug)]
pub(super) struct Sheet {
    file: File,
    pub header: Header,
    /// The name and position of each column that is read.
    columns: Vec<(String, usize)>,
    /// Lets rows stop short if all that they lack is blank. It is slower, so only files that need it get it.
    padded: bool,
}

pub(super) fn cells(
    look: &mut Look,
    files: Vec<File>,
    usual_delimiter: &str,
    options: &ReadOptions,
    expected: &[&String],
) -> Result<Cells> {
    let mut sheets: Vec<Sheet> = Vec::new();
    for file in files {
        let header = header::find(look, &file, usual_delimiter, options, expected);
        let header = header.map_err(|error| reworded(look, &file, error))?;
        let mut sheet = Sheet { columns: columns(&header)?, file, header, padded: false };
        let head = format!("LIMIT {CHECKED_ROWS}");
        match sheet.check(look, &head) {
            Err(error) if error.message == TOO_FEW => {
                sheet.padded = true;
                sheet.check(look, &head)?;
            }
            checked => checked?,
        }
        if let Some(first) = sheets.first() {
            sheet.require_columns_of(first)?;
            first.require_columns_of(&sheet)?;
        }
        sheets.push(sheet);
    }
    let field = |(name, _): &(String, usize)| Field { name: name.clone(), content: Content::Untyped };
    let fields: Vec<_> = sheets[0].columns.iter().map(field).collect();
    let select = |sheet: &Sheet, paths: &str| sheet.select(paths, &fields, &options.null);
    let alike = sheets.chunk_by(|one, other| select(one, "") == select(other, ""));
    let selects = alike.map(|alike| select(&alike[0], &path_list(alike.iter().map(|sheet| &sheet.file))));
    Ok(Cells { query: join(selects, " UNION ALL "), fields, origin: Origin::Csv(sheets) })
}

/// A column without a name is kept if it holds something and a named one follows, as a data frame's index does.
fn columns(header: &Header) -> Result<Vec<(String, usize)>> {
    let last_named = header.names.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
    let mut columns: Vec<(String, usize)> = Vec::new();
    for (position, name) in header.names.iter().enumerate().take(last_named + 1) {
        let name = match name.as_str() {
            "" if header.in_use[position] => format!("column{position}"),
            "" => continue,
            name => name.to_owned(),
        };
        if columns.iter().any(|(earlier, _)| same_name(earlier, &name)) {
            let twice = Diagnostic::new(format!("the header names `{name}` twice")).hint("rename one of the columns");
            return Err(twice.at(header.location.clone()));
        }
        columns.push((name, position));
    }
    Ok(columns)
}

impl Sheet {
    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().find(|(own, _)| same_name(own, name)).map(|(_, position)| *position)
    }

    /// Filling a column that one file lacks with NULL would hide a misspelt header.
    fn require_columns_of(&self, other: &Sheet) -> Result<()> {
        let Some((name, _)) = other.columns.iter().find(|(name, _)| self.position(name).is_none()) else {
            return Ok(());
        };
        Err(Diagnostic::new(format!("this header lacks `{name}`, which `{}` has", other.file.shown))
            .at(self.header.location.clone())
            .hint("load files that have different columns one by one"))
    }

    fn reader(&self, paths: &str) -> String {
        // With a marker that no cell holds, only padding is NULL.
        let padding = if self.padded { ", null_padding = true, nullstr = chr(1), parallel = false" } else { "" };
        format!(
            "read_csv({paths}, {}, delim = {}, quote = '\"', escape = '\"', skip = {}, columns = {}, header = false, \
             auto_detect = false, allow_quoted_nulls = false, hive_partitioning = false{padding})",
            self.file.decoding(),
            SQL.literal(&self.header.delimiter),
            self.header.skip,
            header::text_columns(self.header.names.len()),
        )
    }

    fn text(&self, position: usize) -> String {
        let cell = format!("p{position}");
        if self.header.spaced && position > 0 { format!("regexp_replace({cell}, '^ ', '')") } else { cell }
    }

    fn all_cells(&self) -> impl Iterator<Item = String> {
        (0..self.header.names.len()).map(|position| format!("p{position}"))
    }

    /// The conditions under which a row that DuckDB accepts is malformed all the same, each with its cause.
    fn faults(&self) -> Vec<(String, &'static str)> {
        let mut faults = Vec::new();
        if let Some((_, last)) = self.columns.last().filter(|_| self.padded) {
            let short = format!("p{last} IS NULL AND {}", any_filled(self.all_cells()));
            faults.push((short, TOO_FEW));
        }
        let is_read = |position: usize| self.columns.iter().any(|(_, read)| *read == position);
        let unnamed: Vec<_> =
            self.all_cells().enumerate().filter(|(at, _)| !is_read(*at)).map(|(_, cell)| cell).collect();
        if !unnamed.is_empty() {
            faults.push((any_filled(unnamed), "this row has a value in a column that the header does not name"));
        }
        if self.columns.len() > 1 {
            let repeats =
                |(_, at): &(String, usize)| format!("{} = {}", self.text(*at), SQL.literal(&self.header.names[*at]));
            faults.push((join(self.columns.iter().map(repeats), " AND "), "this row repeats the header"));
        }
        faults
    }

    fn select(&self, paths: &str, fields: &[Field], null_markers: &[String]) -> String {
        let value = |(index, field): (usize, &Field)| {
            let text = format!("nullif({}, '')", self.text(self.position(&field.name).unwrap_or_default()));
            format!("{} AS {}", unless_marked(&text, null_markers), cell(index))
        };
        let values = join(fields.iter().enumerate().map(value), ", ");
        let mut wanted = any_filled(self.all_cells());
        let faulty = join(self.faults().into_iter().map(|(condition, _)| format!("({condition})")), " OR ");
        if !faulty.is_empty() {
            wanted = format!("CASE WHEN {faulty} THEN error('{MALFORMED}' || filename) ELSE {wanted} END");
        }
        format!("SELECT {values} FROM {} WHERE {wanted}", self.reader(paths))
    }

    fn check(&self, look: &mut Look, limit: &str) -> Result<()> {
        let faults = self.faults();
        // Counting every column has DuckDB check the encoding of each.
        let counts = faults.iter().map(|(condition, _)| format!("count(*) FILTER ({condition})"));
        let counts = join(counts.chain(["count(COLUMNS(*))".to_owned()]), ", ");
        let found = look.rows(&format!("SELECT {counts} FROM (FROM {} {limit})", self.reader(&self.file.literal())));
        let found = found.map_err(|error| reworded(look, &self.file, error)).map_err(|error| self.advised(error))?;
        match faults.iter().zip(&found[0]).find(|(_, count)| count.as_deref() != Some("0")) {
            Some(((condition, cause), _)) => {
                Err(self.advised(Diagnostic::new(*cause).at(self.find_row(look, condition))))
            }
            None => Ok(()),
        }
    }

    /// A row that does not match the header may be the header's fault.
    fn advised(&self, error: Diagnostic) -> Diagnostic {
        if !error.message.contains("the header") {
            return error;
        }
        let (line, delimiter) = (self.header.location.line, self.header.delimiter.replace('\t', "\\t"));
        error.hint(format!(
            "line {line} was read as the header, split at `{delimiter}`; --skip and --delimiter change that"
        ))
    }

    pub(super) fn locate(&self, look: &mut Look, name: &str, value: &str) -> Option<Location> {
        self.find_row(look, &format!("{} = {}", self.text(self.position(name)?), SQL.literal(value)))
    }

    /// The reader passes over empty lines and a cell may span several, so rows and lines are matched by counting
    /// the lines that are not empty.
    fn find_row(&self, look: &mut Look, condition: &str) -> Option<Location> {
        let text = format!("concat_ws(' ', {})", join(self.all_cells(), ", "));
        let own = if self.header.names.len() == 1 { "CAST(p0 IS NOT NULL AS INTEGER)" } else { "1" };
        let ordinal = look.value(&format!(
            "SELECT sum(lines) OVER (ROWS UNBOUNDED PRECEDING) - lines + 1 FROM \
             (SELECT *, {own} + len(regexp_extract_all({text}, '[\\r\\n]+')) AS lines FROM {}) QUALIFY {condition} LIMIT 1",
            self.reader(&self.file.literal())
        ));
        let (ordinal, header) = (ordinal.ok()??, self.header.last_line);
        look.find_line(
            &self.file,
            &format!("number > {header} AND line IS NOT NULL QUALIFY row_number() OVER () = {ordinal}"),
        )
    }
}

/// The first cell nearly always decides, so the others are seldom looked at.
fn any_filled(cells: impl IntoIterator<Item = String>) -> String {
    let cells: Vec<_> = cells.into_iter().collect();
    format!("CASE WHEN {} >= '!' THEN true ELSE regexp_matches(concat({}), '\\S') END", cells[0], cells.join(", "))
}

/// The malformed row that made a whole read fail with `error`, if one did.
pub(super) fn fault_behind(look: &mut Look, sheets: &[Sheet], error: &Diagnostic) -> Option<Diagnostic> {
    let blamed = |sheet: &&Sheet| error.message.contains(&*sheet.file.path.to_string_lossy());
    sheets.iter().filter(blamed).find_map(|sheet| sheet.check(look, "").err())
}

/// Puts an error of DuckDB's reader in the terms of Dripstone's options.
fn reworded(look: &mut Look, file: &File, error: Diagnostic) -> Diagnostic {
    let message = &error.message;
    if error.location.is_some() || message.starts_with("--") || message.contains("has no header") {
        return error;
    }
    let counts = number_after(message, "Expected Number of Columns: ").zip(number_after(message, " Found: "));
    let reworded = if message.contains("Invalid unicode") || message.contains(" encoded") {
        Diagnostic::new(format!("`{}` is not {} text", file.shown, file.encoding))
            .hint("name its encoding with --encoding latin-1 or --encoding utf-16, or save it as UTF-8")
    } else if let Some((expected, found)) = counts {
        Diagnostic::new(if found > expected { "this row has more cells than the header" } else { TOO_FEW })
    } else if message.contains("unterminated quote") {
        Diagnostic::new("a quoted cell in this row is not closed, or goes on after its closing quote")
            .hint("inside a quoted cell, a quote is written twice")
    } else if message.contains("invalid state") {
        Diagnostic::new(format!("`{}` mixes kinds of line ending, or has a stray quote", file.shown))
            .hint("save it with one kind of line ending")
    } else {
        file.unreadable(&error)
    };
    // DuckDB counts a row as one line, however many it spans.
    let location = number_after(message, "CSV Error on Line: ").map(|row| {
        let quoted =
            message.split_once("Original Line: ").map_or("", |(_, rest)| rest.trim_start_matches(['\r', '\n']));
        let text = quoted.lines().next().unwrap_or_default();
        let found = look.find_line(file, &format!("number >= {row} AND starts_with(line, {})", SQL.literal(text)));
        found.unwrap_or_else(|| file.place(row, text))
    });
    reworded.at(location)
}
