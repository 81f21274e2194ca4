//! OAuth logins to protected servers, and the `trunkline login` command that messages suggest.
//!
//! The logins are the gateway's own: a caller's token never goes to a server. Each entry has its
//! own login, and so has each URL that is used without an entry.

use std::path::Path;
use std::time::UNIX_EPOCH;

use trunkline::auth::OAuth;
use trunkline::http::Address;
use trunkline::{Error, Outcome, Result};
use url::Url;

use crate::error::usage_error;
use crate::shell::{flag, quote};
use crate::{Config, Environment, OAuthConfig, ServerConfig, Transport, find};

/// The flags that `trunkline login` needs to find an entry and its state directory.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LoginFlags {
    for_operator: String,
    /// Without the paths, if callers are other people.
    for_callers: String,
}

impl OAuthConfig {
    /// The OAuth client for a URL that has no entry, with its logins in the state directory. Its
    /// errors say to run `trunkline login TARGET`, with `--state` if `with_state_flag`.
    pub fn client(&self, state_dir: &Path, target: &str, with_state_flag: bool) -> OAuth {
        let flags = flag("--state", with_state_flag.then_some(state_dir));
        self.client_with_flags(state_dir, target, flags)
    }

    /// Adds the settings that the user gave to `trunkline login`. Fails if one would replace the
    /// entry's own client or issuer, or add a scope to a client that signs in by itself, since the
    /// gateway wouldn't use such a login.
    pub fn merge(mut self, given: Self) -> Result<Self> {
        if (given.client_id.is_some() && self.client_id.is_some())
            || (given.issuer.is_some() && self.issuer.is_some())
            || (!given.scopes.is_empty() && self.client_credentials)
        {
            let message = "the server's `oauth` entry already sets that";
            return Err(usage_error(message, "change it there"));
        }
        if given.client_id.is_some() {
            (self.client_id, self.client_secret) = (given.client_id, given.client_secret);
        }
        self.issuer = given.issuer.or(self.issuer);
        self.redirect_uri = given.redirect_uri.or(self.redirect_uri);
        self.scopes.extend(given.scopes);
        Ok(self)
    }

    fn client_with_flags(&self, state_dir: &Path, target: &str, flags: String) -> OAuth {
        let target = target.to_owned();
        let mut oauth = OAuth::new()
            .directory(state_dir.join("oauth"))
            .scopes(&self.scopes)
            .advice(move |scopes| format!("run `{}{flags}`", command(&target, scopes)));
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
    /// Marks the entries that share a URL, so that none takes over a login that was stored by URL
    /// alone. Loading does this; call it again after adding servers. No mark is removed, since a
    /// command may have dropped the servers that it doesn't need.
    pub fn mark_shared_urls(&mut self) {
        for own in 0..self.servers.len() {
            let mut others = self.servers.iter().enumerate().filter(|(other, _)| *other != own);
            let is_shared = others.any(|(_, other)| other.may_share_login(&self.servers[own]));
            self.servers[own].shares_url |= is_shared;
        }
    }

    /// Adds `--config` and `--state` to the `trunkline login` commands that messages suggest. Give
    /// only what that command wouldn't find by itself.
    pub fn set_login_flags(&mut self, file: Option<&Path>, state_dir: Option<&Path>) {
        let flags = |file, state_dir| flag("--config", file) + &flag("--state", state_dir);
        let for_callers = match self.auth.is_required() {
            true => flags(file.and(Some("FILE".as_ref())), state_dir.and(Some("DIR".as_ref()))),
            false => flags(file, state_dir),
        };
        let flags = LoginFlags { for_operator: flags(file, state_dir), for_callers };
        self.servers.iter_mut().for_each(|server| server.login_flags = flags.clone());
    }
}

impl ServerConfig {
    /// The client for this entry's `oauth`, with the entry's own login in the state directory. An
    /// entry is known by its name and its file, since several projects may share that directory.
    pub fn oauth_client(&self, state_dir: &Path) -> OAuth {
        let flags = self.login_flags.for_operator.clone();
        let written = self.source.metadata().and_then(|file| file.modified()).unwrap_or(UNIX_EPOCH);
        let (entry, state) = (self.clone(), state_dir.to_owned());
        let is_sole = move || !entry.shares_url && !entry.shares_url_with_another_file(&state);
        let oauth = self.oauth.client_with_flags(state_dir, &self.name, flags);
        oauth.account(&self.account()).inherit_login(written, is_sole)
    }

    /// The addresses to log in at. Fails for an entry that takes no OAuth login.
    pub fn login_addresses(&self) -> Result<Vec<Address>> {
        let (what, help) = match &self.transport {
            Transport::Http { headers, .. } if has_authorization(headers) => {
                ("has an Authorization header", "remove the header to use OAuth")
            }
            Transport::Http { .. } => return self.addresses(),
            Transport::Unusable { reason } => ("can't be used", &**reason),
            _ => ("is a program, which takes no login", "give it its credentials in `env`"),
        };
        Err(usage_error(format!("the server {:?} {what}", self.name), help))
    }

    /// The command that logs in to this entry.
    pub fn login_command(&self) -> String {
        command(&self.name, &[]) + &self.login_flags.for_operator
    }

    /// [`Self::login_command`] for the gateway's callers. If they sign in, they are other people, so
    /// it has `FILE` and `DIR` in place of the operator's paths.
    pub fn login_command_for_callers(&self) -> String {
        command(&self.name, &[]) + &self.login_flags.for_callers
    }

    /// Whether `error` says to run this entry's login command.
    pub fn needs_login(&self, error: &Error) -> bool {
        error.outcome() == Outcome::Auth && error.message().contains(&command(&self.name, &[]))
    }

    /// Such an error, with the command as [callers may see it](Self::login_command_for_callers).
    pub fn login_error_for_callers(&self, error: &Error) -> Error {
        let LoginFlags { for_operator, for_callers } = &self.login_flags;
        Error::new(Outcome::Auth, error.message().replace(for_operator, for_callers))
    }

    /// Whether it uses a person's login at `url`.
    pub fn takes_login_at(&self, url: &str) -> bool {
        login_url(url).is_some_and(|url| self.login_urls().contains(&url))
    }

    fn account(&self) -> String {
        // The file itself may be a link whose target changes with each edit, as under Nix or Kubernetes.
        let folder = self.source.parent().and_then(|folder| folder.canonicalize().ok());
        let file = folder.zip(self.source.file_name()).map(|(folder, name)| folder.join(name));
        let file = file.as_ref().unwrap_or(&self.source).to_string_lossy();
        format!("entry {}", serde_json::json!([file, self.name]))
    }

    /// Looks only in the files that [`find`](crate::find()) chooses among.
    fn shares_url_with_another_file(&self, state_dir: &Path) -> bool {
        let files = find::candidates(state_dir, &Environment::process());
        let mut entries =
            files.iter().flat_map(|file| Config::load(file)).flat_map(|it| it.servers);
        entries.any(|other| other.account() != self.account() && other.may_share_login(self))
    }

    /// Whether a login that was stored by URL alone could be either one's.
    fn may_share_login(&self, other: &Self) -> bool {
        let ids = self.oauth.client_id.as_ref().zip(other.oauth.client_id.as_ref());
        self.login_urls().iter().any(|url| other.login_urls().contains(url))
            && ids.is_none_or(|(own, other)| own == other)
    }

    /// The URLs at which it uses a person's login.
    fn login_urls(&self) -> Vec<Url> {
        let Transport::Http { urls, headers } = &self.transport else { return Vec::new() };
        let urls =
            urls.iter().filter(|_| !has_authorization(headers) && !self.oauth.client_credentials);
        urls.filter_map(|url| login_url(url)).collect()
    }

    /// The address of each instance, with its headers. Empty unless the server is on HTTP.
    pub fn addresses(&self) -> Result<Vec<Address>> {
        let Transport::Http { urls, headers } = &self.transport else { return Ok(Vec::new()) };
        let add = |address: Address, (name, value): &(String, String)| address.header(name, value);
        urls.iter().map(|url| headers.iter().try_fold(Address::new(url)?, add)).collect()
    }
}

fn has_authorization(headers: &[(String, String)]) -> bool {
    headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
}

fn login_url(url: &str) -> Option<Url> {
    let mut url = Url::parse(url).ok()?;
    url.set_fragment(None);
    Some(url)
}

/// The command that logs in, safe to paste into a shell although a server chose the scopes.
fn command(target: &str, scopes: &[String]) -> String {
    let scopes: String = scopes.iter().map(|scope| format!(" --scope={}", quote(scope))).collect();
    format!("trunkline login {}{scopes}", quote(target))
}
