//! [`Client`], with a method for each thing that a server offers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::OnceCell;

use super::cache::{Cache, CacheKey};
use super::callbacks::{AskHandlers, Callbacks};
use super::calls::{as_arguments, missing_member};
use super::{ClientBuilder, Connection, LogMessage, Progress, Target};
use crate::model::{
    Answer, Ask, Discovery, Freshness, Level, List, Prompt, PromptMessage, Resource,
    ResourceContents, ResourceTemplate, Tool,
};
use crate::task::Task;
use crate::wire::{Object, Raw, Request};
use crate::{Program, Result, Server};

/// A connection to one server, of any revision.
///
/// Clones share the connection, and calls run concurrently. Dropping a call's future cancels it.
///
/// Lists and resources are reused for as long as the server's `ttlMs` allows, and no longer than
/// until it announces a change. The cache belongs to this client and its clones alone.
///
/// ```no_run
/// # async fn example() -> trunkline::Result<()> {
/// use serde_json::json;
/// use trunkline::{Client, Program};
///
/// let client = Client::spawn(Program::new("trunkline").args(["sample", "demo"])).await?;
/// println!("{}", client.call("add", json!({"a": 19, "b": 23})).await?.text());
/// client.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) callbacks: Callbacks,
}

pub(super) struct Shared {
    pub(super) connection: Connection,
    pub(super) ask_handlers: AskHandlers,
    pub(super) uses_cache: bool,
    /// For a list that comes without cache hints.
    pub(super) default_ttl: Option<Duration>,
    pub(super) cache: Arc<Cache>,
    /// Held while looking a schema up, so that concurrent calls fetch the list only once.
    pub(super) schema_lookup: tokio::sync::Mutex<()>,
    pub(super) list_watcher: OnceCell<Option<Task>>,
}

impl Client {
    /// Connects to the server at a URL. To send a credential, give [`Client::builder`] an
    /// [`Address`](crate::http::Address).
    #[cfg(feature = "http")]
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder(crate::http::Address::new(url)?).connect().await
    }

    /// Starts a server, and talks to it on its standard input and output.
    pub async fn spawn(program: Program) -> Result<Self> {
        Self::builder(program).connect().await
    }

    /// Calls a server in this process, as its tests would. [`Client::builder`] takes any endpoint.
    pub async fn in_process(server: Server) -> Result<Self> {
        Self::builder(server.into_endpoint()?).connect().await
    }

    /// Builds a client with ask handlers, notification callbacks or other settings.
    pub fn builder(target: impl Into<Target>) -> ClientBuilder {
        ClientBuilder::new(target.into())
    }

    /// A clone whose calls report their progress to `callback`, which must not block.
    ///
    /// ```no_run
    /// # async fn example(client: trunkline::Client) -> trunkline::Result<()> {
    /// client.with_progress(|it| eprintln!("{} done", it.progress)).call("reindex", ()).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_progress(&self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        let mut client = self.clone();
        client.callbacks.progress = Some(Arc::new(callback));
        client
    }

    /// A clone whose calls send their log messages, from `level` up, to `callback`, which must not block.
    #[must_use]
    pub fn with_log(
        &self,
        level: Level,
        callback: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> Self {
        let mut client = self.clone();
        client.callbacks.log = Some((level, Arc::new(callback)));
        client
    }

    /// A clone whose calls' asks go to `answer`, so that it knows which call an ask belongs to. The
    /// kinds of ask are still those that the builder declared.
    #[must_use]
    pub fn with_asks<F>(&self, answer: impl Fn(Ask) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        let mut client = self.clone();
        client.callbacks.asks = Some(Arc::new(move |ask| Box::pin(answer(ask))));
        client
    }

    /// What the server said about itself.
    pub fn discovery(&self) -> &Discovery {
        self.connection().discovery()
    }

    /// The connection underneath, which knows the server's era and revision.
    pub fn connection(&self) -> &Connection {
        &self.shared.connection
    }

    /// Every tool.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        Ok(objects(&self.list(List::Tools).await?))
    }

    /// Every prompt.
    pub async fn prompts(&self) -> Result<Vec<Prompt>> {
        Ok(objects(&self.list(List::Prompts).await?))
    }

    /// Every resource.
    pub async fn resources(&self) -> Result<Vec<Resource>> {
        Ok(objects(&self.list(List::Resources).await?))
    }

    /// Every resource template.
    pub async fn templates(&self) -> Result<Vec<ResourceTemplate>> {
        Ok(objects(&self.list(List::Templates).await?))
    }

    /// Reads a resource. A cached copy is dropped early only if a
    /// [`Subscription`](super::Subscription) reports that it changed, or the list of resources
    /// changes.
    pub async fn read(&self, uri: &str) -> Result<Vec<ResourceContents>> {
        let fetch = async {
            let (reply, was_retried) = self.run_to_completion(Request::read_resource(uri)).await?;
            let contents = reply.get("contents").and_then(Raw::items);
            // A result that depends on answers holds for this call only.
            let freshness = Freshness::of(&reply).filter(|_| !was_retried);
            Ok((contents.ok_or_else(|| missing_member("contents"))?, freshness))
        };
        Ok(objects(&self.cached(CacheKey::Resource(uri.to_owned()), fetch).await?))
    }

    /// Gets a prompt's messages. The arguments serialise as an object of strings, or are `()`.
    pub async fn prompt(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<Vec<PromptMessage>> {
        let request = Request::get_prompt(name, as_arguments(arguments)?);
        let messages =
            self.run_to_completion(request).await?.0.get("messages").and_then(Raw::items);
        Ok(objects(&messages.ok_or_else(|| missing_member("messages"))?))
    }

    /// Ends the connection for every clone, and waits until a server that it started is gone.
    /// Dropping the last clone does the same without waiting.
    pub async fn close(&self) {
        self.connection().close().await;
        self.shared.cache.clear();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("connection", self.connection()).finish_non_exhaustive()
    }
}

fn objects<T: From<Object>>(items: &[Raw]) -> Vec<T> {
    items.iter().filter_map(Raw::object).map(T::from).collect()
}
