//! One of a provider's public keys.

use jsonwebtoken::Algorithm::{
    self, ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512,
};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use serde_json::Value;

use super::token::Token;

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
