//! The counters, and their text for Prometheus.

use std::fmt;

use http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

#[derive(Default)]
pub(super) struct Metrics {
    responses: Family<[(&'static str, u16); 1], Counter>,
}

impl Metrics {
    pub(super) fn count_response(&self, status: StatusCode) {
        self.responses.get_or_create(&[("status", status.as_u16())]).inc();
    }

    pub(super) fn text(&self) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::with_prefix("trunkline"), String::new());
        registry.register("http_requests", "HTTP requests answered", self.responses.clone());
        encode(&mut text, &registry).map(|()| text)
    }
}
