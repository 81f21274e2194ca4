//! Parses a JWT. Nothing in it is trusted until its signature has been verified.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, AlgorithmFamily};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::invalid_token;
use crate::Result;

const MAX_TOKEN_SIZE: usize = 64 << 10;

pub(super) struct Token<'a> {
    pub(super) algorithm: Algorithm,
    pub(super) key_id: Option<String>,
    pub(super) claims: Map<String, Value>,
    /// The text that the signature covers.
    pub(super) signed: &'a str,
    pub(super) signature: Vec<u8>,
}

/// A token may also name or carry a key of its own. That is never read.
#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

impl<'a> Token<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        if text.len() > MAX_TOKEN_SIZE {
            return Err(invalid_token(format_args!(
                "is longer than the limit of {MAX_TOKEN_SIZE} bytes"
            )));
        }
        let malformed = || invalid_token("is not a JWT");
        let (signed, signature) = text.rsplit_once('.').ok_or_else(malformed)?;
        let (header, claims) = signed.split_once('.').ok_or_else(malformed)?;
        let header: Header = decode(header).ok_or_else(malformed)?;
        if header.crit.is_some() {
            return Err(invalid_token("requires an extension that isn't supported (`crit`)"));
        }
        let algorithm = (header.alg.parse::<Algorithm>().ok())
            .filter(|algorithm| algorithm.family() != AlgorithmFamily::Hmac)
            .ok_or_else(|| invalid_token("isn't signed with RSA, ES256, ES384 or EdDSA"))?;
        Ok(Self {
            algorithm,
            key_id: header.kid,
            claims: decode(claims).ok_or_else(malformed)?,
            signed,
            signature: URL_SAFE_NO_PAD.decode(signature).map_err(|_| malformed())?,
        })
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
