//! Where tables are written.

use std::fmt;
use std::path::{Path, PathBuf};

use url::Url;

use crate::{Diagnostic, Dialect};

/// Neither `Display` nor `Debug` shows a secret.
#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    DuckDb(PathBuf),
    /// A connection URL, password and all.
    Postgres(String),
    BigQuery(Url),
    Trino(Url),
}

impl Target {
    /// Reads one of the documented spellings. A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Diagnostic> {
        let url = || Url::parse(text).map_err(|error| Diagnostic::new(format!("the target's URL is invalid: {error}")));
        let is_file =
            Path::new(text).extension().is_some_and(|ending| ["duckdb", "ddb", "db"].iter().any(|e| ending == *e));
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(text.to_owned())),
            Some(("bigquery", _)) => Ok(Self::BigQuery(url()?)),
            Some(("trino", _)) => Ok(Self::Trino(url()?)),
            None if is_file => Ok(Self::DuckDb(base.join(text))),
            other => {
                // Anything but a plain word may be a connection string with a password in it.
                let word = other.map_or(text, |(scheme, _)| scheme);
                let plain = word.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
                let message = if plain { format!("unknown target `{word}`") } else { "unknown target".to_owned() };
                Err(Diagnostic::new(message)
                    .hint("use a name from dripstone.yaml, PATH.duckdb, postgres://…, bigquery://PROJECT or trino://…"))
            }
        }
    }

    /// The schema in which the engine looks for a name that has none.
    pub fn current_schema(&self) -> Option<&str> {
        match self {
            Self::Trino(url) => url.path_segments()?.nth(1).filter(|schema| !schema.is_empty()),
            Self::BigQuery(url) => url.path_segments()?.next().filter(|dataset| !dataset.is_empty()),
            other => other.dialect().default_schema(),
        }
    }

    /// The Google Cloud project in which BigQuery looks for a name that has none.
    pub fn project(&self) -> Option<&str> {
        if let Self::BigQuery(url) = self { url.host_str() } else { None }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::DuckDb(_) => Dialect::DuckDb,
            Self::Postgres(_) => Dialect::Postgres,
            Self::BigQuery(_) => Dialect::BigQuery,
            Self::Trino(_) => Dialect::Trino,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = match self {
            Self::DuckDb(path) => return path.display().fmt(f),
            Self::Postgres(url) => url.as_str(),
            Self::BigQuery(url) | Self::Trino(url) => url.as_str(),
        };
        let (scheme, rest) = url.split_once("://").unwrap_or((url, ""));
        // A password may hold an unescaped `@` or `?`. Where the two cannot be told apart, show neither side.
        let place = match (rest.rfind('@'), rest.find('?')) {
            (Some(at), Some(query)) if query < at => "…",
            (at, query) => &rest[at.map_or(0, |at| at + 1)..query.unwrap_or(rest.len())],
        };
        write!(f, "{scheme}://{place}")
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
