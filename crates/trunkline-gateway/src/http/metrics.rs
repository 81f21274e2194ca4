//! `/metrics`, on a port of its own.

use std::future::pending;
use std::net::SocketAddr;

use futures_util::FutureExt;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use prometheus_client::encoding::prometheus_text;
use tokio::task::{JoinSet, spawn_blocking};
use trunkline::http::{Body, Listener, refuse_web_page};
use trunkline::{Limits, Result};

use super::routes::{ServiceFn, path_of};
use crate::gateway::Gateway;
use crate::telemetry::prometheus;

/// Enough for a few scrapers. Nobody signs in here, so it must take few descriptors.
pub(super) const MAX_CONNECTIONS: usize = 8;

/// A gateway's metrics, which are served until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct MetricsPage {
    address: SocketAddr,
    _serving: JoinSet<Result<()>>,
}

impl MetricsPage {
    /// Where `/metrics` is.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Gateway {
    /// Serves `/metrics`, if the configuration has `[metrics]`. [`Gateway::bind`] does this itself.
    pub async fn serve_metrics(&self) -> Result<Option<MetricsPage>> {
        let Some(address) = self.config().metrics else { return Ok(None) };
        let listener = Listener::bind(address).await.map_err(|error| {
            let message = format!("[metrics]: {}", error.message());
            error.with_message(message)
        })?;
        let (address, gateway, mut serving) = (listener.address(), self.clone(), JoinSet::new());
        let service = ServiceFn(move |request: Request<_>| {
            respond(request.into_parts().0, gateway.clone()).map(Ok).boxed()
        });
        let mut limits = Limits::default();
        limits.connections = MAX_CONNECTIONS;
        serving.spawn(listener.limits(limits).threads(1).serve(service, pending()));
        Ok(Some(MetricsPage { address, _serving: serving }))
    }
}

async fn respond(head: Parts, gateway: Gateway) -> Response<Body> {
    if is_from_a_browser(&head.headers)
        && let Some(refusal) = refuse_web_page(&head)
    {
        return refusal;
    }
    let is_wanted = head.method == Method::GET && path_of(&head.uri) == "/metrics";
    let Some(metrics) = gateway.telemetry().metrics.clone().filter(|_| is_wanted) else {
        return Body::text(StatusCode::NOT_FOUND, "Only GET /metrics is here.");
    };
    // This thread also serves calls, and thousands of series take a while.
    let servers = gateway.upstreams().to_vec();
    let Ok(Ok(text)) = spawn_blocking(|| prometheus::encode(metrics, servers)).await else {
        return Body::text(StatusCode::INTERNAL_SERVER_ERROR, "The metrics can't be written.");
    };
    let mut response = Body::text(StatusCode::OK, text.trim_end());
    let format = HeaderValue::from_static(prometheus_text::CONTENT_TYPE);
    response.headers_mut().insert(CONTENT_TYPE, format);
    response
}

/// A scraper may use any host name, but a web page must not get in by DNS rebinding. Such a page
/// sends no `Origin`. It can change its `Accept-Language`, but can't leave that out.
fn is_from_a_browser(headers: &HeaderMap) -> bool {
    let agent = headers.get(USER_AGENT).map(HeaderValue::as_bytes).unwrap_or_default();
    agent.starts_with(b"Mozilla/")
        || ["origin", "sec-fetch-site", "accept-language"]
            .iter()
            .any(|it| headers.contains_key(*it))
}
