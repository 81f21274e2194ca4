//! A server's `oauth` table: how the gateway signs in to that server.

use std::fmt;

use super::keys::Section;
use crate::transport;
use crate::{Fault, Node, Scope};

/// A server's `oauth` entry. Without one, whatever `trunkline login NAME` stored is used.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OAuthConfig {
    /// A client that was registered by hand, or the URL of a client's metadata document.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// Whether the gateway signs in as the client itself, with no login. It then has both of the above.
    pub client_credentials: bool,
    /// The scopes to ask for, in place of those that the server lists.
    pub scopes: Vec<String>,
    /// The only authorization server to use.
    pub issuer: Option<String>,
    /// Where the browser returns to after a login.
    pub redirect_uri: Option<String>,
}

impl fmt::Debug for OAuthConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthConfig")
            .field("client_id", &self.client_id)
            .field("client_credentials", &self.client_credentials)
            .field("scopes", &self.scopes)
            .field("issuer", &self.issuer)
            .finish_non_exhaustive()
    }
}

const OAUTH: Section = Section {
    place: "in a server's `oauth`",
    known: &["client_id", "client_secret", "grant", "scopes", "issuer", "redirect_uri"],
};
const GRANTS: [(&str, bool); 2] = [("client_credentials", true), ("authorization_code", false)];

pub(super) fn read(scope: &Scope<'_>, server: &Node) -> Result<OAuthConfig, Fault> {
    let Some(table) = server.get("oauth") else { return Ok(OAuthConfig::default()) };
    OAUTH.check(table)?;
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
    let text = |node: &Node| super::non_blank(scope, node);
    // Kept as written, since an issuer with another slash is another issuer.
    let url = |node: &Node| transport::url(scope, node).and_then(|_| text(node));
    Ok(OAuthConfig {
        client_credentials: grant.unwrap_or(secret.is_some()),
        scopes: table.read("scopes", |node| super::texts(scope, node))?.unwrap_or_default(),
        issuer: table.read("issuer", url)?,
        redirect_uri: table.read("redirect_uri", url)?,
        client_id: table.read("client_id", text)?,
        client_secret: table.read("client_secret", text)?,
    })
}
