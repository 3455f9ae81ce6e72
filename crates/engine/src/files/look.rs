//! A private DuckDB in which files are looked at before the real read.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use dripstone_model::{Diagnostic, Location, SourceFile};

use super::{Result, SQL, join};
use crate::duckdb::{DuckDb, DuckDbSession};
use crate::{Error, Row, Session};

pub(super) struct Look(DuckDbSession);

pub(super) fn with<T>(
    time_zone: &str,
    cancelled: &(dyn Fn() -> bool + Sync),
    work: impl FnOnce(&mut Look) -> Result<T>,
) -> Result<T> {
    let mut look = Look(DuckDb::in_memory(time_zone)?.session()?);
    let interrupt = look.0.interrupter();
    let result = std::thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                if cancelled() {
                    interrupt();
                }
            }
        });
        work(&mut look)
    });
    if cancelled() { Err(Error::cancelled().into()) } else { result }
}

impl Look {
    pub(super) fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.0.query(sql)?)
    }

    pub(super) fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.rows(sql)?.into_iter().flatten().next().flatten())
    }

    /// The first line for which `condition` holds of `number` and `line`.
    pub(super) fn find_line(&mut self, file: &File, condition: &str) -> Option<Location> {
        let found = self.rows(&format!("FROM ({}) WHERE {condition} LIMIT 1", file.lines())).ok()?.pop()?;
        Some(file.place(found[0].as_ref()?.parse().ok()?, found[1].as_deref().unwrap_or_default()))
    }
}

#[derive(Debug, Clone)]
pub(super) struct File {
    pub path: PathBuf,
    /// As the user would type it.
    pub shown: String,
    pub compression: &'static str,
    pub encoding: &'static str,
}

impl File {
    /// The path as DuckDB's readers take it, for which every path is a pattern.
    pub(super) fn literal(&self) -> String {
        SQL.literal(&escape_glob(&self.path))
    }

    /// The arguments of `read_csv` that turn the file into text.
    pub(super) fn decoding(&self) -> String {
        format!("compression = '{}', encoding = '{}', comment = ''", self.compression, self.encoding)
    }

    /// A query of each line's `number` and its text, `line`, which is NULL if it is empty.
    pub(super) fn lines(&self) -> String {
        format!(
            "SELECT row_number() OVER () AS number, line FROM read_csv({}, {}, columns = {{line: 'VARCHAR'}}, \
             auto_detect = false, header = false, delim = chr(1), quote = '', escape = '', strict_mode = false, \
             hive_partitioning = false)",
            self.literal(),
            self.decoding()
        )
    }

    pub(super) fn place(&self, line: usize, text: &str) -> Location {
        Location::new(&SourceFile::new(&self.shown, "\n".repeat(line.saturating_sub(1)) + text), line)
    }

    /// DuckDB's own words, without its advice on options that only SQL can set.
    pub(super) fn unreadable(&self, error: &Diagnostic) -> Diagnostic {
        let cause = error.message.lines().next().unwrap_or_default();
        let cause = cause.replace(&*self.path.to_string_lossy(), &self.shown);
        Diagnostic::new(format!("cannot read `{}`: {}", self.shown, cause.trim()))
    }
}

pub(super) fn path_list<'a>(files: impl IntoIterator<Item = &'a File>) -> String {
    format!("[{}]", join(files.into_iter().map(File::literal), ", "))
}

pub(super) fn escape_glob(path: &Path) -> String {
    path.to_string_lossy().replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

/// DuckDB's name for an encoding that it reads without an extension.
pub(super) fn encoding(given: Option<&str>) -> Result<&'static str> {
    let given = given.unwrap_or("utf-8");
    match given.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" => Ok("utf-8"),
        "utf16" | "utf16le" => Ok("utf-16"),
        "latin1" | "iso88591" => Ok("latin-1"),
        _ => Err(Diagnostic::new(format!("--encoding is `utf-8`, `utf-16` or `latin-1`, not `{given}`"))
            .hint("save a file in any other encoding as UTF-8")),
    }
}

/// The number that follows `label` in one of DuckDB's messages.
pub(super) fn number_after(message: &str, label: &str) -> Option<usize> {
    message.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
