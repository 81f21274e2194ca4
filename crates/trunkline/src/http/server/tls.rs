//! A listener's certificate and key.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{InconsistentKeys, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::http::strip_byte_order_marks;
use crate::{Error, Result};

/// What a [`Listener`](super::Listener) needs to serve https.
#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

impl Tls {
    /// Reads two PEM files, or one twice. See [`Tls::from_pem`].
    pub fn from_files(certificates: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let (certificates, key) = (certificates.as_ref(), key.as_ref());
        let read = |what, path: &Path| {
            std::fs::read(path).map_err(|error| {
                let help = "check the path, and that this user may read the file";
                unusable(format!("can't read the TLS {what} {}: {error}", path.display()), help)
            })
        };
        Self::from_pem(&read("certificate", certificates)?, &read("key", key)?).map_err(|error| {
            error
                .with_detail("cert", certificates.display().to_string())
                .with_detail("key", key.display().to_string())
        })
    }

    /// From the server's certificate followed by its issuers', and its key without a passphrase.
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self> {
        let (certificates, key) =
            (&strip_byte_order_marks(certificates), &strip_byte_order_marks(key));
        // The parser's errors quote the text, which may be a key.
        let chain = CertificateDer::pem_slice_iter(certificates).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
            unusable("found no TLS certificate", "give PEM text with BEGIN CERTIFICATE in it")
        })?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            unusable("found no TLS key", "give a private key as PEM text, with no passphrase")
        })?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => unusable(
                "the TLS key doesn't belong to the certificate",
                "give the key that the certificate was issued for, and put that certificate first",
            ),
            error => unusable(
                format!("the TLS certificate or its key can't be used: {error}"),
                "use an X.509 v3 certificate with an RSA (2048 bits or more), ECDSA or Ed25519 key",
            ),
        })?;
        config.alpn_protocols = vec![super::http1::ALPN.to_vec()];
        Ok(Self(Arc::new(config).into()))
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}

fn unusable(message: impl Into<String>, help: &str) -> Error {
    Error::transport(message).with_detail("help", help)
}
