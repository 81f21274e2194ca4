//! `trunkline login`: OAuth credentials for a remote server.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use trunkline::auth::{self, OAuth};
use trunkline::http::Address;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};
use trunkline_config::OAuthConfig;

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
        let (addresses, oauth) = self.server.client(self.oauth_flags(), state)?;
        let (opens, withheld) = (!self.no_browser, self.server.secret_variables(state));
        let oauth = oauth.browser(move |url| {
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
            if let Some(address) = addresses.first().filter(|_| self.server.is_url()) {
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

    /// Hands a login by URL to the entry at that URL, if there is exactly one, and otherwise warns.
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

    fn oauth_flags(&self) -> OAuthConfig {
        let mut flags = OAuthConfig::default();
        flags.client_id.clone_from(&self.client_id);
        flags.client_secret = env::var(SECRET_VARIABLE).ok().filter(|it| !it.is_empty());
        flags.issuer.clone_from(&self.issuer);
        flags.redirect_uri.clone_from(&self.redirect_uri);
        flags.scopes.clone_from(&self.scope);
        flags
    }
}

impl Protected {
    pub(super) fn is_url(&self) -> bool {
        self.target.contains("://")
    }

    /// The server's addresses, and the OAuth client for its entry's settings and `flags`.
    pub(super) fn client(
        &self,
        flags: OAuthConfig,
        state: &State,
    ) -> Result<(Vec<Address>, OAuth), Failure> {
        let name = &self.target;
        if self.is_url() {
            let address = Address::new(name).map_err(Failure::setup)?;
            let settings = OAuthConfig::default().merge(flags).map_err(Failure::setup)?;
            let oauth = settings.client(&state.directory()?, name, state.is_flag());
            return Ok((vec![address], oauth));
        }
        let path = settings::find(self.config.as_deref(), state)?.ok_or_else(|| {
            let help = "give a URL that starts with https://, or the server's file with --config";
            Failure::usage("there is no trunkline.toml to find the server in", help)
        })?;
        let mut servers = settings::load(&path, state)?.servers;
        let Some(server) = servers.iter_mut().find(|server| server.name == *name) else {
            let names: Vec<_> = servers.iter().map(|server| &server.name).collect();
            let help = format!("give a URL, or one of {names:?}");
            return Err(Failure::usage(format!("there is no server named {name:?}"), help));
        };
        let addresses = server.login_addresses().map_err(Failure::setup)?;
        server.oauth = server.oauth.clone().merge(flags).map_err(Failure::setup)?;
        Ok((addresses, server.oauth_client(&state.directory()?)))
    }

    /// The variables that hold the gateway's secrets. A browser would keep them for as long as it runs.
    fn secret_variables(&self, state: &State) -> Vec<String> {
        // A login to a URL needs no configuration, so a broken one doesn't stop it.
        let config = settings::load_or_default(self.config.as_deref(), state).unwrap_or_default();
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let ours = names.filter(|name| name.starts_with("TRUNKLINE_") || name == "PGPASSWORD");
        ours.chain(config.secret_variables()).collect()
    }
}

async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<Result<T>, Failure> {
    let result = Signals::catch()?.interrupting(work).await;
    Ok(result.unwrap_or_else(|| Err(Error::new(Outcome::Cancelled, "interrupted"))))
}

/// Opens the browser. The URL is passed as one argument, never through a shell.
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
