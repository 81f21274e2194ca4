//! The gateway on HTTP: the catalog at `/mcp`, each server at `/mcp/NAME`, and the health checks.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures_util::future::join_all;
use http::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Body, Listener, Service};
use trunkline::{Error, Outcome, Result};
use url::Url;

use crate::Gateway;

/// A gateway that has its port. Clients that connect now wait until [`Bound::serve`].
#[derive(Debug)]
#[must_use]
pub struct Bound {
    listener: Listener,
    routes: Arc<Routes>,
}

impl Gateway {
    /// Takes the address in the configuration's `listen`.
    ///
    /// It fails if other machines could reach that address, unless `anonymous` says that they may.
    pub async fn bind(&self) -> Result<Bound> {
        let config = self.config();
        if !config.listen.ip().to_canonical().is_loopback() && !config.anonymous {
            return Err(exposed(config.listen));
        }
        let servers = self.servers().into_iter().map(|server| {
            let service = self.service(Some(&server.name))?;
            Ok((server.name, service))
        });
        let routes = Routes {
            gateway: self.clone(),
            catalog: self.service(None)?,
            servers: servers.collect::<Result<_>>()?,
            is_draining: AtomicBool::new(false),
        };
        let listener = Listener::bind(config.listen).await?;
        let listener = listener.header_timeout(config.limits.header_timeout);
        Ok(Bound { listener, routes: Arc::new(routes) })
    }

    fn service(&self, server: Option<&str>) -> Result<Service> {
        let config = self.config();
        let mut service = self.frontend(server)?.into_http().lenient(config.lenient);
        let public_url = config.public_url.as_deref().and_then(|url| Url::parse(url).ok());
        if let Some(host) = public_url.as_ref().and_then(Url::host_str) {
            service = service.allow_host(host);
        }
        Ok(config.allowed_origins.iter().fold(service, |it, origin| it.allow_origin(origin)))
    }
}

impl Bound {
    /// Where the gateway listens.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Serves until `shutdown` completes. Then `/readyz` fails, subscriptions end, and running calls
    /// get ten seconds to finish. The servers go on until [`Gateway::shutdown`].
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let routes = self.routes.clone();
        let shutdown = async move {
            shutdown.await;
            routes.is_draining.store(true, Ordering::Relaxed);
            join_all(routes.servers.values().chain([&routes.catalog]).map(Service::drain)).await;
        };
        self.listener.serve(Router(self.routes), shutdown).await
    }
}

#[derive(Debug)]
struct Routes {
    gateway: Gateway,
    catalog: Service,
    servers: HashMap<String, Service>,
    is_draining: AtomicBool,
}

impl Routes {
    fn service(&self, path: &str) -> Option<&Service> {
        match path.strip_prefix("/mcp")? {
            "" => Some(&self.catalog),
            rest => {
                let name = percent_decode_str(rest.strip_prefix('/')?).decode_utf8().ok()?;
                self.servers.get(&*name)
            }
        }
    }

    /// These answer anyone under any `Host`, as a load balancer needs, so they name no server.
    fn page(&self, path: &str) -> (StatusCode, &'static str) {
        match path {
            "/healthz" => (StatusCode::OK, "alive"),
            "/readyz" if self.is_draining.load(Ordering::Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "draining")
            }
            "/readyz" if !self.gateway.is_settled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "starting")
            }
            "/readyz" => (StatusCode::OK, "ready"),
            _ => (
                StatusCode::NOT_FOUND,
                "Nothing is here. Every server is at /mcp, and each alone at /mcp/NAME, under its \
                 name in the configuration.",
            ),
        }
    }
}

#[derive(Clone)]
struct Router(Arc<Routes>);

impl<B> tower_service::Service<Request<B>> for Router
where
    B: http_body::Body<Data: Send> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let path = request.uri().path();
        let path = path.strip_suffix('/').unwrap_or(path);
        match self.0.service(path) {
            Some(service) => service.clone().call(request),
            None => {
                let (status, text) = self.0.page(path);
                Box::pin(ready(Ok(Body::text(status, text))))
            }
        }
    }
}

fn exposed(address: SocketAddr) -> Error {
    let message = format!(
        "refusing to listen on {address}: anyone who can reach it could call every tool, with no \
         sign-in"
    );
    let help = format!(
        "listen on 127.0.0.1:{}, or set `anonymous = true` under [auth] in trunkline.toml",
        address.port()
    );
    Error::new(Outcome::Denied, message).with_detail("help", help)
}
