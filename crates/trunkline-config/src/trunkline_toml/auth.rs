//! `[auth]`, `[auth.oidc]` and `[tls]`: how callers sign in, and the gateway's certificate.

use std::path::PathBuf;

use trunkline::auth::Verifier;

use super::keys::Section;
use crate::{Config, Fault, Node, Scope};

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
    /// The issuer's URL, exactly as the provider writes it.
    pub issuer: String,
    /// The audience that tokens must have. By default, the gateway's URL with `/mcp` or with the
    /// path that was called.
    pub audience: Option<String>,
    /// The claim that names the principal.
    pub user_claim: String,
    /// The claim that lists its groups.
    pub groups_claim: String,
    /// The scopes that clients are told to request.
    pub scopes: Vec<String>,
}

impl OidcConfig {
    /// A provider with every other setting at its default.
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

pub(super) const AUTH: Section =
    Section { place: "under [auth]", known: &["anonymous", "tokens", "oidc"] };
pub(super) const OIDC: Section = Section {
    place: "under [auth.oidc]",
    known: &["issuer", "audience", "user_claim", "groups_claim", "scopes"],
};
pub(super) const TLS: Section = Section { place: "under [tls]", known: &["cert", "key"] };

pub(super) fn read(scope: &Scope<'_>, table: &Node, config: &mut Config) -> Result<(), Fault> {
    AUTH.check(table)?;
    config.anonymous = table.read("anonymous", Node::flag)?.unwrap_or(false);
    config.auth.tokens = table.read("tokens", Node::flag)?.unwrap_or(false);
    config.auth.oidc = table.read("oidc", |node| oidc(scope, node))?;
    match (table.get("anonymous").filter(|_| config.anonymous), config.auth.is_required()) {
        (Some(anonymous), true) => Err(anonymous.key_fault(
            "`anonymous` can't stand beside `tokens` or [auth.oidc]",
            "remove it; with a way to sign in, the gateway may listen on any address",
        )),
        (None, false) => Err(table.key_fault(
            "[auth] enables nothing, so nobody would have to sign in",
            "add `tokens = true` or [auth.oidc], or remove the section",
        )),
        _ => Ok(()),
    }
}

fn oidc(scope: &Scope<'_>, table: &Node) -> Result<OidcConfig, Fault> {
    OIDC.check(table)?;
    let text = |node: &Node| match scope.text(node)? {
        text if text.is_empty() => Err(node.invalid("it can't be empty")),
        text => Ok(text),
    };
    let help = r#"add issuer = "https://login.example.com""#;
    let issuer =
        table.get("issuer").ok_or_else(|| table.key_fault("[auth.oidc] names no issuer", help))?;
    let url = text(issuer)?;
    if Verifier::new(&url).is_err() {
        let help =
            "write the provider's https URL, with no user or query; http is for loopback only";
        return Err(issuer.invalid(help));
    }
    let scope_name = |node| match text(node)? {
        name if name.bytes().all(|it| it.is_ascii_graphic() && !b"\"\\".contains(&it)) => Ok(name),
        _ => Err(node.invalid("write each scope alone, with no space, quote or backslash")),
    };
    let OidcConfig { issuer, user_claim, groups_claim, .. } = OidcConfig::new(url);
    Ok(OidcConfig {
        issuer,
        audience: table.read("audience", text)?,
        user_claim: table.read("user_claim", text)?.unwrap_or(user_claim),
        groups_claim: table.read("groups_claim", text)?.unwrap_or(groups_claim),
        scopes: table.items_of("scopes")?.iter().map(scope_name).collect::<Result<_, _>>()?,
    })
}

pub(super) fn tls(scope: &Scope<'_>, table: &Node) -> Result<TlsConfig, Fault> {
    TLS.check(table)?;
    let path = |key| {
        table.read(key, |node| scope.path(node))?.ok_or_else(|| {
            table.key_fault(format!("[tls] has no `{key}`"), format!(r#"add {key} = "{key}.pem""#))
        })
    };
    Ok(TlsConfig { cert: path("cert")?, key: path("key")? })
}
