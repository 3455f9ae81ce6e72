//! What the engines that speak HTTP have in common.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Longer than any wait that an engine is asked to make before it answers.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);

/// A client for `server` that trusts `roots`, or else the system's. Every status is a reply, not an error.
/// It follows no redirect, since requests carry credentials.
pub fn agent(server: &Url, roots: Option<&[CertificateDer]>) -> Agent {
    let system = || if server.scheme() == "https" { rustls_native_certs::load_native_certs().certs } else { vec![] };
    let roots = roots.map_or_else(system, |roots| roots.iter().map(|root| root.clone().into_owned()).collect());
    let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(Arc::new(crypto())).build();
    Agent::config_builder()
        .tls_config(tls)
        .proxy(Proxy::try_from_env().filter(|_| !is_loopback(server)))
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(64)
        .max_idle_connections_per_host(64)
        .user_agent(concat!("dripstone/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(SILENCE_TIMEOUT))
        .timeout_per_write(Some(SILENCE_TIMEOUT))
        .build()
        .new_agent()
}

#[allow(deprecated, reason = "the provider with post-quantum key exchange is a large C build")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn is_loopback(server: &Url) -> bool {
    match server.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether a request that failed this way may succeed if it is sent again. The server may have received it.
pub fn is_transient(error: &ureq::Error) -> bool {
    use ureq::Error::{ConnectionFailed, Io, Protocol, Timeout};
    match error {
        // A refused certificate arrives as invalid data.
        Io(error) => error.kind() != std::io::ErrorKind::InvalidData,
        other => matches!(other, ConnectionFailed | Protocol(_) | Timeout(_)),
    }
}

/// Pauses that double, with jitter, until patience runs out.
pub struct Backoff {
    next: Duration,
    patience: Duration,
    first_pause: Option<Instant>,
}

impl Backoff {
    /// `patience` counts from the first pause.
    pub fn new(first: Duration, patience: Duration) -> Self {
        Self { next: first, patience, first_pause: None }
    }

    /// Sleeps before another try. Gives `false` if there should be none: time is up, or `go_on` said so.
    pub fn pause(&mut self, go_on: &dyn Fn() -> bool) -> bool {
        let left = self.patience.saturating_sub(self.first_pause.get_or_insert_with(Instant::now).elapsed());
        let end = Instant::now() + self.next.mul_f64(1.0 + fastrand::f64() / 2.0).min(left);
        self.next = (self.next * 2).min(LONGEST_PAUSE);
        while go_on() && Instant::now() < end {
            std::thread::sleep(end.saturating_duration_since(Instant::now()).min(Duration::from_millis(20)));
        }
        !left.is_zero() && go_on()
    }
}
