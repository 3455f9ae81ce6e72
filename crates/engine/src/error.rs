use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// Never holds a secret.
#[derive(Debug, Clone)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The byte of the statement, or of the described query, that the engine points at.
    pub position: Option<usize>,
    pub hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The statement does not parse or bind.
    Statement,
    /// A value cannot be converted or computed.
    Data,
    Permission,
    /// A deadlock, a serialization failure or a write conflict.
    Conflict,
    /// The connection is gone, and its open transaction with it.
    Disconnected,
    /// The connection was lost during the commit, and there is no telling what became of it.
    Unsettled,
    Cancelled,
    Other,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), position: None, hint: None }
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled")
    }

    /// Another run, or another program, did not let go of `what` in time.
    pub fn lock_timeout(what: impl fmt::Display, waited: std::time::Duration) -> Self {
        Self::other(format!("{what} is still in use after waiting {waited:?}"))
            .with_hint("wait longer with --lock-timeout, or `lock_timeout` in dripstone.yaml")
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// For a statement that had `before` put in front of it: points into the statement again.
    pub(crate) fn within(self, before: &str) -> Self {
        Self { position: self.position.and_then(|position| position.checked_sub(before.len())), ..self }
    }

    /// Running the whole transaction again may succeed, and cannot repeat its writes.
    pub fn may_retry(&self) -> bool {
        matches!(self.kind, ErrorKind::Conflict | ErrorKind::Disconnected)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for dripstone_model::Diagnostic {
    fn from(error: Error) -> Self {
        Self { message: error.message, location: None, hints: error.hint.into_iter().collect() }
    }
}
