//! A session of Streamable HTTP, as in revisions 2025-03-26 to 2025-11-25.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use antidote::Mutex;
use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};
use tokio::sync::{SetOnce, oneshot};
use tokio::time::{sleep, timeout};

use super::{FAREWELL_TIMEOUT, deliver_promptly, listening, post_queued};
use crate::endpoint::{Caller, Principal};
use crate::http::client::agent::Agent;
use crate::http::client::cookies::{Cookies, Jar, Jars};
use crate::http::client::events::{Bookmark, Events};
use crate::http::client::link::PROTOCOL_VERSION;
use crate::http::client::outgoing::Outgoing;
use crate::http::client::response::{Answer, answer_to};
use crate::task::Task;
use crate::transport::link::Stray;
use crate::transport::multiplexer::{Multiplexer, unlabel};
use crate::wire::{Message, Reply, Request, method};
use crate::{Error, Outcome, Result, legacy};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// Some servers send the head of the GET stream only with its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(300);
/// The wait before resuming a stream that named none, and the least that one can name.
const USUAL_RETRY: Duration = Duration::from_millis(500);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
const RESUME_ATTEMPTS: usize = 3;

pub(in crate::http::client) struct Session {
    /// Knows the calls under way, for the progress and the answers that come on the GET stream.
    pub(in crate::http::client) multiplexer: Arc<Multiplexer>,
    pub(super) agent: Arc<Agent>,
    terms: Mutex<Terms>,
    jar: Jar,
    /// Set if principals share a server that gave no session id. `jar` is then the local one's.
    jars: OnceLock<Jars>,
    may_open_with_sign_in: AtomicBool,
    listener: Mutex<Option<Task>>,
    pub(super) forgotten: SetOnce<()>,
}

/// What the handshake settled.
#[derive(Default)]
struct Terms {
    id: Option<HeaderValue>,
    version: Option<&'static str>,
}

impl Session {
    /// It sends nothing until it is used, and ends when its multiplexer begins closing.
    pub(in crate::http::client) fn start(agent: Arc<Agent>) -> Arc<Self> {
        let multiplexer = Multiplexer::new(agent.label.clone(), agent.limits.message_size);
        let session = Arc::new(Self {
            multiplexer,
            agent,
            terms: Mutex::default(),
            jar: Jar::default(),
            jars: OnceLock::new(),
            may_open_with_sign_in: AtomicBool::new(true),
            listener: Mutex::default(),
            forgotten: SetOnce::new(),
        });
        tokio::spawn(session.clone().run());
        session
    }

    /// After a probe that was refused: whatever could get a token has just been tried, and nobody
    /// is sent to a browser twice.
    pub(in crate::http::client) fn open_without_sign_in(&self) {
        self.may_open_with_sign_in.store(false, Ordering::Relaxed);
    }

    pub(in crate::http::client) fn begin(&self, version: &'static str, stray: Stray) {
        self.terms.lock().version = Some(version);
        self.multiplexer.begin_session(stray);
    }

    /// A cookie may stand for a user, so it is shared only where it has a session's node to find.
    pub(in crate::http::client) fn share(&self) {
        if self.terms.lock().id.is_none() {
            self.jars.get_or_init(Jars::default);
        }
    }

    pub(in crate::http::client) async fn listen(self: &Arc<Self>) {
        let (opening, opened) = oneshot::channel();
        *self.listener.lock() = Some(Task::spawn(listening::follow(self.clone(), opening)));
        let _either_way = timeout(LISTEN_WAIT, opened).await;
    }

    pub(in crate::http::client) async fn lapsed(&self) {
        self.forgotten.wait().await;
    }

    pub(in crate::http::client) async fn deliver(&self, body: Bytes) -> Result<()> {
        let post = self.within(Outgoing::post(body));
        deliver_promptly(&self.agent, &post)
            .await
            .map_err(|error| self.unless_expired(&post, error))
    }

    pub(in crate::http::client) async fn call(
        &self,
        request: &Request,
        caller: &Caller,
    ) -> Result<Reply> {
        let mut awaited = self.multiplexer.expect(request, caller.clone());
        let id = awaited.id;
        let result = tokio::select! {
            biased;
            result = self.exchange(id, request, caller) => result,
            result = awaited.answer() => result,
        };
        awaited.settle();
        result
    }

    /// Opens the GET stream, or picks up the stream that the bookmark is from.
    pub(super) async fn open(&self, bookmark: &Bookmark) -> Result<Events> {
        self.open_for(bookmark, &Principal::local()).await
    }

    async fn open_for(&self, bookmark: &Bookmark, principal: &Principal) -> Result<Events> {
        let mut get = self.within(Outgoing::get_events()).with_cookies(self.cookies(principal));
        let id = bookmark.id.as_ref().and_then(|id| HeaderValue::try_from(id).ok());
        get.headers.extend(id.map(|id| (LAST_EVENT_ID, id)));
        let mut events = self.agent.events(self.agent.send(&get).await?).await?;
        events.bookmark = bookmark.clone();
        Ok(events)
    }

    async fn run(self: Arc<Self>) {
        post_queued(&self.multiplexer, |body| self.deliver(body)).await;
        let delete = self.within(Outgoing::delete());
        *self.listener.lock() = None;
        if delete.headers.contains_key(SESSION_ID) && !self.forgotten.initialized() {
            let _may_refuse = timeout(FAREWELL_TIMEOUT, self.agent.send(&delete)).await;
        }
        self.multiplexer
            .end(Error::transport(format!("the connection to {} was closed", self.agent.label)));
    }

    async fn exchange(&self, id: u64, request: &Request, caller: &Caller) -> Result<Reply> {
        let (post, opens) = (Outgoing::call(id, request), request.method() == legacy::INITIALIZE);
        let post = if opens { post } else { self.within(post) };
        let mut post = post.with_cookies(self.cookies(caller.principal()));
        post.may_sign_in = !opens || self.may_open_with_sign_in.load(Ordering::Relaxed);
        let response = self.agent.send(&post).await?;
        if opens && response.status().is_success() {
            self.terms.lock().id = response.headers().get(SESSION_ID).cloned();
        }
        // Against the specification, some servers answer on the GET stream.
        if response.status() == StatusCode::ACCEPTED && self.is_listening() {
            return std::future::pending().await;
        }
        match self
            .agent
            .answer(id, response)
            .await
            .map_err(|error| self.unless_expired(&post, error))?
        {
            Answer::Whole(reply) => Ok(reply),
            Answer::Stream(events) => self
                .relay(id, events, caller)
                .await
                .map_err(|error| error.with_http_status(StatusCode::OK)),
        }
    }

    async fn relay(&self, id: u64, mut events: Box<Events>, caller: &Caller) -> Result<Reply> {
        loop {
            match events.next_message(&self.agent).await.map(|message| answer_to(id, message)) {
                Ok(ControlFlow::Break(result)) => {
                    events.finish();
                    return result;
                }
                Ok(ControlFlow::Continue(message)) => self.pass_on(message, caller).await,
                Err(broken)
                    if broken.outcome() == Outcome::OutcomeUnknown
                        && events.bookmark.id.is_some() =>
                {
                    let resumed = Box::pin(self.resume(&events.bookmark, caller.principal())).await;
                    *events =
                        resumed.map_err(|error| broken.with_detail("resume", error.message()))?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// What comes on a call's own stream is that call's, unless it is news for the whole session.
    async fn pass_on(&self, message: Message, caller: &Caller) {
        match message {
            Message::Request(id, request) => {
                if let Some((ask, _)) = self.multiplexer.take_request(id, request) {
                    caller.notify(ask).await;
                }
            }
            Message::Notification(mut it)
                if matches!(it.method(), method::PROGRESS | method::LOG) =>
            {
                unlabel(&mut it);
                caller.notify(it).await;
            }
            other => self.multiplexer.route(other),
        }
    }

    async fn resume(&self, bookmark: &Bookmark, principal: &Principal) -> Result<Events> {
        let mut attempts = 1;
        loop {
            sleep(retry_delay(bookmark)).await;
            match self.open_for(bookmark, principal).await {
                Err(error) if attempts < RESUME_ATTEMPTS && may_pass(&error) => attempts += 1,
                opened => return opened,
            }
        }
    }

    fn within<'a>(&'a self, mut outgoing: Outgoing<'a>) -> Outgoing<'a> {
        let terms = self.terms.lock();
        outgoing.headers.extend(terms.id.clone().map(|id| (SESSION_ID, id)));
        outgoing
            .headers
            .extend(terms.version.map(|it| (PROTOCOL_VERSION, HeaderValue::from_static(it))));
        outgoing.with_cookies(Cookies::OfSession(&self.jar))
    }

    fn cookies<'a>(&'a self, principal: &'a Principal) -> Cookies<'a> {
        match self.jars.get().filter(|_| !principal.is_local()) {
            Some(jars) => Cookies::OfPrincipal(jars, principal),
            None => Cookies::OfSession(&self.jar),
        }
    }

    fn is_listening(&self) -> bool {
        self.listener.lock().as_ref().is_some_and(Task::is_running)
    }

    /// A request for a session that the server has forgotten didn't run.
    fn unless_expired(&self, post: &Outgoing<'_>, error: Error) -> Error {
        if !post.headers.contains_key(SESSION_ID) || error.http_status() != Some(404) {
            return error;
        }
        let _known_already = self.forgotten.set(());
        let expired = Error::transport(format!("{} no longer knows the session", self.agent.label));
        self.agent.located(expired).with_http_status(StatusCode::NOT_FOUND)
    }
}

pub(super) fn retry_delay(bookmark: &Bookmark) -> Duration {
    bookmark.retry.map_or(USUAL_RETRY, |retry| retry.max(SHORTEST_RETRY))
}

/// Whether a GET that failed so is worth repeating. 409 means that the server still holds the last one.
pub(super) fn may_pass(error: &Error) -> bool {
    error.http_status().is_none_or(|status| matches!(status, 408 | 409 | 429 | 500 | 502..))
}
