//! One call to a legacy server. Each request that the server makes during it becomes an
//! `input_required` result, and the retry resumes the call.

use std::sync::Arc;

use super::running_calls::{Registration, nobody_to_ask};
use super::session::Session;
use super::upgrade;
use crate::endpoint::{Call, Caller, Event, rounds};
use crate::model::{Answer, Ask, AskKind, Change};
use crate::transport::link::Link;
use crate::wire::{Id, Message, Notification, Reply, Request, method};
use crate::{Error, Outcome, Result, work};

pub(super) struct LegacyCall {
    /// Declared before `call`, so that open requests are refused before the call is cancelled.
    /// `None` for a call that can't carry an ask.
    registration: Option<Registration>,
    call: Call,
    link: Arc<dyn Link>,
    rounds: usize,
    /// The bytes of the request that `call` holds.
    pub(super) request_size: usize,
}

/// An ask that a parked call waits on.
pub(super) struct PendingAsk {
    id: Id,
    pub(super) ask: Ask,
}

impl LegacyCall {
    pub(super) fn start(
        session: &Session,
        link: Arc<dyn Link>,
        request: &Request,
        caller: &Caller,
    ) -> Self {
        let principal = caller.principal().clone();
        let call =
            Call::new(link.clone(), upgrade::legacy_request(request.clone()), principal.clone());
        let takes_asks = request.may_ask() && !session.server.options.shared;
        let registration = takes_asks.then(|| {
            session.running.register(call.caller(principal), request.capabilities(), link.clone())
        });
        let request_size = request.size() + request.meta.other.size();
        Self { registration, call, link, rounds: 0, request_size }
    }

    /// Sends the server the answer from the retry. A missing or invalid answer is asked for again.
    pub(super) async fn resume(
        mut self,
        pending: PendingAsk,
        session: &Session,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        let answer = request.answers()?.object(&self.key()).map(Answer);
        let owner = caller.principal().name();
        let fits = match &answer {
            // If we can't compile the schema, the server is left to check the answer.
            Some(answer) => rounds::fits(&pending.ask, answer, owner).await.unwrap_or(true),
            None => false,
        };
        let Some(answer) = answer.filter(|_| fits) else {
            return self.park(pending, session, request, caller).await;
        };
        if pending.ask.kind() == AskKind::Roots {
            session.roots.answered(&answer, caller.principal())?;
        }
        self.respond(pending.id, Ok(Reply(answer.into()))).await?;
        self.follow(session, request, caller).await
    }

    /// Relays notifications until the call ends or has to wait for an answer.
    pub(super) async fn follow(
        mut self,
        session: &Session,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        loop {
            let notification = match self.call.next().await {
                Event::Done(Err(error)) => {
                    let (owner, request) = (&session.server.options.label.name, request.clone());
                    let size = error.data().map_or(0, |data| data.json().len());
                    let upgrade = move || upgrade::result(&request, Err(error));
                    return Box::pin(work::offload_if_large(owner, size, upgrade)).await;
                }
                Event::Done(result) => return upgrade::result(request, result),
                Event::Notification(notification) => notification,
            };
            if notification.id.is_some() {
                if let Some(pending) =
                    self.on_server_request(notification, session, request).await?
                {
                    return Box::pin(self.park(pending, session, request, caller)).await;
                }
            } else if let Some(change) = Change::of(&notification) {
                session.usage.announce(change);
            } else if is_wanted(&notification, request) {
                caller.notify(notification).await;
            }
        }
    }

    /// `None` if the server's request was answered here and the call goes on.
    async fn on_server_request(
        &mut self,
        asked: Notification,
        session: &Session,
        request: &Request,
    ) -> Result<Option<PendingAsk>> {
        let Some(id) = asked.id.clone() else { return Ok(None) };
        if asked.method() == method::LIST_ROOTS && session.server.options.offers_roots() {
            let roots = session.roots.on_request(true);
            let can_ask =
                self.registration.is_some() && request.capabilities().answers(AskKind::Roots);
            if session.roots.are_known() || !can_ask {
                return self.respond(id, Ok(roots)).await.map(|()| None);
            }
        }
        let Some(registration) = &self.registration else {
            self.link.multiplexer().respond(id, Err(nobody_to_ask()));
            return Ok(None);
        };
        registration.add_request(&asked);
        let Some(ask) = upgrade::ask(&asked.method, asked.params) else {
            self.respond(id, Err(Error::unknown_method(&asked.method))).await?;
            return Ok(None);
        };
        if let Err(missing) = request.capabilities().require([&ask]) {
            let refusal = match ask.is_for_the_user() {
                true => Ok(Reply(Answer::decline().into())),
                false => Err(Error::unknown_method(ask.method())),
            };
            let _told = self.respond(id, refusal).await;
            return Err(missing);
        }
        Ok(Some(PendingAsk { id, ask }))
    }

    /// If the response can't be sent, the call has been, so it may have partly run.
    async fn respond(&mut self, id: Id, response: Result<Reply>) -> Result<()> {
        self.registration.iter().for_each(|registration| registration.remove_request(&id));
        let sent = self.link.send(Message::Response(Some(id), response)).await;
        sent.map_err(|error| error.with_outcome(Outcome::OutcomeUnknown))
    }

    async fn park(
        mut self,
        pending: PendingAsk,
        session: &Session,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        rounds::require_another(self.rounds, session.server.options.limits.ask_rounds)?;
        self.rounds += 1;
        let asks = [(self.key(), pending.ask.clone())];
        let token = session.parked.park(request, caller.principal(), self, pending).await?;
        Ok(Reply::input_required(asks, Some(&token)))
    }

    fn key(&self) -> String {
        format!("ask-{}", self.rounds)
    }
}

/// The session's log level is the lowest that any call wanted, so each call filters for itself.
fn is_wanted(notification: &Notification, request: &Request) -> bool {
    match notification.method() {
        method::LOG => {
            notification.level().zip(request.log_level()).is_some_and(|(it, lowest)| it >= lowest)
        }
        method::CANCELLED | "notifications/elicitation/complete" => false,
        _ => true,
    }
}
