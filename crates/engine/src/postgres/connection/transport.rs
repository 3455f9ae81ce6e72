//! Whole messages over a socket, encrypted or not.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::tls;

/// One way to reach one server.
#[derive(Clone)]
pub(super) struct Route {
    pub address: SockAddr,
    pub tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    /// For connecting, and for each read and write until it is lifted.
    pub timeout: Option<Duration>,
    pub keepalive: Option<TcpKeepalive>,
}

enum Stream {
    Plain(Socket),
    Tls(Box<StreamOwned<ClientConnection, Socket>>),
}

pub(super) struct Transport {
    stream: Stream,
    input: BytesMut,
    chunk: Vec<u8>,
}

impl Route {
    /// A server that declines TLS gives a plain transport, which the caller may refuse.
    pub fn open(&self) -> io::Result<Transport> {
        let mut socket = Socket::new(self.address.domain(), Type::STREAM, None)?;
        match self.timeout.filter(|_| !self.address.is_unix()) {
            Some(timeout) => socket.connect_timeout(&self.address, timeout)?,
            None => socket.connect(&self.address)?,
        }
        if !self.address.is_unix() {
            socket.set_tcp_nodelay(true)?;
            self.keepalive.iter().try_for_each(|keepalive| socket.set_tcp_keepalive(keepalive))?;
        }
        socket.set_read_timeout(self.timeout)?;
        let stream = match &self.tls {
            Some((config, name)) if accepts_tls(&mut socket)? => {
                let mut tls = ClientConnection::new(Arc::clone(config), name.clone()).map_err(io::Error::other)?;
                while tls.is_handshaking() {
                    tls.complete_io(&mut socket)?;
                }
                Stream::Tls(Box::new(StreamOwned::new(tls, socket)))
            }
            _ => Stream::Plain(socket),
        };
        Ok(Transport { stream, input: BytesMut::new(), chunk: vec![0; 1 << 15] })
    }
}

/// Reads one byte only, so that nothing sent in the clear can pass for part of the encrypted stream.
fn accepts_tls(socket: &mut Socket) -> io::Result<bool> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request)?;
    let mut answer = [0];
    socket.read_exact(&mut answer)?;
    match &answer {
        b"S" => Ok(true),
        b"N" => Ok(false),
        _ => Err(io::Error::other("the answer is not that of a PostgreSQL server")),
    }
}

impl Transport {
    pub fn is_encrypted(&self) -> bool {
        matches!(self.stream, Stream::Tls(_))
    }

    /// What ties a login to this very TLS connection.
    pub fn end_point(&self) -> Option<Vec<u8>> {
        let Stream::Tls(tls) = &self.stream else { return None };
        tls::end_point(tls.conn.peer_certificates()?.first()?)
    }

    pub fn lift_timeout(&self) -> io::Result<()> {
        match &self.stream {
            Stream::Plain(socket) => socket.set_read_timeout(None),
            Stream::Tls(tls) => tls.sock.set_read_timeout(None),
        }
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.stream {
            Stream::Plain(socket) => socket.write_all(bytes),
            Stream::Tls(tls) => tls.write_all(bytes).and_then(|()| tls.flush()),
        }
    }

    pub fn receive(&mut self) -> io::Result<Message> {
        loop {
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            let read = match &mut self.stream {
                Stream::Plain(socket) => socket.read(&mut self.chunk),
                Stream::Tls(tls) => tls.read(&mut self.chunk),
            };
            match read {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.input.extend_from_slice(&self.chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
