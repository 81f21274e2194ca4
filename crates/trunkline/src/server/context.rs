//! [`Context`]: asks, progress, logging and cancellation for a running handler.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rounds::Rounds;
use super::{ToolError, ToolResult, extract};
use crate::endpoint::{Caller, Principal};
use crate::model::{Answer, Ask, AskKind, Level};
use crate::schema;
use crate::wire::{Meta, Notification, Object, Raw};

/// The call that a handler is answering.
///
/// # Asks
///
/// **Code before an ask runs again in each round**, unless it is inside [`Context::once`]. An ask
/// that has no answer yet returns an error, which `?` passes up and the client gets as a question.
/// When the answer comes, the handler starts again from the top and the same ask returns it.
/// Nothing waits in between, so any instance with the same [`Sealer`](crate::Sealer) can go on.
///
/// An answer counts only for the exact question that was asked. If its text differs in the next
/// round, it is asked again, so compute whatever varies, such as a time or a random id, inside
/// `once`.
///
/// To put several questions in one round, make them all before the first `?`:
///
/// ```
/// # use trunkline::{Ask, Context, ToolResult};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)] struct Name { name: String }
/// async fn greet(cx: Context) -> ToolResult<String> {
///     let name = cx.ask("name", "Who are you?").await;
///     let roots = cx.ask_with("roots", Ask::roots()).await;
///     let (Name { name }, roots) = (name?, roots?);
///     Ok(format!("Hello, {name}. You work in {:?}.", roots.root_uris()))
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Context {
    pub(super) caller: Caller,
    pub(super) meta: Box<Meta>,
    pub(super) rounds: Arc<Rounds>,
}

impl Context {
    /// Asks the user to fill in a form whose fields are those of `T`, a flat struct.
    ///
    /// `key` identifies the question in its round. An invalid answer is asked for again. If the
    /// user declines, the tool fails and says so.
    pub fn ask<T: DeserializeOwned + JsonSchema + Send>(
        &self,
        key: &str,
        message: impl AsRef<str>,
    ) -> impl Future<Output = ToolResult<T>> + Send {
        let read = |answer: Answer| match answer.is_accepted() {
            true => extract::decode(answer.content().unwrap_or(&Raw::EMPTY_OBJECT)).ok().map(Some),
            false => Some(None),
        };
        let schema = schema::derive::form::<T>().map_err(ToolError::from);
        let (message, owner) = (message.as_ref().to_owned(), self.principal().name());
        let asked = schema.map(|it| self.rounds.ask(key, Ask::form(&message, it), owner, read));
        async move {
            let declined = || ToolError::new(format!("The user did not answer: {message}"));
            let asked = asked?;
            asked.await?.ok_or_else(declined)
        }
    }

    /// Asks anything: a form with a schema of your own, a URL, the client's model or its roots.
    /// A refusal is returned as an answer. If the client can't be asked, the call fails with -32021.
    pub fn ask_with(&self, key: &str, ask: Ask) -> impl Future<Output = ToolResult<Answer>> + Send {
        self.rounds.ask(key, ask, self.principal().name(), Some)
    }

    /// Whether the client declared that it answers this kind of ask.
    pub fn can_ask(&self, kind: AskKind) -> bool {
        self.meta.capabilities.as_ref().is_some_and(|capabilities| capabilities.answers(kind))
    }

    /// Runs `step` in the first round that reaches it, and returns the same value in later ones.
    ///
    /// The value travels through the client, sealed. A client can send a round twice, so what must
    /// happen only once in all has to be consumed in a store of your own.
    ///
    /// Each step needs a `key` of its own. In an `async` block, name the error type by ending it
    /// with `ToolResult::Ok(value)`.
    pub async fn once<T, E>(
        &self,
        key: &str,
        step: impl Future<Output = Result<T, E>>,
    ) -> ToolResult<T>
    where
        T: Serialize + DeserializeOwned,
        E: Into<ToolError>,
    {
        if let Some(value) = self.rounds.recall(key) {
            return Ok(value.decode()?);
        }
        let value = step.await.map_err(Into::into)?;
        self.rounds.remember(key, Raw::of(&value)?);
        Ok(value)
    }

    /// Reports progress, if the client asked for it. `progress` must grow from one report to the next.
    pub async fn progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        // JSON can't represent infinity or NaN.
        if self.meta.progress_token.is_some() && progress.is_finite() {
            let total = total.filter(|total| total.is_finite());
            self.caller.notify(Notification::progress(progress, total, message)).await;
        }
    }

    /// Sends a log message, if the client asked for this level.
    pub async fn log(&self, level: Level, data: impl Into<Raw>) {
        if self.meta.log_level.is_some_and(|wanted| level >= wanted) {
            self.caller.notify(Notification::log(level, data)).await;
        }
    }

    /// Who is calling.
    pub fn principal(&self) -> &Principal {
        self.caller.principal()
    }

    /// The request's `_meta` keys that aren't the protocol's own, such as `traceparent`.
    pub fn meta(&self) -> &Object {
        &self.meta.other
    }

    /// Whether the client has cancelled. For blocking work, which isn't stopped by being dropped.
    pub fn is_cancelled(&self) -> bool {
        self.caller.is_cancelled()
    }

    /// Completes when the client cancels. The handler itself is dropped then, so this is for tasks
    /// that it has spawned.
    pub async fn cancelled(&self) {
        self.caller.cancelled().await;
    }
}
