//! Routes a request by its path: to an MCP service, the console, OAuth metadata or a health check.

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error;
use std::future::ready;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use trunkline::Result;
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Body, Service};
use url::Url;

use super::authenticate::{EndpointAuthenticator, Target};
use super::readiness::Readiness;
use crate::fleet::Fleet;
use crate::gateway::Gateway;
use crate::identity::Identity;
use crate::telemetry::Responding;

pub(super) const NOT_FOUND_TEXT: &str = "Nothing is here. Every server is at /mcp, and each alone at \
                                       /mcp/NAME, under its name in the configuration.";

/// Where the console is, below the gateway's base URL.
pub const CONSOLE_PATH: &str = "/console";

/// A web console, which answers at [`CONSOLE_PATH`] and below once it is given to
/// [`Bound::mount`](super::Bound::mount). The gateway doesn't authenticate its requests.
pub trait Pages: Send + Sync + 'static {
    /// Answers one request.
    fn respond(
        &self,
        request: Request<UnsyncBoxBody<Bytes, io::Error>>,
    ) -> BoxFuture<'static, Response<Body>>;

    /// Ends responses that stay open, such as event streams, because the gateway is stopping.
    fn drain(&self);
}

/// Makes the MCP service for each path.
pub(super) struct ServiceFactory {
    pub(super) gateway: Gateway,
    pub(super) identity: Arc<Identity>,
    pub(super) fleet: Option<Arc<Fleet>>,
}

pub(super) struct Routes {
    pub(super) factory: ServiceFactory,
    catalog: Service,
    /// A server that a reload adds gets its service with its first request.
    servers: RwLock<HashMap<String, Service>>,
    unknown_server: Service,
    pub(super) console: OnceLock<Box<dyn Pages>>,
    /// Stays true once set: a reload that starts a server must not take the whole fleet out of
    /// service.
    has_settled: AtomicBool,
    is_draining: AtomicBool,
    readiness: Readiness,
}

impl ServiceFactory {
    fn service(&self, target: Target) -> Result<Service> {
        let (Self { gateway, identity, fleet }, config) = (self, self.gateway.config());
        let server = if let Target::Server(name) = &target { Some(&**name) } else { None };
        let mut service = gateway.frontend(server)?.into_http().lenient(config.lenient);
        let advertised = fleet.iter().map(|it| &*it.own.url);
        for url in config.public_url.as_deref().into_iter().chain(advertised).flat_map(Url::parse) {
            service = url.host_str().into_iter().fold(service, Service::allow_host);
        }
        if let Some(fleet) = fleet {
            service = service.session_prefix(&fleet.own.name).interceptor(fleet.clone());
        }
        service = config.allowed_origins.iter().fold(service, |it, origin| it.allow_origin(origin));
        let (gateway, identity) = (gateway.clone(), identity.clone());
        Ok(service.authenticator(EndpointAuthenticator { gateway, identity, target }))
    }
}

impl Routes {
    pub(super) fn new(factory: ServiceFactory) -> Result<Self> {
        let entry =
            |name: &String| Ok((name.clone(), factory.service(Target::Server(name.clone()))?));
        let config = factory.gateway.config();
        let servers = config.servers.iter().map(|server| entry(&server.name));
        Ok(Self {
            servers: RwLock::new(servers.collect::<Result<_>>()?),
            catalog: factory.service(Target::Catalog)?,
            unknown_server: factory.service(Target::UnknownServer)?,
            factory,
            console: OnceLock::new(),
            has_settled: AtomicBool::new(false),
            is_draining: AtomicBool::new(false),
            readiness: Readiness::default(),
        })
    }

    pub(super) async fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.console.get().inspect(|console| console.drain());
        let servers: Vec<_> = self.servers.read().values().cloned().collect();
        join_all(servers.iter().chain([&self.catalog]).map(Service::drain)).await;
    }

    pub(super) fn respond<B>(&self, request: Request<B>) -> Responding
    where
        B: http_body::Body<Data = Bytes, Error: Error + Send + Sync> + Send + 'static,
    {
        let path = path_of(request.uri());
        if let Some(mut service) = self.service(path) {
            return tower_service::Service::call(&mut service, request);
        }
        if let Some(console) = self.console.get().filter(|_| is_for_console(path)) {
            let request = request.map(|body| body.map_err(io::Error::other).boxed_unsync());
            return Box::pin(console.respond(request).map(Ok));
        }
        let response = match self.factory.identity.metadata_at(path) {
            Some(resource) => resource.metadata(request.method()),
            None if path == "/readyz" => return self.readiness(),
            None if path == "/healthz" => Body::text(StatusCode::OK, "alive"),
            None => Body::text(StatusCode::NOT_FOUND, NOT_FOUND_TEXT),
        };
        Box::pin(ready(Ok(response)))
    }

    fn service(&self, path: &str) -> Option<Service> {
        match path.strip_prefix("/mcp")? {
            "" => Some(self.catalog.clone()),
            rest => {
                let name = percent_decode_str(rest.strip_prefix('/')?).decode_utf8().ok();
                let service = name.and_then(|it| self.server_service(&it));
                Some(service.unwrap_or_else(|| self.unknown_server.clone()))
            }
        }
    }

    fn server_service(&self, name: &str) -> Option<Service> {
        if let Some(service) = self.servers.read().get(name) {
            return Some(service.clone());
        }
        self.factory.gateway.has_server(name).then_some(())?;
        let service = self.factory.service(Target::Server(name.into())).ok()?;
        let service = self.servers.write().entry(name.into()).or_insert(service).clone();
        if self.is_draining.load(Ordering::Relaxed) {
            // One poll starts the drain, and a new service has no calls to wait for.
            service.drain().now_or_never();
        }
        Some(service)
    }

    /// This answers anyone under any `Host`, as a load balancer needs, so it names no server.
    fn readiness(&self) -> Responding {
        let answer = |obstacle: Option<String>| match obstacle {
            Some(reason) => Ok(Body::text(StatusCode::SERVICE_UNAVAILABLE, &reason)),
            None => Ok(Body::text(StatusCode::OK, "ready")),
        };
        let phase = if self.is_draining.load(Ordering::Relaxed) {
            "draining"
        } else if !self.has_settled() {
            "starting"
        } else {
            let ServiceFactory { gateway, identity, .. } = &self.factory;
            return Box::pin(self.readiness.check(gateway, identity).map(answer));
        };
        Box::pin(ready(answer(Some(phase.into()))))
    }

    fn has_settled(&self) -> bool {
        let is_settled = self.factory.gateway.is_settled();
        self.has_settled.fetch_or(is_settled, Ordering::Relaxed) || is_settled
    }
}

/// A function as a tower service.
#[derive(Clone)]
pub(super) struct ServiceFn<F>(pub(super) F);

impl<B, F: Fn(Request<B>) -> Responding> tower_service::Service<Request<B>> for ServiceFn<F> {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Responding;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.0(request)
    }
}

fn is_for_console(path: &str) -> bool {
    path.strip_prefix(CONSOLE_PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A request's path, without the slash that may end it.
pub(super) fn path_of(uri: &Uri) -> &str {
    uri.path().strip_suffix('/').unwrap_or(uri.path())
}
