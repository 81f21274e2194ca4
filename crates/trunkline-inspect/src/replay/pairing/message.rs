//! What one recorded message is.

use trunkline::wire::{Notification, Object, Raw, Reply, Request, VERSION};
use trunkline::{Era, Error, Result};

use crate::replay::compare::RESERVED;

pub(super) enum Message {
    Request { id: Raw, method: String, params: Object },
    Notification(Notification),
    Response { id: Option<Raw>, ending: Result<Reply> },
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
        let ending = match message.object("result") {
            Some(result) => Ok(Reply::complete(result)),
            None => Err(error(&message.object("error")?)?),
        };
        Some(Self::Response { id, ending })
    }
}

fn error(object: &Object) -> Option<Error> {
    let error = Error::rpc(object.get("code")?.decode().ok()?, object.text("message")?);
    Some(object.get("data").cloned().into_iter().fold(error, Error::with_data))
}

/// A client's request, with what its `_meta` said of that one hop taken out.
pub(super) struct Sent {
    pub(super) request: Request,
    pub(super) era: Era,
    pub(super) progress_token: Option<Raw>,
}

impl Sent {
    pub(super) fn new(method: &str, params: Object) -> Self {
        let params = params.iter().filter(|(_, value)| value.json() != "null").collect::<Vec<_>>();
        let mut request =
            Request::new(method, params.into_iter().map(|(key, it)| (key, it.clone())).collect());
        let mut meta = std::mem::take(request.meta_mut());
        let progress_token = meta.remove("progressToken");
        if progress_token.is_some() {
            request.want_progress();
        }
        if let Some(declared) = meta.object(&format!("{RESERVED}clientCapabilities")) {
            request.set_capabilities(declared.into());
        }
        let version = meta.text(&format!("{RESERVED}protocolVersion"));
        let era = if version.is_some_and(|it| *it >= *VERSION) { Era::Modern } else { Era::Legacy };
        let others = meta.iter().filter(|(key, _)| !key.starts_with(RESERVED));
        *request.meta_mut() = others.map(|(key, value)| (key, value.clone())).collect();
        Self { request, era, progress_token }
    }
}
