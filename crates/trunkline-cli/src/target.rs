//! TARGET: the server that a command talks to, as the command line names it.

pub(crate) mod token;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ArgGroup;
use trunkline::http::Address;
use trunkline::{Era, Program};
use trunkline_config::{Config, OAuthConfig};
use trunkline_redact::Redactor;
use url::Url;

use crate::failure::Failure;
use crate::session::{Plan, Route};
use crate::settings::{self, State};
use crate::{arguments, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "TARGET is --url, --config or a command")]
#[command(group = ArgGroup::new("target").args(["url", "config", "command"]))]
pub(crate) struct Target {
    /// A server on HTTP
    #[arg(long)]
    url: Option<String>,
    /// A bearer token for --url [default: $TRUNKLINE_TOKEN, for $TRUNKLINE_TOKEN_URL or else your gateway]
    #[arg(long, conflicts_with_all = ["config", "command"])]
    token: Option<String>,
    /// A header for --url; may be repeated
    #[arg(long, value_name = "NAME: VALUE", conflicts_with_all = ["config", "command"])]
    header: Vec<String>,
    /// The servers of this file, through a gateway in this process [default: the file that `serve` uses]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One server of --config, under its own names
    #[arg(long, value_name = "NAME", conflicts_with_all = ["url", "command"])]
    server: Option<String>,
    /// Speak this era instead of detecting the server's
    #[arg(long, value_parser = arguments::era())]
    pub(crate) era: Option<Era>,
    /// How long to wait for an answer or for progress [default: 120s]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,
    /// After --, a server to start on stdio
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// What a [`Target`] names.
pub(crate) enum Named {
    Command(OsString, Vec<OsString>),
    Address(Box<Address>),
    File(Box<Config>),
}

impl Target {
    /// The usage of a command that takes one. It is also what a user who left out `--` is shown.
    pub(crate) fn usage(synopsis: &str) -> String {
        let target = "TARGET is --url URL, --config FILE, or -- COMMAND.";
        format!("{synopsis}\n\n{target}\nPut -- before a server's command: -- python server.py")
    }

    /// Checks all that can be checked before anything is started or sent.
    pub(crate) fn plan(self, state: &State) -> Result<Plan, Failure> {
        self.route(state, &[]).map(Plan::new)
    }

    /// The route to the server. No server on it inherits the `withheld` variables.
    pub(crate) fn route(self, state: &State, withheld: &[&str]) -> Result<Route, Failure> {
        terminal::log::start_for_client()?;
        let (target, label) = match self.named(state)? {
            Named::File(mut config) => {
                for other in config.skipped.iter().filter_map(|it| it.serves.as_ref()) {
                    tracing::warn!(
                        "the servers of its gateway are left out: use --config {other:?}"
                    );
                }
                for server in &mut config.servers {
                    server.era = self.era.unwrap_or(server.era);
                    server.withheld_env.extend(withheld.iter().map(|&name| name.into()));
                    if let Some(timeout) = self.timeout {
                        server.set_timeout(timeout);
                        server.startup_timeout = timeout;
                    }
                }
                let state = state.directory()?;
                return Ok(Route::Gateway { config, server: self.server, state });
            }
            Named::Address(address) => ((*address).into(), origin(&self.url.unwrap_or_default())),
            Named::Command(program, args) => {
                let label = format!("the server {program:?}");
                (Program::new(program).args(args).withholding(withheld).into(), label)
            }
        };
        let words: Vec<_> = self.command.iter().map(|it| it.to_string_lossy().into()).collect();
        let redactor = Redactor::for_program(&words).into();
        let era = self.era.unwrap_or_default();
        Ok(Route::Direct { target, label, era, timeout: self.timeout, redactor })
    }

    /// The configuration that is named, or else found, unless the server is reached directly.
    fn configuration(&self, state: &State) -> Result<Option<Config>, Failure> {
        let is_for_url = self.url.is_some() || self.token.is_some() || !self.header.is_empty();
        if is_for_url || !self.command.is_empty() {
            return Ok(None);
        }
        let Some(path) = settings::find(self.config.as_deref(), state)? else { return Ok(None) };
        let mut config = settings::load(&path, state)?;
        if let Some(name) = &self.server {
            config.keep_only(name).map_err(Failure::setup)?;
        }
        if self.config.is_none() {
            terminal::note_on_terminal(&format!("Using the servers of {path:?}"));
        }
        Ok(Some(config))
    }

    /// The server, if it is named by a command.
    pub(crate) fn program(&self) -> Option<Program> {
        self.command.split_first().map(|(program, args)| Program::new(program).args(args))
    }

    /// The server, if it is named by `--url`.
    pub(crate) fn http(&self, state: &State) -> Result<Option<Address>, Failure> {
        let Some(url) = &self.url else { return Ok(None) };
        Ok(Some(with_login(self.address(url, state)?.0, url, state)))
    }

    pub(crate) fn is_named(&self) -> bool {
        self.url.is_some()
            || self.config.is_some()
            || self.server.is_some()
            || !self.command.is_empty()
    }

    /// What to call a server that no configuration names: its host, or its program.
    pub(crate) fn name(&self) -> String {
        let host = || Some(Url::parse(self.url.as_ref()?).ok()?.host_str()?.to_owned());
        let program = || Some(Path::new(self.command.first()?).file_name()?.to_str()?.to_owned());
        host().or_else(program).unwrap_or_default()
    }

    /// What is named. Tells the user if an address carries a token that they didn't name.
    pub(crate) fn named(&self, state: &State) -> Result<Named, Failure> {
        if let Some(config) = self.configuration(state)? {
            return Ok(Named::File(config.into()));
        }
        if let Some(url) = &self.url {
            let (address, has_variable) = self.address(url, state)?;
            if has_variable && let Ok(url) = Url::parse(url) {
                token::announce(&url, state)?;
            }
            return Ok(Named::Address(with_login(address, url, state).into()));
        }
        let (program, args) = self.command.split_first().ok_or_else(|| {
            let help = "add --url URL, or --config FILE, or at the end -- COMMAND ARGS";
            Failure::usage("no server is named", help)
        })?;
        Ok(Named::Command(program.clone(), args.to_vec()))
    }

    /// The address, and whether it carries the environment's token. No message here repeats a value,
    /// since any of them may be a credential.
    fn address(&self, url: &str, state: &State) -> Result<(Address, bool), Failure> {
        let mut address = Address::new(url).map_err(Failure::setup)?;
        let mut is_authorized = false;
        for header in &self.header {
            let (name, value) = header.split_once(':').ok_or_else(|| {
                Failure::usage("a --header has no colon", "write it as --header 'NAME: VALUE'")
            })?;
            address = address.header(name.trim(), value.trim()).map_err(Failure::setup)?;
            is_authorized |= name.trim().eq_ignore_ascii_case("authorization");
        }
        if is_authorized && self.token.is_some() {
            return Err(Failure::usage("--token and --header both set Authorization", "give one"));
        }
        let Some(token) = token::find(self.token.as_deref()).filter(|_| !is_authorized) else {
            return Ok((address, false));
        };
        let is_variable = self.token.is_none();
        if is_variable {
            let url = Url::parse(url).map_err(|error| Failure::usage(error, "correct --url"))?;
            if let Some(reason) = token::reason_to_withhold(&url, state)? {
                return Ok((address.note_on_refusal(&reason), false));
            }
        }
        Ok((address.bearer(&token).map_err(Failure::setup)?, is_variable))
    }
}

/// Uses what `trunkline login URL` stored, unless the address has a token. With no state directory
/// there is nothing stored.
fn with_login(address: Address, url: &str, state: &State) -> Address {
    let Ok(directory) = state.directory() else { return address };
    let has_no_key = address.to_string().trim_end_matches('/') == url.trim_end_matches('/');
    let target = if has_no_key { url } else { "URL" };
    address.oauth(OAuthConfig::default().client(&directory, target, state.is_flag()))
}

/// A label with only the URL's origin, since hosted servers put keys in the rest.
fn origin(url: &str) -> String {
    let origin = Url::parse(url).map(|url| url.origin().ascii_serialization());
    format!("the server at {}", origin.unwrap_or_default())
}

pub(crate) fn timeout(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= YEAR);
    time.ok_or("write a time of up to a year with its unit, such as 500ms, 30s or 5m")
}
