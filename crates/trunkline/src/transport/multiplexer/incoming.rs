//! Routing each message from the server to its call, and handling those that belong to none.

use std::pin::pin;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use tokio::io::AsyncRead;

use super::{Multiplexer, numeric_id};
use crate::trace::Transcript;
use crate::transport::frontend::too_large;
use crate::transport::lines::{Line, Lines};
use crate::transport::link::{Label, StrayHandler};
use crate::wire::{self, Id, Malformed, Message, Notification, Reply, Request, key, method};
use crate::{Error, legacy, work};

/// The longest id of a server's request that is kept until a client answers.
const MAX_ID_LENGTH: usize = 1 << 10;

enum Parsed {
    Message(Message),
    Malformed(Malformed),
    /// A line that was never meant as a message.
    Junk(Bytes),
}

impl Multiplexer {
    pub(in crate::transport) async fn read(
        &self,
        input: impl AsyncRead + Unpin,
        transcript: Option<Transcript>,
    ) {
        let mut lines = Lines::new(input, self.limit, transcript);
        let mut pace = self.label.budget.pace();
        let mut next = async || {
            Some(match lines.next().await? {
                Line::Whole(bytes) => self.receive(bytes).await,
                Line::TooLong { head, tail } => {
                    self.refuse(wire::salvage_id(&head, &tail, too_large(self.limit)));
                    false
                }
            })
        };
        while let Some(is_answer) = pace.run(pin!(next())).await {
            if is_answer {
                pace.answered();
            } else {
                self.outgoing.wait_for_offers().await;
            }
        }
    }

    /// Whether something that the server has written may still be on its way to a call.
    pub(in crate::transport) fn is_behind(&self) -> bool {
        self.is_parsing.load(Ordering::Relaxed) || self.label.budget.is_in_debt()
    }

    /// Returns whether the message was the answer to a call.
    pub(crate) async fn receive(&self, bytes: Bytes) -> bool {
        self.is_parsing.store(true, Ordering::Relaxed);
        let parsed = work::offload_if_large(&self.label.name, bytes.len(), || parse(bytes)).await;
        self.is_parsing.store(false, Ordering::Relaxed);
        match parsed {
            Parsed::Message(message) => return self.route(message),
            Parsed::Malformed(malformed) => self.refuse(malformed),
            Parsed::Junk(line) => self.skip(&line),
        }
        false
    }

    /// Returns whether the message was the answer to a call.
    pub(crate) fn route(&self, message: Message) -> bool {
        match message {
            Message::Response(Some(id), result) => return self.finish(numeric_id(&id), result),
            Message::Response(None, Err(error)) => self.fail_unnamed(error),
            Message::Response(None, Ok(_)) => {}
            Message::Notification(notification) => self.route_notification(notification),
            Message::Request(id, request) => {
                if let Some((ask, stray)) = self.take_request(id, request) {
                    stray(ask);
                }
            }
            Message::Batch(messages) => {
                for message in messages {
                    message.map_or_else(|it| self.refuse(it), |it| _ = self.route(it));
                }
            }
        }
        false
    }

    /// Returns a server's request, unless it could be answered at once.
    pub(crate) fn take_request(
        &self,
        id: Id,
        request: Request,
    ) -> Option<(Notification, &StrayHandler)> {
        let response = match self.stray.get() {
            _ if request.method() == legacy::PING => Ok(Reply::default()),
            _ if id.json().len() > MAX_ID_LENGTH => Err(Error::invalid_request(format!(
                "The id is longer than the limit of {MAX_ID_LENGTH} bytes"
            ))),
            Some(stray) => return Some((Notification::of_request(id.copied(), request), stray)),
            None => Err(Error::unknown_method(request.method())),
        };
        self.respond(id, response);
        None
    }

    fn skip(&self, line: &[u8]) {
        if !self.has_warned_of_junk.swap(true, Ordering::Relaxed) {
            let (label, line) = (&self.label, self.label.quote(&String::from_utf8_lossy(line)));
            tracing::warn!(
                "{label} prints lines that aren't messages, which are skipped: {line:?}"
            );
        }
    }

    fn refuse(&self, malformed: Malformed) {
        let error = malformed_answer(&self.label, &malformed.error);
        match malformed.id {
            Some(id) if malformed.has_method => self.respond(id, Err(malformed.error)),
            Some(id) => _ = self.finish(numeric_id(&id), Err(error)),
            None if malformed.is_response => self.fail_unnamed(error),
            None => tracing::warn!("{}", self.label.quote(error.message())),
        }
    }

    /// An error without an id is assigned to a call only if that is the only one running.
    fn fail_unnamed(&self, error: Error) {
        let calls = self.calls.lock();
        let only =
            sole(calls.pending.iter().filter(|(_, it)| !it.is_subscription)).map(|(id, _)| *id);
        drop(calls);
        if only.is_some() {
            self.finish(only, Err(error));
            return;
        }
        let (label, message) = (&self.label, self.label.quote(error.message()));
        tracing::warn!("{label} sent an error that names no call: {message:?}");
    }

    fn route_notification(&self, mut notification: Notification) {
        let subscription = take_call_id(&mut notification);
        let calls = self.calls.lock();
        let find = |id: Option<Id>| calls.pending.get_key_value(&numeric_id(&id?)?);
        let listening = |id| find(id).filter(|(_, pending)| pending.is_subscription);
        let owner = match notification.method() {
            method::PROGRESS => find(subscription),
            method::CANCELLED => {
                let ended = listening(notification.params.remove("requestId")).map(|(id, _)| *id);
                drop(calls);
                self.finish(ended, Ok(Reply::complete(wire::Object::new())));
                return;
            }
            // A log message names no call, so it is relayed only on a stream of one principal.
            method::LOG if calls.principal.as_ref().is_some_and(|(_, others)| !others) => {
                sole(calls.pending.iter().filter(|(_, pending)| pending.runs_handler))
            }
            _ => listening(subscription),
        };
        let owner =
            owner.map(|(id, pending)| (*id, pending.caller.clone(), pending.is_subscription));
        drop(calls);
        match (owner, self.stray.get()) {
            (Some((id, caller, is_subscription)), _) => {
                // A call may lose progress, but a subscriber must learn that it missed changes.
                if !caller.offer(notification) && is_subscription {
                    self.send_cancellation(id);
                    let error = Error::protocol("the subscriber fell too far behind");
                    self.finish(Some(id), Err(error));
                }
            }
            (None, _) if notification.method() == method::LOG => {
                log_unclaimed(&self.label, &notification)
            }
            (None, Some(stray)) => stray(notification),
            (None, None) => {}
        }
    }
}

fn parse(bytes: Bytes) -> Parsed {
    let bytes = wire::lossy_utf8(bytes);
    match wire::parse(bytes.clone()) {
        Ok(Message::Batch(items))
            if items.iter().all(|it| it.as_ref().is_err_and(Malformed::is_foreign)) =>
        {
            Parsed::Junk(bytes)
        }
        Ok(message) => Parsed::Message(message),
        Err(malformed) if malformed.is_foreign() => Parsed::Junk(bytes),
        Err(malformed) if malformed.id.is_some() => Parsed::Malformed(malformed),
        Err(malformed) => match wire::salvage_id(&bytes, &bytes, malformed.error) {
            salvaged if salvaged.is_response => Parsed::Malformed(salvaged),
            _ => Parsed::Junk(bytes),
        },
    }
}

/// Removes the progress token or subscription id, which is valid on one hop only.
pub(crate) fn take_call_id(notification: &mut Notification) -> Option<Id> {
    if notification.method() == method::PROGRESS {
        return notification.params.remove(key::PROGRESS_TOKEN);
    }
    let mut id = None;
    notification.params.edit("_meta", |meta| id = meta.remove(key::SUBSCRIPTION));
    id
}

pub(crate) fn malformed_answer(label: &Label, fault: &Error) -> Error {
    Error::protocol(format!("{label} sent a message that can't be used. {fault}"))
}

pub(crate) fn log_unclaimed(label: &Label, notification: &Notification) {
    let data = notification.params.get("data").map_or("", wire::Raw::json);
    tracing::info!("{label} logged: {}", wire::one_line(&label.quote(data)));
}

fn sole<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
