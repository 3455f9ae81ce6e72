//! Local files, as a relation for DuckDB.

use std::path::{Path, PathBuf};

use dripstone_model::{Diagnostic, Dialect};
use regex_lite::Regex;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::ascend::flows::regex;
use crate::ascend::options::{named_items, one_of, required};
use crate::fields::Fields;
use crate::source;

/// The hidden column that holds each row's file.
pub const SOURCE_COLUMN: &str = "_ascend_source";
const SQL: Dialect = Dialect::DuckDb;

#[derive(Clone, Copy, PartialEq)]
enum Parser {
    Csv,
    Json,
    Parquet,
}

const PARSERS: [(&str, Option<Parser>); 4] =
    [("auto", None), ("csv", Some(Parser::Csv)), ("json", Some(Parser::Json)), ("parquet", Some(Parser::Parquet))];

enum Filter {
    Glob(WildMatch),
    Regex(Regex),
}

pub struct Files {
    project: PathBuf,
    root: String,
    path: String,
    include: Vec<Filter>,
    exclude: Vec<Filter>,
    parser: Option<Parser>,
    /// Arguments of `read_csv`.
    csv: Vec<String>,
}

impl Files {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let (include, exclude) = (filters(fields, "include"), filters(fields, "exclude"));
        let (mut parser, mut csv) = (None, Vec::new());
        if let Some((name, given)) = fields.typed("parser", "the name of a format", |it| named_items(it)?.pop()) {
            parser = one_of(&name, &PARSERS).map_err(|error| fields.report("parser", error)).ok().flatten();
            csv = fields.within(&name, given, |it| if name == "csv" { csv_arguments(it) } else { Vec::new() });
        }
        let path = required(fields, "path")?;
        Some(Self { project: PathBuf::new(), root: String::new(), path, include, exclude, parser, csv })
    }

    pub fn under(self, project: PathBuf, root: String) -> Self {
        Self { project, root, ..self }
    }

    pub fn fingerprint(&self) -> Value {
        let spell = |filters: &[Filter]| -> Vec<String> {
            let spell = |filter: &Filter| match filter {
                Filter::Glob(glob) => glob.to_string(),
                Filter::Regex(regex) => regex.to_string(),
            };
            filters.iter().map(spell).collect()
        };
        json!([self.root, self.path, spell(&self.include), spell(&self.exclude), self.csv])
    }

    /// What follows `FROM`, for the files that are there now.
    pub fn relation(&self) -> Result<String, Diagnostic> {
        let root = self.project.join(&self.root);
        let files = self.list(&root);
        let mut parsers = files.iter().map(|file| self.parser.map_or_else(|| parser_for(file), Ok));
        let parser = parsers.next().ok_or_else(|| {
            let place = Path::new(&self.root).join(self.path.trim_start_matches('/'));
            Diagnostic::new(format!("no file matches `{}`", place.display()))
                .hint("`path` starts at the connection's `root`; `include` narrows it")
        })??;
        for other in parsers {
            if other? != parser {
                return Err(Diagnostic::new("the files are of several formats").hint("choose some with `include`"));
            }
        }
        // DuckDB takes every path for a glob.
        let plain = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.to_string() };
        let literal =
            |file: &String| SQL.literal(&root.join(file).to_string_lossy().chars().map(plain).collect::<String>());
        let paths = files.iter().map(literal).collect::<Vec<_>>().join(", ");
        // Types guessed from a sample would round the values that come after it.
        let (function, own) = match parser {
            Parser::Csv if self.csv.is_empty() => ("read_csv", ", sample_size = -1, header = true".to_owned()),
            Parser::Csv => ("read_csv", format!(", sample_size = -1, {}", self.csv.join(", "))),
            Parser::Json => ("read_json", ", sample_size = -1".to_owned()),
            Parser::Parquet => ("read_parquet", String::new()),
        };
        Ok(format!(
            "{function}([{paths}], union_by_name = true, hive_partitioning = false, filename = '{SOURCE_COLUMN}'{own})"
        ))
    }

    /// `path` names a file, a folder, or else the start of the names wanted.
    fn list(&self, root: &Path) -> Vec<String> {
        let path = self.path.trim_start_matches('/').trim_start_matches("./");
        if root.join(path).is_file() {
            return vec![path.to_owned()];
        }
        let (folder, start) =
            if root.join(path).is_dir() { (path, "") } else { path.rsplit_once('/').unwrap_or(("", path)) };
        let is_wanted = |file: &String| {
            let matches = |filter: &Filter| {
                let name = file.rsplit('/').next().unwrap_or(file);
                [file.as_str(), &file[start.len()..], name].iter().any(|text| match filter {
                    Filter::Glob(glob) => glob.matches(text),
                    Filter::Regex(regex) => regex.is_match(text),
                })
            };
            file.starts_with(start)
                && (self.include.is_empty() || self.include.iter().any(matches))
                && !self.exclude.iter().any(matches)
        };
        let files = source::list(&root.join(folder), "", 64).into_iter().filter(is_wanted);
        files.map(|file| Path::new(folder).join(file).to_string_lossy().into_owned()).collect()
    }
}

fn parser_for(file: &str) -> Result<Parser, Diagnostic> {
    let lower = file.to_lowercase();
    match source::extension(lower.trim_end_matches(".gz").trim_end_matches(".zst")) {
        "csv" | "tsv" => Ok(Parser::Csv),
        "json" | "jsonl" | "ndjson" => Ok(Parser::Json),
        "parquet" => Ok(Parser::Parquet),
        _ => Err(Diagnostic::new(format!("the name `{file}` does not say what format the file has"))
            .hint("set `parser` to csv, json or parquet, or leave the file out with `include`")),
    }
}

fn filters(fields: &mut Fields, key: &'static str) -> Vec<Filter> {
    let read = |filter: &mut Fields| {
        let glob = filter.text("glob").map(|glob| glob.replace("**/", "*"));
        let globs = glob.into_iter().chain(filter.text("suffix").map(|suffix| format!("*{suffix}")));
        let globs: Vec<_> = globs.map(|glob| Filter::Glob(WildMatch::new(&glob))).collect();
        globs.into_iter().chain(filter.parsed("regex", regex).map(Filter::Regex))
    };
    fields.list(key, read).into_iter().flatten().collect()
}

fn csv_arguments(fields: &mut Fields) -> Vec<String> {
    let header = format!("header = {}", fields.flag("has_header").unwrap_or(true));
    let texts = [
        ("delimiter", "delim"),
        ("quote", "quote"),
        ("escape", "escape"),
        ("encoding", "encoding"),
        ("date_format", "dateformat"),
        ("timestamp_format", "timestampformat"),
    ];
    let argument = |(key, name)| Some(format!("{name} = {}", SQL.literal(&fields.text(key)?)));
    texts.into_iter().filter_map(argument).chain([header]).collect()
}
