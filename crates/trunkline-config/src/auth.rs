//! How callers prove who they are, and how the gateway proves who it is.

use std::path::PathBuf;

/// The ways to sign in. With none, every caller is `local`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuthConfig {
    /// Whether the tokens that the gateway issues are accepted.
    pub tokens: bool,
    /// The provider whose tokens are accepted.
    pub oidc: Option<OidcConfig>,
}

impl AuthConfig {
    /// Whether a caller on HTTP needs a token.
    pub fn is_required(&self) -> bool {
        self.tokens || self.oidc.is_some()
    }
}

/// An OpenID Connect provider.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OidcConfig {
    /// Exactly as the provider writes it.
    pub issuer: String,
    /// Without one, it is the gateway's URL with `/mcp` or with the path that was called.
    pub audience: Option<String>,
    /// The claim that names the principal.
    pub user_claim: String,
    /// The claim that lists its groups.
    pub groups_claim: String,
    /// What clients are told to ask the provider for.
    pub scopes: Vec<String>,
}

impl OidcConfig {
    /// With the default of everything else.
    pub fn new(issuer: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            audience: None,
            user_claim: "sub".into(),
            groups_claim: "groups".into(),
            scopes: Vec::new(),
        }
    }
}

/// The listener's PEM files. They are read when it binds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsConfig {
    /// The gateway's certificate, followed by its issuers'.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}
