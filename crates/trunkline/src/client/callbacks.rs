//! The callbacks that receive a call's notifications and asks.

use std::sync::Arc;

use crate::endpoint::BoxFuture;
use crate::model::{Answer, Ask, AskKind, Capabilities, Level};
use crate::wire::{Notification, Object, Raw, Request, method};
use crate::{Error, Outcome, Result};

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

pub(super) type AskHandler = Arc<dyn Fn(Ask) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;

/// The handler that is registered for each kind of ask: elicitation, sampling or roots.
#[derive(Clone, Default)]
pub(super) struct AskHandlers(Vec<(AskKind, AskHandler)>);

impl AskHandlers {
    pub(super) fn add(&mut self, kinds: &[AskKind], handler: AskHandler) {
        self.0.retain(|(kind, _)| !kinds.contains(kind));
        self.0.extend(kinds.iter().map(|kind| (*kind, handler.clone())));
    }

    pub(super) fn capabilities(&self) -> Capabilities {
        Capabilities::answering(&self.0.iter().map(|(kind, _)| *kind).collect::<Vec<_>>())
    }

    /// `instead` is a handler for this call alone, which takes precedence.
    pub(super) async fn answer(&self, ask: Ask, instead: Option<&AskHandler>) -> Result<Answer> {
        let named = self.0.iter().find(|(kind, _)| *kind == ask.kind());
        let Some(handler) = instead.or(named.map(|(_, handler)| handler)) else {
            let message =
                format!("the server made a {} ask, and nothing answers those", ask.kind());
            return Err(Error::new(Outcome::InputRequired, message)
                .with_detail("help", "name that kind in `on_ask`"));
        };
        let fields = ask.schema().and_then(|schema| schema.object()?.object("properties"));
        let answer = handler(ask).await?;
        Ok(match fields {
            Some(fields) if answer.is_accepted() => with_defaults(answer, &fields),
            _ => answer,
        })
    }
}

fn with_defaults(answer: Answer, fields: &Object) -> Answer {
    let Some(mut content) = answer.content().map_or(Some(Object::new()), Raw::object) else {
        return answer;
    };
    for (name, field) in fields.iter() {
        let default = field.object().and_then(|mut field| field.remove("default"));
        if let Some(default) = default.filter(|it| *it != Raw::NULL && content.get(name).is_none())
        {
            content.insert(name.to_owned(), default);
        }
    }
    answer.with("content", content)
}
