//! What went wrong, in the server's terms and then in the engine's.

use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

use crate::{Error, ErrorKind};

pub(in crate::postgres) enum Failure {
    Server(Box<ServerError>),
    Io(io::Error),
    /// Found on this side.
    Own(Error),
}

#[derive(Default)]
pub(in crate::postgres) struct ServerError {
    code: String,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    /// Counts characters, from 1.
    position: Option<usize>,
    /// The server hangs up after it.
    pub(super) is_fatal: bool,
    /// Which of the statements sent together failed.
    pub(super) statement: usize,
}

impl ServerError {
    pub(super) fn parse(body: &ErrorResponseBody) -> io::Result<Self> {
        let mut error = Self::default();
        let mut fields = body.fields();
        while let Some(field) = fields.next()? {
            let value = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => error.code = value,
                b'M' => error.message = value,
                b'D' => error.detail = Some(value),
                b'H' => error.hint = Some(value),
                b'P' => error.position = value.parse().ok(),
                // The first is translated, and poolers leave out the second.
                b'S' | b'V' => error.is_fatal |= value == "FATAL" || value == "PANIC",
                _ => {}
            }
        }
        Ok(error)
    }

    fn kind(&self) -> ErrorKind {
        match (self.code.get(..2).unwrap_or_default(), self.code.as_str()) {
            (_, "40001" | "40P01") => ErrorKind::Conflict,
            (_, "42501") | ("28", _) => ErrorKind::Permission,
            // The first is what a stray `$1` gives.
            (_, "08P01") if !self.is_fatal => ErrorKind::Statement,
            ("42" | "0A" | "3F", _) => ErrorKind::Statement,
            (_, "57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "53300") => ErrorKind::Disconnected,
            // Without the hang-up, the lost connection is a foreign table's.
            ("08", _) if self.is_fatal => ErrorKind::Disconnected,
            ("22", _) => ErrorKind::Data,
            _ => ErrorKind::Other,
        }
    }

    fn advice(&self) -> Option<&'static str> {
        Some(match self.code.as_str() {
            "28P01" => "check the password: the URL's is used first, then PGPASSWORD, then ~/.pgpass",
            "28000" => "check the user's name, `sslmode`, and the server's pg_hba.conf",
            "3D000" => "check the database's name in the URL or PGDATABASE, or create it",
            "42501" => "ask the owner for the privilege, or connect as a role that has it",
            "53100" => "free some disk space on the server and run again; the failed write changed nothing",
            "53300" => "use fewer --jobs, or connect through a pooler",
            "57014" => "if the server's statement_timeout ran out, raise it for this role",
            _ => return None,
        })
    }
}

impl Failure {
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(&error.code),
            _ => None,
        }
    }

    pub fn ends_connection(&self) -> bool {
        match self {
            Self::Server(error) => error.is_fatal,
            Self::Io(_) => true,
            Self::Own(_) => false,
        }
    }

    pub(super) fn tls_error(&self) -> Option<&rustls::Error> {
        let Self::Io(error) = self else { return None };
        error.get_ref()?.downcast_ref()
    }

    /// `subject` is the statement that a position may point into, with its place among those sent together.
    pub fn into_error(self, subject: Option<(usize, &str)>) -> Error {
        let error = match self {
            Self::Server(error) => error,
            Self::Own(error) => return error,
            Self::Io(cause) => {
                let message = format!("lost the connection to PostgreSQL: {}", describe(&cause));
                return Error::new(ErrorKind::Disconnected, message);
            }
        };
        let sql = subject.filter(|(index, _)| *index == error.statement).map(|(_, sql)| sql);
        let position = sql.zip(error.position).map(|(sql, position)| {
            sql.char_indices().nth(position.saturating_sub(1)).map_or(sql.len(), |(offset, _)| offset)
        });
        let (kind, advice) = (error.kind(), error.advice());
        let message = [Some(error.message), error.detail].into_iter().flatten().collect::<Vec<_>>().join("\n");
        Error { kind, message, position, hint: error.hint.or(advice.map(str::to_owned)) }
    }
}

pub(super) fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the server hung up".to_owned(),
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "the server did not answer in time".to_owned(),
        _ => error.to_string(),
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<ServerError> for Failure {
    fn from(error: ServerError) -> Self {
        Self::Server(Box::new(error))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}
