//! The Streamable HTTP transport: each call is one POST, answered by JSON or an event stream.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytestring::ByteString;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::cookies::{Cookies, Jars};
use super::event_stream::EventStream;
use super::http_client::HttpClient;
use super::legacy::{Session, SseDialer};
use super::outgoing::Outgoing;
use super::param_headers::ParamHeaders;
use super::response::{Answer, answer_to, in_stream};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::schema::mirror::encode;
use crate::transport::link::{Dialer, Link, StrayHandler};
use crate::transport::multiplexer::{Multiplexer, take_call_id};
use crate::wire::{Message, Object, Raw, Reply, Request, code, method};
use crate::{Error, Outcome, Result, seal};

pub(super) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

pub(super) struct HttpDialer(pub(super) Arc<HttpClient>);

impl Dialer for HttpDialer {
    fn dial(&self) -> Result<Arc<dyn Link>> {
        let (session, param_headers) = (Session::start(self.0.clone()), ParamHeaders::new());
        Ok(Arc::new(StreamableHttp { session, param_headers, jars: Jars::default() }))
    }

    fn is_stream(&self) -> bool {
        false
    }

    fn fallback(&self) -> Option<Arc<dyn Dialer>> {
        Some(Arc::new(SseDialer(self.0.clone())))
    }
}

struct StreamableHttp {
    param_headers: Arc<ParamHeaders>,
    jars: Jars,
    /// Carries legacy requests, which have no version in `_meta`, and knows when to close.
    session: Arc<Session>,
}

impl Endpoint for StreamableHttp {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        let multiplexer = &self.session.multiplexer;
        match (&request.meta.version, request.method()) {
            (Some(_), method::CALL_TOOL) => Box::pin(async move {
                multiplexer.while_open(pin!(self.call_tool(request, &caller))).await
            }),
            _ => Box::pin(async move {
                let result =
                    multiplexer.while_open(pin!(self.send_with_retry(&request, &caller))).await;
                if request.method() == method::DISCOVER
                    && result.as_ref().is_err_and(|error| error.http_status() == Some(401))
                {
                    self.session.opens_without_sign_in.store(true, Ordering::Relaxed);
                }
                result
            }),
        }
    }
}

impl StreamableHttp {
    /// After a header mismatch the tool didn't run, and its header annotations may have changed. So
    /// the tools are listed again, and the call is repeated once.
    async fn call_tool(&self, mut request: Request, caller: &Caller) -> Result<Reply> {
        let received = request.mirrored.clone();
        self.param_headers.apply(&mut request);
        let result = self.exchange(&request, caller).await;
        if result.as_ref().is_err_and(|error| error.code() == Some(code::HEADER_MISMATCH)) {
            let second_try = async {
                self.relist_tools(&request, caller).await.ok()?;
                request.mirrored = received;
                self.param_headers.apply(&mut request);
                Some(self.exchange(&request, caller).await)
            };
            return Box::pin(second_try).await.unwrap_or(result);
        }
        result
    }

    /// Lists the tools, only so that their header annotations are learned. It can't use
    /// `Connection::list`, which is built on this transport and wouldn't send the call's `_meta`.
    async fn relist_tools(&self, call: &Request, caller: &Caller) -> Result<()> {
        let mut request = Request::new(method::LIST_TOOLS, Object::new());
        request.meta = call.meta.clone();
        request.meta.progress_token = None;
        let mut cursors = HashSet::new();
        for _ in 0..self.session.client.limits.list_pages {
            let mut page = match self.send_with_retry(&request, caller).await {
                // The earlier pages have been learned, which may be enough.
                Err(_) if !cursors.is_empty() => break,
                page => page?,
            };
            let cursor = page.remove("nextCursor").filter(|it| it.text().is_some());
            // A cursor would keep its whole page in memory.
            let is_new = |it: &Raw| cursors.insert(seal::digest(&[it.json().as_bytes()]));
            let Some(cursor) = cursor.filter(is_new) else { break };
            request.params.insert("cursor", cursor);
        }
        Ok(())
    }

    /// Sends a request, and repeats it once if it is read-only and its response was lost.
    async fn send_with_retry(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let mut may_resend = request.only_reads();
        loop {
            let result = match request.meta.version {
                Some(_) => self.exchange(request, caller).await,
                None => self.session.call(request, caller).await,
            };
            // An error with a code is the server's own response, about a server behind it.
            let is_lost = |error: &Error| {
                error.outcome() == Outcome::OutcomeUnknown && error.code().is_none()
            };
            if !std::mem::take(&mut may_resend) || !result.as_ref().is_err_and(is_lost) {
                return result;
            }
            self.session.client.pool.close_idle();
        }
    }

    async fn exchange(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let (id, client) = (self.session.multiplexer.new_id(), &*self.session.client);
        let cookies = Cookies::OfPrincipal(&self.jars, caller.principal());
        let mut post = Outgoing::call(id, request, caller.principal()).with_cookies(cookies);
        add_mcp_headers(request, &mut post.headers)?;
        let mut reply = match client.answer(id, client.send(&post).await?).await? {
            Answer::Whole(reply) => reply,
            Answer::Stream(events) => read_stream(id, events, caller).await.map_err(in_stream)?,
        };
        if request.method() == method::LIST_TOOLS {
            reply = Box::pin(self.param_headers.learn(reply, &client.label)).await;
        }
        Ok(reply)
    }
}

async fn read_stream(id: u64, mut events: Box<EventStream<'_>>, caller: &Caller) -> Result<Reply> {
    let mut pace = events.client.label.budget.pace();
    loop {
        let message = pace.run(pin!(events.next_message())).await?;
        match answer_to(id, message) {
            ControlFlow::Break(result) => {
                events.finish();
                return result;
            }
            ControlFlow::Continue(Message::Notification(mut notification)) => {
                if notification.method() != method::CANCELLED {
                    take_call_id(&mut notification);
                    pace.run(pin!(caller.notify(notification))).await;
                }
            }
            ControlFlow::Continue(Message::Request(..)) => {
                let label = &events.client.label;
                return Err(Error::protocol(format!(
                    "{label} sent a request of its own, where it must answer input_required"
                )));
            }
            ControlFlow::Continue(_) => {}
        }
    }
}

/// Adds the headers that mirror the body, for proxies that route without parsing it.
fn add_mcp_headers(request: &Request, headers: &mut HeaderMap) -> Result<()> {
    let invalid = || {
        Error::invalid_request("The method or a mirrored argument can't be put in an HTTP header")
    };
    let value = |text: &str| HeaderValue::try_from(text).map_err(|_| invalid());
    let shared = |text: &ByteString| {
        HeaderValue::from_maybe_shared(text.as_bytes().clone()).map_err(|_| invalid())
    };
    headers.insert(PROTOCOL_VERSION, shared(&request.meta.version.clone().unwrap_or_default())?);
    headers.insert(METHOD, shared(&request.method)?);
    let task =
        request.method().starts_with("tasks/").then(|| request.params.text("taskId")).flatten();
    if let Some(name) = request.name.as_deref().or(task.as_deref()) {
        headers.insert(NAME, value(&encode(name))?);
    }
    for (name, text) in request.mirrored.iter().flatten() {
        let name = HeaderName::try_from(format!("mcp-param-{name}")).map_err(|_| invalid())?;
        headers.try_append(name, value(text)?).map_err(|_| invalid())?;
    }
    Ok(())
}

impl Link for StreamableHttp {
    fn multiplexer(&self) -> &Arc<Multiplexer> {
        &self.session.multiplexer
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>> {
        let mut body = Vec::new();
        message.write(&mut body);
        Box::pin(self.session.deliver(body.into()))
    }

    fn begin_session(&self, version: &'static str, stray: StrayHandler) {
        self.session.begin(version, stray);
    }

    fn share(&self) {
        self.session.share();
    }

    fn listen(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.session.listen())
    }

    fn session_expired(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { *self.session.expired.wait().await })
    }
}

impl Drop for StreamableHttp {
    fn drop(&mut self) {
        self.session.multiplexer.begin_closing();
    }
}
