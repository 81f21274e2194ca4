//! A routed request: its server, its target, and the request in the server's own names.

use std::sync::Arc;

use trunkline::model::Capabilities;
use trunkline::wire::{Raw, Request};

use super::Naming;
use crate::upstream::{ListEntry, Upstream};

/// Only [`Catalog::resolve`](super::Catalog::resolve) makes one.
pub(crate) struct Route {
    pub(super) server: Arc<Upstream>,
    /// In the server's own names.
    pub(super) request: Request,
    pub(super) target: Target,
    pub(super) naming: Naming,
}

/// What a request acts on.
pub(crate) enum Target {
    Tool(Arc<ListEntry>),
    Prompt(Arc<ListEntry>),
    /// A resource need not be listed, so it has no definition: only the URI as the client wrote it.
    Resource(String),
    /// The arguments of a prompt or a template, to complete. It holds the prompt.
    Completion(Option<Arc<ListEntry>>),
    /// Whatever an extension's method means.
    Extension,
}

impl Route {
    pub(crate) fn server(&self) -> &Arc<Upstream> {
        &self.server
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn naming(&self) -> Naming {
        self.naming
    }

    pub(crate) fn set_arguments(&mut self, arguments: Raw) {
        self.request.params_mut().insert("arguments", arguments);
    }

    /// For a retry whose answers were to the gateway's own question.
    pub(crate) fn forget_answers(&mut self) {
        self.request.params_mut().remove("inputResponses");
    }

    /// Makes the request the one that the server gets, with the server's own `state`.
    pub(crate) fn prepare(&mut self, state: Option<Raw>) {
        let request = &mut self.request;
        match state {
            Some(state) => request.params_mut().insert("requestState", state),
            None if request.is_retry() => drop(request.params_mut().remove("requestState")),
            None => {}
        }
        if let Target::Tool(_) = self.target {
            // Progress renews the timeout, whether or not the client wants to hear of it.
            request.want_progress();
        }
        let capabilities = request.capabilities().limited_to(self.server.instances.allowed_asks());
        request.set_capabilities(match self.naming {
            Naming::Prefixed => without_tasks(capabilities),
            Naming::Original => capabilities,
        });
    }
}

/// A task is fetched by an id that names no server, so only a single server's view can offer one.
fn without_tasks(capabilities: Capabilities) -> Capabilities {
    const TASKS: &str = "io.modelcontextprotocol/tasks";
    if capabilities == Capabilities::default() {
        return capabilities;
    }
    let mut declared = capabilities.to_object();
    if declared.object("extensions").is_none_or(|it| it.get(TASKS).is_none()) {
        return capabilities;
    }
    declared.edit("extensions", |extensions| drop(extensions.remove(TASKS)));
    declared.into()
}
