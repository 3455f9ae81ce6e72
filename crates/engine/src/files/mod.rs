//! Turns a CSV, Parquet or JSON file or glob into one query for the embedded DuckDB.

mod csv;
mod header;
mod json;
mod look;
mod notation;
mod survey;
mod zstd;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use dripstone_model::{Diagnostic, Dialect, Location};

use self::look::{File, Look, escape_glob};
use crate::Column;

const SQL: Dialect = Dialect::DuckDb;

type Result<T> = std::result::Result<T, Diagnostic>;

/// What the user says about the files, each under the flag of the same name.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    pub delimiter: Option<String>,
    pub skip: Option<u32>,
    pub encoding: Option<String>,
    pub date_format: Option<String>,
    pub decimal_separator: Option<String>,
    pub thousands_separator: Option<String>,
    pub null: Vec<String>,
    /// Columns that are read as they are written, even for a new table. No flag sets it.
    pub text_columns: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Format {
    Csv { usual_delimiter: &'static str },
    Json,
    Parquet,
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Files {
    source: String,
    /// Stands in for `source`, whose ending they share.
    listed: Vec<String>,
    base: PathBuf,
    format: Format,
    compression: &'static str,
    options: ReadOptions,
    /// Left by `query`, so that an error can be traced back to its line.
    last_read: Arc<Mutex<Option<Read>>>,
}

#[derive(Debug)]
struct Read {
    cells: Cells,
    /// The expression that gives each field in the query.
    outputs: Vec<String>,
    time_zone: String,
}

/// The files' values as they are written.
#[derive(Debug)]
struct Cells {
    /// Has one text column for each field, named by [`cell`].
    query: String,
    fields: Vec<Field>,
    origin: Origin,
}

#[derive(Debug)]
struct Field {
    name: String,
    content: Content,
}

/// What the format itself says about a field's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Content {
    Untyped,
    Strings,
    Numbers,
    Booleans,
    Nested,
    Mixed,
}

#[derive(Debug)]
enum Origin {
    Csv(Vec<csv::Sheet>),
    Json(Vec<File>),
}

fn cell(field: usize) -> String {
    format!("c{field}")
}

fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

fn column_named<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let exact = columns.iter().find(|column| column.name == name);
    exact.or_else(|| columns.iter().find(|column| same_name(&column.name, name)))
}

impl Cells {
    /// The place of a value of `field` that is written as `value`.
    fn locate(&self, look: &mut Look, field: usize, value: &str) -> Option<Location> {
        match &self.origin {
            Origin::Csv(sheets) => sheets.iter().find_map(|sheet| sheet.locate(look, &self.fields[field].name, value)),
            Origin::Json(files) => {
                files.iter().find_map(|file| json::locate(look, file, &self.fields[field].name, value))
            }
        }
    }
}

impl Files {
    /// `None` for a table's name or a query. A relative path starts at `base`.
    pub fn recognize(source: &str, base: &Path, options: ReadOptions) -> Option<Files> {
        let lower = source.to_lowercase();
        let (name, compression) = match lower.rsplit_once('.')? {
            (name, "gz") => (name, "gzip"),
            (name, "zst") => (name, "zstd"),
            _ => (lower.as_str(), "none"),
        };
        let format = match name.rsplit('.').next().filter(|_| name.contains('.')).unwrap_or_default() {
            "csv" | "txt" => Format::Csv { usual_delimiter: "," },
            "tsv" => Format::Csv { usual_delimiter: "\t" },
            "json" | "jsonl" | "ndjson" => Format::Json,
            "parquet" => Format::Parquet,
            _ if base.join(source).is_file() => Format::Unknown,
            _ => return None,
        };
        let starts_a_query = matches!(lower.split_whitespace().next(), Some("select" | "with" | "from"));
        if starts_a_query && !base.join(source).exists() {
            return None;
        }
        Some(Files {
            source: source.into(),
            listed: Vec::new(),
            base: base.into(),
            format,
            compression,
            options,
            last_read: Arc::default(),
        })
    }

    /// Exactly these files, read as the first one's ending says.
    pub fn listed(paths: &[String], base: &Path, options: ReadOptions) -> Option<Files> {
        Some(Files { listed: paths.to_vec(), ..Self::recognize(paths.first()?, base, options)? })
    }

    /// For an existing destination, CSV and JSON values come as text, with plain numbers and year-first dates.
    /// For a missing one they come in types that lose nothing in any row, and `keys` help to find the header.
    pub fn query(
        &self,
        destination: Option<&[Column]>,
        keys: &[String],
        time_zone: &str,
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<String> {
        self.refuse_idle_options()?;
        look::with(time_zone, cancelled, |look| {
            let files = self.list(look)?;
            let is_cut_off =
                |file: &&File| file.compression == "zstd" && matches!(zstd::is_whole(&file.path), Ok(false));
            if let Some(file) = files.iter().find(is_cut_off) {
                return Err(Diagnostic::new(format!("`{}` is cut off, or is not Zstandard", file.shown)));
            }
            let cells = match self.format {
                Format::Csv { usual_delimiter } => {
                    let columns = destination.into_iter().flatten().map(|column| &column.name);
                    let names: Vec<_> = if destination.is_some() { columns.collect() } else { keys.iter().collect() };
                    csv::cells(look, files, usual_delimiter, &self.options, &names)?
                }
                Format::Unknown => return Err(self.unknown_ending()),
                Format::Json => json::cells(look, files, &self.options, destination)?,
                Format::Parquet => {
                    // Without `union_by_name`, every file's values would be rounded to the first file's types.
                    let paths = look::path_list(&files);
                    return Ok(format!(
                        "SELECT * FROM read_parquet({paths}, union_by_name = true, hive_partitioning = false)"
                    ));
                }
            };
            let outputs = survey::outputs(look, &cells, &self.options, destination)?;
            let named = |(output, field): (&String, &Field)| format!("{output} AS {}", SQL.identifier(&field.name));
            let list = join(outputs.iter().zip(&cells.fields).map(named), ", ");
            let query = format!("SELECT {list} FROM ({})", cells.query);
            let read = Read { cells, outputs, time_zone: time_zone.into() };
            *self.last_read.lock().unwrap_or_else(PoisonError::into_inner) = Some(read);
            Ok(query)
        })
    }

    /// Adds the file, the line and the option that would help to an error about a `value` that the query gave.
    pub fn explain(&self, column: &str, value: &str, error: Diagnostic) -> Diagnostic {
        let location = self.trace(|look, read| {
            let field = read.cells.fields.iter().position(|field| same_name(&field.name, column))?;
            let (output, rows) = (&read.outputs[field], &read.cells.query);
            let (given, value) = (format!("CAST({output} AS VARCHAR)"), SQL.literal(value));
            // An engine names either a whole array or one of its elements.
            let element = format!("list_contains(TRY_CAST({given} AS VARCHAR[]), {value})");
            let same =
                format!("{given} = {value} OR {given} ^@ '[' AND ({element} OR {} = {})", bare(&given), bare(&value));
            let written = format!("SELECT CAST({} AS VARCHAR) FROM ({rows}) WHERE {same} LIMIT 1", cell(field));
            let written = look.value(&written).ok()??;
            read.cells.locate(look, field, &written)
        });
        let mut error = error.at(location);
        error.hints.extend(notation::advice(value).filter(|_| self.format != Format::Parquet));
        error
    }

    /// Rewords an error of the query itself, if a malformed row further down than `query` looked is the cause.
    pub fn explain_failure(&self, error: Diagnostic) -> Diagnostic {
        let fault = self.trace(|look, read| match &read.cells.origin {
            Origin::Csv(sheets) => csv::fault_behind(look, sheets, &error),
            Origin::Json(_) => None,
        });
        fault.unwrap_or(error)
    }

    fn trace<T>(&self, search: impl FnOnce(&mut Look, &Read) -> Option<T>) -> Option<T> {
        let read = self.last_read.lock().unwrap_or_else(PoisonError::into_inner);
        let read = read.as_ref()?;
        look::with(&read.time_zone, &|| false, |look| Ok(search(look, read))).ok()?
    }

    fn unknown_ending(&self) -> Diagnostic {
        let is_workbook = [".xls", ".ods", ".numbers"].iter().any(|it| self.source.to_lowercase().contains(it));
        let what = if is_workbook { "a spreadsheet: save its sheet as CSV" } else { "of no known kind" };
        Diagnostic::new(format!("the file `{}` is {what}", self.source))
            .hint("files that end in .csv, .tsv, .txt, .json, .jsonl, .ndjson or .parquet can be read")
    }

    fn refuse_idle_options(&self) -> Result<()> {
        let options = &self.options;
        let (not_csv, parquet) =
            (matches!(self.format, Format::Json | Format::Parquet), self.format == Format::Parquet);
        let idle = [
            ("--delimiter", not_csv && options.delimiter.is_some()),
            ("--skip", not_csv && options.skip.is_some()),
            ("--encoding", not_csv && options.encoding.is_some()),
            ("--date-format", parquet && options.date_format.is_some()),
            ("--decimal-separator", parquet && options.decimal_separator.is_some()),
            ("--thousands-separator", parquet && options.thousands_separator.is_some()),
            ("--null", parquet && !options.null.is_empty()),
        ];
        match idle.iter().find(|(_, idle)| *idle) {
            Some((flag, _)) => Err(Diagnostic::new(format!("{flag} does not apply to a file like `{}`", self.source))),
            None => Ok(()),
        }
    }

    fn list(&self, look: &mut Look) -> Result<Vec<File>> {
        let encoding = look::encoding(self.options.encoding.as_deref())?;
        let file = |path: PathBuf, shown: String| File { path, shown, compression: self.compression, encoding };
        if !self.listed.is_empty() {
            return Ok(self.listed.iter().map(|path| file(self.base.join(path), path.clone())).collect());
        }
        let exact = self.base.join(&self.source);
        if exact.is_file() {
            return Ok(vec![file(exact, self.source.clone())]);
        }
        if exact.is_dir() {
            let pattern = format!("{}/*{}", self.source, &self.source[self.source.rfind('.').unwrap_or(0)..]);
            return Err(Diagnostic::new(format!("`{}` is a folder", self.source))
                .hint(format!("name its files with a pattern such as `{pattern}`")));
        }
        if !self.source.contains(['*', '?', '[']) {
            let beside = exact.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
            let beside: Vec<_> = beside.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
            let name = exact.file_name().unwrap_or_default().to_string_lossy();
            let missing = Diagnostic::new(format!("there is no file `{}`", self.source));
            return Err(missing.suggest(&name, beside.iter().map(String::as_str)));
        }
        let pattern = Path::new(&escape_glob(&self.base)).join(&self.source);
        let found = look.rows(&format!("FROM glob({}) ORDER BY 1", SQL.literal(&pattern.to_string_lossy())))?;
        if found.is_empty() {
            return Err(Diagnostic::new(format!("no file matches `{}`", self.source)));
        }
        let as_typed = |path: &Path| match path.strip_prefix(&self.base) {
            Ok(relative) if Path::new(&self.source).is_relative() => relative.display().to_string(),
            _ => path.display().to_string(),
        };
        Ok(found.iter().flatten().flatten().map(|path| file(path.into(), as_typed(Path::new(path)))).collect())
    }
}

fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(separator)
}

/// An array without the punctuation that JSON and each engine write differently.
fn bare(array: &str) -> String {
    format!(r#"translate({array}, '[]{{}}"''\ ', '')"#)
}

/// NULL where the text is one of the user's markers for a missing value.
fn unless_marked(text: &str, markers: &[String]) -> String {
    if markers.is_empty() {
        return text.to_owned();
    }
    let markers = join(markers.iter().map(|marker| SQL.literal(marker.trim())), ", ");
    format!("CASE WHEN trim({text}) NOT IN ({markers}) THEN {text} END")
}
