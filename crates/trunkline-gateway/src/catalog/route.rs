//! A routed request in its server's own names, and what comes back in the catalog's.

use std::sync::Arc;

use trunkline::model::{Capabilities, Change, List};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, code};
use trunkline::{Error, Result};

use super::{Naming, Viewer, uri};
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

    /// Whether routing would let this viewer send a completion or an extension's method too.
    pub(crate) fn is_open_to(&self, viewer: &Viewer) -> bool {
        let sees = |list, name: &str| viewer.sees(list, &self.server, name);
        match &self.target {
            Target::Completion(Some(prompt)) => sees(List::Prompts, &prompt.name),
            Target::Completion(None) => {
                let reference = self.request.params().object("ref").unwrap_or_default();
                let uri = reference.text("uri").unwrap_or_default();
                sees(List::Templates, &uri) || sees(List::Resources, &uri)
            }
            Target::Extension => viewer.may_send(&self.server, self.request.method()),
            Target::Tool(_) | Target::Prompt(_) | Target::Resource(_) => false,
        }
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

    pub(crate) fn rename(&self, result: Result<Reply>) -> Result<Reply> {
        match (self.naming, result) {
            (Naming::Prefixed, Ok(mut reply)) if !reply.needs_input() => {
                self.qualify(&mut reply);
                Ok(reply)
            }
            (Naming::Prefixed, Err(error)) => self.map_error(error),
            (_, result) => result,
        }
    }

    fn qualify(&self, reply: &mut Reply) {
        let (server, original) = (self.server.name(), self.request.name());
        match &self.target {
            Target::Tool(_) | Target::Prompt(_) => uri::qualify_in_result(server, reply),
            Target::Resource(asked) => reply.edit_each("contents", |contents| {
                let name = |uri: &str| {
                    if uri == original { asked.clone() } else { uri::qualify(server, uri) }
                };
                uri::rename(contents, name)
            }),
            Target::Completion(_) | Target::Extension => {}
        }
    }

    fn map_error(&self, error: Error) -> Result<Reply> {
        let data = error.data().and_then(Raw::object).filter(|data| data.get("uri").is_some());
        match (&self.target, error.code(), data) {
            // The catalog declares completions for all its servers, so one without any has none to give.
            (Target::Completion(_), Some(code::METHOD_NOT_FOUND), _) => {
                let nothing = Object::new().with("values", Raw::from_iter(Vec::<Raw>::new()));
                Ok(Reply::complete(Object::new().with("completion", nothing)))
            }
            (Target::Resource(asked), _, Some(data)) => {
                Err(error.with_data(data.with("uri", asked.as_str())))
            }
            _ => Err(error),
        }
    }
}

impl Naming {
    pub(crate) fn rename_in(self, mut notification: Notification, server: &str) -> Notification {
        if self == Self::Prefixed && matches!(Change::of(&notification), Some(Change::Resource(_)))
        {
            uri::rename(notification.params_mut(), |uri| uri::qualify(server, uri));
        }
        notification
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
