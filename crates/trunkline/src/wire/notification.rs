//! Notifications: what a server sends during a call, before its result.

use bytestring::ByteString;

use super::{Id, Object, Raw, Request, method};
use crate::model::Level;

/// A message that expects no answer: progress, a log line or a change.
///
/// Inside an endpoint it carries no progress token or subscription id. It belongs to the call whose
/// [`Caller`](crate::endpoint::Caller) it was given to, and the transport labels it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notification {
    pub(crate) method: ByteString,
    pub(crate) params: Object,
    /// If set, this is a legacy server's request to its client, routed like a notification.
    pub(crate) id: Option<Id>,
}

impl Notification {
    /// A notification with any method.
    pub fn new(method: &str, params: Object) -> Self {
        Self { method: method.into(), params, id: None }
    }

    /// Progress so far, out of `total` if that is known.
    pub fn progress(progress: f64, total: Option<f64>, message: Option<&str>) -> Self {
        let mut params = Object::new().with("progress", progress);
        if let Some(total) = total {
            params.insert("total", total);
        }
        if let Some(message) = message {
            params.insert("message", message);
        }
        Self::new(method::PROGRESS, params)
    }

    /// A log message.
    pub fn log(level: Level, data: impl Into<Raw>) -> Self {
        Self::new(method::LOG, Object::new().with("level", level).with("data", data))
    }

    /// The method, such as [`method::PROGRESS`].
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The parameters.
    pub fn params(&self) -> &Object {
        &self.params
    }

    /// The parameters, to change.
    pub fn params_mut(&mut self) -> &mut Object {
        &mut self.params
    }

    pub(crate) fn cancelled(id: Id) -> Self {
        Self::new(method::CANCELLED, Object::new().with("requestId", id))
    }

    /// A legacy server's request, to be routed like a notification.
    pub(crate) fn of_request(id: Id, Request { method, mut params, meta, .. }: Request) -> Self {
        if !meta.other.is_empty() {
            params.insert("_meta", meta.other);
        }
        Self { method, params, id: Some(id) }
    }

    /// The level of a log message.
    pub(crate) fn level(&self) -> Option<Level> {
        self.params.get("level")?.decode().ok()
    }
}
