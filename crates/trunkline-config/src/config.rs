//! [`Config`]: the gateway's settings and servers, whichever file they came from.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexSet;
use trunkline::client::Sessions;
use trunkline::{AskKind, Limits};

use crate::error::usage_error;
use crate::{
    AuditConfig, AuthConfig, ConfigError, ConsoleConfig, Document, Environment, FleetConfig,
    PolicyConfig, Rate, ServerConfig, StoreConfig, TlsConfig, TrustConfig, load, self_reference,
};

/// The gateway's settings and servers.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The file that was loaded, as an absolute path.
    pub path: Option<PathBuf>,
    /// Where the gateway listens. Change it with [`Config::set_listen`].
    pub listen: SocketAddr,
    /// How clients reach the gateway through a proxy, without a trailing slash.
    pub public_url: Option<String>,
    /// Browser origins that may call the gateway, written as a browser sends them.
    pub allowed_origins: Vec<String>,
    /// Whether to fill in the `_meta` fields that a modern HTTP request left out.
    pub lenient: bool,
    /// Whether the gateway may listen beyond loopback with no authentication.
    pub anonymous: bool,
    /// How callers on HTTP sign in. Where they must, `anonymous` changes nothing.
    pub auth: AuthConfig,
    /// The certificate and key, if the gateway serves HTTPS.
    pub tls: Option<TlsConfig>,
    /// The bounds on sizes, counts and times.
    pub limits: Limits,
    /// How often each principal may call, read or get.
    pub rate: Option<Rate>,
    /// How long a request for approval lasts.
    pub approval_lifetime: Duration,
    /// How the audit log is written.
    pub audit: AuditConfig,
    /// Who may call what. Without one, every caller may use everything.
    pub policy: Option<PolicyConfig>,
    /// The settings for pins. A configuration from a file always has them.
    pub trust: Option<TrustConfig>,
    /// Whether a server that is starting is listed as it last was. Otherwise lists wait for it.
    pub lists_from_pins: bool,
    /// Where tokens and approvals are kept. Without one, in SQLite in the state directory.
    pub store: Option<StoreConfig>,
    /// If this or `store` is set, the gateway expects other instances on the same store.
    pub fleet: Option<FleetConfig>,
    /// Who may see what in the web console.
    pub console: ConsoleConfig,
    /// Where `/metrics` is served.
    pub metrics: Option<SocketAddr>,
    /// The servers in the order of the file, then those of its imports. Names are unique.
    pub servers: Vec<ServerConfig>,
    /// Entries that are left out on purpose.
    pub skipped: Vec<Skipped>,
    /// Warnings for the user, one line each.
    pub warnings: Vec<String>,
    /// Servers skipped because their URL is the gateway's, each with its index in `servers`.
    pub(crate) own_address_servers: Vec<(usize, ServerConfig)>,
    /// The variables that its files refer to, except those that describe the machine.
    pub(crate) named_variables: Vec<String>,
    /// The name of every entry in its files, including those since removed from `servers`.
    pub entry_names: Vec<String>,
    /// Whether `path` is a client's own file.
    pub(crate) is_client_file: bool,
}

/// An entry that is disabled, or that is the gateway itself.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The server's name.
    pub name: String,
    /// Why it is left out.
    pub reason: String,
    /// If the entry starts a gateway for another file, that file.
    pub serves: Option<PathBuf>,
}

impl Config {
    /// Reads `trunkline.toml` or a client's own file, with the variables of this process.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::load_with(path, &Environment::process())
    }

    /// Like [`Config::load`], with the variables and directories given.
    pub fn load_with(path: &Path, environment: &Environment) -> Result<Self, ConfigError> {
        // A desktop client passes `~` on as it is, with no shell to expand it.
        let resolved = environment.resolve(&environment.current_dir, path);
        load::from_document(&Document::read(resolved.as_deref().unwrap_or(path))?, environment)
    }

    /// The variables that may hold a secret of the gateway or of a server. No program that Trunkline
    /// starts should inherit them, unless they are its own.
    pub fn secret_variables(&self) -> Vec<String> {
        let password = self.store.as_ref().map(|_| "PGPASSWORD".to_owned());
        let names = password.into_iter().chain(self.named_variables.iter().cloned());
        names.collect::<IndexSet<_>>().into_iter().collect()
    }

    /// Whether `url` is at the origin of `public_url`, or at the address that the gateway listens on.
    pub fn is_own_origin(&self, url: &url::Url) -> bool {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let public_url = self.public_url.as_deref().and_then(|it| url::Url::parse(it).ok());
        public_url.is_some_and(|it| it.origin() == url.origin())
            || (url.scheme() == scheme && self_reference::reaches(url, self.listen))
    }

    /// Prepares to serve one client on stdio. If the file is that client's own, its servers may ask
    /// for roots, as they could directly.
    pub fn for_stdio(&mut self) {
        for server in &mut self.servers {
            server.sessions = Sessions::User;
            if self.is_client_file && !server.asks.contains(&AskKind::Roots) {
                server.asks.push(AskKind::Roots);
            }
        }
    }

    /// Leaves only the server `name`, as `--server` asks, so that no other is started.
    pub fn keep_only(&mut self, name: &str) -> trunkline::Result<()> {
        if self.servers.iter().any(|server| server.name == name) {
            self.servers.retain(|server| server.name == name);
            self.skipped.clear();
            return Ok(());
        }
        let message = match self.skipped.iter().find(|skipped| skipped.name == name) {
            Some(skipped) => format!("the server {name:?} is skipped: {}", skipped.reason),
            None => format!("there is no server named {name:?}"),
        };
        let names: Vec<_> = self.servers.iter().map(|it| format!("{:?}", it.name)).collect();
        if names.is_empty() {
            return Err(usage_error(message, "add it to the configuration"));
        }
        Err(usage_error(message, format!("give --server one of {}", names.join(", "))))
    }

    /// The server with the longest prefix of `name`, and its own name for the item. If there is only
    /// one server, it also takes a name without its prefix.
    pub fn owner_of<'a>(&self, name: &'a str) -> Option<(&ServerConfig, &'a str)> {
        let prefixed = self.servers.iter().filter(|server| !server.prefix.is_empty());
        let owners = prefixed.filter_map(|it| Some((it, name.strip_prefix(&it.prefix)?)));
        owners.min_by_key(|(_, own_name)| own_name.len()).or(match &self.servers[..] {
            [only] => Some((only, name)),
            _ => None,
        })
    }

    /// Removes the servers whose prefix rules out that they have `name`, unless that is all of them.
    pub fn retain_possible_owners(&mut self, name: &str) {
        let may_own = |server: &ServerConfig| name.starts_with(&server.prefix);
        if self.servers.iter().any(may_own) {
            self.servers.retain(may_own);
        }
    }

    /// Moves the gateway to `address`, and decides again which URLs are the gateway itself.
    pub fn set_listen(&mut self, address: SocketAddr) {
        const REASON: &str = "its URL is this gateway's own address";
        self.listen = address;

        self.skipped.retain(|skipped| skipped.reason != REASON);
        for (index, server) in self.own_address_servers.drain(..) {
            self.servers.insert(index.min(self.servers.len()), server);
        }
        for (index, server) in std::mem::take(&mut self.servers).into_iter().enumerate() {
            if self_reference::connects_to(&server.transport, address, self.public_url.as_deref()) {
                let name = server.name.clone();
                self.skipped.push(Skipped { name, reason: REASON.into(), serves: None });
                self.own_address_servers.push((index, server));
            } else {
                self.servers.push(server);
            }
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: None,
            listen: (Ipv4Addr::LOCALHOST, 8750).into(),
            public_url: None,
            allowed_origins: Vec::new(),
            lenient: false,
            anonymous: false,
            auth: AuthConfig::default(),
            tls: None,
            limits: Limits::default(),
            rate: None,
            approval_lifetime: Duration::from_secs(3600),
            audit: AuditConfig::default(),
            policy: None,
            trust: None,
            lists_from_pins: true,
            store: None,
            fleet: None,
            console: ConsoleConfig::default(),
            metrics: None,
            servers: Vec::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            own_address_servers: Vec::new(),
            named_variables: Vec::new(),
            entry_names: Vec::new(),
            is_client_file: false,
        }
    }
}

/// Reads an address to listen on: `IP:PORT`, `[IPv6]:PORT` or `localhost:PORT`.
pub fn parse_listen(text: &str) -> Option<SocketAddr> {
    match text.split_once(':') {
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => {
            Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into())
        }
        _ => text.parse().ok(),
    }
}
