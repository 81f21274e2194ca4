//! Answers a server's sampling request. The model gets no tools, and nothing of the conversation.

use std::fmt::Write;

use trunkline::model::Content;
use trunkline::wire::Object;
use trunkline::{Answer, Ask, Error, Outcome, Result};

use crate::context::HostContext;
use crate::message::{Message, Part};
use crate::model::ModelRequest;

impl HostContext {
    pub(crate) async fn sample(&self, server: &str, ask: &Ask) -> Result<Answer> {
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
}
