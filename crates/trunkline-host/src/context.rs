//! What the host's loop shares with the handlers of elicitation and sampling: the user, the model and
//! the trace.

use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::model::Content;
use trunkline::{AskKind, Client, Result};

use crate::message::{Part, Reply};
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
                self.user.on_event(event);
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

    pub(crate) fn render(&self, blocks: &[Content]) -> Vec<Part> {
        render::content(blocks, self.model.provider(), self.max_result_bytes)
    }

    pub(crate) fn trace(&self, record: impl FnOnce(&StepRecorder)) {
        if let Some(steps) = &self.steps {
            record(steps);
        }
    }
}
