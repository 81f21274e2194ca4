//! The calling side of one call: its notifications, then its result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use super::caller::Channel;
use super::{BoxFuture, Caller, Endpoint, Principal};
use crate::wire::{Notification, Reply, Request, code, method};
use crate::{Error, Outcome, Result};

/// A call in progress. It advances only while it is awaited, and dropping it cancels it.
pub struct Call {
    state: CallState,
    channel: Arc<Channel>,
}

enum CallState {
    Running(BoxFuture<'static, Result<Reply>>),
    /// The result is held back until earlier notifications have been read.
    Returned(Result<Reply>),
    Over,
}

/// What a [`Call`] yields.
#[derive(Debug)]
pub enum Event {
    /// The call goes on.
    Notification(Notification),
    /// The call is over.
    Done(Result<Reply>),
}

impl Call {
    /// Prepares a call to `endpoint`.
    pub fn new(endpoint: Arc<dyn Endpoint>, request: Request, principal: Principal) -> Self {
        Self::running(principal, |caller| async move { endpoint.call(request, caller).await })
    }

    /// The next notification, or the result. This is cancel safe.
    pub async fn next(&mut self) -> Event {
        std::future::poll_fn(|cx| self.poll_event(cx)).await
    }

    /// For `subscriptions/listen`: waits for the notification that says it is in effect.
    pub async fn acknowledgement(&mut self) -> Result<Notification> {
        loop {
            match self.next().await {
                Event::Notification(it) if it.method() == method::ACKNOWLEDGED => return Ok(it),
                Event::Notification(_) => {}
                Event::Done(result) => {
                    result?;
                    return Err(Error::protocol("the server ended the subscription at once"));
                }
            }
        }
    }

    pub(crate) fn running<F>(principal: Principal, start: impl FnOnce(Caller) -> F) -> Self
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let channel = Arc::<Channel>::default();
        let caller = Caller::on(channel.clone(), principal);
        Self { state: CallState::Running(Box::pin(start(caller))), channel }
    }

    pub(crate) fn settled(result: Result<Reply>) -> Self {
        Self { state: CallState::Returned(result), channel: Arc::default() }
    }

    /// A handle for cancelling the call while something else awaits it.
    pub(crate) fn channel(&self) -> &Arc<Channel> {
        &self.channel
    }

    /// Another handle for sending notifications to this call.
    pub(crate) fn caller(&self, principal: Principal) -> Caller {
        Caller::on(self.channel.clone(), principal)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.channel.cancelled.load(Ordering::Acquire)
    }

    pub(crate) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if !self.is_cancelled()
            && let CallState::Running(future) = &mut self.state
        {
            match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
                Ok(Poll::Pending) => {}
                Ok(Poll::Ready(result)) => self.state = CallState::Returned(result),
                Err(_) => {
                    let error = Error::rpc(code::INTERNAL_ERROR, "The handler panicked");
                    self.state = CallState::Returned(Err(error));
                }
            }
        }
        let mut queue = self.channel.queue.lock();
        if let Some(notification) = queue.pop() {
            drop(queue);
            self.channel.changed.notify_waiters();
            return Poll::Ready(Event::Notification(notification));
        }
        // Read under the lock, so that a cancellation is either seen here or finds the waker.
        let cancelled = self.is_cancelled();
        if !cancelled && matches!(self.state, CallState::Running(_)) {
            queue.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        queue.closed = true;
        drop(queue);
        Poll::Ready(Event::Done(match std::mem::replace(&mut self.state, CallState::Over) {
            CallState::Returned(result) if !cancelled => result,
            _ => Err(Error::new(Outcome::Cancelled, "the call was cancelled")),
        }))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !matches!(self.state, CallState::Over) {
            self.channel.cancel();
        }
    }
}

debug_struct!(Call);
