//! Calls over HTTP: each is one POST, answered by a JSON body or by a stream of its own.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;

use bytestring::ByteString;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::agent::Agent;
use super::cookies::{Cookies, Jars};
use super::events::Events;
use super::legacy::{Session, SseDialer};
use super::marks::Marks;
use super::outgoing::Outgoing;
use super::response::{Answer, answer_to};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::schema::mirror::encode;
use crate::transport::link::{Dialer, Link, Remote, Stray};
use crate::transport::multiplexer::{Multiplexer, unlabel};
use crate::wire::{Message, Object, Reply, Request, code, method};
use crate::{Error, Outcome, Result};

pub(super) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

pub(super) struct HttpDialer(pub(super) Arc<Agent>);

impl Dialer for HttpDialer {
    fn dial(&self) -> Result<Arc<dyn Link>> {
        let agent = self.0.clone();
        Ok(Arc::new(HttpLink {
            session: Session::start(agent.clone()),
            agent,
            marks: Marks::default(),
            jars: Jars::default(),
        }))
    }

    fn is_stream(&self) -> bool {
        false
    }

    fn fallback(&self) -> Option<Arc<dyn Dialer>> {
        Some(Arc::new(SseDialer(self.0.clone())))
    }
}

struct HttpLink {
    agent: Arc<Agent>,
    marks: Marks,
    jars: Jars,
    /// Takes the requests that carry no version, and knows whether the link is closed.
    session: Arc<Session>,
}

impl Endpoint for HttpLink {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        let multiplexer = &self.session.multiplexer;
        match (&request.meta.version, request.method()) {
            (Some(_), method::CALL_TOOL) => Box::pin(async move {
                multiplexer.while_open(pin!(self.call_tool(request, &caller))).await
            }),
            _ => Box::pin(async move {
                let result = multiplexer.while_open(pin!(self.persist(&request, &caller))).await;
                if request.method() == method::DISCOVER
                    && result.as_ref().is_err_and(|error| error.http_status() == Some(401))
                {
                    self.session.open_without_sign_in();
                }
                result
            }),
        }
    }
}

impl HttpLink {
    /// A refusal of the headers means that the tool didn't run, and that its marks may have changed.
    async fn call_tool(&self, mut request: Request, caller: &Caller) -> Result<Reply> {
        let received = request.mirrored.clone();
        self.marks.apply(&mut request);
        let result = self.exchange(&request, caller).await;
        if result.as_ref().is_err_and(|error| error.code() == Some(code::HEADER_MISMATCH)) {
            let second_try = async {
                self.relist(&request, caller).await.ok()?;
                request.mirrored = received;
                self.marks.apply(&mut request);
                Some(self.exchange(&request, caller).await)
            };
            return Box::pin(second_try).await.unwrap_or(result);
        }
        result
    }

    async fn relist(&self, call: &Request, caller: &Caller) -> Result<()> {
        let mut request = Request::new(method::LIST_TOOLS, Object::new());
        request.meta = call.meta.clone();
        request.meta.progress_token = None;
        let mut cursors = HashSet::new();
        for _ in 0..self.agent.limits.list_pages {
            let mut page = match self.persist(&request, caller).await {
                // The pages before it have been learned.
                Err(_) if !cursors.is_empty() => break,
                page => page?,
            };
            let cursor = page.remove("nextCursor").filter(|it| it.text().is_some());
            let Some(cursor) = cursor.filter(|it| cursors.insert(it.clone())) else { break };
            request.params.insert("cursor", cursor);
        }
        Ok(())
    }

    /// Sends a request, and once more if it only reads and its answer was lost.
    async fn persist(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let mut may_resend = request.only_reads();
        loop {
            let result = match request.meta.version {
                Some(_) => self.exchange(request, caller).await,
                None => self.session.call(request, caller).await,
            };
            // With a code, it is the server's own answer about a hop further on.
            let is_lost = |error: &Error| {
                error.outcome() == Outcome::OutcomeUnknown && error.code().is_none()
            };
            if !std::mem::take(&mut may_resend) || !result.as_ref().is_err_and(is_lost) {
                return result;
            }
            self.agent.pool.empty();
        }
    }

    async fn exchange(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let id = self.session.multiplexer.new_id();
        let cookies = Cookies::OfPrincipal(&self.jars, caller.principal());
        let mut post = Outgoing::call(id, request).with_cookies(cookies);
        describe(request, &mut post.headers)?;
        let mut reply = match self.agent.answer(id, self.agent.send(&post).await?).await? {
            Answer::Whole(reply) => reply,
            Answer::Stream(events) => self
                .relay(id, events, caller)
                .await
                .map_err(|error| error.with_http_status(StatusCode::OK))?,
        };
        if request.method() == method::LIST_TOOLS {
            self.marks.learn(&mut reply, &self.agent);
        }
        Ok(reply)
    }

    async fn relay(&self, id: u64, mut events: Box<Events>, caller: &Caller) -> Result<Reply> {
        loop {
            match answer_to(id, events.next_message(&self.agent).await?) {
                ControlFlow::Break(result) => {
                    events.finish();
                    return result;
                }
                ControlFlow::Continue(Message::Notification(mut notification)) => {
                    if notification.method() != method::CANCELLED {
                        unlabel(&mut notification);
                        caller.notify(notification).await;
                    }
                }
                ControlFlow::Continue(Message::Request(..)) => {
                    let label = &self.agent.label;
                    return Err(Error::protocol(format!(
                        "{label} sent a request of its own, where it must answer input_required"
                    )));
                }
                ControlFlow::Continue(_) => {}
            }
        }
    }
}

/// Writes the headers that repeat the body, for whoever routes requests without reading them.
fn describe(request: &Request, headers: &mut HeaderMap) -> Result<()> {
    let unfit = || {
        Error::invalid_request("The method or a mirrored argument can't be put in an HTTP header")
    };
    let value = |text: &str| HeaderValue::try_from(text).map_err(|_| unfit());
    let shared = |text: &ByteString| {
        HeaderValue::from_maybe_shared(text.as_bytes().clone()).map_err(|_| unfit())
    };
    headers.insert(PROTOCOL_VERSION, shared(&request.meta.version.clone().unwrap_or_default())?);
    headers.insert(METHOD, shared(&request.method)?);
    let task =
        request.method().starts_with("tasks/").then(|| request.params.text("taskId")).flatten();
    if let Some(name) = request.name.as_deref().or(task.as_deref()) {
        headers.insert(NAME, value(&encode(name))?);
    }
    for (name, text) in request.mirrored.iter().flatten() {
        let name = HeaderName::try_from(format!("mcp-param-{name}")).map_err(|_| unfit())?;
        headers.try_append(name, value(text)?).map_err(|_| unfit())?;
    }
    Ok(())
}

impl Remote for HttpLink {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.session.multiplexer.reason())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.session.multiplexer.begin_closing();
        Box::pin(async { drop(self.closed().await) })
    }
}

impl Link for HttpLink {
    fn multiplexer(&self) -> &Arc<Multiplexer> {
        &self.session.multiplexer
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>> {
        let mut body = Vec::new();
        message.write(&mut body);
        Box::pin(self.session.deliver(body.into()))
    }

    fn begin_session(&self, version: &'static str, stray: Stray) {
        self.session.begin(version, stray);
    }

    fn share(&self) {
        self.session.share();
    }

    fn listen(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.session.listen())
    }

    fn lapsed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.session.lapsed())
    }
}

impl Drop for HttpLink {
    fn drop(&mut self) {
        self.session.multiplexer.begin_closing();
    }
}
