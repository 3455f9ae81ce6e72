//! TLS with as much checking of the server as `sslmode` asks for.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use ring::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::config::{Config, Roots, SslMode};
use crate::{Error, Result};

/// `None` if TLS is off.
pub(super) fn client_config(config: &Config) -> Result<Option<Arc<ClientConfig>>> {
    if config.ssl_mode == SslMode::Disable {
        return Ok(None);
    }
    let trusted = match &config.root_certificates {
        Some(Roots::System) => Some(rustls_native_certs::load_native_certs().certs),
        Some(Roots::File(path)) => Some(certificates(path)?),
        None => None,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().flatten().cloned());
    #[allow(deprecated, reason = "the provider with post-quantum key exchange is a large C build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { trusted, roots, checks_name: config.ssl_mode == SslMode::VerifyFull, algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::other(format!("cannot set up TLS: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let client = match &config.client_certificate {
        Some((certificate, key)) => {
            // The reader's own error may quote a line of the key.
            let secret = PrivateKeyDer::from_pem_file(key);
            let secret = secret.map_err(|_| unusable(key, "it must be a readable, unencrypted PEM private key"))?;
            builder.with_client_auth_cert(certificates(certificate)?, secret).map_err(|e| unusable(certificate, e))?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Some(Arc::new(client)))
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::other(format!("cannot use {} for TLS: {cause}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let found: Option<Vec<_>> = CertificateDer::pem_slice_iter(&text).map(|item| item.ok()).collect();
    found.filter(|found| !found.is_empty()).ok_or_else(|| unusable(path, "it holds no PEM certificate"))
}

/// The `tls-server-end-point` of RFC 5929: the certificate, hashed as its signature was but with SHA-256 at least.
/// `None` where the hash is not known.
pub(super) fn end_point(certificate: &CertificateDer) -> Option<Vec<u8>> {
    const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01";
    const ECDSA: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03";
    let signatures = [
        (RSA, 5, &digest::SHA256),
        (RSA, 11, &digest::SHA256),
        (RSA, 12, &digest::SHA384),
        (RSA, 13, &digest::SHA512),
        (ECDSA, 2, &digest::SHA256),
        (ECDSA, 3, &digest::SHA384),
        (ECDSA, 4, &digest::SHA512),
    ];
    // The server has not proved that it holds the key of a certificate that cannot be parsed.
    ParsedCertificate::try_from(certificate).ok()?;
    let (.., hash) = signatures.into_iter().find(|(family, member, _)| {
        certificate.windows(family.len() + 1).any(|identifier| identifier.split_last() == Some((member, family)))
    })?;
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}

#[derive(Debug)]
struct Verifier {
    /// `None` if any certificate will do.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl Verifier {
    /// Servers still present version 1 certificates, which rustls cannot read and `sslmode=require` must accept.
    fn waives_signature(&self, certificate: &CertificateDer) -> bool {
        self.trusted.is_none() && ParsedCertificate::try_from(certificate).is_err()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all) {
            // A self-signed certificate is marked as an authority's, which rustls refuses in a server's own.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if trusted.contains(certificate) => {}
            verdict => verdict?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        if self.waives_signature(certificate) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        if self.waives_signature(certificate) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
