//! Parses one recorded JSON-RPC message, leniently.

use trunkline::wire::{Notification, Object, Raw, Reply, Request, VERSION};
use trunkline::{Era, Error, Result};

use crate::protocol::filter_members;
use crate::replay::compare::RESERVED;

pub(super) enum Message {
    Request { id: Raw, method: String, params: Object },
    Notification(Notification),
    Response { id: Option<Raw>, response: Result<Reply> },
}

impl Message {
    /// `None` if it isn't well formed.
    pub(super) fn read(json: &Raw) -> Option<Self> {
        let message = json.object()?;
        let id = message.get("id").filter(|id| id.json() != "null").cloned();
        if let Some(method) = message.text("method") {
            let params = message.object("params").unwrap_or_default();
            return Some(match id {
                Some(id) => Self::Request { id, method: method.into(), params },
                None => Self::Notification(Notification::new(&method, params)),
            });
        }
        let response = match message.object("result") {
            Some(result) => Ok(Reply::complete(result)),
            None => Err(error(&message.object("error")?)?),
        };
        Some(Self::Response { id, response })
    }
}

fn error(object: &Object) -> Option<Error> {
    let error = Error::rpc(object.get("code")?.decode().ok()?, object.text("message")?);
    Some(object.get("data").cloned().into_iter().fold(error, Error::with_data))
}

/// A client's request, without the `_meta` keys that applied only to the recorded hop.
pub(super) struct ClientRequest {
    pub(super) request: Request,
    pub(super) era: Era,
    /// Its progress token.
    pub(super) token: Option<Raw>,
}

impl ClientRequest {
    pub(super) fn new(method: &str, params: Object) -> Self {
        let mut request =
            Request::new(method, filter_members(&params, |_, it| it.json() != "null"));
        let mut meta = std::mem::take(request.meta_mut());
        let token = meta.remove("progressToken");
        if token.is_some() {
            request.want_progress();
        }
        if let Some(declared) = meta.object(&format!("{RESERVED}clientCapabilities")) {
            request.set_capabilities(declared.into());
        }
        let version = meta.text(&format!("{RESERVED}protocolVersion"));
        let era = if version.is_some_and(|it| *it >= *VERSION) { Era::Modern } else { Era::Legacy };
        *request.meta_mut() = filter_members(&meta, |key, _| !key.starts_with(RESERVED));
        Self { request, era, token }
    }
}
