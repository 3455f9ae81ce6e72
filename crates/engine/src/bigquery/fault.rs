//! What BigQuery's errors mean.

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, ErrorKind, http};

/// The reasons for which BigQuery's documentation says to try again.
const TRANSIENT: [&str; 8] = [
    "backendError",
    "internalError",
    "rateLimitExceeded",
    "jobBackendError",
    "jobInternalError",
    "jobRateLimitExceeded",
    "tableUnavailable",
    UNREACHED,
];
const UNREACHED: &str = "unreached";

/// Why a request or a job failed.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Fault {
    /// 0 for a job's fault, and where no reply came.
    pub status: u16,
    pub reason: String,
    pub message: String,
    #[serde(skip)]
    hint: Option<String>,
}

impl Fault {
    pub(super) fn refused(status: u16, body: &[u8]) -> Self {
        let error = &serde_json::from_slice::<Value>(body).unwrap_or_default()["error"];
        let message = error["message"]
            .as_str()
            .map_or_else(|| format!("BigQuery answered with HTTP status {status}"), str::to_owned);
        Self {
            status,
            reason: error["errors"][0]["reason"].as_str().unwrap_or_default().to_owned(),
            message,
            hint: None,
        }
    }

    pub(super) fn unreached(origin: &str, error: &ureq::Error) -> Self {
        let reason = if http::is_transient(error) { UNREACHED } else { "" };
        Self {
            reason: reason.to_owned(),
            message: format!("cannot reach BigQuery at {origin}: {error}"),
            ..Self::default()
        }
    }

    pub(super) fn local(error: Error) -> Self {
        Self { message: error.message, hint: error.hint, ..Self::default() }
    }

    pub(super) fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502 | 503 | 504) || TRANSIENT.contains(&self.reason.as_str())
    }

    /// BigQuery itself failed, and does not say how far it had got.
    pub(super) fn is_internal(&self) -> bool {
        self.is_transient() && !self.reason.to_lowercase().contains("ratelimit")
    }

    pub(super) fn is_denied(&self) -> bool {
        self.reason == "accessDenied" || self.status == 401
    }

    /// What was to be created is there already, or is being created by another.
    pub(super) fn was_beaten(&self) -> bool {
        self.status == 409 || self.kind() == ErrorKind::Conflict
    }

    pub(super) fn session_is_gone(&self) -> bool {
        let message = self.message.to_lowercase();
        message.contains("invalid input session id")
            || message.contains("session") && ["has expired", "terminated"].iter().any(|it| message.contains(it))
    }

    pub(super) fn session_is_busy(&self) -> bool {
        self.message.contains("Concurrent jobs in the same session")
    }

    fn kind(&self) -> ErrorKind {
        // The second is an emulator's wording.
        let conflicts = ["due to concurrent update", "Transaction conflict"].iter().any(|it| self.message.contains(it));
        match self.reason.as_str() {
            _ if conflicts => ErrorKind::Conflict,
            _ if self.session_is_gone() => ErrorKind::Disconnected,
            _ if self.is_denied() => ErrorKind::Permission,
            "invalidQuery" | "invalid" | "notFound" => ErrorKind::Statement,
            _ => ErrorKind::Other,
        }
    }

    /// As an error that points into `sql`, which BigQuery does with `[line:column]`.
    pub(super) fn in_sql(self, sql: &str) -> Error {
        let mut error = Error::from(self);
        let place = error.message.rmatch_indices(" at [").find_map(|(start, opening)| {
            let inner = error.message[start + opening.len()..].split_once(']')?.0;
            let (line, column) = inner.split_once(':')?;
            Some((
                start..start + opening.len() + inner.len() + 1,
                line.parse::<usize>().ok()?,
                column.parse::<usize>().ok()?,
            ))
        });
        if let Some((words, line, column)) = place {
            let start: usize = sql.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
            let within = sql[start..].char_indices().take_while(|(_, c)| *c != '\n').take(column).last();
            error.position = Some(start + within.map_or(0, |(at, _)| at));
            error.message.replace_range(words, "");
        }
        error
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let hint = match fault.reason.as_str() {
            "bytesBilledLimitExceeded" => Some("the limit is the target's `maximum_bytes_billed`".to_owned()),
            _ => fault.hint.clone(),
        };
        Self { hint, ..Self::new(fault.kind(), fault.message) }
    }
}
