//! Exports spans to the OTLP collector that the standard environment variables name.

use std::env;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithExportConfig, WithHttpConfig,
};
use tokio::runtime::Handle;
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Address, Sender};
use trunkline::{Error, Outcome, Result};

/// `None` unless the environment asks for spans.
pub(super) fn exporter() -> Result<Option<SpanExporter>> {
    let is_disabled =
        variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let is_chosen = variable("OTEL_TRACES_EXPORTER")
        .is_none_or(|names| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    let Some(endpoint) = OtlpVariable::of("ENDPOINT").filter(|_| is_chosen && !is_disabled) else {
        return Ok(None);
    };
    if let Some(it) =
        OtlpVariable::of("PROTOCOL").filter(|it| !it.value.eq_ignore_ascii_case("http/protobuf"))
    {
        let help = "set it to http/protobuf, and use the collector's HTTP port, usually 4318";
        return Err(it.error(format!("the protocol {:?} is not supported", it.value), help));
    }
    if let Some(it) = OtlpVariable::of("CLIENT_CERTIFICATE") {
        let help = "unset it, and send a credential with OTEL_EXPORTER_OTLP_HEADERS";
        return Err(it.error("client certificates are not supported", help));
    }
    let timeout = OtlpVariable::of("TIMEOUT").map(|it| match it.value.parse() {
        Ok(milliseconds @ 1..) => Ok(Duration::from_millis(milliseconds)),
        _ => Err(it.error("it is not a time", "give a number of milliseconds, such as 10000")),
    });
    let collector = Collector {
        sender: Sender::new(address(&endpoint)?)?,
        timeout: timeout.transpose()?.unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT),
        runtime: Handle::current(),
        is_failing: AtomicBool::new(false),
    };
    // Only the sender gets the URL, since the exporter's errors would show a password in it.
    let exporter = SpanExporter::builder().with_http().with_endpoint("/");
    let exporter = exporter.with_http_client(collector).build();
    exporter.map(Some).map_err(|error| Error::new(Outcome::Transport, error.to_string()))
}

fn address(endpoint: &OtlpVariable) -> Result<Address> {
    let url = match endpoint.name.contains("TRACES") {
        true => endpoint.value.clone(),
        false => format!("{}/v1/traces", endpoint.value.trim_end_matches('/')),
    };
    let help = "give the collector's, such as http://127.0.0.1:4318";
    let address = Address::new(&url).map_err(|_| endpoint.error("it is not an HTTP URL", help))?;
    let Some(file) = OtlpVariable::of("CERTIFICATE") else { return Ok(address) };
    let help = "name a PEM file with the issuer of the collector's certificate";
    let pem = std::fs::read(&file.value).map_err(|error| file.error(error, help))?;
    address.trust(&pem).map_err(|error| file.error(error.message(), help))
}

/// A variable of the exporter. The one for traces alone comes before the one for all signals.
struct OtlpVariable {
    name: String,
    value: String,
}

impl OtlpVariable {
    fn of(suffix: &str) -> Option<Self> {
        let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"));
        names.into_iter().find_map(|name| Some(Self { value: variable(&name)?, name }))
    }

    fn error(&self, cause: impl Display, help: &str) -> Error {
        let message = format!("can't use {}: {cause}", self.name);
        Error::new(Outcome::Transport, message).with_detail("help", help)
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|it| !it.is_empty())
}

#[derive(Debug)]
struct Collector {
    sender: Sender,
    timeout: Duration,
    /// The exporter's thread has no runtime of its own.
    runtime: Handle,
    is_failing: AtomicBool,
}

impl HttpClient for Collector {
    fn send_bytes<'a: 'f, 'f>(
        &'a self,
        request: Request<Bytes>,
    ) -> BoxFuture<'f, Result<Response<Bytes>, HttpError>> {
        let (sender, timeout, (head, body)) =
            (self.sender.clone(), self.timeout, request.into_parts());
        let exchange = async move {
            let (head, mut body) = sender.send(head.method, head.headers, body).await?.into_parts();
            // Read to its end, so that the connection can be used again.
            while let Some(Ok(_)) = body.next().await {}
            Ok(Response::from_parts(head, Bytes::new()))
        };
        let answer = self.runtime.spawn(async move {
            let timed_out =
                || Error::new(Outcome::OutcomeUnknown, format!("no answer in {timeout:?}"));
            tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err(timed_out()))
        });
        Box::pin(async move {
            let answer = answer.await?;
            let failure = match &answer {
                Ok(response) if response.status().is_success() => None,
                Ok(response) => Some(format!("it answered {}", response.status())),
                Err(error) => Some(error.message().to_owned()),
            };
            // Only a change is logged, since a batch goes every few seconds.
            match (self.is_failing.swap(failure.is_some(), Ordering::Relaxed), failure) {
                (false, Some(cause)) => tracing::warn!("the collector isn't taking spans: {cause}"),
                (true, None) => tracing::info!("the collector is taking spans again"),
                _ => {}
            }
            Ok(answer?)
        })
    }
}
