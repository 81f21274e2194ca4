//! The callbacks that receive a call's notifications and asks.

use std::sync::Arc;

use super::asks::AskHandler;
use crate::model::Level;
use crate::wire::{Notification, Raw, Request, method};

pub(super) type Callback<T> = Arc<dyn Fn(T) + Send + Sync>;

/// How far a call has come.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The work done so far. It grows with each report.
    pub progress: f64,
    /// All the work, if the server knows.
    pub total: Option<f64>,
    /// What is going on, in the server's words.
    pub message: Option<String>,
}

/// Something that a server logged during a call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogMessage {
    /// How severe it is.
    pub level: Level,
    /// The part of the server that logged it.
    pub logger: Option<String>,
    /// Text, or any other JSON.
    pub data: Raw,
}

#[derive(Clone, Default)]
pub(super) struct Callbacks {
    pub(super) any_notification: Option<Callback<Notification>>,
    pub(super) progress: Option<Callback<Progress>>,
    pub(super) log: Option<(Level, Callback<LogMessage>)>,
    pub(super) asks: Option<AskHandler>,
}

impl Callbacks {
    pub(super) fn prepare(&self, request: &mut Request) {
        // Progress resets the timeout, so it is requested even without a callback.
        if request.may_ask() || self.progress.is_some() {
            request.want_progress();
        }
        if let Some((level, _)) = self.log {
            request.meta.log_level.get_or_insert(level);
        }
    }

    pub(super) fn notify(&self, notification: Notification) {
        if let Some(callback) = &self.progress
            && let Some(progress) = Progress::of(&notification)
        {
            callback(progress);
        }
        if let Some((lowest, callback)) = &self.log
            && let Some(message) = LogMessage::of(&notification).filter(|it| it.level >= *lowest)
        {
            callback(message);
        }
        if let Some(callback) = &self.any_notification {
            callback(notification);
        }
    }
}

impl Progress {
    /// The progress that a notification reports.
    pub fn of(notification: &Notification) -> Option<Self> {
        let params = (notification.method() == method::PROGRESS).then(|| notification.params())?;
        let number = |key| params.get(key)?.decode().ok();
        let message = params.text("message").map(Into::into);
        Some(Self { progress: number("progress")?, total: number("total"), message })
    }
}

impl LogMessage {
    /// The message that a notification carries.
    pub fn of(notification: &Notification) -> Option<Self> {
        let params = (notification.method() == method::LOG).then(|| notification.params())?;
        let logger = params.text("logger").map(Into::into);
        Some(Self { level: notification.level()?, logger, data: params.get("data")?.clone() })
    }
}
