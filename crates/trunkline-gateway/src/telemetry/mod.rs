//! How the gateway is doing, for a monitoring system. What isn't switched on costs nothing.
//!
//! No text that a caller chose becomes a label or reaches a span. `docs/monitoring.md` has the names.

mod collector;
mod context;
mod metrics;
mod page;
mod process;
mod scrape;
mod spans;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use trunkline::Result;
use trunkline::endpoint::BoxFuture;
use trunkline::http::Body;

use self::metrics::Metrics;
pub use self::page::MetricsPage;
use self::spans::Spans;
pub(crate) use self::watch::Watch;
use crate::config::Config;
use crate::counted::Counted;

const VERSION: &str = env!("CARGO_PKG_VERSION");

type Responding = BoxFuture<'static, Result<Response<Body>, Infallible>>;

/// One for each gateway. It outlasts any one configuration.
pub(crate) struct Telemetry {
    metrics: Option<Arc<Metrics>>,
    spans: Option<Arc<Spans>>,
}

impl Telemetry {
    /// The configuration switches metrics on, and the environment spans.
    pub(crate) fn start(config: &Config) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            metrics: config.metrics.map(|_| Arc::new(Metrics::new())),
            spans: collector::exporter()?.map(|exporter| Arc::new(Spans::new(exporter))),
        }))
    }

    /// Watches `respond` answer an HTTP request.
    pub(crate) fn http<B>(
        &self,
        request: Request<B>,
        respond: impl FnOnce(Request<B>) -> Responding,
    ) -> Responding {
        // A health check's 503 would look like a shed call.
        let metrics = self.metrics.clone().filter(|_| request.uri().path().starts_with("/mcp"));
        let parent = self.spans.as_ref().and_then(|_| context::in_headers(request.headers()));
        let mut responding = respond(request);
        if let Some(parent) = parent {
            responding = Box::pin(context::OF_HTTP_REQUEST.scope(parent, responding));
        }
        let Some(metrics) = metrics else { return responding };
        Box::pin(async move {
            responding.await.inspect(|response| metrics.count_response(response.status()))
        })
    }

    /// Counts a subscription as open until the result is dropped.
    pub(crate) fn subscription(&self) -> Option<Counted<'_>> {
        self.metrics.as_deref().map(Metrics::open_subscription)
    }

    /// Sends the spans that are waiting, and no more after them.
    pub(crate) async fn flush(&self) {
        if let Some(spans) = self.spans.clone() {
            let _lost = tokio::task::spawn_blocking(move || spans.close()).await;
        }
    }
}
