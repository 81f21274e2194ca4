//! A legacy client's session: it remembers what `initialize` said, and adds that to each request.

use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;

use super::asks::PendingAsks;
use super::downgrade;
use super::handshake::Handshake;
use super::subscriptions::Subscriptions;
use crate::endpoint::{Call, Caller, ClientSession, Principal, rounds};
use crate::legacy::{
    self, BATCHING, INITIALIZE, PING, ROOTS_CHANGED, SET_LEVEL, SUBSCRIBE, UNSUBSCRIBE,
};
use crate::model::{Answer, Ask, AskKind, Filter, Level};
use crate::transport::exchange::{ClientCalls, Exchange, Responses};
use crate::wire::{self, Malformed, Message, Object, Raw, Reply, Request, method};
use crate::{Error, Frontend, Result, Share, work};

/// No person is asked for roots, so a client silent for this long has none until it answers.
const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);
/// Roots up to this size count as part of the session itself.
const SMALL_ROOTS: usize = 1 << 10;
/// Of a resource that is subscribed to.
const MAX_URI_SIZE: usize = 64 << 10;

/// A session with the principal of the current request, since one person's groups can differ
/// between credentials.
#[derive(Debug, Clone)]
pub(crate) struct Session {
    pub(super) state: Arc<SessionState>,
    pub(super) principal: Principal,
}

#[derive(Debug)]
pub(super) struct SessionState {
    frontend: Arc<Frontend>,
    handshake: Handshake,
    /// `None` for a client that doesn't return its session's id.
    pub(super) client: Option<ClientSession>,
    running: ClientCalls,
    log_level: Mutex<Level>,
    asks: PendingAsks,
    updates: Subscriptions,
    roots_memory: Mutex<Option<Share>>,
}

impl Session {
    pub(super) fn new(
        frontend: &Arc<Frontend>,
        handshake: Handshake,
        client: Option<ClientSession>,
        principal: &Principal,
        running: ClientCalls,
    ) -> Result<Self> {
        let asks = PendingAsks::new(frontend.limits.state_lifetime)?;
        let updates = Subscriptions::new(frontend.clone());
        let (frontend, log_level) = (frontend.clone(), Mutex::new(Level::Info));
        let state = SessionState {
            frontend,
            handshake,
            client,
            running,
            log_level,
            asks,
            updates,
            roots_memory: Mutex::default(),
        };
        Ok(Self::resume(Arc::new(state), principal))
    }

    pub(super) fn resume(state: Arc<SessionState>, principal: &Principal) -> Self {
        Self { principal: principal.in_session(state.client.as_ref()), state }
    }

    pub(crate) fn version(&self) -> &'static str {
        self.state.handshake.version
    }

    /// Takes a message from the client. `None` if nothing answers it.
    pub(crate) fn receive(&self, message: Result<Message, Malformed>) -> Option<Responses> {
        match message {
            Ok(Message::Batch(messages)) if self.version() == BATCHING => {
                let running: Vec<_> = messages.into_iter().filter_map(|it| self.take(it)).collect();
                (!running.is_empty()).then(|| Responses::Batch { running, responses: Vec::new() })
            }
            message => self.take(message).map(Responses::One),
        }
    }

    /// Opens the stream for notifications that belong to no request, and ends the previous one.
    pub(crate) fn stream(&self) -> Responses {
        let session = self.clone();
        let listen = self.modern(Filter::lists().request());
        let activity = self.state.client.as_ref().map(ClientSession::begin_stream);
        let call = Call::running(self.principal.clone(), |caller| async move {
            let _open = activity;
            tokio::select! {
                biased;
                never = session.state.updates.relay(listen, &caller) => never,
                never = session.supply_roots(&caller) => never,
            }
        });
        self.state.updates.replace_stream(Some(call.channel().clone()));
        Responses::One(Exchange::background(call))
    }

    pub(super) fn end(&self) {
        self.state.asks.end();
        self.state.updates.end();
        self.state.client.iter().for_each(ClientSession::end);
    }

    pub(super) async fn initialize(&self, caller: Caller) -> Result<Reply> {
        let request = self.modern(Request::new(method::DISCOVER, Object::new()));
        let discovered = self.state.frontend.endpoint.call(request, caller).await?;
        Ok(self.state.handshake.answer(&Object::from(discovered).into()))
    }

    fn take(&self, message: Result<Message, Malformed>) -> Option<Exchange> {
        let SessionState { running, asks, client, .. } = &*self.state;
        match message {
            Ok(Message::Request(id, request)) => {
                let session = self.clone();
                let start = |request| {
                    Call::running(self.principal.clone(), |caller| session.answer(request, caller))
                };
                return Some(Exchange::new(id, request, start).cancellable(running));
            }
            Ok(Message::Notification(it)) if it.method() == ROOTS_CHANGED => {
                asks.note_roots_change();
                client.iter().for_each(ClientSession::forget_roots);
            }
            Ok(Message::Notification(notification)) => running.on_notification(&notification),
            Ok(Message::Response(id, result)) => {
                let answer = result.as_ref().ok().filter(|it| it.get("roots").is_some());
                let roots = answer.filter(|_| asks.is_current(id.as_ref()));
                let roots = roots.and_then(|answer| self.roots_to_keep(answer).ok());
                // A late answer is kept, since a slow client would be late the next time too.
                if !asks.resolve(id, result)
                    && let Some((client, roots)) = client.as_ref().zip(roots)
                {
                    client.replace_roots(roots);
                }
            }
            Ok(Message::Batch(_)) => return Some(Exchange::refused(None, no_batches())),
            Err(it) if it.is_response => drop(asks.resolve(it.id, Err(it.error))),
            Err(it) => return Some(Exchange::refused(it.id, it.error)),
        }
        None
    }

    async fn answer(self, request: Request, caller: Caller) -> Result<Reply> {
        let _running = self.state.client.as_ref().map(|it| it.begin_request(request.may_ask()));
        let uri = || {
            let missing =
                || Error::invalid_params(format!("{} needs params.uri", request.method()));
            if request.params.get("uri").is_some_and(|it| it.json().len() > MAX_URI_SIZE) {
                let message =
                    format!("params.uri is longer than the limit of {MAX_URI_SIZE} bytes");
                return Err(Error::invalid_params(message));
            }
            request.params.text("uri").ok_or_else(missing)
        };
        match request.method() {
            INITIALIZE => return Box::pin(self.initialize(caller)).await,
            PING => {}
            SET_LEVEL => *self.state.log_level.lock() = level_of(&request)?,
            SUBSCRIBE => {
                let modern = |listen| self.modern(listen);
                Box::pin(self.state.updates.subscribe(&uri()?, modern, &self.principal)).await?;
            }
            UNSUBSCRIBE => self.state.updates.unsubscribe(&uri()?),
            other
                if matches!(other, method::DISCOVER | method::LISTEN)
                    || legacy::is_legacy_only(other) =>
            {
                return Err(Error::unknown_method(other));
            }
            _ => return self.forward(request, &caller).await,
        }
        Ok(Reply::default())
    }

    async fn forward(&self, request: Request, caller: &Caller) -> Result<Reply> {
        let frontend = &self.state.frontend;
        frontend.limit_nesting(&request)?;
        let mut request = self.modern(request);
        if request.may_ask() {
            request.set_log_level(*self.state.log_level.lock());
            // This adapter runs the rounds itself, and never offered tasks.
            for key in ["requestState", "inputResponses", "task"] {
                request.params.remove(key);
            }
        }
        let (method, version) = (request.method.clone(), self.version());
        let call = |request| frontend.endpoint.call(request, caller.clone());
        let ask = |ask| Box::pin(self.ask(ask, caller));
        let result = rounds::drive(request, call, frontend.limits.ask_rounds, ask).await;
        let (size, tools) = (wire::result_size(&result), frontend.legacy_tools.clone());
        let downgrade = move || match result {
            Ok(reply) => downgrade::reply(&method, reply, version, &tools),
            Err(error) => Err(downgrade::error(&method, error)),
        };
        work::offload_if_large(self.principal.name(), size, downgrade).await
    }

    async fn ask(&self, ask: Ask, caller: &Caller) -> Result<Answer> {
        let SessionState { frontend, asks, client, .. } = &*self.state;
        let is_for_roots = ask.kind() == AskKind::Roots;
        let (size, version) = (ask.params.size(), self.version());
        let downgrade = move || downgrade::ask(ask, version);
        let ask = work::offload_if_large(self.principal.name(), size, downgrade).await?;
        let answer = asks.send(ask, caller);
        let Some(client) = client.as_ref().filter(|_| is_for_roots && frontend.is_proxy) else {
            return answer.await;
        };
        let keep = client.expect_roots();
        let answer = crate::time::timeout(ROOTS_TIMEOUT, answer).await;
        let answer = answer.ok().and_then(Result::ok).map(Object::from).unwrap_or_default();
        let roots = self.roots_to_keep(&answer)?;
        keep(roots.clone());
        Ok(Answer(answer.with("roots", roots)))
    }

    fn roots_to_keep(&self, answer: &Object) -> Result<Raw> {
        let SessionState { frontend, roots_memory, .. } = &*self.state;
        let roots = legacy::roots_in(answer)?;
        let size = roots.json().len();
        if size > SMALL_ROOTS {
            *roots_memory.lock() = Some(frontend.legacy_memory.take(&self.principal, size)?);
        }
        Ok(roots)
    }

    /// Asks for roots whenever a server behind a proxy waits for them. It never returns.
    async fn supply_roots<T>(&self, stream: &Caller) -> T {
        let SessionState { frontend, handshake, client, .. } = &*self.state;
        let has_roots = frontend.is_proxy && handshake.capabilities.answers(AskKind::Roots);
        while let Some(client) = client.as_ref().filter(|_| has_roots) {
            client.roots_wanted().await;
            if Box::pin(self.ask(Ask::roots(), stream)).await.is_err() {
                break;
            }
        }
        std::future::pending().await
    }

    fn modern(&self, mut request: Request) -> Request {
        let handshake = &self.state.handshake;
        request.meta.version = None;
        request.meta.capabilities = Some(handshake.capabilities.clone());
        request.meta.client.clone_from(&handshake.client);
        request.meta.fill_required();
        request.mirrored = None;
        request
    }
}

/// Ends the client's session, so that what it holds at any server is released.
impl Drop for SessionState {
    fn drop(&mut self) {
        self.client.iter().for_each(ClientSession::end);
    }
}

fn level_of(request: &Request) -> Result<Level> {
    let level = request.params.get("level").and_then(|level| level.decode().ok());
    level.ok_or_else(|| Error::invalid_params("params.level must be a log level, such as \"info\""))
}

pub(super) fn no_batches() -> Error {
    Error::invalid_request(format!(
        "Only revision {BATCHING} has batches. Send one message at a time."
    ))
}
