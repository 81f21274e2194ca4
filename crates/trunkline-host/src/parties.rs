//! The user and the model, as a conversation and its servers' asks both reach them.

use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::model::Content;
use trunkline::{AskKind, Client, Result};

use crate::message::{Part, Reply};
use crate::model::{ModelRequest, Streamed};
use crate::steps::Steps;
use crate::{Event, Model, Usage, User, present};

pub(crate) struct Parties {
    pub(crate) user: Arc<dyn User>,
    pub(crate) model: Model,
    pub(crate) steps: Option<Steps>,
    pub(crate) max_result_bytes: usize,
    /// Of the question that is being answered.
    pub(crate) usage: Mutex<Usage>,
}

impl Parties {
    /// Asks the model. The user hears its text only if it `is_for_the_user`.
    pub(crate) async fn reply(
        &self,
        request: ModelRequest<'_>,
        is_for_the_user: bool,
    ) -> Result<Reply> {
        self.trace(|steps| steps.request(&self.model, request));
        let mut relay = |streamed: Streamed<'_>| match streamed {
            Streamed::Text(text) if is_for_the_user => self.user.hear(Event::Text(text)),
            Streamed::Text(_) => {}
            Streamed::Retrying { reason, wait } => self.user.hear(Event::Retrying { reason, wait }),
        };
        let reply = self.model.reply(request, &mut relay).await;
        self.trace(|steps| steps.reply(&reply));
        reply.inspect(|reply| *self.usage.lock() += reply.usage)
    }

    /// A clone of `client` whose asks are shown as this server's.
    pub(crate) fn asked_by(self: &Arc<Self>, server: &str, client: &Client) -> Client {
        let (parties, server) = (self.clone(), Arc::<str>::from(server));
        client.with_asks(move |ask| {
            let (parties, server) = (parties.clone(), server.clone());
            async move {
                match ask.kind() {
                    AskKind::Sampling => parties.sample(&server, &ask).await,
                    _ => parties.user.answer(&server, ask).await,
                }
            }
        })
    }

    pub(crate) fn present(&self, blocks: &[Content]) -> Vec<Part> {
        present::content(blocks, self.model.provider(), self.max_result_bytes)
    }

    pub(crate) fn trace(&self, record: impl FnOnce(&Steps)) {
        if let Some(steps) = &self.steps {
            record(steps);
        }
    }
}
