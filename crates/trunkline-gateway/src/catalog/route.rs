//! A request that has found its server.

use std::sync::Arc;

use trunkline::model::Capabilities;
use trunkline::wire::{Raw, Request};

use super::Naming;
use crate::upstream::{Entry, Upstream};

/// Only [`Catalog::resolve`](super::Catalog::resolve) makes one.
pub(crate) struct Route {
    pub(super) server: Arc<Upstream>,
    /// In the server's own names.
    pub(super) request: Request,
    pub(super) subject: Subject,
    pub(super) naming: Naming,
}

/// What a request acts on.
pub(crate) enum Subject {
    Tool(Arc<Entry>),
    Prompt(Arc<Entry>),
    /// A resource need not be listed, so it has no definition: only the URI as the client wrote it.
    Resource(String),
    /// The arguments of a prompt or a template, to complete. It holds the prompt.
    Completion(Option<Arc<Entry>>),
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

    pub(crate) fn subject(&self) -> &Subject {
        &self.subject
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
        if let Subject::Tool(_) = self.subject {
            // Progress renews the timeout, whether or not the client wants to hear of it.
            request.want_progress();
        }
        let capabilities = request.capabilities().limited_to(self.server.asks());
        request.set_capabilities(match self.naming {
            Naming::Merged => without_tasks(capabilities),
            Naming::Own => capabilities,
        });
    }
}

/// A task is fetched by an id that names no server, so only a server alone can offer one.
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
