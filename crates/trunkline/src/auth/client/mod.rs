//! The OAuth client: getting a token for a server, keeping it, and renewing it.

mod account;
mod authorization_code;
mod challenge;
mod credential;
mod credential_store;
mod discovery;
mod login;
mod redirect_listener;
mod registration;
mod sign_in;
mod token_source;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use self::account::Inheritance;
pub(crate) use self::challenge::Challenge;
use self::credential::Credential;
use self::credential_store::CredentialStore;
pub use self::login::Login;
use self::registration::OAuthClient;
pub use self::sign_in::SignIn;
pub(crate) use self::token_source::{Attempts, Recovery, TokenSource};
use crate::endpoint::BoxFuture;
use crate::{Error, Outcome, Result};

type Browser = dyn Fn(String) -> BoxFuture<'static, Result<()>> + Send + Sync;
type Advice = dyn Fn(&[String]) -> String + Send + Sync;

/// How a client gets its tokens. Give it to [`Address::oauth`](crate::http::Address::oauth).
///
/// When the server asks for a token, the client finds the authorization server, registers if it
/// must, gets a token, and repeats the request. Tokens are renewed before they expire.
///
/// ```no_run
/// use trunkline::{Client, auth::OAuth, http::Address};
///
/// # async fn connect() -> trunkline::Result<()> {
/// let oauth = OAuth::new().directory("credentials").browser(|url| async move {
///     println!("Sign in at {url}");
///     Ok(())
/// });
/// let address = Address::new("https://mcp.example.com/mcp")?.oauth(oauth);
/// let client = Client::builder(address).connect().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    store: CredentialStore,
    account: String,
    inheritance: Option<Inheritance>,
    client: Option<OAuthClient>,
    is_machine: bool,
    metadata_document: Option<String>,
    client_name: String,
    issuer: Option<String>,
    scopes: Vec<String>,
    redirect_uri: Option<String>,
    browser: Option<Arc<Browser>>,
    advice: Option<Arc<Advice>>,
}

impl OAuth {
    /// Keeps tokens in memory. It gets none until it has a [`browser`](Self::browser) or
    /// [`client_credentials`](Self::client_credentials).
    pub fn new() -> Self {
        Self {
            store: CredentialStore::default(),
            account: account::DEFAULT_ACCOUNT.into(),
            inheritance: None,
            client: None,
            is_machine: false,
            metadata_document: None,
            client_name: "Trunkline".into(),
            issuer: None,
            scopes: Vec::new(),
            redirect_uri: None,
            browser: None,
            advice: None,
        }
    }

    /// Keeps credentials in this directory, for its owner only. Processes may share it: one renews
    /// a token for all, and each notices a login or a logout within a second.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.store.directory = Some(directory.into());
        self
    }

    /// Whose credentials these are, for a program that signs several people in.
    pub fn account(self, account: &str) -> Self {
        Self { account: account.into(), ..self }
    }

    /// For a program that has started to name its [`account`](Self::account)s. This account uses a
    /// login that the first release stored with no account, until it logs in itself.
    ///
    /// `is_sole` must say that no other account could own that login, or else no named account gets
    /// it. An account that inherited it after `since`, when this one was set up, loses it.
    pub fn inherit_login(
        self,
        since: SystemTime,
        is_sole: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { inheritance: Some(Inheritance { since, is_sole: Arc::new(is_sole) }), ..self }
    }

    /// Lets a person sign in: `open` shows them this URL, which is https, or http on loopback.
    /// They have five minutes from the moment it is called.
    pub fn browser<F>(self, open: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { browser: Some(Arc::new(move |url| Box::pin(open(url)))), ..self }
    }

    /// Signs people in through a client that was registered by hand. Its secret goes only to
    /// the server's own origin, or to the [`issuer`](Self::issuer).
    pub fn client(self, id: &str, secret: Option<&str>) -> Self {
        Self { client: Some(OAuthClient::given(id, secret)), is_machine: false, ..self }
    }

    /// Signs in as the client itself, with no person. The secret is never stored, and goes only to
    /// the server's own origin, or to the [`issuer`](Self::issuer).
    pub fn client_credentials(self, id: &str, secret: &str) -> Self {
        Self { is_machine: true, ..self.client(id, Some(secret)) }
    }

    /// The https URL of the client's metadata document, which is its id wherever such ids are taken.
    pub fn metadata_document(self, url: &str) -> Self {
        Self { metadata_document: Some(url.into()), ..self }
    }

    /// What the client is called when it registers itself.
    pub fn client_name(self, name: &str) -> Self {
        Self { client_name: name.into(), ..self }
    }

    /// Uses this authorization server or none. Since you chose it, it may be on a private network
    /// when the server isn't.
    pub fn issuer(self, issuer: &str) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Asks for these scopes, and not for all that the server's metadata lists. Those that the
    /// server demands in a refusal are added.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let scopes: Vec<_> = scopes.into_iter().flat_map(|it| split_scopes(it.as_ref())).collect();
        Self { scopes, ..self }
    }

    /// Where the browser returns to: an http URL on loopback. The default is
    /// `http://127.0.0.1:PORT/callback`, on any free port.
    pub fn redirect_uri(self, uri: &str) -> Self {
        Self { redirect_uri: Some(uri.into()), ..self }
    }

    /// What an error tells the user to do when a login is needed and there is no browser.
    /// `advice` is given the scopes that the present login lacks, if there is one.
    pub fn advice(self, advice: impl Fn(&[String]) -> String + Send + Sync + 'static) -> Self {
        Self { advice: Some(Arc::new(advice)), ..self }
    }

    fn may_use(&self, credential: &Credential) -> bool {
        self.client.as_ref().is_none_or(|client| client.id == credential.client.id)
            && self.issuer.as_ref().is_none_or(|issuer| *issuer == credential.issuer)
    }
}

impl Default for OAuth {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("account", &self.account)
            .field("client", &self.client.as_ref().map(|client| &client.id))
            .field("issuer", &self.issuer)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

fn auth_error(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(Outcome::Auth, message).with_detail("help", help)
}

fn split_scopes(scope: &str) -> Vec<String> {
    scope.split_ascii_whitespace().map(str::to_owned).collect()
}
