//! A session of Streamable HTTP, as in revisions 2025-03-26 to 2025-11-25.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use antidote::Mutex;
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use tokio::sync::{SetOnce, oneshot};
use tokio::time::{sleep, timeout};

use super::{CLOSE_TIMEOUT, closed, get_stream, post_queued};
use crate::endpoint::{Caller, Principal};
use crate::http::client::cookies::{Cookies, Jar, Jars};
use crate::http::client::event_stream::{EventStream, ResumePoint};
use crate::http::client::http_client::HttpClient;
use crate::http::client::outgoing::Outgoing;
use crate::http::client::response::{Answer, answer_to, in_stream};
use crate::http::client::streamable::PROTOCOL_VERSION;
use crate::task::Task;
use crate::transport::link::StrayHandler;
use crate::transport::multiplexer::{Multiplexer, take_call_id};
use crate::wire::{Message, Reply, Request, method};
use crate::{Error, Outcome, Result, legacy};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// Some servers send the head of the GET stream only with its first event.
const GET_STREAM_TIMEOUT: Duration = Duration::from_millis(300);
/// The delay before resuming a stream that sent no `retry`, and the least that one can set.
const DEFAULT_RETRY_DELAY: Duration = Duration::from_millis(500);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RESUME_ATTEMPTS: usize = 3;

pub(crate) struct Session {
    /// Tracks pending calls, for the progress and the responses that arrive on the GET stream.
    pub(crate) multiplexer: Arc<Multiplexer>,
    pub(crate) client: Arc<HttpClient>,
    negotiated: Mutex<Negotiated>,
    jar: Jar,
    /// Set if principals share a server that gave no session id. `jar` is then the local one's.
    jars: OnceLock<Jars>,
    /// Set after a probe got 401. Every way to get a token has just been tried, and the user
    /// shouldn't be sent to a browser twice.
    pub(crate) opens_without_sign_in: AtomicBool,
    get_stream_task: Mutex<Option<Task>>,
    /// Set when the server turns out to have forgotten the session.
    pub(crate) expired: SetOnce<()>,
}

/// The headers that `initialize` settled.
#[derive(Default)]
struct Negotiated {
    id: Option<HeaderValue>,
    version: Option<HeaderValue>,
}

impl Session {
    /// It sends nothing until it is used, and ends when its multiplexer begins closing.
    pub(crate) fn start(client: Arc<HttpClient>) -> Arc<Self> {
        let multiplexer = Multiplexer::new(client.label.clone(), client.limits.message_size);
        let session = Arc::new(Self {
            multiplexer,
            client,
            negotiated: Mutex::default(),
            jar: Jar::default(),
            jars: OnceLock::new(),
            opens_without_sign_in: AtomicBool::new(false),
            get_stream_task: Mutex::default(),
            expired: SetOnce::new(),
        });
        tokio::spawn(session.clone().run());
        session
    }

    pub(crate) fn begin(&self, version: &'static str, stray: StrayHandler) {
        self.negotiated.lock().version = Some(HeaderValue::from_static(version));
        self.multiplexer.begin_session(stray);
    }

    /// A cookie may identify a user, so principals share cookies only if there is a session id,
    /// whose requests a load balancer must keep on one node.
    pub(crate) fn share(&self) {
        if self.negotiated.lock().id.is_none() {
            self.jars.get_or_init(Jars::default);
        }
    }

    pub(crate) async fn listen(self: &Arc<Self>) {
        let (opening, opened) = oneshot::channel();
        *self.get_stream_task.lock() =
            Some(Task::spawn(get_stream::keep_open(self.clone(), opening)));
        let _either_way = timeout(GET_STREAM_TIMEOUT, opened).await;
    }

    pub(crate) async fn deliver(&self, body: Bytes) -> Result<()> {
        let post = self.with_session(Outgoing::post(body));
        self.client.deliver_with_timeout(&post).await.map_err(|it| self.check_expiry(&post, it))
    }

    pub(crate) async fn call(&self, request: &Request, caller: &Caller) -> Result<Reply> {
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

    /// Opens the GET stream, or resumes the stream that `from` describes.
    pub(super) async fn open(
        &self,
        from: &ResumePoint,
        user: &Principal,
    ) -> Result<EventStream<'_>> {
        let mut get = self.with_session(Outgoing::get_events()).with_cookies(self.cookies(user));
        get.principal = Some(user);
        let id = from.id.as_ref().and_then(|id| HeaderValue::try_from(id).ok());
        get.headers.extend(id.map(|id| (LAST_EVENT_ID, id)));
        let mut events = self.client.events(self.client.send(&get).await?).await?;
        events.resume_point = from.clone();
        Ok(events)
    }

    async fn run(self: Arc<Self>) {
        post_queued(&self.multiplexer, |body| self.deliver(body)).await;
        let delete = self.with_session(Outgoing::accepting(Method::DELETE, "*/*"));
        *self.get_stream_task.lock() = None;
        if delete.headers.contains_key(SESSION_ID) && !self.expired.initialized() {
            let _may_refuse = timeout(CLOSE_TIMEOUT, self.client.send(&delete)).await;
        }
        self.multiplexer.end(closed(&self.client));
    }

    async fn exchange(&self, id: u64, request: &Request, caller: &Caller) -> Result<Reply> {
        let (post, opens) = (
            Outgoing::call(id, request, caller.principal()),
            request.method() == legacy::INITIALIZE,
        );
        let post = if opens { post } else { self.with_session(post) };
        let mut post = post.with_cookies(self.cookies(caller.principal()));
        post.skips_sign_in = opens && self.opens_without_sign_in.load(Ordering::Relaxed);
        let response = self.client.send(&post).await?;
        if opens && response.status().is_success() {
            // A copy, since the header shares the connection's buffer.
            let id = response.headers().get(SESSION_ID).map(HeaderValue::as_bytes);
            self.negotiated.lock().id = id.and_then(|id| HeaderValue::from_bytes(id).ok());
        }
        // Against the specification, some servers answer on the GET stream.
        if response.status() == StatusCode::ACCEPTED && self.is_listening() {
            return std::future::pending().await;
        }
        let answer = self.client.answer(id, response).await;
        match answer.map_err(|error| self.check_expiry(&post, error))? {
            Answer::Whole(reply) => Ok(reply),
            Answer::Stream(events) => self.read_stream(id, events, caller).await.map_err(in_stream),
        }
    }

    async fn read_stream<'a>(
        &'a self,
        id: u64,
        mut events: Box<EventStream<'a>>,
        caller: &Caller,
    ) -> Result<Reply> {
        let mut pace = self.client.label.budget.pace();
        loop {
            self.multiplexer.outgoing.wait_for_offers().await;
            let message = pace.run(pin!(events.next_message())).await;
            let error = match message.map(|message| answer_to(id, message)) {
                Ok(ControlFlow::Break(result)) => {
                    events.finish();
                    return result;
                }
                Ok(ControlFlow::Continue(message)) => {
                    pace.run(pin!(self.dispatch(message, caller))).await;
                    continue;
                }
                Err(error) => error,
            };
            if error.outcome() != Outcome::OutcomeUnknown || events.resume_point.id.is_none() {
                return Err(error);
            }
            let resumed = Box::pin(self.resume(&events.resume_point, caller.principal())).await;
            *events = resumed.map_err(|cause| error.with_detail("resume", cause.message()))?;
        }
    }

    /// Requests, progress and logs on a call's stream are that call's. The rest is the session's.
    async fn dispatch(&self, message: Message, caller: &Caller) {
        match message {
            Message::Request(id, request) => {
                if let Some((ask, _)) = self.multiplexer.take_request(id, request) {
                    caller.notify(ask).await;
                }
            }
            Message::Notification(mut it)
                if matches!(it.method(), method::PROGRESS | method::LOG) =>
            {
                take_call_id(&mut it);
                caller.notify(it).await;
            }
            other => _ = self.multiplexer.route(other),
        }
    }

    async fn resume(&self, from: &ResumePoint, user: &Principal) -> Result<EventStream<'_>> {
        let mut attempt = 1;
        loop {
            sleep(retry_delay(from)).await;
            match self.open(from, user).await {
                Err(error) if attempt < MAX_RESUME_ATTEMPTS && is_transient(&error) => attempt += 1,
                opened => return opened,
            }
        }
    }

    fn with_session<'a>(&'a self, mut outgoing: Outgoing<'a>) -> Outgoing<'a> {
        let negotiated = self.negotiated.lock();
        outgoing.headers.extend(negotiated.id.clone().map(|id| (SESSION_ID, id)));
        outgoing.headers.extend(negotiated.version.clone().map(|it| (PROTOCOL_VERSION, it)));
        outgoing.with_cookies(Cookies::OfSession(&self.jar))
    }

    fn cookies<'a>(&'a self, principal: &'a Principal) -> Cookies<'a> {
        match self.jars.get().filter(|_| !principal.is_local()) {
            Some(jars) => Cookies::OfPrincipal(jars, principal),
            None => Cookies::OfSession(&self.jar),
        }
    }

    fn is_listening(&self) -> bool {
        self.get_stream_task.lock().as_ref().is_some_and(Task::is_running)
    }

    /// Turns a 404 into the end of the session. Such a request didn't run.
    fn check_expiry(&self, post: &Outgoing<'_>, error: Error) -> Error {
        if !post.headers.contains_key(SESSION_ID) || error.http_status() != Some(404) {
            return error;
        }
        let _known_already = self.expired.set(());
        let error = Error::transport(format!("{} no longer knows the session", self.client.label));
        self.client.with_url(error).with_http_status(StatusCode::NOT_FOUND)
    }
}

pub(super) fn retry_delay(resume_point: &ResumePoint) -> Duration {
    resume_point.retry.map_or(DEFAULT_RETRY_DELAY, |retry| retry.max(MIN_RETRY_DELAY))
}

/// Whether a failed GET is worth repeating. 409 means that the server still holds the last one.
pub(super) fn is_transient(error: &Error) -> bool {
    error.http_status().is_none_or(|status| matches!(status, 408 | 409 | 429 | 500 | 502..))
}
