//! Trino's replies.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, ErrorKind};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    pub id: String,
    pub next_uri: Option<String>,
    pub columns: Option<Vec<Field>>,
    /// Unparsed, since a number must keep every digit.
    pub data: Option<Vec<Vec<Box<RawValue>>>>,
    pub update_type: Option<String>,
    pub update_count: Option<u64>,
    pub error: Option<QueryError>,
}

#[derive(Deserialize)]
pub(super) struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct QueryError {
    message: Option<String>,
    error_name: String,
    error_type: String,
    error_location: Option<Location>,
    failure_info: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    line_number: usize,
    column_number: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    #[serde(rename = "type")]
    class: String,
    cause: Option<Box<Cause>>,
}

impl QueryError {
    fn is_caused_by(&self, class: &str) -> bool {
        std::iter::successors(self.failure_info.as_ref(), |it| it.cause.as_deref()).any(|it| it.class.ends_with(class))
    }

    /// `Conflict` is for a statement that is known to have changed nothing, and may succeed if it is sent again.
    fn kind(&self) -> ErrorKind {
        let lost_race = ["iceberg.exceptions.ValidationException", "CommitFailedException"];
        match self.error_name.as_str() {
            _ if self.is_caused_by("CommitStateUnknownException") => ErrorKind::Unsettled,
            "SERVER_STARTING_UP" | "QUERY_QUEUE_FULL" | "TRANSACTION_CONFLICT" => ErrorKind::Conflict,
            "ICEBERG_COMMIT_ERROR" if lost_race.iter().any(|class| self.is_caused_by(class)) => ErrorKind::Conflict,
            _ if self.is_caused_by("CommitFailedException") => ErrorKind::Conflict,
            "PERMISSION_DENIED" => ErrorKind::Permission,
            "INVALID_CAST_ARGUMENT"
            | "NUMERIC_VALUE_OUT_OF_RANGE"
            | "DIVISION_BY_ZERO"
            | "INVALID_FUNCTION_ARGUMENT"
            | "CONSTRAINT_VIOLATION"
            | "GENERIC_USER_ERROR" => ErrorKind::Data,
            "USER_CANCELED" | "ADMINISTRATIVELY_KILLED" | "ABANDONED_QUERY" | "CATALOG_NOT_FOUND" => ErrorKind::Other,
            _ if self.error_type == "USER_ERROR" => ErrorKind::Statement,
            _ => ErrorKind::Other,
        }
    }

    pub(super) fn in_statement(&self, sql: &str) -> Error {
        let message = self.message.as_deref().unwrap_or(&self.error_name);
        // The place is shown in the user's own file instead.
        let unplaced = message.strip_prefix("line ").and_then(|rest| rest.split_once(": ")).map(|(_, rest)| rest);
        let position = self.error_location.as_ref().map(|at| {
            let start: usize = sql.split_inclusive('\n').take(at.line_number.saturating_sub(1)).map(str::len).sum();
            start + sql[start..].chars().take(at.column_number.saturating_sub(1)).map(char::len_utf8).sum::<usize>()
        });
        Error { position, ..Error::new(self.kind(), unplaced.filter(|_| position.is_some()).unwrap_or(message)) }
    }
}
