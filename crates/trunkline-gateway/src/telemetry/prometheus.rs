//! Encodes the metrics in Prometheus's text format.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::metrics::Metrics;
use super::{VERSION, process};
use crate::upstream::Upstream;

/// `metrics` and the load of `servers`, as the body of `/metrics`.
pub(crate) fn encode(
    metrics: Arc<Metrics>,
    servers: Vec<Arc<Upstream>>,
) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    process::register(registry.sub_registry_with_prefix("process"), metrics.started);
    let ours = registry.sub_registry_with_prefix("trunkline");
    ours.register("build", "The version that is running", Info::new([("version", VERSION)]));
    let subscriptions = ConstGauge::new(metrics.subscriptions.load(Ordering::Relaxed));
    ours.register("subscriptions", "Streams of changes that clients hold open", subscriptions);
    ours.register_collector(Box::new(LabelledMetrics { metrics, servers }));
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

/// The metrics that have labels.
struct LabelledMetrics {
    servers: Vec<Arc<Upstream>>,
    metrics: Arc<Metrics>,
}

impl Collector for LabelledMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.calls(&mut encoder)?;
        self.servers(&mut encoder)?;
        let help = "HTTP requests to the MCP endpoints that were answered.";
        let mut family =
            encoder.encode_descriptor("http_requests", help, None, MetricType::Counter)?;
        self.metrics.responses().try_for_each(|(status, count)| {
            ConstCounter::new(count).encode(family.encode_family(&[("status", status)])?)
        })
    }
}

impl LabelledMetrics {
    fn calls(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let servers = self.metrics.calls();
        let all = servers.iter().flat_map(|(server, methods)| {
            methods
                .iter()
                .map(move |(method, calls)| ([("server", &**server), ("method", *method)], calls))
        });

        let help = "Requests that have ended.";
        let mut family = encoder.encode_descriptor("calls", help, None, MetricType::Counter)?;
        for ([server, method], calls) in all.clone() {
            for (name, outcomes) in &calls.by_name {
                for (outcome, count) in outcomes {
                    let labels = [server, method, ("tool", name), ("outcome", outcome.as_str())];
                    ConstCounter::new(*count).encode(family.encode_family(&labels)?)?;
                }
            }
        }

        let (name, help) = ("call_duration_seconds", "From a request's arrival to its end.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for (labels, calls) in all {
            calls.durations.encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }

    fn servers(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        const GAUGES: [(&str, &str); 4] = [
            ("calls_in_flight", "Calls that the server has yet to answer."),
            ("server_up", "1 if the server can be called."),
            ("server_instances_up", "Instances of the server that can be called."),
            ("server_instances", "Instances of the server in the configuration."),
        ];
        let loads: Vec<_> =
            self.servers.iter().map(|server| (server.name(), server.instances.load())).collect();
        for (index, (name, help)) in GAUGES.into_iter().enumerate() {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (server, load) in &loads {
                let values =
                    [load.calls, load.instances_up.min(1), load.instances_up, load.instances];
                family.encode_family(&[("server", *server)])?.encode_gauge(&values[index])?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for LabelledMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LabelledMetrics").finish_non_exhaustive()
    }
}
