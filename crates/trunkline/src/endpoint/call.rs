//! The calling side of one call: its notifications, then its result.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use super::caller::Line;
use super::{BoxFuture, Caller, Endpoint, Principal};
use crate::wire::{Notification, Reply, Request, code, method};
use crate::{Error, Outcome, Result};

/// A call in progress. It advances only while it is awaited, and dropping it cancels it.
pub struct Call {
    stage: Stage,
    line: Arc<Line>,
}

enum Stage {
    Running(BoxFuture<'static, Result<Reply>>),
    /// The result waits behind notifications that were sent before it.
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

    /// The next notification, or the result. Dropping this future loses nothing.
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
        let caller = Caller::listening(principal);
        let line = caller.line.clone();
        Self { stage: Stage::Running(Box::pin(start(caller))), line }
    }

    pub(crate) fn settled(result: Result<Reply>) -> Self {
        Self { stage: Stage::Returned(result), line: Arc::default() }
    }

    pub(crate) fn canceller(&self) -> Canceller {
        Canceller(self.line.clone())
    }

    /// A second way to send this call notifications.
    pub(crate) fn caller(&self, principal: Principal) -> Caller {
        let mut caller = Caller::listening(principal);
        caller.line = self.line.clone();
        caller
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.line.cancelled.load(Ordering::Acquire)
    }

    pub(crate) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if !self.is_cancelled()
            && let Stage::Running(future) = &mut self.stage
        {
            match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
                Ok(Poll::Pending) => {}
                Ok(Poll::Ready(result)) => self.stage = Stage::Returned(result),
                Err(_) => {
                    let error = Error::rpc(code::INTERNAL_ERROR, "The handler panicked");
                    self.stage = Stage::Returned(Err(error));
                }
            }
        }
        let mut queue = self.line.queue.lock();
        if let Some(notification) = queue.pop() {
            drop(queue);
            self.line.changed.notify_waiters();
            return Poll::Ready(Event::Notification(notification));
        }
        // Read under the lock, so that a cancellation either shows here or finds the waker.
        let cancelled = self.is_cancelled();
        if !cancelled && matches!(self.stage, Stage::Running(_)) {
            queue.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        queue.closed = true;
        drop(queue);
        Poll::Ready(Event::Done(match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Returned(result) if !cancelled => result,
            _ => Err(Error::new(Outcome::Cancelled, "the call was cancelled")),
        }))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Over) {
            self.line.cancel();
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// Cancels a call that something else is awaiting.
#[derive(Debug, Clone)]
pub(crate) struct Canceller(Arc<Line>);

impl Canceller {
    pub(crate) fn cancel(&self) {
        self.0.cancel();
    }

    pub(crate) fn is_for(&self, call: &Call) -> bool {
        Arc::ptr_eq(&self.0, &call.line)
    }
}
