//! A server's `oauth = { … }`.

use super::keys;
use crate::error::Fault;
use crate::node::Node;
use crate::scope::Scope;
use crate::{OAuthConfig, entry};

const GRANTS: [(&str, bool); 2] = [("client_credentials", true), ("authorization_code", false)];

pub(super) fn read(scope: &Scope<'_>, server: &Node) -> Result<OAuthConfig, Fault> {
    let Some(table) = server.get("oauth") else { return Ok(OAuthConfig::default()) };
    keys::OAUTH.check(table)?;
    if server.members_of("headers")?.iter().any(|it| it.key.eq_ignore_ascii_case("authorization")) {
        let message = "this server has both `oauth` and an Authorization header";
        return Err(table.key_fault(message, "remove one"));
    }
    let secret = table.get("client_secret");
    if let Some(secret) = secret.filter(|_| table.get("client_id").is_none()) {
        return Err(secret.key_fault("this secret belongs to no client", "add `client_id`"));
    }
    let grant = table.read("grant", |node| match node.one_of(&GRANTS)? {
        true if secret.is_none() => Err(node.invalid("add `client_id` and `client_secret`")),
        is_machine => Ok(is_machine),
    })?;
    let text = |node: &Node| super::filled(scope, node);
    // Kept as written, since an issuer with another slash is another issuer.
    let url = |node: &Node| entry::url(scope, node).and_then(|_| text(node));
    Ok(OAuthConfig {
        client_credentials: grant.unwrap_or(secret.is_some()),
        scopes: table.read("scopes", |node| super::texts(scope, node))?.unwrap_or_default(),
        issuer: table.read("issuer", url)?,
        redirect_uri: table.read("redirect_uri", url)?,
        client_id: table.read("client_id", text)?,
        client_secret: table.read("client_secret", text)?,
    })
}
