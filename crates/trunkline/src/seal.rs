//! Sealed tokens: state that travels through a client which may neither read nor change it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use sha2::{Digest, Sha256};

use crate::endpoint::Principal;
use crate::wire::Request;
use crate::{Error, Result};

const FORMAT: u8 = 1;
const NONCE_LENGTH: usize = 24;
const MIN_SECRET_LENGTH: usize = 32;

/// Seals and opens `requestState` and session ids.
///
/// Instances that share a secret open each other's tokens. Sealing doesn't stop a replay: what
/// must happen only once has to be consumed in a store.
#[derive(Clone)]
pub struct Sealer {
    keys: Arc<[XChaCha20Poly1305]>,
}

impl Sealer {
    /// Seals with the first secret and opens with any, so that a secret can be rotated.
    /// Each must be random and at least 32 bytes long.
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let mut keys = Vec::new();
        for secret in secrets {
            if secret.as_ref().len() < MIN_SECRET_LENGTH {
                return Err(Error::protocol("a sealing secret needs at least 32 bytes"));
            }
            let key = digest(&[b"trunkline sealing key", secret.as_ref()]);
            keys.push(XChaCha20Poly1305::new(&key.into()));
        }
        if keys.is_empty() {
            return Err(Error::protocol("sealing needs at least one secret"));
        }
        Ok(Self { keys: keys.into() })
    }

    /// A sealer whose tokens open only in this process.
    pub fn random() -> Result<Self> {
        Self::new([random::<MIN_SECRET_LENGTH>()?])
    }

    /// Seals `state` as the `requestState` for a retry of this request by this principal, valid for
    /// `lifetime`. `purpose` keeps one part of a program from opening another's state.
    ///
    /// Return it with [`Reply::input_required`](crate::wire::Reply::input_required), and read it
    /// in the retry with [`Sealer::open_state`].
    pub fn seal_state(
        &self,
        purpose: &str,
        principal: &Principal,
        request: &Request,
        state: &[u8],
        lifetime: Duration,
    ) -> Result<String> {
        let expiry = now().saturating_add(lifetime).as_millis();
        let expiry = u64::try_from(expiry).unwrap_or(u64::MAX).to_be_bytes();
        self.seal(&binding(purpose, principal, request), &[&expiry, state].concat())
    }

    /// Opens the request's `requestState`, if it has one. State that is altered, expired, another
    /// principal's or another request's is refused with -32602.
    pub fn open_state(
        &self,
        purpose: &str,
        principal: &Principal,
        request: &Request,
    ) -> Result<Option<Vec<u8>>> {
        let Some(token) = request.state()? else { return Ok(None) };
        let opened = self.open(&binding(purpose, principal, request), &token).unwrap_or_default();
        let Some((expiry, state)) = opened.split_first_chunk() else {
            return Err(bad_state("it was altered, or belongs to another request or caller"));
        };
        if Duration::from_millis(u64::from_be_bytes(*expiry)) <= now() {
            return Err(bad_state("it has expired"));
        }
        Ok(Some(state.to_vec()))
    }

    /// Encrypts and authenticates `content`, as URL-safe text that never expires. It opens only
    /// with the same `binding`, which should say what the token is for and whose it is.
    pub fn seal(&self, binding: &[u8], content: &[u8]) -> Result<String> {
        let nonce = random::<NONCE_LENGTH>()?;
        let payload = Payload { msg: content, aad: binding };
        let sealed = self.keys.first().and_then(|key| key.encrypt(&nonce.into(), payload).ok());
        let sealed = sealed.ok_or_else(|| Error::protocol("the state is too large to seal"))?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode([&[FORMAT][..], &nonce, &sealed].concat()))
    }

    /// The content of a token from [`Sealer::seal`]. `None` if it was altered or has another `binding`.
    pub fn open(&self, binding: &[u8], token: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let (nonce, sealed) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk::<NONCE_LENGTH>()?;
        self.keys
            .iter()
            .find_map(|key| key.decrypt(nonce.into(), Payload { msg: sealed, aad: binding }).ok())
    }
}

debug_struct!(Sealer);

pub(crate) fn bad_state(reason: &str) -> Error {
    Error::invalid_params(format!(
        "Invalid requestState: {reason}. Start the call again without it."
    ))
}

pub(crate) fn binding(purpose: &str, principal: &Principal, request: &Request) -> [u8; 32] {
    digest(&[purpose.as_bytes(), principal.name().as_bytes(), &request.digest()])
}

/// Hashes each part with its length, so that different lists of parts can't collide.
pub(crate) fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::protocol(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes)
}

pub(crate) fn random_token() -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random::<18>()?))
}

fn now() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
