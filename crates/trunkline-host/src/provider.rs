//! Each provider's URLs, headers and environment variables, which match its own SDK's.

use url::Url;

use crate::Provider;

pub(super) struct ProviderApi {
    /// In order of precedence. The last is the one to recommend.
    pub(super) key_variables: &'static [&'static str],
    pub(super) base_variable: &'static str,
    pub(super) default_base: &'static str,
    /// Ends the sentence "the base URL …".
    pub(super) base_shape: &'static str,
}

impl Provider {
    /// The environment variables that may hold its key, in order of precedence.
    pub fn key_variables(self) -> &'static [&'static str] {
        ProviderApi::of(self).key_variables
    }
}

impl ProviderApi {
    pub(super) fn of(provider: Provider) -> Self {
        match provider {
            Provider::OpenAi => Self {
                key_variables: &["OPENAI_API_KEY"],
                base_variable: "OPENAI_BASE_URL",
                default_base: "https://api.openai.com/v1",
                base_shape: "usually ends in /v1",
            },
            Provider::Anthropic => Self {
                key_variables: &["ANTHROPIC_API_KEY"],
                base_variable: "ANTHROPIC_BASE_URL",
                default_base: "https://api.anthropic.com",
                base_shape: "stops before /v1",
            },
            Provider::Gemini => Self {
                key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
                base_variable: "GOOGLE_GEMINI_BASE_URL",
                default_base: "https://generativelanguage.googleapis.com",
                base_shape: "stops before /v1beta",
            },
            Provider::Ollama => Self {
                key_variables: &["OLLAMA_API_KEY"],
                base_variable: "OLLAMA_HOST",
                default_base: "http://127.0.0.1:11434",
                base_shape: "is the host alone",
            },
        }
    }

    pub(super) fn base_advice(&self) -> String {
        format!("the base URL {}, as in {}", self.base_shape, self.default_base)
    }
}

/// Where a request for a streamed reply is posted, if `base` is an HTTP URL.
pub(super) fn url(provider: Provider, base: &str, name: &str) -> Option<Url> {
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

pub(super) fn headers(provider: Provider, key: Option<&str>) -> Vec<(&'static str, String)> {
    let credential = key.map(|key| match provider {
        Provider::OpenAi | Provider::Ollama => ("authorization", format!("Bearer {key}")),
        Provider::Anthropic => ("x-api-key", key.to_owned()),
        Provider::Gemini => ("x-goog-api-key", key.to_owned()),
    });
    let version =
        (provider == Provider::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
    credential.into_iter().chain(version).collect()
}
