//! The client that programs use: a method for each thing that a server offers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{OnceCell, Semaphore};

use super::cache::{Cache, Items, Key};
use super::calls::{Calls, Finished};
use super::observers::Observers;
use super::outputs::OutputSchemas;
use super::refusals::Suspicion;
use super::subscription::watch_lists;
use super::{
    ClientBuilder, Completions, Connection, LogMessage, PartialArgument, Progress, Subscription,
    Target,
};
use crate::endpoint::{Caller, Principal};
use crate::model::{
    Answer, Ask, Change, Discovery, Filter, Freshness, Level, List, Prompt, PromptMessage,
    Resource, ResourceContents, ResourceTemplate, Tool, ToolOutput,
};
use crate::task::Task;
use crate::wire::{Object, Raw, Reply, Request, excerpt};
use crate::{Error, Outcome, Program, Result, Server};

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
    shared: Arc<Shared>,
    observers: Observers,
}

struct Shared {
    calls: Arc<Calls>,
    caches: bool,
    /// For a list that comes without hints.
    list_ttl: Option<Duration>,
    cache: Arc<Cache>,
    outputs: OutputSchemas,
    /// Calls that find a schema unknown take turns, so that one list serves them all.
    looking_up: Semaphore,
    watch: OnceCell<Option<Task>>,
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

    /// A client that answers asks, hears notifications, or has other settings of its own.
    pub fn builder(target: impl Into<Target>) -> ClientBuilder {
        ClientBuilder::new(target.into())
    }

    pub(super) async fn start(
        calls: Calls,
        observers: Observers,
        caches: bool,
        list_ttl: Option<Duration>,
    ) -> Self {
        let (cache, outputs, watch) = Default::default();
        let shared = Arc::new(Shared {
            calls: Arc::new(calls),
            caches,
            list_ttl,
            cache,
            outputs,
            looking_up: Semaphore::new(1),
            watch,
        });
        let client = Self { shared, observers };
        if client.observers.everything.is_some() {
            client.watch_lists().await;
        }
        client
    }

    /// A clone whose calls report their progress to `hear`, which must not block.
    ///
    /// ```no_run
    /// # async fn example(client: trunkline::Client) -> trunkline::Result<()> {
    /// client.with_progress(|it| eprintln!("{} done", it.progress)).call("reindex", ()).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_progress(&self, hear: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        let mut client = self.clone();
        client.observers.progress = Some(Arc::new(hear));
        client
    }

    /// A clone whose calls send their log messages, from `level` up, to `hear`, which must not block.
    #[must_use]
    pub fn with_log(
        &self,
        level: Level,
        hear: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> Self {
        let mut client = self.clone();
        client.observers.log = Some((level, Arc::new(hear)));
        client
    }

    /// A clone whose calls' asks go to `answer`, which so knows what call an ask belongs to. The
    /// kinds are still those that the builder declared.
    #[must_use]
    pub fn with_asks<F>(&self, answer: impl Fn(Ask) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        let mut client = self.clone();
        client.observers.asks = Some(Arc::new(move |ask| Box::pin(answer(ask))));
        client
    }

    /// What the server said about itself.
    pub fn discovery(&self) -> &Discovery {
        self.connection().discovery()
    }

    /// The connection underneath, which knows the server's era and revision.
    pub fn connection(&self) -> &Connection {
        &self.shared.calls.connection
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

    /// Calls a tool. The arguments are anything that serialises as an object, or `()` for none.
    ///
    /// A result with `isError` is an error here, and so is structured content that doesn't fit the
    /// tool's output schema. In both cases [`Error::output`] has the whole result.
    ///
    /// Many servers report an unknown tool or refused arguments as a tool that failed. Where the
    /// server's words and its list agree on that, the error has the more exact [`Outcome`].
    pub async fn call(&self, tool: &str, arguments: impl Serialize) -> Result<ToolOutput> {
        let arguments = as_arguments(arguments)?;
        let finished = self.finish(Request::call_tool(tool, arguments.clone())).await;
        if finished.as_ref().is_err_and(|error| error.outcome() == Outcome::UnknownTool) {
            self.shared.cache.forget(&Change::Tools);
        }
        let output = ToolOutput::from(Object::from(finished?.reply));
        if output.outcome() != Outcome::Ok {
            return Err(Box::pin(self.diagnose(tool, &arguments, output)).await);
        }
        if let Some(value) = output.get("structuredContent").filter(|value| **value != Raw::NULL)
            && let Err(fault) = self.check_output(tool, value).await
        {
            let verdict = match fault.outcome() {
                Outcome::InvalidArguments => "doesn't fit its output schema",
                _ => "can't be checked",
            };
            let message = format!("the tool {tool:?} ran, but its result {verdict}: {fault}");
            return Err(Error::from_output(output)
                .with_outcome(Outcome::Protocol)
                .with_message(message));
        }
        Ok(output)
    }

    /// Reads a resource. A cached copy is dropped early only if a [`Subscription`] hears that it
    /// changed, or the list of resources does.
    pub async fn read(&self, uri: &str) -> Result<Vec<ResourceContents>> {
        let fetch = async {
            let Finished { reply, took_rounds } = self.finish(Request::read_resource(uri)).await?;
            let contents =
                reply.get("contents").and_then(Raw::items).ok_or_else(|| lacks("contents"))?;
            Ok((contents, Freshness::of(&reply).filter(|_| !took_rounds)))
        };
        Ok(objects(&self.cached(Key::Resource(uri.to_owned()), fetch).await?))
    }

    /// Gets a prompt's messages. The arguments serialise as an object of strings, or are `()`.
    pub async fn prompt(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<Vec<PromptMessage>> {
        let reply = self.finish(Request::get_prompt(name, as_arguments(arguments)?)).await?.reply;
        Ok(objects(&reply.get("messages").and_then(Raw::items).ok_or_else(|| lacks("messages"))?))
    }

    /// Suggests values for an argument of a prompt or of a resource template.
    pub async fn complete(&self, argument: PartialArgument) -> Result<Completions> {
        Completions::of(&self.finish(argument.into_request()).await?.reply)
            .ok_or_else(|| lacks("completion"))
    }

    /// Subscribes to changes. It returns once the subscription is in effect.
    pub async fn listen(&self, filter: Filter) -> Result<Subscription> {
        Subscription::open(&self.shared.calls, &filter, self.shared.cache.clone()).await
    }

    /// Sends any request, answers its asks, and returns the result as it came: uncached, unchecked,
    /// and `Ok` even with `isError`. Unless it declares capabilities, it gets the client's.
    pub async fn request(&self, request: Request) -> Result<Reply> {
        Ok(self.shared.calls.run(request, &self.observers).await?.reply)
    }

    /// Ends the connection for every clone, and waits until a server that it started is gone.
    /// Dropping the last clone does the same without waiting.
    pub async fn close(&self) {
        self.connection().close().await;
        self.shared.cache.clear();
    }

    async fn finish(&self, request: Request) -> Result<Finished> {
        let finished = self.shared.calls.run(request, &self.observers).await?;
        if finished.reply.is_complete() {
            return Ok(finished);
        }
        let kind = finished.reply.text("resultType").unwrap_or_default();
        Err(Error::protocol(format!(
            "the server's result is of the unknown type {:?}",
            excerpt(&kind)
        ))
        .with_detail("help", "`Client::request` returns an extension's result as it is"))
    }

    async fn list(&self, list: List) -> Result<Items> {
        let fetch = async {
            let listing = self.connection().list(list, &Caller::new(Principal::local())).await?;
            Ok((listing.items, listing.freshness.or(self.shared.list_ttl.map(Freshness::private))))
        };
        self.cached(Key::List(list), fetch).await
    }

    async fn cached(
        &self,
        key: Key,
        fetch: impl Future<Output = Result<(Vec<Raw>, Option<Freshness>)>>,
    ) -> Result<Items> {
        let Shared { caches, cache, .. } = &*self.shared;
        if !caches {
            return Ok(fetch.await?.0.into());
        }
        self.watch_lists().await;
        if let Some(items) = cache.get(&key) {
            return Ok(items);
        }
        let epoch = cache.epoch();
        let (items, freshness) = fetch.await?;
        let items = items.into();
        cache.put(key, &items, freshness.unwrap_or(Freshness::NONE), epoch);
        Ok(items)
    }

    async fn watch_lists(&self) {
        let Shared { calls, cache, watch, list_ttl, .. } = &*self.shared;
        let start = || {
            // Many legacy servers announce changes without having declared that they will.
            let filter = match list_ttl {
                Some(_) => Filter::lists(),
                None => self.discovery().supported_changes(&Filter::lists()),
            };
            let observers = Observers::hearing(self.observers.everything.clone());
            watch_lists(calls.clone(), filter, cache.clone(), observers)
        };
        watch.get_or_init(start).await;
    }

    async fn diagnose(&self, tool: &str, arguments: &Raw, output: ToolOutput) -> Error {
        let suspicion = Suspicion::of(tool, &output);
        let error = Error::from_output(output);
        let Some(suspicion) = suspicion else { return error };
        // If the call rested on the cached list, that list is what was wrong.
        self.shared.cache.forget(&Change::Tools);
        match self.list(List::Tools).await {
            Ok(tools) => suspicion.weigh(error, arguments, &tools, &self.shared.calls.limits),
            Err(_) => error,
        }
    }

    async fn check_output(&self, tool: &str, value: &Raw) -> Result<()> {
        let Shared { calls, cache, outputs, .. } = &*self.shared;
        if outputs.vouch_for(tool, value, cache.epoch()) {
            return Ok(());
        }
        let _turn = self.shared.looking_up.acquire().await;
        if outputs.vouch_for(tool, value, cache.epoch()) {
            return Ok(());
        }
        // The tool has run, so a list that fails must not cost the caller its result.
        let tools = self.list(List::Tools).await.unwrap_or_default();
        outputs.check(tool, value, &tools, cache.epoch(), &calls.limits)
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

fn as_arguments(arguments: impl Serialize) -> Result<Raw> {
    let invalid = |message| Error::new(Outcome::InvalidArguments, message);
    match Raw::of(&arguments)
        .map_err(|error| invalid(format!("the arguments aren't JSON: {error}")))?
    {
        none if none == Raw::NULL => Ok(Raw::EMPTY_OBJECT),
        object if object.is_object() => Ok(object),
        _ => Err(invalid("the arguments must be an object, with a member for each".to_owned())),
    }
}

fn lacks(member: &str) -> Error {
    Error::protocol(format!("the server's result has no usable `{member}`"))
}
