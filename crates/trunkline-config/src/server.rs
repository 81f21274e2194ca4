//! One server behind the gateway, in the same shape whichever file it came from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use trunkline::client::{Sessions, Target};
use trunkline::{AskKind, Era};
use url::Url;

use crate::clients::restrictions::ToolRule;
use crate::login::LoginFlags;
use crate::{OAuthConfig, TrustMode};

/// How to reach one server, and what of it to offer.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The name as the file has it, which may hold spaces, dots and slashes.
    pub name: String,
    /// The file that it came from. Empty for a server that was made in code.
    pub source: PathBuf,
    /// How to reach it.
    pub transport: Transport,
    /// How the gateway signs in to it, if it is on HTTP and asks for that.
    pub oauth: OAuthConfig,
    /// The prefix of its tools' and prompts' names in the shared catalog.
    pub prefix: String,
    /// The only tools to offer, if there is such a list.
    pub enabled_tools: Option<Vec<String>>,
    /// Tools never to offer, even if they are in `enabled_tools`.
    pub disabled_tools: Vec<String>,
    /// What it may ask of a client during a call: elicitation, sampling or roots.
    pub asks: Vec<AskKind>,
    /// Whether all principals use one process or session of a legacy server.
    pub shared: bool,
    /// Its own trust mode, which overrides that of `[trust]`.
    pub trust: Option<TrustMode>,
    /// Who gets a process or session of their own, unless it is `shared`.
    pub sessions: Sessions,
    /// Whether arguments are checked against a tool's schema before they are sent.
    pub validate: bool,
    /// Whether the gateway declares MCP Apps to it.
    pub apps: bool,
    /// The extension methods that may pass under a policy.
    pub methods: Vec<String>,
    /// Its era, or [`Era::Auto`] to detect it.
    pub era: Era,
    /// How long a call may go without progress.
    pub timeout: Duration,
    /// How long a call may take in all.
    pub max_time: Duration,
    /// How long it may take to start and answer.
    pub startup_timeout: Duration,
    /// How many calls may be in flight there. More are refused.
    pub concurrent_calls: usize,
    /// Variables that its process doesn't get through `inherit_env`. Its `env` can still set them.
    pub withheld_env: Vec<String>,
    pub(crate) written_args: WrittenArgs,
    /// Whether another entry logs in at one of its URLs.
    pub(crate) shares_url: bool,
    pub(crate) login_flags: LoginFlags,
    /// The rules of its client that leave out tools.
    pub(crate) client_rules: Vec<ToolRule>,
}

impl ServerConfig {
    /// A server with every setting at its default.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        let name = name.into();
        Self {
            prefix: default_prefix(&name),
            name,
            source: PathBuf::new(),
            transport,
            oauth: OAuthConfig::default(),
            enabled_tools: None,
            disabled_tools: Vec::new(),
            asks: vec![AskKind::Form, AskKind::Url],
            shared: false,
            trust: None,
            sessions: Sessions::default(),
            validate: true,
            apps: true,
            methods: Vec::new(),
            era: Era::Auto,
            timeout: Duration::from_secs(120),
            max_time: Duration::from_secs(3600),
            startup_timeout: Duration::from_secs(120),
            concurrent_calls: 256,
            withheld_env: Vec::new(),
            written_args: WrittenArgs::default(),
            shares_url: false,
            login_flags: LoginFlags::default(),
            client_rules: Vec::new(),
        }
    }

    /// Whether its tool filters and its client's rules allow `tool`, given without the prefix.
    pub fn offers_tool(&self, tool: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|name| name.trim() == tool.trim());
        self.enabled_tools.as_deref().is_none_or(names)
            && !names(&self.disabled_tools)
            && !self.client_rules.iter().any(|rule| rule.matches(&self.name, tool))
    }

    /// Whether it is reached over HTTP.
    pub fn is_http(&self) -> bool {
        matches!(self.transport, Transport::Http { .. })
    }

    /// Sets the timeout, and keeps `max_time` from cutting a longer one short.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
        self.max_time = self.max_time.max(timeout);
    }
}

pub(crate) fn default_prefix(server: &str) -> String {
    server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + "__"
}

/// A program's arguments before their variables were expanded, which is how a log shows them.
#[derive(Clone, Default)]
pub(crate) struct WrittenArgs(pub(crate) Vec<String>);

// Two entries that differ only in spelling are the same server.
impl PartialEq for WrittenArgs {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl fmt::Debug for WrittenArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} hidden>", self.0.len())
    }
}

/// How to reach a server. `Debug` leaves out whatever may be a secret.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// A child process.
    #[non_exhaustive]
    Stdio {
        /// An absolute path, or a bare name to find on `PATH`.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// The variables that the file sets or forwards. The gateway adds the base ones.
        env: BTreeMap<String, String>,
        /// Whether it also gets the rest of the gateway's environment.
        inherit_env: bool,
        /// Where it runs, if not where the gateway does.
        cwd: Option<PathBuf>,
    },
    /// Streamable HTTP, or the older HTTP with server-sent events.
    #[non_exhaustive]
    Http {
        /// The instances of the server; at least one.
        urls: Vec<String>,
        /// Headers for every request, each valid in HTTP.
        headers: Vec<(String, String)>,
    },
    /// A server that the embedding program supplies. See [`Transport::supplied`].
    Supplied(Supplier),
    /// The entry is wrong or needs a variable that is not set, so the server is down.
    Unusable {
        /// The cause, the file and line, and the fix.
        reason: String,
    },
}

impl Transport {
    /// A program that gets only the basic variables, such as `PATH` and `HOME`.
    pub fn stdio(command: impl Into<String>, args: Vec<String>) -> Self {
        let (command, env) = (command.into(), BTreeMap::new());
        Self::Stdio { command, args, env, inherit_env: false, cwd: None }
    }

    /// The instances of one server on HTTP, and the headers that each is sent.
    pub fn http(urls: Vec<String>, headers: Vec<(String, String)>) -> Self {
        Self::Http { urls, headers }
    }

    /// A server that no file can describe, such as one in this process. `target` is called for each
    /// attempt to connect.
    pub fn supplied(target: impl Fn() -> Target + Send + Sync + 'static) -> Self {
        Self::Supplied(Supplier(Arc::new(target)))
    }
}

/// The function behind [`Transport::supplied`]. It equals only its own clones.
#[derive(Clone)]
pub struct Supplier(Arc<dyn Fn() -> Target + Send + Sync>);

impl Supplier {
    /// Calls the function.
    pub fn target(&self) -> Target {
        self.0()
    }
}

impl PartialEq for Supplier {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Supplier {}

impl fmt::Debug for Supplier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Supplier")
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio { command, args, env, inherit_env, cwd } => f
                .debug_struct("Stdio")
                .field("command", command)
                .field("args", &format_args!("<{} hidden>", args.len()))
                .field("env", &env.keys())
                .field("inherit_env", inherit_env)
                .field("cwd", cwd)
                .finish(),
            Self::Http { urls, headers } => {
                // Hosted servers put keys in the path as well as in the query.
                let urls = urls.iter().filter_map(|url| Url::parse(url).ok());
                let origins: Vec<_> = urls.map(|url| url.origin().ascii_serialization()).collect();
                let names: Vec<_> = headers.iter().map(|(name, _)| name).collect();
                f.debug_struct("Http").field("origins", &origins).field("headers", &names).finish()
            }
            Self::Supplied(supplier) => supplier.fmt(f),
            Self::Unusable { reason } => {
                f.debug_struct("Unusable").field("reason", reason).finish()
            }
        }
    }
}
