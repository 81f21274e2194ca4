//! `[auth]`, `[auth.oidc]` and `[tls]`.

use trunkline::auth::Verifier;

use super::keys;
use crate::error::Fault;
use crate::node::Node;
use crate::scope::Scope;
use crate::{Config, OidcConfig, TlsConfig};

pub(super) fn read(scope: &Scope<'_>, table: &Node, config: &mut Config) -> Result<(), Fault> {
    keys::AUTH.check(table)?;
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
    keys::OIDC.check(table)?;
    let text = |node: &Node| match scope.text(node)? {
        text if text.is_empty() => Err(node.invalid("it can't be empty")),
        text => Ok(text),
    };
    let issuer = table.get("issuer").ok_or_else(|| {
        table
            .key_fault("[auth.oidc] names no issuer", r#"add issuer = "https://login.example.com""#)
    })?;
    let mut config = OidcConfig::new(text(issuer)?);
    if Verifier::new(&config.issuer).is_err() {
        let help =
            "write the provider's https URL, with no user or query; http is for loopback only";
        return Err(issuer.invalid(help));
    }
    config.audience = table.read("audience", text)?;
    config.user_claim = table.read("user_claim", text)?.unwrap_or(config.user_claim);
    config.groups_claim = table.read("groups_claim", text)?.unwrap_or(config.groups_claim);
    for node in table.items_of("scopes")? {
        let name = text(node)?;
        if !name.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
            return Err(node.invalid("write each scope alone, with no space, quote or backslash"));
        }
        config.scopes.push(name);
    }
    Ok(config)
}

pub(super) fn tls(scope: &Scope<'_>, table: &Node) -> Result<TlsConfig, Fault> {
    keys::TLS.check(table)?;
    let path = |key| {
        table.read(key, |node| scope.path(node))?.ok_or_else(|| {
            table.key_fault(format!("[tls] has no `{key}`"), format!(r#"add {key} = "{key}.pem""#))
        })
    };
    Ok(TlsConfig { cert: path("cert")?, key: path("key")? })
}
