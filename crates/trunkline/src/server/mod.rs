//! A server made of plain async functions.
//!
//! A handler's argument types say what it needs: [`Args`], [`State`], [`Context`], or the whole
//! [`Request`](crate::wire::Request). Its return type says what it gives: see [`Output`].

mod context;
mod dispatch;
mod error;
mod extract;
mod handler;
mod output;
mod prompts;
mod registry;
mod resources;
mod rounds;
mod template;
mod tools;

use std::sync::Arc;
use std::time::Duration;

pub use context::Context;
pub use error::{ToolError, ToolResult};
pub use extract::{Args, Extract, State};
pub use handler::Handler;
pub use output::{Json, Output};
pub use prompts::Completing;
pub use registry::Offerings;

use self::dispatch::Dispatcher;
use self::extract::States;
use crate::endpoint::Endpoint;
use crate::model::{Freshness, Prompt, Resource, ResourceTemplate, Tool};
use crate::wire::{Object, Raw};
use crate::{Error, Frontend, Limits, Result, Sealer};

/// Builds a server. It answers clients of every revision, with nothing to configure.
///
/// A mistake, such as two tools with one name, is reported when the server starts.
#[must_use]
pub struct Server {
    info: Object,
    instructions: Option<String>,
    offerings: Offerings,
    states: States,
    completer: Option<handler::Erased>,
    list_freshness: Freshness,
    page_size: usize,
    limits: Limits,
    sealer: Option<Sealer>,
    fault: Option<Error>,
}

impl Server {
    /// A server with nothing to offer yet.
    pub fn new(name: &str, version: &str) -> Self {
        Self {
            info: Object::new().with("name", name).with("version", version),
            instructions: None,
            offerings: Offerings::default(),
            states: States::default(),
            completer: None,
            list_freshness: Freshness::public(Duration::from_secs(60)),
            page_size: usize::MAX,
            limits: Limits::default(),
            sealer: None,
            fault: None,
        }
    }

    /// Says more about the server itself, such as its `title`, `websiteUrl` or `icons`.
    pub fn info(mut self, key: &'static str, value: impl Into<Raw>) -> Self {
        self.info.insert(key, value);
        self
    }

    /// Tells a model how to use the server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Shares a value with every handler that takes a [`State`] of its type.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.states.insert(value);
        self
    }

    /// Adds a tool. Its schemas come from the handler's types.
    pub fn tool<I>(self, name: &str, description: &str, handler: impl Handler<I, Tool>) -> Self {
        self.tool_with(Tool::new(name, description), handler)
    }

    /// Adds a tool with a fuller definition: a title, hints, or a schema made at run time.
    pub fn tool_with<I>(self, tool: Tool, handler: impl Handler<I, Tool>) -> Self {
        self.register(|offerings| offerings.add_tool(tool, handler))
    }

    /// Adds a resource.
    pub fn resource<I>(self, resource: Resource, handler: impl Handler<I, Resource>) -> Self {
        self.register(|offerings| offerings.add_resource(resource, handler))
    }

    /// Adds a family of resources. The template's variables are the handler's [`Args`].
    ///
    /// A template holds `{name}`, `{+name}`, which also matches slashes, and a closing `{?a,b}`.
    /// Values arrive percent-decoded, so any of them can hold `/` or `..`: check one before you
    /// use it as a path.
    pub fn resource_template<I>(
        self,
        template: ResourceTemplate,
        handler: impl Handler<I, Resource>,
    ) -> Self {
        self.register(|offerings| offerings.add_resource_template(template, handler))
    }

    /// Adds a prompt. Its arguments come from the handler's [`Args`].
    pub fn prompt<I>(
        self,
        name: &str,
        description: &str,
        handler: impl Handler<I, Prompt>,
    ) -> Self {
        self.prompt_with(Prompt::new(name, description), handler)
    }

    /// Adds a prompt with a fuller definition.
    pub fn prompt_with<I>(self, prompt: Prompt, handler: impl Handler<I, Prompt>) -> Self {
        self.register(|offerings| offerings.add_prompt(prompt, handler))
    }

    /// Suggests values for the arguments of prompts and resource templates.
    /// The handler takes `Args<Completing>` and returns the values, best first.
    pub fn completion<I>(mut self, handler: impl Handler<I, Completing>) -> Self {
        self.completer = Some(handler.erase());
        self
    }

    /// Sets how long clients may reuse the lists. The default is a minute, for anyone.
    pub fn list_freshness(mut self, freshness: Freshness) -> Self {
        self.list_freshness = freshness;
        self
    }

    /// Splits lists into pages. By default each is one page.
    pub fn page_size(mut self, items: usize) -> Self {
        self.page_size = items.max(1);
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Seals state with a shared secret, so that any instance can take a retry or a legacy session.
    /// Without it they work only in this process.
    pub fn sealer(mut self, sealer: Sealer) -> Self {
        self.sealer = Some(sealer);
        self
    }

    /// A handle for adding and removing tools, resources and prompts while the server runs.
    /// A handler can also take it as an argument.
    ///
    /// A client learns when it connects whether there are prompts and resources at all, so add the
    /// first of each before serving.
    pub fn offerings(&self) -> Offerings {
        self.offerings.clone()
    }

    /// Serves on standard input and output until the input ends. See [`Frontend::serve_stdio`].
    pub async fn serve_stdio(self) -> Result<()> {
        self.into_frontend()?.serve_stdio().await
    }

    /// Serves Streamable HTTP at `/mcp` on an address such as `127.0.0.1:8000`.
    #[cfg(feature = "http")]
    pub async fn serve_http(self, address: &str) -> Result<()> {
        let service = self.into_frontend()?.into_http();
        crate::http::Listener::bind(address).await?.serve_mcp(service, std::future::pending()).await
    }

    /// The server as a [`Frontend`], on which to choose the transport and the era.
    pub fn into_frontend(self) -> Result<Frontend> {
        let dispatcher = Dispatcher::new(self)?;
        let (sealer, limits) = (dispatcher.sealer.clone(), dispatcher.server.limits);
        Ok(Frontend::new(Arc::new(dispatcher), sealer).limits(limits))
    }

    /// The server as an endpoint, to call in process or to wrap.
    pub fn into_endpoint(self) -> Result<Arc<dyn Endpoint>> {
        Ok(Arc::new(Dispatcher::new(self)?))
    }

    fn register(mut self, add: impl FnOnce(&Offerings) -> Result<()>) -> Self {
        let fault = add(&self.offerings).err();
        self.fault = self.fault.or(fault);
        self
    }
}

debug_struct!(Server, info);
