//! Finds a host that will have us, and proves who we are.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::SockAddr;

use super::cancel::Ticket;
use super::config::{ChannelBinding, Config, Host, SslMode, WantedServer};
use super::failure::{Failure, ServerError};
use super::transport::{Route, Transport};
use super::{Connection, tls};
use crate::{Error, ErrorKind, Result};

const OLDEST_VERSION: u32 = 15;

pub(in crate::postgres) struct Connector {
    config: Config,
    tls: Option<Arc<ClientConfig>>,
    time_zone: String,
}

impl Connector {
    pub fn new(config: Config, time_zone: &str) -> Result<Self> {
        Ok(Self { tls: tls::client_config(&config)?, config, time_zone: time_zone.to_owned() })
    }

    pub fn connect(&self) -> Result<Connection> {
        let mut errors = Vec::new();
        for host in &self.config.hosts {
            let addresses = addresses(host).unwrap_or_else(|error| {
                errors.push(refused(host, error.into()));
                Vec::new()
            });
            for address in addresses {
                match self.negotiate(host, address) {
                    Ok(connection) => return Ok(connection),
                    Err(failure) => errors.push(refused(host, failure)),
                }
            }
        }
        // A server that answered says more than one that could not be reached.
        let telling = errors.into_iter().min_by_key(|error| error.kind == ErrorKind::Disconnected);
        Err(telling.unwrap_or_else(|| Error::other("the PostgreSQL host has no address")))
    }

    /// `allow` and `prefer` try the other kind of connection when the server turns down the first.
    fn negotiate(&self, host: &Host, address: SockAddr) -> std::result::Result<Connection, Failure> {
        let mode = if address.is_unix() { SslMode::Disable } else { self.config.ssl_mode };
        let attempt = |encrypt: bool| {
            let name = || ServerName::try_from(host.name.clone()).ok().or(Some(address.as_socket()?.ip().into()));
            let mut route = Route {
                address: address.clone(),
                tls: self.tls.clone().filter(|_| encrypt).zip(name()),
                timeout: self.config.connect_timeout,
                keepalive: self.config.keepalive.clone(),
            };
            let transport = route.open()?;
            if !transport.is_encrypted() {
                if mode >= SslMode::Require {
                    let error = Error::other("the server does not offer TLS, which `sslmode` requires");
                    return Err(error.with_hint("turn on `ssl` in the server's settings").into());
                }
                route.tls = None;
            }
            self.log_in(host, route, transport)
        };
        let turned_down = |failure: &Failure| failure.code() == Some("28000") || failure.tls_error().is_some();
        match attempt(mode >= SslMode::Prefer) {
            Err(first) if matches!(mode, SslMode::Allow | SslMode::Prefer) && turned_down(&first) => {
                attempt(mode == SslMode::Allow).map_err(|second| if turned_down(&second) { first } else { second })
            }
            outcome => outcome,
        }
    }

    fn log_in(&self, host: &Host, route: Route, mut transport: Transport) -> std::result::Result<Connection, Failure> {
        let config = &self.config;
        // Poolers refuse most settings at this point, but carry these from one server connection to the next.
        let parameters = [
            ("user", config.user.as_str()),
            ("database", &config.database),
            ("application_name", &config.application_name),
            ("client_encoding", "UTF8"),
            ("DateStyle", "ISO"),
            ("TimeZone", &self.time_zone),
        ];
        let options = config.options.as_deref().map(|options| ("options", options));
        send(&mut transport, |out| frontend::startup_message(parameters.into_iter().chain(options), out))?;
        self.authenticate(host, &mut transport)?;

        let (mut reported, mut ticket) = (HashMap::new(), None);
        loop {
            match receive(&mut transport)? {
                Message::ParameterStatus(body) => drop(reported.insert(body.name()?.to_owned(), body.value()?.into())),
                Message::BackendKeyData(key) => {
                    ticket = Some(Ticket { route: route.clone(), process: key.process_id(), key: key.secret_key() });
                }
                Message::ReadyForQuery(_) => break,
                _ => {}
            }
        }
        check_server(&reported, config.wanted_server)?;
        transport.lift_timeout()?;
        Ok(Connection::new(transport, ticket))
    }

    fn authenticate(&self, host: &Host, transport: &mut Transport) -> std::result::Result<(), Failure> {
        let Config { user, channel_binding, .. } = &self.config;
        let password = || {
            host.password.as_deref().map(str::as_bytes).ok_or_else(|| {
                Error::new(ErrorKind::Permission, format!("the server wants a password for user \"{user}\""))
                    .with_hint("give it in the URL, in PGPASSWORD, or in a ~/.pgpass that only you can read")
            })
        };
        let unbound = || Error::other("the server does not offer channel binding, which `channel_binding` requires");
        let must_bind = *channel_binding == ChannelBinding::Require;
        match receive(transport)? {
            Message::AuthenticationSasl(offer) => {
                let offers_binding = offer.mechanisms().any(|name| Ok(name == sasl::SCRAM_SHA_256_PLUS))?;
                let end_point = transport.end_point().filter(|_| *channel_binding != ChannelBinding::Disable);
                let (mechanism, binding) = match end_point {
                    Some(end_point) if offers_binding => {
                        (sasl::SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(end_point))
                    }
                    _ if must_bind => return Err(unbound().into()),
                    Some(_) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
                    None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
                };
                scram(transport, mechanism, sasl::ScramSha256::new(password()?, binding))?;
            }
            _ if must_bind => return Err(unbound().into()),
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationCleartextPassword => {
                let password = password()?;
                send(transport, |out| frontend::password_message(password, out))?;
            }
            Message::AuthenticationMd5Password(challenge) => {
                let hash = md5_hash(user.as_bytes(), password()?, challenge.salt());
                send(transport, |out| frontend::password_message(hash.as_bytes(), out))?;
            }
            _ => {
                let error = Error::other("the server asks for a kind of login that is not supported");
                return Err(error.with_hint("use a password or a client certificate").into());
            }
        }
        match receive(transport)? {
            Message::AuthenticationOk => Ok(()),
            _ => Err(broken_login()),
        }
    }
}

fn scram(transport: &mut Transport, name: &str, mut scram: sasl::ScramSha256) -> std::result::Result<(), Failure> {
    send(transport, |out| frontend::sasl_initial_response(name, scram.message(), out))?;
    let Message::AuthenticationSaslContinue(challenge) = receive(transport)? else { return Err(broken_login()) };
    scram.update(challenge.data()).map_err(|_| broken_login())?;
    send(transport, |out| frontend::sasl_response(scram.message(), out))?;
    let Message::AuthenticationSaslFinal(proof) = receive(transport)? else { return Err(broken_login()) };
    scram.finish(proof.data()).map_err(|_| broken_login())
}

fn broken_login() -> Failure {
    Error::other("the server did not complete the login as it must").into()
}

fn send(transport: &mut Transport, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
    let mut message = BytesMut::new();
    write(&mut message)?;
    transport.send(&message)
}

fn receive(transport: &mut Transport) -> std::result::Result<Message, Failure> {
    loop {
        match transport.receive()? {
            Message::ErrorResponse(body) => return Err(ServerError::parse(&body)?.into()),
            Message::NoticeResponse(_) => {}
            message => return Ok(message),
        }
    }
}

fn addresses(host: &Host) -> io::Result<Vec<SockAddr>> {
    Ok(match (host.socket(), host.address) {
        (Some(path), _) => vec![SockAddr::unix(path)?],
        (None, Some(address)) => vec![SocketAddr::new(address, host.port).into()],
        (None, None) => (host.name.as_str(), host.port).to_socket_addrs()?.map(SockAddr::from).collect(),
    })
}

fn check_server(reported: &HashMap<String, String>, wanted: WantedServer) -> Result<()> {
    let version = reported.get("server_version").and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next());
    if let Some(version) = version.and_then(|major| major.parse::<u32>().ok()).filter(|major| *major < OLDEST_VERSION) {
        return Err(Error::other(format!("the server is version {version}; {OLDEST_VERSION} or later is needed")));
    }
    let is_on = |name: &str| reported.get(name).is_some_and(|value| value == "on");
    let suits = match wanted {
        WantedServer::Any => true,
        WantedServer::Writable(wanted) => wanted != (is_on("in_hot_standby") || is_on("default_transaction_read_only")),
        WantedServer::Standby(wanted) => wanted == is_on("in_hot_standby"),
    };
    // A failover may be under way.
    let unsuited = || Error::new(ErrorKind::Disconnected, "the server is not what `target_session_attrs` asks for");
    suits.then_some(()).ok_or_else(unsuited)
}

fn refused(host: &Host, failure: Failure) -> Error {
    let error = match (failure.tls_error(), &failure) {
        (Some(rustls::Error::InvalidCertificate(cause)), _) => Error::other(format!(
            "the server's certificate is not trusted: {cause}"
        ))
        .with_hint("sslrootcert must hold the authority that signed it, and under verify-full it must name the host"),
        (Some(cause), _) => Error::other(format!("TLS failed: {cause}")),
        (None, Failure::Io(cause)) => Error::new(ErrorKind::Disconnected, super::failure::describe(cause))
            .with_hint("check the host and the port, and that the server is running"),
        _ => failure.into_error(None),
    };
    Error { message: format!("cannot connect to PostgreSQL at {host}: {}", error.message), ..error }
}
