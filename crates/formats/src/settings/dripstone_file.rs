//! `dripstone.yaml`.

use std::collections::BTreeMap;
use std::path::Path;

use dripstone_model::{Diagnostic, Dialect, Location, SourceFile};
use jiff::SignedDuration;

use super::{Layer, parse_duration};
use crate::fields::{Fields, find_key};
use crate::local_rows::LocalRows;
use crate::source;

const PATH: &str = "dripstone.yaml";

/// A target's name or spelling as the file gives it, with its variables not yet expanded.
#[derive(Clone)]
pub struct Spelling {
    pub text: String,
    pub at: Location,
}

#[derive(Clone, Default)]
pub struct Environment {
    pub target: Option<Spelling>,
    pub layer: Layer,
    pub sources: BTreeMap<String, LocalRows>,
}

#[derive(Default)]
pub struct DripstoneFile {
    pub base: Environment,
    pub environments: BTreeMap<String, Environment>,
    pub targets: BTreeMap<String, Spelling>,
    pub dialect: Option<Dialect>,
    pub time_zone: Option<String>,
    pub jobs: Option<usize>,
    pub auto: bool,
    pub track_with_triggers: Vec<String>,
    pub keep_for: Option<SignedDuration>,
    pub lock_timeout: Option<SignedDuration>,
}

impl DripstoneFile {
    pub fn load(folder: &Path, errors: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let Some(file) = source::read_if_present(folder, PATH)? else {
            return Ok(Self::default());
        };
        let shown = SourceFile::new(PATH, file.text.lines().map(|line| mask(line) + "\n").collect::<String>());
        let mut found = Vec::new();
        let settings = match source::parse_yaml(&file.text, &shown) {
            Ok(value) => Fields::read(value, &Location::new(&shown, 1), &mut found, Self::read),
            Err(error) => {
                found.push(error);
                Self::default()
            }
        };
        // A URL in the wrong place is taken for a key, and messages quote keys.
        errors.extend(found.into_iter().map(|error| Diagnostic { message: mask_url(&error.message), ..error }));
        Ok(settings)
    }

    fn read(fields: &mut Fields) -> Self {
        let start = fields.locate("targets");
        let targets = fields.text_map("targets").into_iter();
        Self {
            targets: targets
                .map(|(name, text)| (name.clone(), Spelling { text, at: find_key(&start, &name) }))
                .collect(),
            base: environment(fields),
            environments: fields.named("environments", environment),
            dialect: fields.parsed("dialect", dialect),
            time_zone: fields.parsed("time_zone", time_zone),
            jobs: fields.number("jobs", 1, 1024).map(|jobs| jobs as usize),
            auto: fields.parsed("incremental", is_auto).unwrap_or(false),
            track_with_triggers: fields.texts("track_with_triggers").unwrap_or_default(),
            keep_for: fields.parsed("keep_for", parse_duration),
            lock_timeout: fields.parsed("lock_timeout", parse_duration),
        }
    }
}

fn environment(fields: &mut Fields) -> Environment {
    Environment {
        target: fields.text("target").map(|text| Spelling { text, at: fields.locate("target") }),
        sources: LocalRows::read_all(fields),
        layer: Layer {
            database: fields.text("database"),
            schema: fields.text("schema"),
            assertion_schema: fields.text("assertion_schema"),
            database_suffix: fields.text("database_suffix"),
            schema_suffix: fields.text("schema_suffix"),
            table_prefix: fields.text("table_prefix"),
            vars: fields.text_map("vars"),
            ..Layer::default()
        },
    }
}

fn is_auto(value: &str) -> Result<bool, Diagnostic> {
    match value.trim().to_lowercase().as_str() {
        "auto" => Ok(true),
        "false" => Ok(false),
        _ => Err(Diagnostic::new("`incremental` must be auto or false")
            .hint("a strategy is chosen in each model's own file")),
    }
}

fn dialect(name: &str) -> Result<Dialect, Diagnostic> {
    let names = ["duckdb", "postgres", "bigquery", "trino"];
    serde_json::from_value(name.to_lowercase().into())
        .map_err(|_| Diagnostic::new(format!("`{name}` is not one of {}", names.join(", "))).suggest(name, names))
}

pub fn time_zone(name: &str) -> Result<String, Diagnostic> {
    let zone = jiff::tz::TimeZone::get(name).ok();
    zone.and_then(|zone| zone.iana_name().map(str::to_owned)).ok_or_else(|| {
        let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        Diagnostic::new(format!("`{name}` is not an IANA time zone, such as Europe/Paris"))
            .suggest(name, known.iter().map(String::as_str))
    })
}

/// Keeps only the key of a line that may hold a secret.
fn mask(line: &str) -> String {
    let lower = line.to_lowercase();
    if !["://", "@", "pass", "pwd", "secret", "token"].iter().any(|sign| lower.contains(sign)) {
        return line.to_owned();
    }
    let is_plain = |key: &&str| key.chars().all(|c| c.is_alphanumeric() || " \t_-".contains(c));
    line.split_once(": ").map(|(key, _)| key).filter(is_plain).map_or("…".to_owned(), |key| format!("{key}: …"))
}

fn mask_url(message: &str) -> String {
    message.split_once("://").map_or_else(|| message.to_owned(), |(before, _)| format!("{before}://…`"))
}
