//! One call to a legacy server, across as many rounds as the server has asks.

use std::sync::Arc;

use super::roster::{Place, nobody_to_ask};
use super::seat::Seat;
use super::upgrade;
use crate::endpoint::{Call, Caller, Event, rounds};
use crate::model::{Answer, Ask, AskKind};
use crate::transport::link::Link;
use crate::wire::{Id, Message, Notification, Reply, Request, method};
use crate::{Error, Result};

pub(super) struct Flight {
    /// Before the call, so that what is owed is turned down before the call is cancelled.
    /// `None` for a call that can't carry an ask.
    place: Option<Place>,
    call: Call,
    link: Arc<dyn Link>,
    rounds: usize,
}

/// An ask that a parked call waits on.
pub(super) struct Question {
    id: Id,
    ask: Ask,
}

impl Flight {
    pub(super) fn start(
        seat: &Seat,
        link: Arc<dyn Link>,
        request: &Request,
        caller: &Caller,
    ) -> Self {
        let principal = caller.principal().clone();
        let call =
            Call::new(link.clone(), upgrade::older_request(request.clone()), principal.clone());
        let takes_asks = request.may_ask() && !seat.terms.shared;
        let place = takes_asks.then(|| {
            seat.roster.enrol(call.caller(principal), request.capabilities(), link.clone())
        });
        Self { place, call, link, rounds: 0 }
    }

    /// Hands the server the retry's answer. One that is missing or doesn't fit is asked for again.
    pub(super) async fn resume(
        self,
        question: Question,
        seat: &Seat,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        let answer = request.answers()?.object(&self.key()).map(Answer);
        // A schema that we can't compile is the server's own to check.
        let answer = answer.filter(|answer| rounds::fits(&question.ask, answer).unwrap_or(true));
        let Some((answer, place)) = answer.zip(self.place.as_ref()) else {
            return self.park(question, seat, request);
        };
        if question.ask.kind() == AskKind::Roots {
            seat.roots.answered(&answer, caller.principal());
        }
        place.respond(question.id, Ok(Reply(answer.into()))).await.map_err(lost)?;
        self.follow(seat, request, caller).await
    }

    /// Relays notifications until the call ends or has to wait for an answer.
    pub(super) async fn follow(
        mut self,
        seat: &Seat,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        loop {
            let notification = match self.call.next().await {
                Event::Done(result) => return upgrade::result(request, result),
                Event::Notification(notification) => notification,
            };
            if notification.id.is_some() {
                if let Some(question) = self.question(notification, seat, request).await? {
                    return self.park(question, seat, request);
                }
            } else if !seat.announce(&notification) && is_wanted(&notification, request) {
                caller.notify(notification).await;
            }
        }
    }

    /// `None` if the server's request was answered here and the call goes on.
    async fn question(
        &mut self,
        asked: Notification,
        seat: &Seat,
        request: &Request,
    ) -> Result<Option<Question>> {
        let Some(id) = asked.id.clone() else { return Ok(None) };
        if asked.method() == method::LIST_ROOTS && seat.terms.offers_roots() {
            let roots = seat.roots.asked(true);
            let can_ask = self.place.is_some() && request.capabilities().answers(AskKind::Roots);
            if seat.roots.are_known() || !can_ask {
                let responded = match &self.place {
                    Some(place) => place.respond(id, Ok(roots)).await,
                    None => self.link.send(Message::Response(Some(id), Ok(roots))).await,
                };
                return responded.map(|()| None).map_err(lost);
            }
        }
        let Some(place) = &self.place else {
            super::roster::respond_later(self.link.clone(), id, Err(nobody_to_ask()));
            return Ok(None);
        };
        place.owe(&asked);
        let Some(ask) = upgrade::ask(&asked.method, asked.params) else {
            place.respond(id, Err(Error::unknown_method(&asked.method))).await.map_err(lost)?;
            return Ok(None);
        };
        if let Err(missing) = request.capabilities().require([&ask]) {
            let refusal = match ask.is_for_the_user() {
                true => Ok(Reply(Answer::decline().into())),
                false => Err(Error::unknown_method(ask.method())),
            };
            let _told = place.respond(id, refusal).await;
            return Err(missing);
        }
        Ok(Some(Question { id, ask }))
    }

    fn park(mut self, question: Question, seat: &Seat, request: &Request) -> Result<Reply> {
        rounds::require_another(self.rounds, seat.terms.limits.ask_rounds)?;
        self.rounds += 1;
        let asks = [(self.key(), question.ask.clone())];
        let token = seat.parking.park(request, self, question)?;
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

/// The answer wasn't sent, but the call that waits for it was.
fn lost(error: Error) -> Error {
    error.with_outcome(crate::Outcome::OutcomeUnknown)
}
