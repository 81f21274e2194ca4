//! What the host's loop shares with its handlers of elicitation and sampling: the user, the model and
//! the trace.

use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::model::Content;
use trunkline::wire::Object;
use trunkline::{Answer, Ask, AskKind, Client, Error, Outcome, Result};

use crate::message::{Message, Part, Reply};
use crate::model::ModelRequest;
use crate::trace::StepRecorder;
use crate::{Event, Model, Usage, User, render};

pub(crate) struct HostContext {
    pub(crate) user: Arc<dyn User>,
    pub(crate) model: Model,
    pub(crate) steps: Option<StepRecorder>,
    pub(crate) max_result_bytes: usize,
    /// The tokens used for the current question.
    pub(crate) usage: Mutex<Usage>,
}

impl HostContext {
    /// Asks the model, and streams its text to the user if `show_text`.
    pub(crate) async fn reply(&self, request: ModelRequest<'_>, show_text: bool) -> Result<Reply> {
        self.trace(|steps| steps.request(&self.model, request));
        let mut relay = |event: Event<'_>| {
            if show_text || !matches!(event, Event::Text(_)) {
                self.user.hear(event);
            }
        };
        let reply = self.model.reply(request, &mut relay).await;
        self.trace(|steps| steps.reply(&reply));
        reply.inspect(|reply| *self.usage.lock() += reply.usage)
    }

    /// A clone of `client` whose elicitations and sampling requests are attributed to `server`.
    pub(crate) fn client_for_server(self: &Arc<Self>, server: &str, client: &Client) -> Client {
        let (context, server) = (self.clone(), Arc::<str>::from(server));
        client.with_asks(move |ask| {
            let (context, server) = (context.clone(), server.clone());
            async move {
                match ask.kind() {
                    AskKind::Sampling => context.sample(&server, &ask).await,
                    _ => context.user.answer(&server, ask).await,
                }
            }
        })
    }

    /// Answers a server's sampling request. The model gets no tools, and nothing of the conversation.
    async fn sample(&self, server: &str, ask: &Ask) -> Result<Answer> {
        let params = ask.params();
        let system = params.text("systemPrompt").unwrap_or_default();
        let mut shown =
            if system.is_empty() { String::new() } else { format!("system: {system}\n") };
        let mut messages = Vec::new();
        for message in params.objects::<Object>("messages") {
            let one = message.object("content").map(Content::from);
            let parts = self.render(&one.map_or_else(|| message.objects("content"), |it| vec![it]));
            let is_assistant = message.text("role").is_some_and(|role| role == "assistant");
            let role = if is_assistant { "assistant" } else { "user" };
            let _infallible = writeln!(shown, "{role}: {}", Part::text_of(&parts));
            messages.push(Message::of(is_assistant, parts));
        }
        let max_tokens = params.get("maxTokens").and_then(|it| it.decode::<f64>().ok());
        let Some(max_tokens) = max_tokens.filter(|max| *max >= 1.0 && !messages.is_empty()) else {
            let message =
                format!("server {server:?} asked to sample without messages or maxTokens");
            return Err(Error::new(Outcome::Protocol, message));
        };
        if !self.user.may_sample(server, &shown).await {
            let message = format!("the user didn't let server {server:?} use the model");
            return Err(Error::new(Outcome::Denied, message));
        }
        let stop = params.get("stopSequences").and_then(|it| it.decode::<Vec<String>>().ok());
        let mut stop = stop.unwrap_or_default();
        stop.retain(|sequence| !sequence.is_empty());
        let request = ModelRequest {
            system: &system,
            messages: &messages,
            max_tokens: Some(max_tokens as u32),
            temperature: params.get("temperature").and_then(|it| it.decode().ok()),
            stop: &stop,
            ..Default::default()
        };
        let reply = self.reply(request, false).await?;
        // The provider may have refused the sequences, so they are applied here too.
        let (text, reason) = match stop.iter().filter_map(|it| reply.text.find(it)).min() {
            Some(end) => (&reply.text[..end], "stopSequence"),
            None if reply.is_truncated => (&*reply.text, "maxTokens"),
            None => (&*reply.text, "endTurn"),
        };
        Ok(Answer::sampled(self.model.name(), Content::text(text)).with("stopReason", reason))
    }

    pub(crate) fn render(&self, blocks: &[Content]) -> Vec<Part> {
        render::content(blocks, self.model.provider(), self.max_result_bytes)
    }

    pub(crate) fn trace(&self, record: impl FnOnce(&StepRecorder)) {
        if let Some(steps) = &self.steps {
            record(steps);
        }
    }
}
