//! A language model behind its provider's API.
//!
//! `genai` writes the requests and decodes the streams, except Ollama's. This module decides where
//! they go, when a reply is complete, and what is retried.

mod builder;
mod context_overflow;
mod failure;
mod fallback;
mod frames;
mod ollama;
mod request;
mod retry;
mod stream;

use std::fmt;
use std::time::Duration;

use trunkline::Result;
use url::Url;

pub use self::builder::ModelBuilder;
use self::fallback::Fallbacks;
pub(crate) use self::request::Reasoning;
use crate::message::{Message, Reply, ToolSpec};
use crate::{Event, Provider};

/// A model, and how to reach it. Clones share their connections.
#[derive(Clone)]
pub struct Model {
    provider: Provider,
    name: String,
    /// Where requests are posted.
    url: Url,
    pub(crate) key: Option<String>,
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
    /// What was changed because the provider refused an earlier attempt.
    pub(crate) fallbacks: Fallbacks,
}

impl ModelRequest<'_> {
    fn token_limit(&self, model: &Model) -> Option<u32> {
        self.max_tokens.into_iter().chain(model.max_tokens).min()
    }
}

impl Model {
    /// Whose format the model is reached in.
    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// The provider's name for the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gets one complete reply. Once `on` has received text, a failure isn't retried.
    pub(crate) async fn reply(
        &self,
        mut request: ModelRequest<'_>,
        on: &mut (dyn FnMut(Event<'_>) + Send),
    ) -> Result<Reply> {
        let mut attempts = 0;
        loop {
            let mut has_sent_text = false;
            let mut on_text = |text: &str| {
                has_sent_text = true;
                on(Event::Text(text));
            };
            let attempt = match self.provider {
                Provider::Ollama => ollama::attempt(self, request, &mut on_text).await,
                _ => stream::attempt(self, request, &mut on_text).await,
            };
            let failure = match attempt {
                Ok(mut reply) => {
                    stream::assign_call_ids(self.provider, &mut reply.proposals, request.messages);
                    return Ok(reply);
                }
                Err(failure) => failure.detect_overflow(),
            };
            let error = failure.to_error(self);
            if has_sent_text {
                return Err(error);
            }
            let wait = if let Some(changed) = fallback::apply(request, &failure) {
                request = changed;
                Duration::ZERO
            } else {
                attempts += 1;
                retry::wait(&failure, attempts, &error)?
            };
            on(Event::Retrying { reason: error.message(), wait });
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
