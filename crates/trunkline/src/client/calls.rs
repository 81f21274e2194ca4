//! Running one request to its result: answering its asks, and passing on its notifications.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::Client;
use super::handle::Shared;
use crate::endpoint::{Call, Caller, Endpoint, Event, Principal, rounds};
use crate::model::Capabilities;
use crate::wire::{Raw, Reply, Request, excerpt};
use crate::{Error, Outcome, Result};

impl Client {
    /// Sends any request, answers its asks, and returns the result as it came: uncached, unchecked,
    /// and `Ok` even with `isError`. Unless it declares capabilities, it gets the client's.
    pub async fn request(&self, request: Request) -> Result<Reply> {
        Ok(self.run(request).await?.0)
    }

    /// Like [`Client::run`], but refuses a result of an extension's type.
    pub(super) async fn run_to_completion(&self, request: Request) -> Result<(Reply, bool)> {
        let (reply, was_retried) = self.run(request).await?;
        if reply.is_complete() {
            return Ok((reply, was_retried));
        }
        let kind = reply.text("resultType").unwrap_or_default();
        let message = format!("the server's result is of the unknown type {:?}", excerpt(&kind));
        Err(Error::protocol(message)
            .with_detail("help", "`Client::request` returns an extension's result as it is"))
    }

    /// Also returns whether the request was retried with answers or state.
    async fn run(&self, mut request: Request) -> Result<(Reply, bool)> {
        self.callbacks.prepare(&mut request);
        if request.capabilities() == Capabilities::default() {
            request.set_capabilities(self.connection().0.options.capabilities.clone());
        }
        let was_retried = Arc::new(AtomicBool::new(false));
        let (shared, own, retried) =
            (self.shared.clone(), self.callbacks.asks.clone(), was_retried.clone());
        let mut call = Call::running(Principal::local(), |caller: Caller| async move {
            let Shared { connection, ask_handlers, .. } = &*shared;
            let call = |request: Request| {
                retried.fetch_or(request.is_retry(), Ordering::Relaxed);
                connection.call(request, caller.clone())
            };
            let answer = |ask| ask_handlers.answer(ask, own.as_ref());
            rounds::drive(request, call, connection.0.options.limits.ask_rounds, answer).await
        });
        loop {
            match call.next().await {
                Event::Notification(notification) => self.callbacks.notify(notification),
                Event::Done(reply) => return Ok((reply?, was_retried.load(Ordering::Relaxed))),
            }
        }
    }
}

pub(super) fn as_arguments(arguments: impl Serialize) -> Result<Raw> {
    let invalid = |message| Error::new(Outcome::InvalidArguments, message);
    match Raw::of(&arguments) {
        Ok(none) if none == Raw::NULL => Ok(Raw::EMPTY_OBJECT),
        Ok(object) if object.is_object() => Ok(object),
        Ok(_) => Err(invalid("the arguments must be an object, with a member for each".into())),
        Err(error) => Err(invalid(format!("the arguments aren't JSON: {error}"))),
    }
}

pub(super) fn missing_member(member: &str) -> Error {
    Error::protocol(format!("the server's result has no usable `{member}`"))
}
