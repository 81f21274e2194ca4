//! What happens in the middle of a call: asks (such as elicitation), retries and notifications.

use std::mem::take;

use trunkline::Era;
use trunkline::model::{Answer, Change};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, method};

use super::Pairing;
use super::channel::{Channel, MAX_OPEN, push_bounded};
use crate::protocol::is_ask;
use crate::replay::matching::{canonical, identity};
use crate::replay::recording::Round;

/// Matches a retry with its call: by the request's identity, its state, and whether it is legacy.
pub(super) type RetryKey = (String, Option<Raw>, bool);

pub(super) fn retry_key(request: &Request, state: Option<&Raw>, era: Era) -> RetryKey {
    let state = state.and_then(Raw::text).map(|it| Raw::from(&*it));
    (canonical(&identity(request)), state, era == Era::Legacy)
}

pub(super) struct OpenAsk {
    id: Raw,
    channel: Channel,
    call: usize,
    round: usize,
}

impl Pairing {
    /// If the request is a retry, stores its answers and returns its call.
    pub(super) fn resume(&mut self, request: &Request, era: Era) -> Option<usize> {
        if self.waiting.is_empty() || (era == Era::Modern && !request.is_retry()) {
            return None;
        }
        let retry = retry_key(request, request.params().get("requestState"), era);
        let call = self.waiting.get_mut(&retry)?.pop()?;
        let round = self.calls.get_mut(&call)?.rounds.last_mut()?;
        round.answers = Some(match era {
            Era::Modern => request.answers().unwrap_or_default(),
            // A legacy client accepts a URL elicitation by calling again.
            _ => round.asks().iter().map(|(key, _)| (key, Answer::accept())).collect(),
        });
        Some(call)
    }

    /// A legacy server's request ends a round of the call that it belongs to.
    pub(super) fn on_ask(
        &mut self,
        id: Raw,
        method: &str,
        mut params: Object,
        channel: &Channel,
        size: usize,
    ) {
        let Some(at) = self.find(channel, |open| is_ask(method) && open.may_ask) else { return };
        let open = &mut self.open[at];
        let Some(call) = self.calls.get_mut(&open.call) else { return };
        params.remove("elicitationId");
        let ask = Object::new().with("method", method).with("params", params);
        let input_required = Object::new()
            .with("resultType", "input_required")
            .with("inputRequests", Object::new().with("ask", ask));
        let asked =
            OpenAsk { id, channel: channel.clone(), call: open.call, round: call.rounds.len() };
        push_bounded(&mut self.asked, asked);
        let notifications = take(&mut open.notifications);
        let response = Ok(Reply::complete(input_required));
        call.rounds.push(Round { notifications, response, answers: None });
        self.size += size;
    }

    pub(super) fn on_answer(
        &mut self,
        id: &Raw,
        mut answer: Object,
        channel: &Channel,
        size: usize,
    ) {
        let at =
            self.asked.iter().rposition(|it| it.id == *id && it.channel.shares_session(channel));
        if let Some(OpenAsk { call, round, .. }) = at.and_then(|at| self.asked.remove(at))
            && let Some(round) = self.calls.get_mut(&call).and_then(|it| it.rounds.get_mut(round))
        {
            answer.remove("resultType");
            round.answers = Some(Object::new().with("ask", answer));
            self.size += size;
        }
    }

    pub(super) fn on_notification(
        &mut self,
        mut notification: Notification,
        channel: &Channel,
        size: usize,
    ) {
        if let Some(change) = Change::of(&notification) {
            if let Some(call) = self.last_tool_call.and_then(|it| self.calls.get_mut(&it))
                && call.changes.len() < MAX_OPEN
                && !call.changes.contains(&change)
            {
                call.changes.push(change);
                self.size += size;
            }
            return;
        }
        let token = notification.params_mut().remove("progressToken");
        let at = match notification.method() {
            method::PROGRESS => self.find(channel, |it| token.is_some() && it.token == token),
            method::LOG => self.find(channel, |open| open.may_ask),
            _ => None,
        };
        if let Some(open) = at.and_then(|at| self.open.get_mut(at)) {
            open.notifications.push(notification);
            open.size += size;
            self.size += size;
        }
    }
}
