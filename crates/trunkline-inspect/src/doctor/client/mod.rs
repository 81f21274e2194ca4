//! A strict JSON-RPC client for stdio and HTTP. Anything but a valid response becomes a `Check`.

mod body;
mod http;
mod http_failure;
mod message;
mod observations;
mod stdio;

use std::time::Duration;

use ::http::HeaderMap;
use humantime::format_duration;
use serde_json::{Value, json};
use tokio::time::timeout;
use trunkline::Program;
use trunkline::http::Sender;
use trunkline::wire::VERSION;

use self::http::Http;
pub(super) use self::http::header_value;
pub(super) use self::http_failure::connection_failure;
pub(super) use self::message::Answer;
use self::stdio::Stdio;
use super::report::{Check, Findings, Layer};

/// For a request that a working server might ignore.
const SHORT_TIMEOUT: Duration = Duration::from_secs(3);
/// Not 0 or 1, which a server that doesn't echo ids might get right by luck.
const FIRST_ID: u64 = 101;

#[derive(Clone)]
pub(super) enum Route {
    Stdio(Program),
    Http(Sender),
}

/// A client of one process, or of one HTTP session.
pub(super) struct Client {
    route: Route,
    transport: Transport,
    next_id: u64,
    is_framed: bool,
    pub(super) timeout: Duration,
    /// The revision that requests claim. There is none before `initialize` is answered.
    pub(super) version: Option<String>,
}

enum Transport {
    Stdio(Box<Stdio>),
    Http(Box<Http>),
}

impl Client {
    pub(super) fn open(route: &Route, timeout: Duration) -> Result<Self, Check> {
        let transport = match route {
            Route::Stdio(program) => Transport::Stdio(Stdio::start(program)?.into()),
            Route::Http(sender) => Transport::Http(Http::new(sender.clone()).into()),
        };
        let route = route.clone();
        Ok(Self { route, transport, next_id: FIRST_ID, is_framed: false, timeout, version: None })
    }

    pub(super) async fn reopen(&mut self) -> Result<(), Check> {
        if let Transport::Stdio(stdio) = &mut self.transport {
            stdio.stop(&mut Findings::default()).await;
        }
        *self = Self::open(&self.route, self.timeout)?;
        Ok(())
    }

    pub(super) fn is_http(&self) -> bool {
        matches!(self.transport, Transport::Http(_))
    }

    pub(super) fn last_status(&self) -> Option<u16> {
        if let Transport::Http(http) = &self.transport { http.seen.last_status } else { None }
    }

    pub(super) async fn request(&mut self, method: &str, params: Value) -> Result<Answer, Check> {
        self.request_with(method, params, HeaderMap::new(), self.timeout).await
    }

    pub(super) async fn request_briefly(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<Answer, Check> {
        self.request_with(method, params, HeaderMap::new(), SHORT_TIMEOUT.min(self.timeout)).await
    }

    pub(super) async fn request_with(
        &mut self,
        method: &str,
        params: Value,
        headers: HeaderMap,
        wait: Duration,
    ) -> Result<Answer, Check> {
        let (id, request) = self.build_request(method, params);
        let exchange = async {
            match &mut self.transport {
                Transport::Stdio(stdio) => {
                    stdio.send(&request).await;
                    stdio.answer(&[id]).await.map(|(_, answer)| answer)
                }
                Transport::Http(http) => {
                    http.exchange(id, &request, self.version.as_deref(), headers).await
                }
            }
        };
        let answer = timeout(wait, exchange).await;
        let answer = answer.unwrap_or_else(|_| Err(self.timed_out(method, wait)));
        self.is_framed |= answer.is_ok();
        answer
    }

    /// Sends a request on stdio without waiting for its answer.
    pub(super) async fn send(&mut self, method: &str, params: Value) -> u64 {
        let (id, request) = self.build_request(method, params);
        if let Transport::Stdio(stdio) = &mut self.transport {
            let _shows_as_silence = timeout(self.timeout, stdio.send(&request)).await;
        }
        id
    }

    /// The first response to any of these requests, which `send` sent.
    pub(super) async fn answer_within(
        &mut self,
        ids: &[u64],
        wait: Duration,
    ) -> Option<Result<(u64, Answer), Check>> {
        let Transport::Stdio(stdio) = &mut self.transport else { return None };
        let answer = timeout(wait, stdio.answer(ids)).await.ok()?;
        self.is_framed |= answer.is_ok();
        Some(answer)
    }

    pub(super) async fn notify(&mut self, method: &str) -> Result<(), Check> {
        let message = json!({ "jsonrpc": "2.0", "method": method });
        let sending = async {
            match &mut self.transport {
                Transport::Stdio(stdio) => stdio.send(&message).await,
                Transport::Http(http) => http.notify(&message, self.version.as_deref()).await?,
            }
            Ok(())
        };
        let sent = timeout(self.timeout, sending).await;
        sent.unwrap_or_else(|_| Err(self.timed_out(method, self.timeout)))
    }

    /// After a refused POST: switches to the old SSE transport, or improves the failure's advice.
    pub(super) async fn find_endpoint(&mut self, refusal: Check) -> Result<(), Check> {
        let wait = SHORT_TIMEOUT.min(self.timeout);
        match &mut self.transport {
            Transport::Http(http) => http.find_endpoint(refusal, wait).await,
            Transport::Stdio(_) => Err(refusal),
        }
    }

    pub(super) fn timed_out(&self, method: &str, waited: Duration) -> Check {
        let summary = format!("No answer to {method} in {}", format_duration(waited));
        match &self.transport {
            Transport::Stdio(stdio) => stdio.timed_out(summary),
            Transport::Http(http) => http.seen.timed_out(summary),
        }
    }

    /// Adds the checks of the transport and of framing.
    pub(super) fn report(&self, findings: &mut Findings) {
        match &self.transport {
            Transport::Stdio(stdio) => stdio.report(findings),
            Transport::Http(http) => http.seen.report(findings),
        }
        if self.is_framed {
            findings
                .add(Layer::Framing.pass("Only JSON-RPC, and each answer has its request's id"));
        }
    }

    pub(super) async fn close(mut self, findings: &mut Findings) {
        match &mut self.transport {
            Transport::Stdio(stdio) => stdio.stop(findings).await,
            Transport::Http(http) => {
                let _best_effort = timeout(SHORT_TIMEOUT, http.end(self.version.as_deref())).await;
            }
        }
        self.report(findings);
    }

    fn build_request(&mut self, method: &str, mut params: Value) -> (u64, Value) {
        let id = self.next_id;
        self.next_id += 1;
        if let Some(version) = self.version.as_deref().filter(|it| is_modern(it)) {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
        }
        (id, json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
    }
}

/// Revisions are dates, so they compare as text.
fn is_modern(version: &str) -> bool {
    version >= VERSION
}

pub(super) fn client_info() -> Value {
    json!({ "name": "trunkline-doctor", "version": env!("CARGO_PKG_VERSION") })
}
