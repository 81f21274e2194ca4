//! The gateway on HTTP: the catalog at `/mcp`, each server at `/mcp/NAME`, and the health checks.
//! A console can be mounted beside them.

mod authenticate;
mod descriptors;
mod metrics;
mod readiness;
mod routes;
#[cfg(test)]
mod tests;

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use trunkline::http::{Listener, Tls};
use trunkline::{Error, Outcome, Result};

pub use self::metrics::MetricsPage;
pub use self::routes::{CONSOLE_PATH, Pages};
use self::routes::{Routes, ServiceFactory, ServiceFn};
use crate::config::Config;
use crate::fleet;
use crate::gateway::Gateway;
use crate::identity::Identity;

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
        let config = &*self.config();
        check_exposure(config)?;
        let tls =
            config.tls.as_ref().map(|tls| Tls::from_files(&tls.cert, &tls.key)).transpose()?;
        let listener = Listener::bind(config.listen).await?;
        let descriptors = Listener::descriptor_limit();
        let reserved = descriptors::reserved(config, descriptors);
        let listener = listener.limits(config.limits).reserve_descriptors(reserved);
        let listener = tls.into_iter().fold(listener, Listener::tls);
        let metrics = self.serve_metrics().await?;

        let mut fleet = None;
        if config.fleet.is_some() || config.store.is_some() {
            let scheme = if config.tls.is_some() { "https" } else { "http" };
            let (name, url) =
                (self.parked().instance(), format!("{scheme}://{}", listener.address()));
            fleet = Some(fleet::join(name, url, descriptors, config, self.state()).await?);
        }
        let identity = Arc::new(Identity::for_address(listener.address(), config, self.state())?);
        let routes = Routes::new(ServiceFactory { gateway: self.clone(), identity, fleet })?;
        Ok(Bound { listener, routes: Arc::new(routes), metrics })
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
        self.identity().base_url().into()
    }

    /// Checks the tokens of its callers.
    pub fn identity(&self) -> &Arc<Identity> {
        &self.routes.factory.identity
    }

    /// Serves a console at `/console`, unless it has one.
    pub fn mount(&self, console: impl Pages) {
        self.routes.console.get_or_init(|| Box::new(console));
        self.routes.factory.gateway.link_console(self.base_url() + CONSOLE_PATH);
    }

    /// Serves until `shutdown` completes. Then `/readyz` fails, subscriptions end, and running calls
    /// get `drain_timeout` to finish. The servers go on until [`Gateway::shutdown`].
    pub async fn serve(self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        self.run_boxed(Box::pin(shutdown)).await
    }

    /// An `async fn` is compiled in the crate that awaits it. This box keeps the HTTP server's code
    /// in the gateway, which the `release` profile optimises, and out of the CLI, which it doesn't.
    fn run_boxed(self, shutdown: BoxFuture<'_, ()>) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(shutdown))
    }

    async fn run(self, shutdown: BoxFuture<'_, ()>) -> Result<()> {
        let ServiceFactory { gateway, identity, fleet } = &self.routes.factory;
        let shutdown = async {
            tokio::select! {
                () = shutdown => {}
                () = identity.prepare().then(|()| pending()) => {}
            }
        };
        let drain = async {
            let resumed = fleet.as_ref().map(|_| gateway.parked().all_resumed());
            tokio::join!(self.routes.drain(), OptionFuture::from(resumed));
        };
        let routes = self.routes.clone();
        let router = ServiceFn(move |request| {
            routes.factory.gateway.telemetry().observe_http(request, |it| routes.respond(it))
        });
        let serving = self.listener.serve_and_drain(router, shutdown, drain);
        let Some(fleet) = fleet else { return serving.await };
        let served = tokio::select! {
            served = serving => served,
            never = fleet.run_heartbeat() => match never {},
        };
        fleet.leave().await;
        served
    }
}

impl std::fmt::Debug for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bound").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// Refuses, or warns about, listening beyond loopback with unsafe settings.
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
