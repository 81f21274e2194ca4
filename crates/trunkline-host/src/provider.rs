//! The model APIs that the host speaks. Their URLs, headers and variables match their own SDKs'.

use std::fmt;

use url::Url;

/// Whose API format a model is reached in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI's chat completions, which most other services and local servers offer too.
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
    /// Ollama's own chat API.
    Ollama,
}

pub(crate) struct ProviderApi {
    name: &'static str,
    /// The most tools that it takes in one request, if it has a limit.
    pub(crate) max_tools: Option<usize>,
    /// In order of precedence. The last is the one to recommend.
    pub(crate) key_variables: &'static [&'static str],
    pub(crate) base_variable: &'static str,
    pub(crate) default_base: &'static str,
    /// Ends the sentence "the base URL …".
    base_shape: &'static str,
}

impl Provider {
    /// Every provider.
    pub const ALL: &[Self] = &[Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Ollama];

    /// Its name in `PROVIDER:NAME`.
    pub fn as_str(self) -> &'static str {
        self.api().name
    }

    /// The environment variables that may hold its key, in order of precedence.
    pub fn key_variables(self) -> &'static [&'static str] {
        self.api().key_variables
    }

    pub(crate) fn api(self) -> ProviderApi {
        match self {
            Self::OpenAi => ProviderApi {
                name: "openai",
                max_tools: Some(128),
                key_variables: &["OPENAI_API_KEY"],
                base_variable: "OPENAI_BASE_URL",
                default_base: "https://api.openai.com/v1",
                base_shape: "usually ends in /v1",
            },
            Self::Anthropic => ProviderApi {
                name: "anthropic",
                max_tools: None,
                key_variables: &["ANTHROPIC_API_KEY"],
                base_variable: "ANTHROPIC_BASE_URL",
                default_base: "https://api.anthropic.com",
                base_shape: "stops before /v1",
            },
            Self::Gemini => ProviderApi {
                name: "gemini",
                max_tools: Some(512),
                key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
                base_variable: "GOOGLE_GEMINI_BASE_URL",
                default_base: "https://generativelanguage.googleapis.com",
                base_shape: "stops before /v1beta",
            },
            Self::Ollama => ProviderApi {
                name: "ollama",
                max_tools: None,
                key_variables: &["OLLAMA_API_KEY"],
                base_variable: "OLLAMA_HOST",
                default_base: "http://127.0.0.1:11434",
                base_shape: "is the host alone",
            },
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl ProviderApi {
    pub(crate) fn base_advice(&self) -> String {
        format!("the base URL {}, as in {}", self.base_shape, self.default_base)
    }
}

/// Where a request for a streamed reply is posted, if `base` is an HTTP URL.
pub(crate) fn url(provider: Provider, base: &str, name: &str) -> Option<Url> {
    let mut url = match provider {
        Provider::Ollama if !base.contains("://") => ollama_host(base)?,
        _ => Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?,
    };
    let method = format!("{}:streamGenerateContent", name.trim_start_matches("models/"));
    let path: &[&str] = match provider {
        Provider::OpenAi => &["chat", "completions"],
        Provider::Anthropic => &["v1", "messages"],
        Provider::Gemini => &["v1beta", "models", &method],
        Provider::Ollama => &["api", "chat"],
    };
    url.path_segments_mut().ok()?.pop_if_empty().extend(path);
    if provider == Provider::Gemini {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    Some(url)
}

/// `OLLAMA_HOST` may leave out the scheme, and then the host or the port too.
fn ollama_host(base: &str) -> Option<Url> {
    let (authority, path) = base.split_once('/').unwrap_or((base, ""));
    let host = if authority.starts_with(':') { "127.0.0.1" } else { "" };
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let port = if has_port { "" } else { ":11434" };
    Url::parse(&format!("http://{host}{authority}{port}/{path}")).ok()
}

pub(crate) fn headers(provider: Provider, key: Option<&str>) -> Vec<(&'static str, String)> {
    let credential = key.map(|key| match provider {
        Provider::OpenAi | Provider::Ollama => ("authorization", format!("Bearer {key}")),
        Provider::Anthropic => ("x-api-key", key.to_owned()),
        Provider::Gemini => ("x-goog-api-key", key.to_owned()),
    });
    let version =
        (provider == Provider::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
    credential.into_iter().chain(version).collect()
}
