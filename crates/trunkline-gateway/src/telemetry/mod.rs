//! How the gateway is doing, for a monitoring system. What isn't switched on costs nothing.

mod metrics;
mod page;

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use trunkline::Result;
use trunkline::endpoint::BoxFuture;
use trunkline::http::Body;

use self::metrics::Metrics;
pub use self::page::MetricsPage;
use crate::config::Config;

type Responding = BoxFuture<'static, Result<Response<Body>, Infallible>>;

/// One for each gateway. It outlasts any one configuration.
pub(crate) struct Telemetry {
    metrics: Option<Arc<Metrics>>,
}

impl Telemetry {
    pub(crate) fn start(config: &Config) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { metrics: config.metrics.map(|_| Arc::default()) }))
    }

    /// Watches `respond` answer an HTTP request.
    pub(crate) fn http<B>(
        &self,
        request: Request<B>,
        respond: impl FnOnce(Request<B>) -> Responding,
    ) -> Responding {
        let responding = respond(request);
        let Some(metrics) = self.metrics.clone() else { return responding };
        Box::pin(async move {
            responding.await.inspect(|response| metrics.count_response(response.status()))
        })
    }

    /// Sends what is still to be exported.
    pub(crate) async fn flush(&self) {}
}
