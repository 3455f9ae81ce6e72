//! A blocking client over `postgres-protocol`. The `postgres` crate learns a result's types only through named
//! prepared statements, which a transaction pooler loses; here every statement is unnamed and every cell is text.

mod cancel;
mod config;
mod failure;
mod login;
mod parameters;
mod password_file;
mod tls;
mod transport;

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, Message, RowDescriptionBody};
use postgres_protocol::message::frontend;

pub(super) use self::cancel::Canceller;
use self::cancel::Ticket;
pub(super) use self::config::Config;
pub(super) use self::failure::Failure;
use self::failure::ServerError;
pub(super) use self::login::Connector;
use self::transport::Transport;
use crate::{Error, ErrorKind};

const BOOLEAN: u32 = 16;

/// A column of a result.
#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub type_id: u32,
    pub modifier: i32,
}

/// What a statement leaves behind, apart from its rows.
#[derive(Default)]
pub(super) struct Reply {
    /// `None` for a statement without a result.
    pub fields: Option<Vec<Field>>,
    /// Such as `INSERT 0 5`.
    pub tag: String,
}

impl Reply {
    /// The number that the tag ends in.
    pub fn count(&self) -> u64 {
        self.tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0)
    }
}

/// Sends one piece of a `COPY`'s data, and tells whether to go on.
pub(super) type CopySink<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

/// What to do with the one statement that an exchange is about.
pub(super) enum Handling<'a> {
    Describe,
    Rows(&'a mut dyn FnMut(&[Option<&str>])),
    CopyIn(&'a mut dyn FnMut(CopySink) -> crate::Result<()>),
}

/// Statements that travel in one round trip. Outside a transaction they form one of their own.
/// The first to fail skips the rest.
pub(super) struct Exchange<'a> {
    pub before: &'a [&'a str],
    pub subject: &'a str,
    pub after: &'a [&'a str],
}

pub(super) struct Connection {
    transport: Transport,
    ticket: Option<Arc<Ticket>>,
    in_transaction: bool,
}

impl Connection {
    fn new(transport: Transport, ticket: Option<Ticket>) -> Self {
        Self { transport, ticket: ticket.map(Arc::new), in_transaction: false }
    }

    /// As of the server's last answer.
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub fn run(&mut self, exchange: &Exchange, handling: Handling, canceller: &Canceller) -> Result<Reply, Failure> {
        let request = encode(exchange, matches!(handling, Handling::Describe)).map_err(|_| {
            Error::new(ErrorKind::Data, "the statement holds a NUL character, or is too long for PostgreSQL")
        })?;
        canceller.start(self.ticket.clone());
        let sent = self.transport.send(&request).map_err(Failure::from);
        let reply = sent.and_then(|()| self.collect(exchange.before.len(), handling));
        canceller.finish();
        reply
    }

    /// Reads up to the end of the exchange, whatever fails on the way, so that the next one starts in step.
    fn collect(&mut self, subject: usize, mut handling: Handling) -> Result<Reply, Failure> {
        let (mut reply, mut failure, mut statement) = (Reply::default(), None, 0);
        let only_describes = matches!(handling, Handling::Describe);
        loop {
            let is_subject = statement == subject;
            match self.transport.receive()? {
                Message::RowDescription(body) if is_subject => {
                    reply.fields = Some(fields(&body)?);
                    statement += usize::from(only_describes);
                }
                Message::NoData if is_subject && only_describes => statement += 1,
                Message::DataRow(body) if is_subject => {
                    if let Handling::Rows(each) = &mut handling {
                        each(&cells(&body, reply.fields.as_deref().unwrap_or_default())?);
                    }
                }
                Message::CommandComplete(body) => {
                    if is_subject {
                        reply.tag = body.tag()?.to_owned();
                    }
                    statement += 1;
                }
                Message::EmptyQueryResponse => statement += 1,
                Message::CopyInResponse(_) => failure = self.copy_in(&mut handling)?.err().map(Failure::Own),
                Message::CopyOutResponse(_) => failure = Some(unsupported_copy().into()),
                Message::ErrorResponse(body) => {
                    let mut error = ServerError::parse(&body)?;
                    error.statement = statement;
                    if error.is_fatal {
                        return Err(error.into());
                    }
                    failure.get_or_insert(error.into());
                }
                Message::ReadyForQuery(body) => {
                    self.in_transaction = body.status() != b'I';
                    return failure.map_or(Ok(reply), Err);
                }
                _ => {}
            }
        }
    }

    /// The inner error is the source's.
    fn copy_in(&mut self, handling: &mut Handling) -> io::Result<crate::Result<()>> {
        let (mut message, mut sent) = (BytesMut::new(), Ok(()));
        let produced = match handling {
            Handling::CopyIn(produce) => produce(&mut |data| {
                sent = frontend::CopyData::new(data).and_then(|data| {
                    data.write(&mut message);
                    self.transport.send(&message)
                });
                message.clear();
                sent.is_ok()
            }),
            _ => Err(unsupported_copy()),
        };
        sent?;
        match produced {
            Ok(()) => frontend::copy_done(&mut message),
            Err(_) => frontend::copy_fail("the client gave up", &mut message)?,
        }
        // The server passed over the first one while it was waiting for data.
        frontend::sync(&mut message);
        self.transport.send(&message)?;
        Ok(produced)
    }
}

impl Drop for Connection {
    /// Without a goodbye, the server logs every connection as lost.
    fn drop(&mut self) {
        let mut goodbye = BytesMut::new();
        frontend::terminate(&mut goodbye);
        drop(self.transport.send(&goodbye));
    }
}

fn unsupported_copy() -> Error {
    Error::other("COPY FROM STDIN and COPY TO STDOUT are not supported")
        .with_hint("load files with `dripstone upsert`, and write them with `dripstone query --format csv`")
}

fn encode(exchange: &Exchange, only_describe: bool) -> io::Result<BytesMut> {
    let mut out = BytesMut::new();
    let statements = exchange.before.iter().chain([&exchange.subject]).chain(exchange.after);
    for (index, sql) in statements.enumerate() {
        frontend::parse("", sql, [], &mut out)?;
        if index == exchange.before.len() {
            frontend::describe(b'S', "", &mut out)?;
            if only_describe {
                continue;
            }
        }
        frontend::bind("", "", [], [(); 0], |(), _| Ok(IsNull::Yes), [], &mut out)
            .map_err(|_| io::ErrorKind::InvalidInput)?;
        frontend::execute("", 0, &mut out)?;
    }
    frontend::sync(&mut out);
    Ok(out)
}

fn fields(body: &RowDescriptionBody) -> io::Result<Vec<Field>> {
    body.fields()
        .map(|field| {
            Ok(Field { name: field.name().into(), type_id: field.type_oid(), modifier: field.type_modifier() })
        })
        .collect()
}

fn cells<'a>(body: &'a DataRowBody, fields: &[Field]) -> io::Result<Vec<Option<&'a str>>> {
    let cell = |(index, range): (usize, Option<std::ops::Range<usize>>)| {
        let Some(range) = range else { return Ok(None) };
        let text = std::str::from_utf8(&body.buffer()[range]).map_err(io::Error::other)?;
        Ok(Some(match (fields.get(index).map(|field| field.type_id), text) {
            (Some(BOOLEAN), "t") => "true",
            (Some(BOOLEAN), _) => "false",
            _ => text,
        }))
    };
    body.ranges().enumerate().map(cell).collect()
}
