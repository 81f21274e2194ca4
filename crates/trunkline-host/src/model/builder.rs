//! Builds a [`Model`] from `PROVIDER:NAME`, settings and the environment.

use std::time::Duration;
use std::{env, fmt};

use trunkline::{Error, Outcome, Result};
use url::{Host, Url};

use super::Model;
use crate::provider::{self, Provider, ProviderApi};

/// As in OpenAI's and Anthropic's SDKs: a model may reason this long before its first token.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Ollama issues its keys for this, though its default is a local server.
const HOSTED_OLLAMA: &str = "https://ollama.com";

/// Settings of a [`Model`].
#[derive(Clone)]
#[must_use]
pub struct ModelBuilder {
    spec: String,
    base_url: Option<String>,
    key: Option<String>,
    max_tokens: Option<u32>,
    timeout: Duration,
}

impl Model {
    /// The model `PROVIDER:NAME`, with the key from the provider's usual variable.
    pub fn new(spec: &str) -> Result<Self> {
        Self::builder(spec).build()
    }

    /// The model `PROVIDER:NAME`, with settings. The name may hold colons and slashes.
    pub fn builder(spec: &str) -> ModelBuilder {
        let spec = spec.to_owned();
        ModelBuilder { spec, base_url: None, key: None, max_tokens: None, timeout: DEFAULT_TIMEOUT }
    }
}

impl ModelBuilder {
    /// Another endpoint in the provider's format, written as the provider's own SDK takes it.
    /// A key is then optional, and the one in the provider's variable is sent only if the variable
    /// for its base URL names the same origin.
    pub fn base_url(mut self, url: &str) -> Self {
        self.base_url = Some(url.to_owned());
        self
    }

    /// The key, in place of the one in the provider's variable. An empty one sends none.
    pub fn key(mut self, key: &str) -> Self {
        self.key = Some(key.to_owned());
        self
    }

    /// The most that the model may write in one reply.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// How long the model may stay silent, before or within a reply. Ten minutes by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Checks the settings. Nothing is sent.
    pub fn build(self) -> Result<Model> {
        let (provider, name) = parse(&self.spec)?;
        let api = provider.api();
        let (source, base) = match self.base_url {
            Some(base) => ("the base URL", Some(base)),
            None => (api.base_variable, variable(api.base_variable)),
        };
        let url = provider::url(provider, base.as_deref().unwrap_or(api.default_base), name)
            .ok_or_else(|| {
                invalid(format!("{source} is not an http:// or https:// URL"))
                    .with_detail("help", api.base_advice())
            })?;
        let (key_variable, key) = find_key(self.key, &api)?;
        let is_withheld =
            key_variable.is_some() && key.is_some() && !is_keys_origin(provider, &url);
        let key_advice = match (key_variable, &key) {
            (Some(name), _) if is_withheld => format!(
                "the key in {name} was not sent, since it is for another endpoint; to send it, \
                give this base URL in {}",
                api.base_variable
            ),
            (Some(name), None) => format!("no key was sent: set {name}"),
            (Some(name), Some(_)) => format!("check the key in {name}"),
            (None, _) => "check the key".into(),
        };
        let key = key.filter(|_| !is_withheld);
        if key.is_none() && base.is_none() && provider != Provider::Ollama {
            let names = api.key_variables.join(" or ");
            let message = format!("{provider} needs a key, and {names} is not set");
            let help = format!("set {names}, or give the base URL of a server that needs no key");
            return Err(Error::new(Outcome::Auth, message).with_detail("help", help));
        }
        let (http, client) = clients(&url)?;
        let (name, max_tokens, timeout) = (name.to_owned(), self.max_tokens, self.timeout);
        Ok(Model { provider, name, http, client, url, key, key_advice, max_tokens, timeout })
    }
}

impl fmt::Debug for ModelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelBuilder").field("spec", &self.spec).finish_non_exhaustive()
    }
}

fn parse(spec: &str) -> Result<(Provider, &str)> {
    let (prefix, name) = spec.split_once(':').unwrap_or((spec, ""));
    let provider = Provider::ALL.iter().find(|provider| provider.as_str() == prefix);
    let message = match provider {
        Some(provider) if !name.trim().is_empty() => return Ok((*provider, name)),
        Some(_) => format!("{spec:?} names a provider but no model"),
        None => format!("the model {spec:?} doesn't start with a known provider"),
    };
    let providers: Vec<_> = Provider::ALL.iter().map(|provider| provider.as_str()).collect();
    let help = format!(
        "write PROVIDER:NAME, such as ollama:qwen3:8b; the providers are {}",
        providers.join(", ")
    );
    Err(invalid(message).with_detail("help", help))
}

/// The variable that holds the key or should, and the key.
fn find_key(
    given: Option<String>,
    api: &ProviderApi,
) -> Result<(Option<&'static str>, Option<String>)> {
    let mut names = api.key_variables.iter().copied();
    let usual = api.key_variables.last().copied();
    let (name, key) = match given {
        Some(key) => (None, Some(key.trim().to_owned()).filter(|key| !key.is_empty())),
        None => names.find_map(|name| Some((name, variable(name)?))).unzip(),
    };
    match key {
        None => Ok((usual, None)),
        Some(key) if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok((name, Some(key))),
        Some(_) => {
            let name = name.unwrap_or("the key");
            let message = format!("{name} holds a space or a character that no key has");
            Err(Error::new(Outcome::Auth, message).with_detail("help", "copy the key again"))
        }
    }
}

/// Whether the key in the provider's variable is meant for this URL.
fn is_keys_origin(provider: Provider, url: &Url) -> bool {
    let api = provider.api();
    let base = variable(api.base_variable);
    let hosted = (provider == Provider::Ollama).then_some(HOSTED_OLLAMA);
    let bases = [Some(api.default_base), base.as_deref(), hosted].into_iter().flatten();
    bases.filter_map(|base| provider::url(provider, base, "")).any(|it| it.origin() == url.origin())
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn clients(url: &Url) -> Result<(reqwest::Client, genai::Client)> {
    let mut http = reqwest::Client::builder()
        // A redirect would carry `x-api-key` and the conversation to any host.
        .redirect(reqwest::redirect::Policy::none())
        .no_gzip()
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("trunkline/", env!("CARGO_PKG_VERSION")));
    if is_this_machine(url) {
        http = http.no_proxy();
    }
    if url.scheme() == "http" {
        // Plain HTTP must work on a machine with no certificates.
        http = http.tls_certs_only([]);
    }
    let unusable = |cause: &dyn std::error::Error| {
        let cause = super::failure::root_cause(cause);
        Error::new(Outcome::Transport, format!("can't set up the model's HTTP client: {cause}"))
    };
    let http = http.build().map_err(|error| unusable(&error))?;
    let client = genai::Client::builder().with_reqwest(http.clone()).build();
    Ok((http, client.map_err(|error| unusable(&error))?))
}

fn is_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

fn invalid(message: String) -> Error {
    Error::new(Outcome::InvalidArguments, message)
}
