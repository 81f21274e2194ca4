//! A language model behind its provider's API.
//!
//! `genai` writes the requests and decodes the streams, except Ollama's. This module decides where
//! they go, when a reply is whole, and what is worth another attempt.

mod builder;
mod failure;
mod frames;
mod ollama;
mod outgrown;
mod refused;
mod request;
mod retry;
mod service;
mod stream;

use std::fmt;
use std::time::Duration;

use trunkline::Result;
use url::Url;

pub use self::builder::ModelBuilder;
use self::refused::Amended;
pub(crate) use self::request::Thoughts;
use crate::Provider;
use crate::message::{Message, Reply, ToolSpec};

/// A model, and how to reach it. Clones share their connections.
#[derive(Clone)]
pub struct Model {
    provider: Provider,
    name: String,
    /// Where requests are posted.
    url: Url,
    key: Option<String>,
    /// What to do if the provider wants another key.
    key_advice: String,
    max_tokens: Option<u32>,
    timeout: Duration,
    http: reqwest::Client,
    /// It sends through `http`.
    client: genai::Client,
}

/// All that the model reads to write one reply.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ModelRequest<'a> {
    pub(crate) system: &'a str,
    pub(crate) messages: &'a [Message],
    pub(crate) tools: &'a [ToolSpec],
    pub(crate) max_tokens: Option<u32>,
    pub(crate) temperature: Option<f64>,
    pub(crate) stop: &'a [String],
    /// What the provider's refusals have changed.
    pub(crate) amended: Amended,
}

impl ModelRequest<'_> {
    fn token_limit(&self, model: &Model) -> Option<u32> {
        self.max_tokens.into_iter().chain(model.max_tokens).min()
    }
}

/// What happens before a reply is whole.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Streamed<'a> {
    Text(&'a str),
    Retrying { reason: &'a str, wait: Duration },
}

impl Model {
    /// The model `PROVIDER:NAME`, with the key from the provider's usual variable.
    pub fn new(spec: &str) -> Result<Self> {
        Self::builder(spec).build()
    }

    /// The model `PROVIDER:NAME`, with settings. The name may hold colons and slashes.
    pub fn builder(spec: &str) -> ModelBuilder {
        ModelBuilder::new(spec)
    }

    /// Whose format the model is reached in.
    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// The provider's name for the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// One whole reply, or an error. Text that `on` has heard is never repeated.
    pub(crate) async fn reply(
        &self,
        mut request: ModelRequest<'_>,
        on: &mut (dyn FnMut(Streamed<'_>) + Send),
    ) -> Result<Reply> {
        let mut attempts = 0;
        loop {
            let mut has_spoken = false;
            let mut speak = |text: &str| {
                has_spoken = true;
                on(Streamed::Text(text));
            };
            let attempt = match self.provider {
                Provider::Ollama => ollama::attempt(self, request, &mut speak).await,
                _ => stream::attempt(self, request, &mut speak).await,
            };
            let failure = match attempt {
                Ok(mut reply) => {
                    stream::name_calls(self.provider, &mut reply.proposals, request.messages);
                    return Ok(reply);
                }
                Err(failure) => failure.or_outgrown(),
            };
            let error = failure.to_error(self);
            if has_spoken {
                return Err(error);
            }
            let wait = if let Some(amended) = refused::amend(request, &failure) {
                request = amended;
                Duration::ZERO
            } else {
                attempts += 1;
                retry::wait(&failure, attempts, &error)?
            };
            on(Streamed::Retrying { reason: error.message(), wait });
            tokio::time::sleep(wait).await;
        }
    }

    /// The URL without the parts that may hold a credential.
    fn shown_url(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

/// `PROVIDER:NAME`.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider, self.name)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("provider", &self.provider)
            .field("name", &self.name)
            .field("url", &self.shown_url())
            .finish_non_exhaustive()
    }
}
