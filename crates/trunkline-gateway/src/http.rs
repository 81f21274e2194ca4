//! The gateway on HTTP: the catalog at `/mcp`, each server at `/mcp/NAME`, and the health checks.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::{pending, ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join_all};
use http::{Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Body, Listener, Service, Tls};
use trunkline::{Error, Outcome, Result};
use url::Url;

use crate::config::Config;
use crate::fleet::{self, Forwarder};
use crate::identity::{Behind, Door, Identity, base_url};
use crate::{Gateway, MetricsPage};

pub(crate) const NOTHING_HERE: &str = "Nothing is here. Every server is at /mcp, and each alone at \
                                       /mcp/NAME, under its name in the configuration.";

const PARKED_PATIENCE: Duration = Duration::from_secs(10);

/// A gateway that has its port. Clients that connect now wait until [`Bound::serve`].
#[must_use]
pub struct Bound {
    listener: Listener,
    routes: Arc<Routes>,
    metrics: Option<MetricsPage>,
}

impl Gateway {
    /// Takes the address in the configuration's `listen`, and starts to serve the metrics.
    ///
    /// It fails if other machines could reach that address with no sign-in, unless `anonymous` says
    /// that they may.
    pub async fn bind(&self) -> Result<Bound> {
        let config = self.config();
        check_exposure(config)?;
        let tls =
            config.tls.as_ref().map(|tls| Tls::from_files(&tls.cert, &tls.key)).transpose()?;
        let listener = Listener::bind(config.listen).await?;
        let listener = listener.header_timeout(config.limits.header_timeout);
        let listener = tls.into_iter().fold(listener, Listener::tls);
        let metrics = self.serve_metrics().await?;

        let mut fleet = None;
        if fleet::is_expected(config) {
            let scheme = if config.tls.is_some() { "https" } else { "http" };
            let (name, url) =
                (self.parked().instance(), format!("{scheme}://{}", listener.address()));
            fleet = Some(fleet::join(name, url, config, self.state()).await?);
        }
        let identity = Arc::new(Identity::at(listener.address(), config, self.state())?);
        let door = |behind| Door { gateway: self.clone(), identity: identity.clone(), behind };
        let servers = self.servers().into_iter().map(|server| {
            let door = door(Behind::Server(server.name.clone()));
            let service = self.service(Some(&server.name), fleet.as_ref())?.authenticator(door);
            Ok((server.name, service))
        });
        let catalog = self.service(None, fleet.as_ref())?;
        let routes = Routes {
            gateway: self.clone(),
            servers: servers.collect::<Result<_>>()?,
            no_server: catalog.clone().authenticator(door(Behind::Nothing)),
            catalog: catalog.authenticator(door(Behind::Catalog)),
            identity,
            fleet,
            is_draining: AtomicBool::new(false),
        };
        Ok(Bound { listener, routes: Arc::new(routes), metrics })
    }

    fn service(&self, server: Option<&str>, fleet: Option<&Arc<Forwarder>>) -> Result<Service> {
        let config = self.config();
        let mut service = self.frontend(server)?.into_http().lenient(config.lenient);
        let urls = config.public_url.as_deref().into_iter().chain(fleet.map(|it| it.roster.url()));
        for url in urls.flat_map(Url::parse) {
            service = url.host_str().into_iter().fold(service, Service::allow_host);
        }
        service = fleet.into_iter().fold(service, |service, fleet| service.fleet(fleet.clone()));
        Ok(config.allowed_origins.iter().fold(service, |it, origin| it.allow_origin(origin)))
    }
}

impl Bound {
    /// Where the gateway listens.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Where `/metrics` is, if the configuration has `[metrics]`.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics.as_ref().map(MetricsPage::address)
    }

    /// How clients reach the gateway: `public_url`, or else its address. `/mcp` comes after it.
    pub fn base_url(&self) -> String {
        base_url(self.routes.gateway.config(), self.address())
    }

    /// Serves until `shutdown` completes. Then `/readyz` fails, subscriptions end, and running calls
    /// get ten seconds to finish. The servers go on until [`Gateway::shutdown`].
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let routes = self.routes.clone();
        let shutdown = async move {
            let prepare = routes.identity.prepare().then(|()| pending());
            tokio::select! {
                () = shutdown => {}
                () = prepare => {}
            }
            routes.is_draining.store(true, Ordering::Relaxed);
            let services = routes.servers.values().chain([&routes.catalog]);
            let resumed = routes.fleet.as_ref().map(|_| routes.gateway.parked().all_resumed());
            let resumed = timeout(PARKED_PATIENCE, OptionFuture::from(resumed));
            let _abandoned = tokio::join!(join_all(services.map(Service::drain)), resumed);
        };
        let fleet = self.routes.fleet.clone();
        let serving = self.listener.serve(Router(self.routes), shutdown);
        let Some(fleet) = fleet else { return serving.await };
        let served = tokio::select! {
            served = serving => served,
            never = fleet.roster.keep_beating() => match never {},
        };
        fleet.roster.leave().await;
        served
    }
}

impl std::fmt::Debug for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bound").field("address", &self.address()).finish_non_exhaustive()
    }
}

struct Routes {
    gateway: Gateway,
    catalog: Service,
    servers: HashMap<String, Service>,
    no_server: Service,
    identity: Arc<Identity>,
    fleet: Option<Arc<Forwarder>>,
    is_draining: AtomicBool,
}

impl Routes {
    fn service(&self, path: &str) -> Option<&Service> {
        match path.strip_prefix("/mcp")? {
            "" => Some(&self.catalog),
            rest => {
                let name = percent_decode_str(rest.strip_prefix('/')?).decode_utf8().ok();
                Some(name.and_then(|name| self.servers.get(&*name)).unwrap_or(&self.no_server))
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
            _ => (StatusCode::NOT_FOUND, NOTHING_HERE),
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
        self.0.gateway.telemetry().http(request, |request| self.route(request))
    }
}

impl Router {
    fn route<B>(
        &self,
        request: Request<B>,
    ) -> BoxFuture<'static, Result<Response<Body>, Infallible>>
    where
        B: http_body::Body<Data: Send> + Send + 'static,
    {
        let path = path_of(request.uri());
        if let Some(service) = self.0.service(path) {
            return tower_service::Service::call(&mut service.clone(), request);
        }
        let response = match self.0.identity.described_at(path) {
            Some(resource) => resource.metadata(request.method()),
            None => {
                let (status, text) = self.0.page(path);
                Body::text(status, text)
            }
        };
        Box::pin(ready(Ok(response)))
    }
}

/// A request's path, without the slash that may end it.
pub(crate) fn path_of(uri: &Uri) -> &str {
    uri.path().strip_suffix('/').unwrap_or(uri.path())
}

fn check_exposure(config: &Config) -> Result<()> {
    let Config { listen, auth, public_url, .. } = config;
    let refused = |why: &str, help: &str| {
        let message = format!("refusing to listen on {listen}: {why}");
        Err(Error::new(Outcome::Denied, message).with_detail("help", help))
    };
    if listen.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    if !auth.is_required() && !config.anonymous {
        let help = format!(
            "listen on 127.0.0.1:{}, or under [auth] in trunkline.toml set `tokens = true`, or \
             `anonymous = true` to let anyone in",
            listen.port()
        );
        return refused("anyone who can reach it could call every tool, with no sign-in", &help);
    }
    if let Some(oidc) = auth.oidc.as_ref().filter(|_| public_url.is_none())
        && listen.ip().is_unspecified()
    {
        let help = "set public_url to the URL that clients use";
        if oidc.audience.is_none() {
            return refused("nothing says which audience its tokens have", help);
        }
        tracing::warn!("clients on other machines can't find where to sign in: {help}");
    }
    let is_proxied = public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
    if auth.is_required() && config.tls.is_none() && !is_proxied {
        tracing::warn!(
            "tokens will cross the network unencrypted: add [tls], or a proxy with https"
        );
    }
    Ok(())
}
