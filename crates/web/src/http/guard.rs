//! Who may ask. Any page that the user visits can send requests to a loopback port, and can point its own name there.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use dripstone_model::Diagnostic;
use subtle::ConstantTimeEq;

use super::Refused;
use crate::Config;

const SHORTEST_TOKEN: usize = 16;
const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Guard {
    is_loopback: bool,
    hosts: Vec<String>,
    token: Option<String>,
}

impl Guard {
    pub fn new(config: &Config) -> Result<Self, Diagnostic> {
        let is_loopback = config.address.ip().is_loopback();
        let hint = "set DRIPSTONE_TOKEN, for example to what `openssl rand -hex 24` prints";
        match &config.token {
            None if !is_loopback || !config.hosts.is_empty() => {
                Err(Diagnostic::new("a server that other machines can reach needs a token").hint(hint))
            }
            Some(token) if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Diagnostic::new(format!("the token must be at least {SHORTEST_TOKEN} letters, digits or signs"))
                    .hint(hint))
            }
            token => Ok(Self { is_loopback, hosts: config.hosts.clone(), token: token.clone() }),
        }
    }

    /// Any port will do, since it may have been forwarded.
    fn is_own(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
            return false;
        };
        let name = authority.host();
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.is_loopback,
            Err(_) => {
                self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|it| it.eq_ignore_ascii_case(name))
            }
        }
    }

    fn check(&self, headers: &HeaderMap, is_api: bool) -> Result<(), Refused> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let forbidden = |error| Err(Refused::new(StatusCode::FORBIDDEN, error));
        let Some(host) = text("host").filter(|host| self.is_own(host)) else {
            return forbidden(Diagnostic::new("this server is not known by that name").hint("--allow-host adds one"));
        };
        let is_same = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(host));
        // Browsers send no origin when they fetch an image, but they do say where that is wanted.
        let is_embedded = is_api && text("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
        if is_embedded || !text("origin").is_none_or(is_same) {
            return forbidden(Diagnostic::new("requests from other sites are refused"));
        }
        let given = text("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
        match &self.token {
            Some(token) if is_api && !bool::from(token.as_bytes().ct_eq(given.as_bytes())) => {
                let error = Diagnostic::new("the token is missing or wrong").hint("send `Authorization: Bearer TOKEN`");
                Err(Refused::new(StatusCode::UNAUTHORIZED, error))
            }
            _ => Ok(()),
        }
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(request.headers(), !super::assets::is_asset(request.uri().path())) {
        Ok(()) => next.run(request).await,
        Err(refused) => refused.into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_addresses_and_allowed_names_are_own() {
        let guard = Guard { is_loopback: false, hosts: vec!["data.example".to_owned()], token: None };
        for host in ["192.0.2.7:8484", "[2001:db8::1]:80", "DATA.example", "localhost:1"] {
            assert!(guard.is_own(host), "{host}");
        }
        for host in ["other.example", "data.example.other.example", "other.example@data.example", ""] {
            assert!(!guard.is_own(host), "{host}");
        }
    }
}
