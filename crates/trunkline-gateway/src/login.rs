//! The credentials that the gateway and the commands hold for protected servers.
//!
//! They are the gateway's own, whoever calls: a caller's token never goes to a server. Each entry has
//! its own, and so has each URL that is used without an entry.

use std::path::Path;

use trunkline::Result;
use trunkline::auth::OAuth;
use trunkline::http::Address;
use url::Url;

use crate::config::{Config, OAuthConfig, ServerConfig, Transport};

impl OAuthConfig {
    /// The client that these settings describe, with the logins to bare URLs in the state directory.
    /// `target` is what its errors tell the user to give to `trunkline login`.
    #[doc(hidden)]
    pub fn client(&self, state_dir: &Path, target: &str) -> OAuth {
        let target = target.to_owned();
        let mut oauth = OAuth::new()
            .directory(state_dir.join("oauth"))
            .scopes(&self.scopes)
            .advice(move |scopes| format!("run `{}`", command(&target, scopes)));
        oauth = match (&self.client_id, self.client_secret.as_deref()) {
            (Some(id), Some(secret)) if self.client_credentials => {
                oauth.client_credentials(id, secret)
            }
            (Some(id), secret) => oauth.client(id, secret),
            (None, _) => oauth,
        };
        oauth = self.issuer.as_deref().into_iter().fold(oauth, OAuth::issuer);
        self.redirect_uri.as_deref().into_iter().fold(oauth, OAuth::redirect_uri)
    }
}

impl Config {
    /// Marks the entries for which a login that was stored by URL alone could be another entry's.
    /// Marks stay, since a command may have left out the servers that it doesn't need.
    pub(crate) fn mark_shared_urls(&mut self) {
        let urls: Vec<_> = self.servers.iter().map(ServerConfig::login_urls).collect();
        let ids: Vec<_> = self.servers.iter().map(|it| it.oauth.client_id.clone()).collect();
        for (own, server) in self.servers.iter_mut().enumerate() {
            let is_rival = |other: usize| {
                other != own
                    && urls[own].iter().any(|url| urls[other].contains(url))
                    && ids[own].as_ref().zip(ids[other].as_ref()).is_none_or(|(a, b)| a == b)
            };
            server.shares_url |= (0..urls.len()).any(is_rival);
        }
    }
}

impl ServerConfig {
    /// The client for this entry's `oauth`, with the entry's own login in the state directory. An
    /// entry is known by its name and its file, since several projects may share that directory.
    pub fn oauth_client(&self, state_dir: &Path) -> OAuth {
        // The file itself may be a link whose target changes with each edit, as under Nix or Kubernetes.
        let folder = self.source.parent().and_then(|folder| folder.canonicalize().ok());
        let file = folder.zip(self.source.file_name()).map(|(folder, name)| folder.join(name));
        let file = file.as_ref().unwrap_or(&self.source).to_string_lossy();
        let account = format!("entry {}", serde_json::json!([file, self.name]));
        self.oauth.client(state_dir, &self.name).account(&account).inherit_login(!self.shares_url)
    }

    /// The URLs at which it acts with a person's login.
    fn login_urls(&self) -> Vec<Url> {
        let Transport::Http { urls, headers } = &self.transport else { return Vec::new() };
        let has_token = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let urls = urls.iter().filter(|_| !has_token && !self.oauth.client_credentials);
        let mut urls: Vec<_> = urls.filter_map(|url| Url::parse(url).ok()).collect();
        urls.iter_mut().for_each(|url| url.set_fragment(None));
        urls
    }

    /// The address of each instance, with its headers. Empty unless the server is on HTTP.
    #[doc(hidden)]
    pub fn addresses(&self) -> Result<Vec<Address>> {
        let Transport::Http { urls, headers } = &self.transport else { return Ok(Vec::new()) };
        let add = |address: Address, (name, value): &(String, String)| address.header(name, value);
        urls.iter().map(|url| headers.iter().try_fold(Address::new(url)?, add)).collect()
    }
}

/// The command that logs in, safe to paste into a shell although a server chose the scopes.
pub(crate) fn command(target: &str, scopes: &[String]) -> String {
    let scopes: String = scopes.iter().map(|scope| format!(" --scope={}", quote(scope))).collect();
    format!("trunkline login {}{scopes}", quote(target))
}

/// One word of a shell's command line.
pub(crate) fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
