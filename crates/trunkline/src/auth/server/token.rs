//! Parses a JWT, and verifies its signature with a provider's public key. Nothing in it is trusted
//! until then.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Algorithm::{ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::invalid_token;
use crate::Result;

const MAX_TOKEN_SIZE: usize = 64 << 10;

pub(super) struct Token<'a> {
    algorithm: Algorithm,
    key_id: Option<String>,
    pub(super) claims: Map<String, Value>,
    /// The text that the signature covers.
    signed: &'a str,
    signature: Vec<u8>,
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

pub(super) struct Key {
    id: Option<String>,
    /// The key decides these, not the token, which prevents algorithm confusion.
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

impl Key {
    /// `None` for a key that is symmetric, of an unknown kind, or not for signatures.
    pub(super) fn from_jwk(jwk: &Value) -> Option<Self> {
        let text = |name| jwk.get(name).and_then(Value::as_str);
        let operations = jwk.get("key_ops").and_then(Value::as_array);
        if text("use").is_some_and(|purpose| purpose != "sig")
            || operations.is_some_and(|all| !all.contains(&"verify".into()))
        {
            return None;
        }
        let point = || DecodingKey::from_ec_components(text("x")?, text("y")?).ok();
        let (public, mut algorithms) = match (text("kty")?, text("crv")) {
            ("RSA", _) => (
                DecodingKey::from_rsa_components(text("n")?, text("e")?).ok()?,
                vec![RS256, RS384, RS512, PS256, PS384, PS512],
            ),
            ("EC", Some("P-256")) => (point()?, vec![ES256]),
            ("EC", Some("P-384")) => (point()?, vec![ES384]),
            ("OKP", Some("Ed25519")) => {
                (DecodingKey::from_ed_components(text("x")?).ok()?, vec![EdDSA])
            }
            _ => return None,
        };
        if let Some(only) = text("alg") {
            algorithms.retain(|algorithm| only.parse().ok() == Some(*algorithm));
        }
        Some(Self { id: text("kid").map(Into::into), algorithms, public })
    }

    pub(super) fn is_named_by(&self, token: &Token<'_>) -> bool {
        token.key_id.is_none() || token.key_id == self.id
    }

    pub(super) fn verifies(&self, token: &Token<'_>) -> bool {
        // The library's own choice of provider panics in a program that has enabled two.
        self.is_named_by(token)
            && self.algorithms.contains(&token.algorithm)
            && (DEFAULT_PROVIDER.verifier_factory)(&token.algorithm, &self.public)
                .is_ok_and(|it| it.verify(token.signed.as_bytes(), &token.signature).is_ok())
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
