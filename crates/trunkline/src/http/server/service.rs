//! One HTTP request to its response: the checks in their order, then the call.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Method, StatusCode};

use super::admission::Admission;
use super::authenticator::{Authenticator, detached, lapse};
use super::body::read_json;
use super::delivery::{Delivery, Lifecycle};
use super::fleet::{Fleet, Placing};
use super::headers::McpHeaders;
use super::origins::{Origins, preflight, share_with};
use super::recording::Recorded;
use super::response::{Body, Refusal, Response, empty};
#[cfg(feature = "auth")]
use crate::auth::ProtectedResource;
use crate::endpoint::{BoxFuture, Principal};
use crate::legacy::inbound::http::OlderClients;
use crate::trace::Recorder;
use crate::transport::exchange::Answers;
use crate::transport::frontend::require_meta;
use crate::wire::{self, Malformed, Message, Request, VERSION, code, method};
use crate::{Error, Frontend, Limits, Result};

/// An MCP endpoint as a tower service, for clients of every revision.
///
/// It answers whatever path it is mounted on, such as with axum's `route_service("/mcp", service)`.
/// Clones share their sessions.
///
/// To keep web pages out, it takes only requests addressed to `localhost` or to an IP address, and
/// from a browser only those of a page on the same machine. [`Service::allow_host`] and
/// [`Service::allow_origin`] let others in.
#[derive(Clone)]
#[must_use]
pub struct Service(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    frontend: Arc<Frontend>,
    older: Arc<OlderClients>,
    lifecycle: Arc<Lifecycle>,
    origins: Origins,
    authenticator: Option<Arc<dyn Authenticator>>,
    fleet: Option<Arc<dyn Fleet>>,
    #[cfg(feature = "auth")]
    resource: Option<Arc<ProtectedResource>>,
    lenient: bool,
    /// Opened by the first request that is recorded.
    link: OnceLock<Recorder>,
}

impl Frontend {
    /// Serves Streamable HTTP, once it is given to a [`Listener`](super::Listener) or a router.
    pub fn into_http(self) -> Service {
        let lifecycle = Arc::new(Lifecycle::new(self.limits.concurrent_calls));
        let frontend = Arc::new(self);
        Service(Arc::new(Inner {
            older: Arc::new(OlderClients::new(frontend.clone(), lifecycle.clone())),
            frontend,
            lifecycle,
            origins: Origins::default(),
            authenticator: None,
            fleet: None,
            #[cfg(feature = "auth")]
            resource: None,
            lenient: false,
            link: OnceLock::new(),
        }))
    }
}

impl Service {
    /// Also takes requests addressed to this name, such as `mcp.example.com`, on any port.
    pub fn allow_host(mut self, host: &str) -> Self {
        Arc::make_mut(&mut self.0).origins.allow_host(host);
        self
    }

    /// Lets pages from this origin, such as `https://app.example.com`, call and read the answers.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        Arc::make_mut(&mut self.0).origins.allow_origin(origin);
        self
    }

    /// Fills in the version and capabilities that a request's `_meta` left out, instead of refusing
    /// it. The `Mcp-*` headers are still required.
    pub fn lenient(mut self, lenient: bool) -> Self {
        Arc::make_mut(&mut self.0).lenient = lenient;
        self
    }

    /// Decides who sent each message. Without one, everyone is [`Principal::local`].
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        Arc::make_mut(&mut self.0).authenticator = Some(Arc::new(authenticator));
        self
    }

    /// Makes it one of several instances, which send each other what is tied to one of them. Without
    /// a fleet, any instance takes a session, but loses an answer to another's question.
    pub fn fleet(mut self, fleet: Arc<dyn Fleet>) -> Self {
        Arc::make_mut(&mut self.0).fleet = Some(fleet);
        self
    }

    /// Prepares to stop: ends subscriptions, refuses new requests with 503, and waits up to
    /// [`Limits::drain_timeout`] for calls that outlived their connections. Running calls go on.
    ///
    /// [`Listener::serve_mcp`](super::Listener::serve_mcp) does this itself. Under another server,
    /// await it in the shutdown signal, or open subscriptions hold the shutdown up.
    pub async fn drain(&self) {
        self.0.lifecycle.drain(self.limits().drain_timeout).await;
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.0.frontend.limits
    }
}

#[cfg(feature = "auth")]
impl Service {
    pub(crate) fn publishing(mut self, resource: Arc<ProtectedResource>) -> Self {
        Arc::make_mut(&mut self.0).resource = Some(resource);
        self
    }

    pub(super) fn metadata_at(&self, path: &str) -> Option<&ProtectedResource> {
        self.0.resource.as_deref().filter(|_| path.starts_with(ProtectedResource::WELL_KNOWN))
    }
}

impl<B> tower_service::Service<http::Request<B>> for Service
where
    B: http_body::Body<Data: Send> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        #[cfg(feature = "auth")]
        if let Some(resource) = self.metadata_at(request.uri().path()) {
            return Box::pin(std::future::ready(Ok(resource.metadata(request.method()))));
        }
        let inner = self.0.clone();
        let (head, body) = request.into_parts();
        let Some(parties) = &self.0.frontend.trace else {
            return Box::pin(async move { Ok(inner.screen_and_respond(&head, body).await) });
        };
        let link = self.0.link.get_or_init(|| parties.open("http", head.uri.path()));
        let mut body = Recorded::new(link, &head, body);
        Box::pin(async move {
            let response = inner.screen_and_respond(&head, &mut body).await;
            Ok(body.answered(response).await)
        })
    }
}

impl Inner {
    async fn screen_and_respond(&self, head: &Parts, body: impl http_body::Body) -> Response {
        let listed_origin = match self.origins.check(head) {
            Ok(origin) => origin,
            Err(refusal) => return refusal.into(),
        };
        let mut response = match listed_origin {
            Some(_) if head.method == Method::OPTIONS => preflight(&head.headers),
            _ => self.identify_and_respond(head, body).await,
        };
        if let Some(origin) = listed_origin {
            share_with(origin, &mut response);
        }
        response
    }

    async fn identify_and_respond(&self, head: &Parts, body: impl http_body::Body) -> Response {
        let principal = match &self.authenticator {
            Some(authenticator) => match authenticator.authenticate(head).await {
                Ok(principal) => principal,
                Err(rejection) => return rejection.into(),
            },
            None => Principal::local(),
        };
        let response = self.respond(head, body, principal).await.unwrap_or_else(Response::from);
        match &self.authenticator {
            Some(authenticator) if response.body().is_endless() => {
                response.map(|body| body.until(lapse(authenticator.clone(), detached(head))))
            }
            _ => response,
        }
    }

    async fn respond(
        &self,
        head: &Parts,
        body: impl http_body::Body,
        principal: Principal,
    ) -> Result<Response, Refusal> {
        let headers = McpHeaders::of(&head.headers);
        let (fleet, older, lifecycle) = (self.fleet.as_deref(), &*self.older, &*self.lifecycle);
        let placing =
            fleet.map(|fleet| Placing { fleet, older, lifecycle, head, principal: &principal });
        let admission = Admission::of(head);
        // A server that is stopping has its own refusals.
        let limited = || admission.filter(|_| !lifecycle.is_draining());
        if head.method != Method::POST {
            if head.method == Method::GET {
                limited().map_or(Ok(()), Admission::admit_subscription)?;
            }
            if let Some(placing) = placing.filter(|_| head.method == Method::GET)
                && let Some(response) = Box::pin(placing.get()).await?
            {
                return Ok(response);
            }
            return self.older.other_method(&head.method, &headers, &principal);
        }
        admission.inspect(|it| it.receiving());
        let mut bytes = read_json(&head.headers, body, self.frontend.limits.message_size).await?;
        admission.inspect(|it| it.received());
        if headers.announces(method::LISTEN) {
            // Or the stream would keep the whole buffer that its request was read into.
            bytes = Bytes::copy_from_slice(&bytes);
        }
        let placing = placing.map(|placing| (placing, bytes.clone()));
        let message = wire::parse(bytes);
        limited().map_or(Ok(()), |it| it.admit(&message))?;
        // The futures are boxed, so that their size isn't every request's.
        match placing {
            Some((placing, bytes)) => {
                if let Some(response) = Box::pin(placing.post(&message, bytes)).await? {
                    return Ok(response);
                }
            }
            None => lifecycle.admit(&message)?,
        }
        if older.claims(&headers, &message) {
            let instance = fleet.map(Fleet::name);
            return Box::pin(older.post(&headers, message, principal, instance)).await;
        }
        match self.start(&headers, message, principal)? {
            Some(answers) => Ok(Delivery::new(answers).respond(&self.lifecycle, status).await),
            None => Ok(empty(StatusCode::ACCEPTED)),
        }
    }

    fn start(
        &self,
        headers: &McpHeaders<'_>,
        message: Result<Message, Malformed>,
        principal: Principal,
    ) -> Result<Option<Answers>, Refusal> {
        let (id, error) = match message {
            Ok(Message::Request(id, mut request)) => match self.admit(headers, &mut request) {
                Ok(()) => {
                    return Ok(Some(Answers::One(self.frontend.start(id, request, principal))));
                }
                Err(error) => (Some(id), error),
            },
            Ok(Message::Notification(_)) => return Ok(None),
            Ok(Message::Response(..) | Message::Batch(_)) => {
                let text =
                    format!("In revision {VERSION} a POST holds one request or notification");
                (None, Error::invalid_request(text))
            }
            Err(malformed) => (malformed.id.filter(|_| !malformed.is_response), malformed.error),
        };
        let status = status_of_error(&error).unwrap_or(StatusCode::BAD_REQUEST);
        Err(Refusal::new(status, error).answering(id))
    }

    fn admit(&self, headers: &McpHeaders<'_>, request: &mut Request) -> Result<()> {
        if self.lenient {
            let version = &mut request.meta.version;
            *version = version.take().or_else(|| headers.version().map(Into::into));
            request.meta.fill_required();
        }
        require_meta(request)?;
        headers.require_match(request)?;
        request.mirrored = Some(headers.parameters());
        self.frontend.admit(request)
    }
}

fn status(response: &Message) -> StatusCode {
    match response {
        Message::Response(_, Err(error)) => status_of_error(error).unwrap_or(StatusCode::OK),
        _ => StatusCode::OK,
    }
}

/// The status that the specification gives an error, wherever the error arose.
fn status_of_error(error: &Error) -> Option<StatusCode> {
    match error.code()? {
        code::METHOD_NOT_FOUND => Some(StatusCode::NOT_FOUND),
        code::PARSE_ERROR
        | code::INVALID_REQUEST
        | code::HEADER_MISMATCH
        | code::MISSING_CAPABILITY
        | code::UNSUPPORTED_VERSION => Some(StatusCode::BAD_REQUEST),
        _ => None,
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("origins", &self.0.origins).finish_non_exhaustive()
    }
}
