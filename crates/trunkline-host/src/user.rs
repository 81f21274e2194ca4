//! The [`User`] trait, through which a host asks for consent and reports events.

use std::time::Duration;

use trunkline::client::Progress;
use trunkline::endpoint::BoxFuture;
use trunkline::{Answer, Ask, Error, Outcome, Result};

use crate::{Call, CallRecord};

/// What a [`Host`](crate::Host) asks of its user, and tells them. By default every answer is no.
///
/// Calls run together, so several servers' questions may be open at once. All text that these
/// methods get is a model's or a server's, and needs escaping for where it is shown.
pub trait User: Send + Sync + 'static {
    /// Whether a call may be sent. Its arguments fit the tool's schema.
    fn consent<'a>(&'a self, _call: &'a Call) -> BoxFuture<'a, Consent> {
        Box::pin(async { Consent::No })
    }

    /// Answers a server's elicitation, a form or a URL. An error ends the call.
    fn answer<'a>(&'a self, server: &'a str, ask: Ask) -> BoxFuture<'a, Result<Answer>> {
        let message = format!("server {server:?} asks, and nobody answers: {}", ask.message());
        Box::pin(async { Err(Error::new(Outcome::InputRequired, message)) })
    }

    /// Whether a server may have the model's reply to `prompt`, which is all that the model would read.
    fn may_sample<'a>(&'a self, _server: &'a str, _prompt: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async { false })
    }

    /// Receives each event. It must not block.
    fn hear(&self, _event: Event<'_>) {}
}

/// The user's answer to a proposed call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consent {
    /// This once.
    Yes,
    /// The model is told that the user declined.
    No,
    /// For every call of this tool, until the host ends or the tool's definition changes.
    Always,
}

/// Something that happens while a question is answered.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The next piece of what the model writes.
    Text(&'a str),
    /// The model will be tried again.
    #[non_exhaustive]
    Retrying {
        /// What its provider said.
        reason: &'a str,
        /// Until the next attempt.
        wait: Duration,
    },
    /// A tool, or a server's instructions, won't be shown to the model.
    #[non_exhaustive]
    LeftOut {
        /// Its name.
        tool: &'a str,
        /// Why not.
        reason: &'a str,
    },
    /// A call is being sent.
    Started(&'a Call),
    /// A call reported progress.
    Progress(&'a Call, &'a Progress),
    /// A call has ended, or was refused before it was sent.
    Ended(&'a CallRecord),
}

pub(crate) struct NoUser;

impl User for NoUser {}
