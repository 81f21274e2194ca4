//! A request being answered, as the sequence of messages that a transport writes for it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use antidote::Mutex;
use tokio::task::yield_now;

use crate::endpoint::{Call, Channel, Event};
use crate::wire::{Id, Malformed, Message, Notification, Raw, Reply, Request, key, method};
use crate::{Error, Result};

/// Past this many bytes, a batch gives the responses that it has so far, without waiting for the
/// rest. Revision 2025-03-26 lets an event stream carry them so.
const MAX_HELD_RESPONSES: usize = 4 << 20;
/// How many calls of a batch start before other tasks have a turn.
const MAX_STARTS_AT_ONCE: usize = 16;

/// A call whose messages get the client's own id and progress token.
#[derive(Debug)]
pub(crate) struct Exchange {
    /// `None` for a stream that no request opened, and for an error about an unreadable id.
    id: Option<Id>,
    progress_token: Option<Raw>,
    kind: ExchangeKind,
    call: Call,
    registry: Option<ClientCalls>,
    is_registered: bool,
    /// Whether its batch has polled it.
    has_started: bool,
    has_asked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ExchangeKind {
    Request,
    Subscription,
    /// Notifications alone, with no response at the end.
    Background,
    Over,
}

impl Exchange {
    pub(crate) fn new(id: Id, request: Request, start: impl FnOnce(Request) -> Call) -> Self {
        let listens = request.method() == method::LISTEN;
        let kind = if listens { ExchangeKind::Subscription } else { ExchangeKind::Request };
        let progress_token = request.meta.progress_token.clone();
        let mut exchange = Self::of(Some(id), kind, start(request));
        exchange.progress_token = progress_token;
        exchange
    }

    pub(crate) fn refused(id: Option<Id>, error: Error) -> Self {
        Self::of(id, ExchangeKind::Request, Call::settled(Err(error)))
    }

    pub(crate) fn background(call: Call) -> Self {
        Self::of(None, ExchangeKind::Background, call)
    }

    /// Lets `notifications/cancelled` find this call, if it doesn't finish at once.
    pub(crate) fn cancellable(mut self, running: &ClientCalls) -> Self {
        self.registry = Some(running.clone());
        self
    }

    pub(crate) fn register(&mut self) {
        if let (false, Some(running), Some(id)) = (self.is_registered, &self.registry, &self.id) {
            let is_subscription = self.kind == ExchangeKind::Subscription;
            let call = Registered { channel: self.call.channel().clone(), is_subscription };
            running.0.lock().entry(id.clone()).or_default().push(call);
            self.is_registered = true;
        }
    }

    /// Whether it lasts until one side ends it.
    pub(crate) fn is_endless(&self) -> bool {
        matches!(self.kind, ExchangeKind::Subscription | ExchangeKind::Background)
    }

    /// Ends a subscription or a background stream cleanly, for a server that is stopping.
    #[cfg(feature = "http")]
    pub(crate) fn end_if_endless(&mut self) {
        if self.is_endless() {
            let ended = Reply::complete(crate::wire::Object::new());
            self.call = Call::running(Default::default(), |_| std::future::ready(Ok(ended)));
        }
    }

    fn of(id: Option<Id>, kind: ExchangeKind, call: Call) -> Self {
        Self {
            id,
            progress_token: None,
            kind,
            call,
            registry: None,
            is_registered: false,
            has_started: false,
            has_asked: false,
        }
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        while self.kind != ExchangeKind::Over {
            let event = self.call.poll_event(cx);
            if !matches!(event, Poll::Ready(Event::Done(_))) {
                self.register();
            }
            match ready!(event) {
                Event::Notification(notification) => {
                    if let Some(labelled) = self.add_ids(notification) {
                        return Poll::Ready(Some(Message::Notification(labelled)));
                    }
                }
                Event::Done(result) => return Poll::Ready(self.finish(result)),
            }
        }
        Poll::Ready(None)
    }

    fn add_ids(&mut self, mut notification: Notification) -> Option<Notification> {
        self.has_asked |= notification.id.is_some();
        if notification.method() == method::PROGRESS {
            notification.params.insert(key::PROGRESS_TOKEN, self.progress_token.clone()?);
        } else if let (ExchangeKind::Subscription, Some(id)) = (self.kind, &self.id) {
            notification.params.edit("_meta", |meta| meta.insert(key::SUBSCRIPTION, id.clone()));
        }
        Some(notification)
    }

    fn finish(&mut self, mut result: Result<Reply>) -> Option<Message> {
        let kind = std::mem::replace(&mut self.kind, ExchangeKind::Over);
        if let (ExchangeKind::Subscription, Some(id), Ok(reply)) = (kind, &self.id, &mut result) {
            reply.edit("_meta", |meta| meta.insert(key::SUBSCRIPTION, id.clone()));
        }
        let is_silent = kind == ExchangeKind::Background || self.call.is_cancelled();
        (!is_silent).then(|| Message::Response(self.id.clone(), result))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let (true, Some(running), Some(id)) = (self.is_registered, &self.registry, &self.id) {
            let mut running = running.0.lock();
            let Some(calls) = running.get_mut(id) else { return };
            calls.retain(|it| !Arc::ptr_eq(&it.channel, self.call.channel()));
            if calls.is_empty() {
                running.remove(id);
            }
        }
    }
}

/// One client's running calls, by id. A faulty client may give several the same id.
#[derive(Debug, Clone, Default)]
pub(crate) struct ClientCalls(Arc<Mutex<HashMap<Id, Vec<Registered>>>>);

#[derive(Debug)]
struct Registered {
    channel: Arc<Channel>,
    is_subscription: bool,
}

impl ClientCalls {
    /// Acts on `notifications/cancelled`, and ignores any other.
    pub(crate) fn on_notification(&self, notification: &Notification) {
        if notification.method() == method::CANCELLED
            && let Some(id) = notification.params.get("requestId")
            && let Some(calls) = self.0.lock().get(id)
        {
            calls.iter().for_each(|it| it.channel.cancel());
        }
    }

    pub(crate) fn cancel_subscriptions(&self) {
        for call in self.0.lock().values().flatten().filter(|it| it.is_subscription) {
            call.channel.cancel();
        }
    }
}

/// The responses and notifications for one message from a client.
#[derive(Debug)]
pub(crate) enum Responses {
    One(Exchange),
    Batch { running: Vec<Exchange>, responses: Vec<Result<Message, Malformed>> },
}

impl Responses {
    pub(crate) async fn next(&mut self) -> Option<Message> {
        std::future::poll_fn(|cx| self.poll_message(cx)).await
    }

    pub(crate) fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        let (running, responses) = match self {
            Self::One(exchange) => return exchange.poll_message(cx),
            Self::Batch { running, responses } => (running, responses),
        };
        let (mut index, mut held) =
            (0, responses.iter().flatten().map(Message::size).sum::<usize>());
        let mut started = 0;
        while let Some(exchange) = running.get_mut(index) {
            started += usize::from(!exchange.has_started);
            if started > MAX_STARTS_AT_ONCE && pin!(yield_now()).poll(cx).is_pending() {
                running.iter_mut().for_each(Exchange::register);
                return Poll::Pending;
            }
            exchange.has_started = true;
            match exchange.poll_message(cx) {
                Poll::Pending => index += 1,
                Poll::Ready(Some(message)) if !message.is_final() => {
                    return Poll::Ready(Some(message));
                }
                Poll::Ready(response) => {
                    held += response.as_ref().map_or(0, Message::size);
                    responses.extend(response.map(Ok));
                    running.remove(index);
                    if held > MAX_HELD_RESPONSES {
                        return Poll::Ready(Some(Message::Batch(std::mem::take(responses))));
                    }
                }
            }
        }
        match (running.is_empty(), responses.is_empty()) {
            (false, _) => Poll::Pending,
            (true, true) => Poll::Ready(None),
            (true, false) => Poll::Ready(Some(Message::Batch(std::mem::take(responses)))),
        }
    }

    /// Whether nothing follows the message that it has just given.
    pub(crate) fn end_with(&self, message: &Message) -> bool {
        message.is_final() && !matches!(self, Self::Batch { running, .. } if !running.is_empty())
    }

    pub(crate) fn exchanges(&mut self) -> &mut [Exchange] {
        match self {
            Self::One(exchange) => std::slice::from_mut(exchange),
            Self::Batch { running, .. } => running,
        }
    }

    /// Whether it only waits for changes, and so doesn't count towards `concurrent_calls`.
    pub(crate) fn only_listens(&self) -> bool {
        matches!(self, Self::One(exchange) if exchange.is_endless())
    }

    /// Completes if the client cancels, without advancing the call.
    pub(crate) async fn cancelled(&mut self) {
        match self {
            Self::One(exchange) => exchange.call.caller(Default::default()).cancelled().await,
            Self::Batch { .. } => std::future::pending().await,
        }
    }

    /// Whether it can finish without another message from the client.
    #[cfg(feature = "http")]
    pub(crate) fn can_finish_alone(&mut self) -> bool {
        let exchanges = self.exchanges();
        !exchanges.is_empty()
            && exchanges.iter().all(|it| it.kind == ExchangeKind::Request && !it.has_asked)
    }
}
