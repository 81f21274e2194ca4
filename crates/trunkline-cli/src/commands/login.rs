//! `trunkline login`: OAuth credentials for a remote server.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use trunkline::auth::{self, OAuth};
use trunkline::http::Address;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};
use trunkline_config::{OAuthConfig, ServerConfig, Transport};

use crate::failure::Failure;
use crate::report::Format;
use crate::settings::{self, State};
use crate::signals::Signals;
use crate::terminal;

const SECRET_VARIABLE: &str = "TRUNKLINE_CLIENT_SECRET";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  trunkline login https://mcp.example.com/mcp
  trunkline login wiki --config trunkline.toml --scope notes")]
pub(crate) struct Login {
    #[command(flatten)]
    server: Protected,
    /// A scope to ask for, in place of those that the server lists; may be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// A client that you registered with the provider; its secret goes in $TRUNKLINE_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Use this authorization server or none
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// Where the browser returns to [default: http://127.0.0.1:PORT/callback, on a free port]
    #[arg(long, value_name = "URL")]
    redirect_uri: Option<String>,
    /// Only print the page's address
    #[arg(long)]
    no_browser: bool,
    /// Print an access token and keep nothing, as an approver needs
    #[arg(long)]
    print_token: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Protected {
    /// The server's URL, or its name in the configuration
    #[arg(value_name = "URL|SERVER")]
    target: String,
    /// The file that has SERVER [default: $TRUNKLINE_CONFIG, ./trunkline.toml, or the one from `init`]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Login {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let (addresses, entry) = self.server.find(state)?;
        let (opens, withheld) = (!self.no_browser, self.server.secret_variables(state));
        let settings =
            self.completed(entry.as_ref().map(|it| it.oauth.clone()).unwrap_or_default())?;
        let is_by_url = entry.is_none();
        let oauth = self.server.client(entry, settings, state)?.browser(move |url| {
            terminal::note(&format!("Sign in on this page:\n  {url}"));
            if opens {
                open(&url, &withheld);
            }
            std::future::ready(Ok(()))
        });
        if let Some(address) = addresses.first().filter(|_| self.print_token) {
            let token = interruptible(oauth.token(address)).await?;
            let json = |token: &String| ok().with("token", token.as_str());
            return self.format.report(token, json, String::clone);
        }
        let logging_in = async {
            let mut logins = Vec::new();
            for address in &addresses {
                logins.push((address, oauth.login(address).await?));
            }
            if let Some(address) = addresses.first().filter(|_| is_by_url) {
                self.offer_to_entry(address, state).await?;
            }
            Ok(logins)
        };
        self.format.report(
            interruptible(logging_in).await?,
            |logins| ok().with("logins", logins.iter().map(json).collect::<serde_json::Value>()),
            |logins| logins.iter().map(text).collect(),
        )
    }

    /// Gives a login by URL to the one entry that it can be meant for, and says who doesn't get it.
    async fn offer_to_entry(&self, address: &Address, state: &State) -> Result<()> {
        let path = settings::find(self.server.config.as_deref(), state).ok().flatten();
        let mut entries =
            path.and_then(|it| settings::load(&it, state).ok()).unwrap_or_default().servers;
        entries.retain(|entry| entry.takes_login_at(&self.server.target));
        if let ([entry], Ok(directory)) = (&entries[..], state.directory())
            && entry.oauth_client(&directory).adopt_login(address).await?
        {
            let (name, file) = (&entry.name, &entry.source);
            terminal::note(&format!("The server {name:?} of {file:?} uses this login too."));
            return Ok(());
        }
        for entry in &entries {
            let (name, command) = (&entry.name, entry.login_command());
            terminal::note(&format!(
                "warning: the server {name:?} doesn't use this login: for its own, run `{command}`"
            ));
        }
        if entries.is_empty() {
            terminal::note(
                "This login is for --url. For a gateway's server, run `trunkline login NAME --config FILE`.",
            );
        }
        Ok(())
    }

    /// A login with another client or issuer than the entry's is one that the gateway wouldn't use.
    fn completed(&self, mut entry: OAuthConfig) -> Result<OAuthConfig, Failure> {
        let is_overruled = (self.client_id.is_some() && entry.client_id.is_some())
            || (self.issuer.is_some() && entry.issuer.is_some())
            || (!self.scope.is_empty() && entry.client_credentials);
        if is_overruled {
            return Err(Failure::usage(
                "the server's `oauth` entry already sets that",
                "change it there",
            ));
        }
        if let Some(id) = &self.client_id {
            entry.client_id = Some(id.clone());
            entry.client_secret = env::var(SECRET_VARIABLE).ok().filter(|it| !it.is_empty());
        }
        entry.issuer = self.issuer.clone().or(entry.issuer);
        entry.redirect_uri = self.redirect_uri.clone().or(entry.redirect_uri);
        entry.scopes.extend(self.scope.iter().cloned());
        Ok(entry)
    }
}

impl Protected {
    pub(super) fn find(
        &self,
        state: &State,
    ) -> Result<(Vec<Address>, Option<ServerConfig>), Failure> {
        let name = &self.target;
        if name.contains("://") {
            return Ok((vec![Address::new(name).map_err(Failure::setup)?], None));
        }
        let path = settings::find(self.config.as_deref(), state)?.ok_or_else(|| {
            let help = "give a URL that starts with https://, or the server's file with --config";
            Failure::usage("there is no trunkline.toml to find the server in", help)
        })?;
        let servers = settings::load(&path, state)?.servers;
        let Some(server) = servers.iter().find(|server| server.name == *name) else {
            let names: Vec<_> = servers.iter().map(|server| &server.name).collect();
            let help = format!("give a URL, or one of {names:?}");
            return Err(Failure::usage(format!("there is no server named {name:?}"), help));
        };
        let (what, help) = match &server.transport {
            Transport::Http { headers, .. }
                if headers.iter().any(|(it, _)| it.eq_ignore_ascii_case("authorization")) =>
            {
                ("has an Authorization header", "remove the header to use OAuth")
            }
            Transport::Http { .. } => {
                return Ok((server.addresses().map_err(Failure::setup)?, Some(server.clone())));
            }
            Transport::Unusable { reason } => ("can't be used", &**reason),
            _ => ("is a program, which takes no login", "give it its credentials in `env`"),
        };
        Err(Failure::usage(format!("the server {name:?} {what}"), help))
    }

    /// The variables that hold the gateway's secrets. A browser would keep them for as long as it runs.
    fn secret_variables(&self, state: &State) -> Vec<String> {
        // A login to a URL needs no configuration, so a broken one doesn't stop it.
        let config = settings::load_or_default(self.config.as_deref(), state).unwrap_or_default();
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let ours = names.filter(|name| name.starts_with("TRUNKLINE_") || name == "PGPASSWORD");
        ours.chain(config.secret_variables()).collect()
    }

    pub(super) fn client(
        &self,
        entry: Option<ServerConfig>,
        settings: OAuthConfig,
        state: &State,
    ) -> Result<OAuth, Failure> {
        let directory = state.directory()?;
        let Some(mut entry) = entry else {
            return Ok(settings.client(&directory, &self.target, state.is_flag()));
        };
        entry.oauth = settings;
        Ok(entry.oauth_client(&directory))
    }
}

async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<Result<T>, Failure> {
    let result = Signals::catch()?.interrupting(work).await;
    Ok(result.unwrap_or_else(|| Err(Error::new(Outcome::Cancelled, "interrupted"))))
}

/// The URL is one argument, which no shell reads.
fn open(url: &str, withheld: &[String]) {
    let mut browser = match env::var_os("BROWSER").filter(|it| !it.is_empty()) {
        Some(program) => Command::new(program),
        None if !terminal::is_interactive() => return,
        None if cfg!(windows) => {
            let mut handler = Command::new("rundll32");
            handler.arg("url.dll,FileProtocolHandler");
            handler
        }
        None => Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" }),
    };
    withheld.iter().fold(browser.arg(url), Command::env_remove);
    if browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_err() {
        terminal::note("No browser could be started, so open it yourself.");
    }
}

pub(super) fn ok() -> Object {
    Object::new().with("outcome", Outcome::Ok.as_str())
}

fn json((address, login): &(&Address, auth::Login)) -> serde_json::Value {
    serde_json::json!({
        "url": address.to_string(),
        "issuer": login.issuer,
        "scopes": login.scopes,
        "renewable": login.is_renewable,
    })
}

fn text((address, login): &(&Address, auth::Login)) -> String {
    let mut text = format!("Logged in to {address} through {}.\n", login.issuer);
    if !login.scopes.is_empty() {
        text += &format!("Scopes: {}\n", login.scopes.join(" "));
    }
    if !login.is_renewable {
        text += "The provider gave no refresh token, so log in again when this token expires.\n";
    }
    text
}
