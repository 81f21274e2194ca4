//! `/metrics`, on a port of its own.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::net::SocketAddr;
use std::task::{Context, Poll};

use http::{Request, Response, StatusCode};
use tokio::task::JoinSet;
use trunkline::Result;
use trunkline::http::{Body, Listener, refuse_web_page};

use super::Responding;
use crate::Gateway;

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
        let (address, mut serving) = (listener.address(), JoinSet::new());
        serving.spawn(listener.threads(1).serve(Page(self.clone()), pending()));
        Ok(Some(MetricsPage { address, _serving: serving }))
    }
}

#[derive(Clone)]
struct Page(Gateway);

impl<B> tower_service::Service<Request<B>> for Page {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Responding;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, _) = request.into_parts();
        let metrics = self.0.telemetry().metrics.as_ref().filter(|_| head.uri.path() == "/metrics");
        let response = refuse_web_page(&head).unwrap_or_else(|| {
            match metrics.and_then(|metrics| metrics.text().ok()) {
                Some(text) => Body::text(StatusCode::OK, &text),
                None => Body::text(StatusCode::NOT_FOUND, "The metrics are at /metrics."),
            }
        });
        Box::pin(ready(Ok(response)))
    }
}
