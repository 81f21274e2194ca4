//! The tower service that serves an endpoint, and its settings.

use std::convert::Infallible;
use std::fmt;
use std::future::ready;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use http::StatusCode;

use super::authenticator::Authenticator;
use super::interceptor::Interceptor;
use super::lifecycle::Lifecycle;
use super::origins::Origins;
use super::recording::RecordedBody;
use super::responder::Responder;
use super::response::Body;
#[cfg(feature = "auth")]
use crate::auth::ProtectedResource;
use crate::endpoint::BoxFuture;
use crate::legacy::inbound::http::LegacyHttp;
use crate::{Frontend, Limits};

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
pub struct Service {
    responder: Arc<Responder>,
    is_only_at_mcp: bool,
}

impl Frontend {
    /// Serves Streamable HTTP, once it is given to a [`Listener`](super::Listener) or a router.
    pub fn into_http(self) -> Service {
        let lifecycle = Arc::new(Lifecycle::new(self.limits.concurrent_calls));
        let frontend = Arc::new(self);
        let responder = Arc::new(Responder {
            legacy: Arc::new(LegacyHttp::new(frontend.clone(), lifecycle.clone())),
            frontend,
            lifecycle,
            origins: Origins::default(),
            authenticator: None,
            interceptor: None,
            session_prefix: None,
            #[cfg(feature = "auth")]
            resource: None,
            lenient: false,
            recorder: OnceLock::new(),
        });
        Service { responder, is_only_at_mcp: false }
    }
}

impl Service {
    /// Also takes requests addressed to this name, such as `mcp.example.com`, on any port.
    pub fn allow_host(mut self, host: &str) -> Self {
        Arc::make_mut(&mut self.responder).origins.allow_host(host);
        self
    }

    /// Lets pages from this origin, such as `https://app.example.com`, call and read the answers.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        Arc::make_mut(&mut self.responder).origins.allow_origin(origin);
        self
    }

    /// Fills in the version and capabilities that a request's `_meta` left out, instead of refusing
    /// it. The `Mcp-*` headers are still required.
    pub fn lenient(mut self, lenient: bool) -> Self {
        Arc::make_mut(&mut self.responder).lenient = lenient;
        self
    }

    /// Decides who sent each message. Without one, everyone is [`Principal::local`](crate::endpoint::Principal::local).
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        Arc::make_mut(&mut self.responder).authenticator = Some(Arc::new(authenticator));
        self
    }

    /// Lets `interceptor` see each request before it runs, and answer it instead.
    pub fn interceptor(mut self, interceptor: Arc<dyn Interceptor>) -> Self {
        Arc::make_mut(&mut self.responder).interceptor = Some(interceptor);
        self
    }

    /// Starts each legacy session's id with `prefix` and a dot. Use only letters and digits.
    ///
    /// Any process with the same [`Sealer`](crate::Sealer) can continue a session, but the answer
    /// to an elicitation must reach the process that asked. With a prefix for each process, a load
    /// balancer or an [`Interceptor`] can send a session's requests to the one that opened it.
    pub fn session_prefix(mut self, prefix: &str) -> Self {
        Arc::make_mut(&mut self.responder).session_prefix = Some(prefix.into());
        self
    }

    /// Prepares to stop: ends subscriptions, refuses new requests with 503, and waits up to
    /// [`Limits::drain_timeout`] for calls that outlived their connections. Running calls go on.
    ///
    /// [`Listener::serve_mcp`](super::Listener::serve_mcp) does this itself. Under another server,
    /// await it in the shutdown signal, or open subscriptions hold the shutdown up.
    pub async fn drain(&self) {
        self.responder.lifecycle.drain(self.limits().drain_timeout).await;
    }

    /// A clone that answers 404 at any path but `/mcp` and its metadata's.
    pub(super) fn only_at_mcp(&self) -> Self {
        Self { is_only_at_mcp: true, ..self.clone() }
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.responder.frontend.limits
    }

    #[cfg(feature = "auth")]
    pub(crate) fn serve_metadata(mut self, resource: Arc<ProtectedResource>) -> Self {
        Arc::make_mut(&mut self.responder).resource = Some(resource);
        self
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
        let path = request.uri().path();
        #[cfg(feature = "auth")]
        if let Some(resource) = &self.responder.resource
            && path.starts_with(ProtectedResource::WELL_KNOWN)
        {
            return Box::pin(ready(Ok(resource.metadata(request.method()))));
        }
        if self.is_only_at_mcp && !matches!(path, "/mcp" | "/mcp/") {
            return Box::pin(ready(Ok(Body::text(StatusCode::NOT_FOUND, "MCP is served at /mcp"))));
        }
        let responder = self.responder.clone();
        let (head, body) = request.into_parts();
        let Some(parties) = &responder.frontend.trace else {
            return Box::pin(async move { Ok(responder.respond(&head, body).await) });
        };
        let recorder = responder.recorder.get_or_init(|| parties.open("http", head.uri.path()));
        let mut body = RecordedBody::new(recorder, &head, body);
        Box::pin(async move {
            let response = responder.respond(&head, &mut body).await;
            Ok(body.record_response(response).await)
        })
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("origins", &self.responder.origins).finish_non_exhaustive()
    }
}
