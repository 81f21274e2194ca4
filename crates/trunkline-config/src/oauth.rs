//! How the gateway signs in to a server.

use std::fmt;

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
