//! Requests and answers on either transport. Whatever isn't a proper answer becomes a verdict.

mod headers;
mod http;
mod message;
mod refusal;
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
pub(super) use self::message::Answer;
pub(super) use self::refusal::unreachable;
use self::stdio::Stdio;
use super::report::{Check, Findings, Layer};

pub(super) const INITIALIZE: &str = "initialize";
/// For a request that a working server might ignore.
const BRIEFLY: Duration = Duration::from_secs(3);
/// Not 0 or 1, which a server that doesn't echo ids might get right by luck.
const FIRST_ID: u64 = 101;

pub(super) enum Route {
    Stdio(Program),
    Http(Sender),
}

/// One process, or one conversation on HTTP.
pub(super) struct Wire<'a> {
    route: &'a Route,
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

impl<'a> Wire<'a> {
    pub(super) fn open(route: &'a Route, timeout: Duration) -> Result<Self, Check> {
        let transport = match route {
            Route::Stdio(program) => Transport::Stdio(Stdio::start(program)?.into()),
            Route::Http(sender) => Transport::Http(Http::new(sender.clone()).into()),
        };
        Ok(Self { route, transport, next_id: FIRST_ID, is_framed: false, timeout, version: None })
    }

    pub(super) async fn reopen(&mut self) -> Result<(), Check> {
        if let Transport::Stdio(stdio) = &mut self.transport {
            stdio.stop(&mut Findings::default()).await;
        }
        *self = Self::open(self.route, self.timeout)?;
        Ok(())
    }

    pub(super) fn is_http(&self) -> bool {
        matches!(self.transport, Transport::Http(_))
    }

    /// Of the last response to a request on HTTP.
    pub(super) fn last_status(&self) -> Option<u16> {
        match &self.transport {
            Transport::Http(http) => http.last_status,
            Transport::Stdio(_) => None,
        }
    }

    pub(super) async fn ask(&mut self, method: &str, params: Value) -> Result<Answer, Check> {
        self.ask_with(method, params, HeaderMap::new(), self.timeout).await
    }

    pub(super) async fn ask_briefly(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<Answer, Check> {
        self.ask_with(method, params, HeaderMap::new(), BRIEFLY.min(self.timeout)).await
    }

    pub(super) async fn ask_with(
        &mut self,
        method: &str,
        params: Value,
        headers: HeaderMap,
        patience: Duration,
    ) -> Result<Answer, Check> {
        let (id, request) = self.request(method, params);
        let asking = async {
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
        let answer = timeout(patience, asking).await;
        let answer = answer.unwrap_or_else(|_| Err(self.silence(method, patience)));
        self.is_framed |= answer.is_ok();
        answer
    }

    /// Sends a request on stdio without waiting for its answer.
    pub(super) async fn post(&mut self, method: &str, params: Value) -> u64 {
        let (id, request) = self.request(method, params);
        if let Transport::Stdio(stdio) = &mut self.transport {
            let _shows_as_silence = timeout(self.timeout, stdio.send(&request)).await;
        }
        id
    }

    /// The first answer to any of these posted requests.
    pub(super) async fn answer_within(
        &mut self,
        ids: &[u64],
        patience: Duration,
    ) -> Option<Result<(u64, Answer), Check>> {
        let Transport::Stdio(stdio) = &mut self.transport else { return None };
        let answer = timeout(patience, stdio.answer(ids)).await.ok()?;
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
        sent.unwrap_or_else(|_| Err(self.silence(method, self.timeout)))
    }

    /// After a POST was refused: moves to the old transport, or says more of the refusal.
    pub(super) async fn find_endpoint(&mut self, refusal: Check) -> Result<(), Check> {
        match &mut self.transport {
            Transport::Http(http) => http.find_endpoint(refusal, BRIEFLY.min(self.timeout)).await,
            Transport::Stdio(_) => Err(refusal),
        }
    }

    pub(super) fn silence(&self, method: &str, waited: Duration) -> Check {
        let summary = format!("No answer to {method} in {}", format_duration(waited));
        match &self.transport {
            Transport::Stdio(stdio) => stdio.silence(summary),
            Transport::Http(http) => http.silence(summary),
        }
    }

    /// What the layers below the messages have shown so far.
    pub(super) fn report(&self, findings: &mut Findings) {
        match &self.transport {
            Transport::Stdio(stdio) => stdio.report(findings),
            Transport::Http(http) => http.report(findings),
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
                let _it_will_expire = timeout(BRIEFLY, http.end(self.version.as_deref())).await;
            }
        }
        self.report(findings);
    }

    fn request(&mut self, method: &str, mut params: Value) -> (u64, Value) {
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
