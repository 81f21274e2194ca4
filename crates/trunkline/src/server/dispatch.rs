//! A built server as an endpoint: it dispatches each method to the code that answers it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use super::extract::Input;
use super::handler::Erased;
use super::rounds::Rounds;
use super::{Server, ToolError, ToolResult};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::model::{Discovery, Filter, List};
use crate::wire::{Object, Raw, Reply, Request, key, method};
use crate::{Error, Result, Sealer};

pub(super) struct Dispatcher {
    /// With its `sealer` taken out.
    pub(super) server: Server,
    pub(super) sealer: Sealer,
    /// The `_meta` of a result that has none of its own.
    meta: Raw,
}

impl Endpoint for Dispatcher {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        // Two futures, so that a tool's call doesn't carry the size of the others.
        if request.method() == method::CALL_TOOL {
            Box::pin(async move { Ok(self.with_info(self.call_tool(&request, caller).await?)) })
        } else {
            Box::pin(async move { Ok(self.with_info(self.answer_other(request, caller).await?)) })
        }
    }
}

impl Dispatcher {
    pub(super) fn new(mut server: Server) -> Result<Self> {
        if let Some(fault) = server.fault {
            return Err(fault);
        }
        server.offerings.require_states(&server.states)?;
        if let Some(completer) = &server.completer {
            server.states.require("the completion handler", completer)?;
        }
        let sealer = server.sealer.take().map_or_else(Sealer::random, Ok)?;
        let meta = Object::new().with(key::SERVER, &server.info).into();
        Ok(Self { server, sealer, meta })
    }

    /// Runs a handler for one round. An ask that it made becomes `input_required`.
    pub(super) async fn run(
        &self,
        handler: &Erased,
        request: &Request,
        caller: Caller,
        arguments: &Raw,
    ) -> ToolResult<Reply> {
        let signature = &handler.signature;
        let mut rounds = None;
        if signature.takes_context || (request.is_retry() && !signature.takes_request) {
            let resumed = Rounds::resume(self, request, &caller, signature.takes_request);
            rounds = Some(Arc::new(resumed.map_err(ToolError::protocol)?));
        }
        let mut input = Input { dispatcher: self, request, caller: &caller, arguments, rounds };
        let running = AssertUnwindSafe(async { (handler.start)(&mut input)?.await });
        let result = running.catch_unwind().await.map_err(|_| "it panicked")?;
        match (&result, input.rounds) {
            (Err(_), Some(rounds)) if rounds.is_asking() => {
                rounds.input_required(self, request, &caller).map_err(ToolError::protocol)
            }
            (Ok(reply), _) if reply.needs_input() => {
                let asks = reply.asks().map_err(ToolError::protocol)?;
                let asks = asks.iter().map(|(_, ask)| ask);
                request.capabilities().require(asks).map_err(ToolError::protocol)?;
                result
            }
            _ => result,
        }
    }

    async fn answer_other(&self, request: Request, caller: Caller) -> Result<Reply> {
        if let Some(list) = List::of_method(request.method()) {
            return self.list(list, &request);
        }
        match request.method() {
            method::DISCOVER => Ok(self.with_cache_hints(self.discovery().into())),
            method::READ_RESOURCE => self.read_resource(request, caller).await,
            method::GET_PROMPT => self.get_prompt(request, caller).await,
            method::COMPLETE => self.complete(request, caller).await,
            method::LISTEN => {
                let filter = self.discovery().supported_changes(&Filter::of(request.params())?);
                self.server.offerings.changes().listen(filter, &caller).await
            }
            other => Err(Error::unknown_method(other)),
        }
    }

    fn discovery(&self) -> Discovery {
        let Server { info, instructions, offerings, completer, .. } = &self.server;
        let changing = Object::new().with("listChanged", true);
        // A client reads capabilities once, and tools may be added after that.
        let mut capabilities = Object::new().with("tools", &changing);
        if offerings.has_had(List::Prompts) {
            capabilities.insert("prompts", &changing);
        }
        if offerings.has_had(List::Resources) || offerings.has_had(List::Templates) {
            capabilities.insert("resources", changing.with("subscribe", true));
        }
        if completer.is_some() {
            capabilities.insert("completions", Raw::EMPTY_OBJECT);
        }
        capabilities.insert("logging", Raw::EMPTY_OBJECT);
        let discovery = Discovery::new(info.clone(), capabilities);
        match instructions {
            Some(instructions) => discovery.with("instructions", instructions.as_str()),
            None => discovery,
        }
    }

    fn list(&self, list: List, request: &Request) -> Result<Reply> {
        let from = match request.params().get("cursor").filter(|cursor| **cursor != Raw::NULL) {
            None => Some(0),
            Some(cursor) => cursor.text().and_then(|cursor| cursor.parse().ok()),
        };
        let (items, next) = from
            .and_then(|from| self.server.offerings.page(list, from, self.server.page_size))
            .ok_or_else(|| Error::invalid_params("Invalid cursor. List again from the start."))?;
        let mut result = Object::new().with(list.key(), items);
        if let Some(next) = next {
            result.insert("nextCursor", next.to_string());
        }
        Ok(self.with_cache_hints(result))
    }

    fn with_cache_hints(&self, mut result: Object) -> Reply {
        self.server.list_freshness.stamp(&mut result);
        Reply::complete(result)
    }

    fn with_info(&self, mut reply: Reply) -> Reply {
        if reply.get("_meta").is_some() {
            reply.edit("_meta", |meta| meta.insert_default(key::SERVER, &self.server.info));
        } else {
            reply.insert_default("_meta", self.meta.clone());
        }
        reply
    }
}
