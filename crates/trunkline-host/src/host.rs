//! [`Host`], and its loop: ask the model, run the calls that it proposes, and send it the results.

use std::sync::Arc;
use std::{fmt, future, mem};

use serde::Serialize;
use trunkline::model::Content;
use trunkline::wire::{Object, Request};
use trunkline::{Client, Error, Outcome, Result};

use crate::calls::{CallBatch, Consents};
use crate::catalog::Catalog;
use crate::context::HostContext;
use crate::conversation::Conversation;
use crate::message::Message;
use crate::model::ModelRequest;
use crate::{ChatTurn, Offer, Usage};

/// One conversation between a user and a model that may use a client's tools.
///
/// The model never reaches a server, and a server gets only the arguments of its own calls.
pub struct Host {
    pub(crate) client: Client,
    pub(crate) context: Arc<HostContext>,
    pub(crate) catalog: Catalog,
    pub(crate) consents: Consents,
    pub(crate) system: String,
    pub(crate) max_turns: usize,
    pub(crate) conversation: Conversation,
    pub(crate) usage: Usage,
}

impl Host {
    /// The client, for lists of prompts and resources.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The tools as the model would be offered them now.
    pub async fn offer(&mut self) -> Result<&Offer> {
        self.catalog.refresh(&self.client, &self.context).await?;
        Ok(&self.catalog.offer)
    }

    /// Asks a question, and runs the model's calls until it answers.
    pub async fn ask(&mut self, question: &str) -> ChatTurn {
        self.ask_until(question, future::pending()).await
    }

    /// [`Host::ask`], until `interrupt` completes. That cancels the running calls, and the model is
    /// told so with the next question.
    pub async fn ask_until(
        &mut self,
        question: &str,
        interrupt: impl Future<Output = ()>,
    ) -> ChatTurn {
        self.context.trace(|steps| steps.prompt(question));
        let mut model_calls = 0;
        let answer = tokio::select! {
            biased;
            answer = self.run_loop(question, &mut model_calls) => answer,
            () = interrupt => Err(Error::new(Outcome::Cancelled, "interrupted")),
        };
        self.conversation.batch.iter().for_each(|batch| batch.abandon(&self.context));
        self.context.trace(|steps| steps.answer(&answer));
        let usage = mem::take(&mut *self.context.usage.lock());
        self.usage += usage;
        ChatTurn { answer, model_calls, calls: self.conversation.close(), usage }
    }

    /// Reads a resource, which goes with the next question.
    pub async fn attach(&mut self, uri: &str) -> Result<()> {
        let contents = self.client_for(Request::read_resource(uri)).await.read(uri).await?;
        let blocks: Vec<_> = contents.into_iter().map(Content::embedded).collect();
        self.conversation.attached.extend(self.context.render(&blocks));
        Ok(())
    }

    /// Gets a prompt, whose messages go before the next question. That question may be empty.
    pub async fn load_prompt(&mut self, name: &str, arguments: impl Serialize) -> Result<()> {
        let client = self.client_for(Request::get_prompt(name, Object::new())).await;
        for message in client.prompt(name, arguments).await? {
            let parts = self.context.render(&[message.content()]);
            self.conversation.loaded.push(Message::of(message.role() == "assistant", parts));
        }
        Ok(())
    }

    /// Forgets the conversation and its attachments, but not what the user agreed to.
    pub fn clear(&mut self) {
        self.conversation = Conversation::default();
    }

    /// The tokens of every question so far.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Closes the client.
    pub async fn close(self) {
        self.client.close().await;
    }

    async fn run_loop(&mut self, question: &str, model_calls: &mut usize) -> Result<String> {
        if !self.conversation.open(question) {
            return Err(needs_user("the question is empty".into(), "write one, or load a prompt"));
        }
        loop {
            self.catalog.refresh(&self.client, &self.context).await?;
            self.catalog.check_tool_limit(self.context.model.provider())?;
            let (system, messages) = (&*self.system, &*self.conversation.messages);
            let tools = self.catalog.offer.specs();
            *model_calls += 1;
            let request = ModelRequest { system, messages, tools, ..Default::default() };
            let reply = self.context.reply(request, true).await?;
            if reply.is_truncated {
                let message =
                    "the model stopped at its limit on tokens, before the end of its reply";
                // Local servers give the same reason when the context fills up during a reply.
                let help = "raise --max-tokens, or ask for less; if the conversation has filled \
                    the model's context, start over with /clear";
                return Err(needs_user(message.into(), help));
            }
            if reply.proposals.is_empty() {
                let answer = reply.text.clone();
                if answer.trim().is_empty() {
                    return Err(needs_user("the model's reply is empty".into(), "ask again"));
                }
                self.conversation.add_reply(reply);
                return Ok(answer);
            }
            // Nobody would read the results, so these calls aren't made.
            if *model_calls >= self.max_turns {
                let message = format!("the model gave no answer in {model_calls} turns, the limit");
                return Err(needs_user(message, "raise --max-turns, or ask for less at a time"));
            }
            let batch = CallBatch::check(&reply.proposals, &self.catalog, &self.context);
            self.conversation.add_reply(reply);
            let batch = self.conversation.batch.insert(batch);
            batch.run(&self.client, &mut self.consents, &self.context).await;
            batch.trace(&self.context);
            self.conversation.end_batch();
        }
    }

    async fn client_for(&self, request: Request) -> Client {
        self.context.client_for_server(&self.catalog.server_for(request).await, &self.client)
    }
}

/// An error that the user must act on before the conversation can continue.
fn needs_user(message: String, help: &str) -> Error {
    Error::new(Outcome::InputRequired, message).with_detail("help", help)
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("model", &self.context.model).finish_non_exhaustive()
    }
}
