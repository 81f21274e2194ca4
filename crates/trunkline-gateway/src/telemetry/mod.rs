//! Prometheus metrics and OpenTelemetry spans. Each costs nothing while it is switched off.
//!
//! No text that a caller chose becomes a label or reaches a span. `docs/monitoring.md` has the
//! names.

mod collector;
mod context;
mod metrics;
mod observation;
mod process;
pub(crate) mod prometheus;
mod spans;

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use trunkline::Result;
use trunkline::endpoint::BoxFuture;
use trunkline::http::Body;
use trunkline_config::Config;

use self::metrics::Metrics;
pub(crate) use self::observation::Observation;
use self::spans::Spans;
use crate::counted::Counted;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) type Responding = BoxFuture<'static, Result<Response<Body>, Infallible>>;

/// A gateway's metrics and span exporter. They survive a reload of the configuration.
pub(crate) struct Telemetry {
    pub(crate) metrics: Option<Arc<Metrics>>,
    spans: Option<Arc<Spans>>,
}

impl Telemetry {
    /// Metrics are enabled by the configuration, and spans by the `OTEL_*` variables.
    pub(crate) fn start(config: &Config) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            metrics: config.metrics.map(|_| Arc::new(Metrics::new())),
            spans: collector::exporter()?.map(|exporter| Arc::new(Spans::new(exporter))),
        }))
    }

    /// Runs `respond` under the request's trace context, and counts the response's status.
    pub(crate) fn observe_http<B>(
        &self,
        request: Request<B>,
        respond: impl FnOnce(Request<B>) -> Responding,
    ) -> Responding {
        // A health check's 503 would look like a shed call.
        let metrics = self.metrics.clone().filter(|_| request.uri().path().starts_with("/mcp"));
        let parent = self.spans.as_ref().and_then(|_| context::in_headers(request.headers()));
        let mut responding = respond(request);
        if let Some(parent) = parent {
            responding = Box::pin(context::HTTP_PARENT.scope(parent, responding));
        }
        let Some(metrics) = metrics else { return responding };
        Box::pin(async move {
            responding.await.inspect(|response| metrics.count_response(response.status()))
        })
    }

    /// Counts a subscription as open until the result is dropped.
    pub(crate) fn count_subscription(&self) -> Option<Counted<'_>> {
        self.metrics.as_deref().map(|metrics| Counted::new(&metrics.subscriptions))
    }

    /// Sends the queued spans, and stops exporting.
    pub(crate) async fn flush(&self) {
        if let Some(spans) = self.spans.clone() {
            let _lost = tokio::task::spawn_blocking(move || spans.close()).await;
        }
    }
}
