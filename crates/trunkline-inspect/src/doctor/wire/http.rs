//! Streamable HTTP and the transport before it, one request at a time.

use std::io;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use serde_json::{Value, json};
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;
use trunkline::http::{Chunks, Sender};
use trunkline::{Error, Outcome};

use super::headers::ResponseHeaders;
use super::message::{self, Answer, MOST_BYTES, Message, quote};
use super::refusal::{self, media_type, unreachable};
use super::{INITIALIZE, is_modern};
use crate::doctor::report::{Check, Findings, Layer};

const SESSION: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

pub(super) struct Http {
    sender: Sender,
    session: Option<HeaderValue>,
    /// On the old transport, where requests go and where their answers come.
    endpoint: Option<String>,
    events: Option<Events>,
    is_reached: bool,
    is_mcp: bool,
    has_needless_session: bool,
    response_headers: ResponseHeaders,
    pub(super) last_status: Option<u16>,
}

impl Http {
    pub(super) fn new(sender: Sender) -> Self {
        Self {
            sender,
            session: None,
            endpoint: None,
            events: None,
            is_reached: false,
            is_mcp: false,
            has_needless_session: false,
            response_headers: ResponseHeaders::default(),
            last_status: None,
        }
    }

    pub(super) async fn exchange(
        &mut self,
        id: u64,
        request: &Value,
        version: Option<&str>,
        headers: HeaderMap,
    ) -> Result<Answer, Check> {
        let response = self.post(request, version, headers).await;
        self.is_reached |= response.as_ref().map_or_else(refusal::was_sent, |_| true);
        self.last_status =
            response.as_ref().map_or_else(Error::http_status, |it| Some(it.status().as_u16()));
        let (head, body) = response.map_err(|error| unreachable(&error))?.into_parts();
        let session = head.headers.get(SESSION).filter(|_| head.status.is_success());
        if request["method"] == INITIALIZE {
            self.session = session.cloned();
        }
        if let Some(events) = self.events.as_mut().filter(|_| head.status.is_success()) {
            return answer_in(events, id, true).await;
        }
        let answer = if head.status.is_success() && media_type(&head) == EVENT_STREAM {
            self.is_mcp = true;
            answer_in(&mut events(body), id, false).await?
        } else {
            self.answer_of(id, &head, &read(body).await?)?
        };
        self.has_needless_session |= session.is_some()
            && version.is_some_and(is_modern)
            && answer.as_ref().is_ok_and(|it| it.get("supportedVersions").is_some());
        Ok(answer)
    }

    fn answer_of(
        &mut self,
        id: u64,
        head: &http::response::Parts,
        body: &[u8],
    ) -> Result<Answer, Check> {
        let is_success = head.status.is_success();
        let is_locked = matches!(head.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let (got, answer) = match message::read(body) {
            Ok(Message::Response(got, answer)) if !is_locked && (is_success || answer.is_err()) => {
                (got, answer)
            }
            Err(malformed) if is_success => {
                self.is_mcp = true;
                return Err(malformed);
            }
            _ => return Err(refusal::of_response(head, body)),
        };
        // Some servers word every HTTP error as a JSON-RPC one. MCP's own has the request's id.
        let is_of_http = match head.status.as_u16() {
            404 | 405 | 410 => got.is_none() && self.session.is_none(),
            429 | 502..=504 => true,
            500.. => got.is_none(),
            _ => false,
        };
        if is_of_http {
            return Err(refusal::of_response(head, body));
        }
        self.is_mcp = true;
        if is_success && message::answered(got.as_ref(), &answer, &[id]).is_none() {
            return Err(message::wrong_id(got.as_ref(), &[id], body));
        }
        if is_success && media_type(head) != "application/json" {
            let check = Layer::Http.fail("content-type", "An answer isn't labelled as JSON");
            let advice = "Send Content-Type: application/json. Clients choose their parser by it.";
            return Err(check
                .showing([format!("Content-Type: {}", media_type(head))])
                .advising(advice));
        }
        Ok(answer)
    }

    pub(super) async fn notify(
        &mut self,
        message: &Value,
        version: Option<&str>,
    ) -> Result<(), Check> {
        let response = self.post(message, version, HeaderMap::new()).await;
        let (head, body) = response.map_err(|error| unreachable(&error))?.into_parts();
        if head.status.is_success() {
            return Ok(());
        }
        let check = refusal::of_response(&head, &read(body).await?);
        if check.layer != Layer::Http || matches!(check.name, "gateway" | "busy") {
            return Err(check);
        }
        let summary = format!("HTTP {}: it refuses the notification after initialize", head.status);
        let advice = "Answer a notification with 202 and no body. With several instances, send \
            each session to the one that opened it.";
        Err(Layer::Http.fail("notification", summary).showing(check.evidence).advising(advice))
    }

    async fn post(
        &mut self,
        message: &Value,
        version: Option<&str>,
        mut headers: HeaderMap,
    ) -> trunkline::Result<Response<Chunks>> {
        headers.extend(self.headers(version));
        if version.is_some_and(is_modern) {
            let named =
                [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])];
            for (name, value) in named {
                if let Some(value) = value.as_str().and_then(header_value) {
                    headers.insert(name, value);
                }
            }
        }
        let body = Bytes::from(message.to_string());
        let response = match &self.endpoint {
            Some(path) => {
                // The stream was opened with the login's token, which a relay doesn't add.
                headers.extend(self.sender.stored_token().await?.map(|it| (AUTHORIZATION, it)));
                self.sender.relay(Method::POST, Some(path), headers, body).await
            }
            None => self.sender.send(Method::POST, headers, body).await,
        };
        let (head, body) = response?.into_parts();
        self.response_headers.note(&head, self.session.is_some() || self.endpoint.is_some());
        Ok(Response::from_parts(head, body))
    }

    fn headers(&self, version: Option<&str>) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(version) = version.and_then(header_value) {
            headers.insert("mcp-protocol-version", version);
        }
        if let Some(session) = &self.session {
            headers.insert(SESSION, session.clone());
        }
        headers
    }

    pub(super) async fn find_endpoint(
        &mut self,
        refusal: Check,
        wait: Duration,
    ) -> Result<(), Check> {
        if let Ok(Some((endpoint, events))) = timeout(wait, self.old_transport()).await {
            (self.endpoint, self.events, self.is_mcp) = (Some(endpoint), Some(events), true);
            return Ok(());
        }
        if matches!(refusal.name, "path" | "html")
            && timeout(wait, self.is_at_mcp()).await == Ok(true)
        {
            return Err(
                refusal.advising("An MCP server answers at /mcp on this host. Use that path.")
            );
        }
        Err(refusal)
    }

    async fn old_transport(&mut self) -> Option<(String, Events)> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
        let response = self.sender.send(Method::GET, headers, Bytes::new()).await.ok()?;
        let (head, body) = response.into_parts();
        self.response_headers.note(&head, false);
        let mut events = (media_type(&head) == EVENT_STREAM).then(|| events(body))?;
        loop {
            let Sse { event, data, .. } = events.next().await?.ok()?;
            if let Some(data) = data {
                return (event? == "endpoint").then(|| (data.trim().into(), events));
            }
        }
    }

    async fn is_at_mcp(&self) -> bool {
        let ping = json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" }).to_string().into();
        let sent = self.sender.relay(Method::POST, Some("/mcp"), self.headers(None), ping).await;
        let Ok((head, body)) = sent.map(Response::into_parts) else { return false };
        let is_answer = |body: Vec<u8>| matches!(message::read(&body), Ok(Message::Response(..)));
        head.status != StatusCode::NOT_FOUND
            && (media_type(&head) == EVENT_STREAM || read(body).await.is_ok_and(is_answer))
    }

    pub(super) fn silence(&self, summary: String) -> Check {
        match self.is_reached {
            true => Layer::Http.fail("silent", summary).advising(
                "Read the server's log, and turn off buffering in any proxy before it. If it is \
                 only slow, raise --timeout.",
            ),
            false => Layer::Connection.fail("silent", summary).advising(
                "Check the host and port, and any firewall, VPN or proxy on the way. If the \
                 server is waking up, raise --timeout.",
            ),
        }
    }

    pub(super) fn report(&self, findings: &mut Findings) {
        if self.is_reached {
            findings.add(Layer::Connection.pass("Connected"));
            findings.add(Layer::Tls.pass("The certificate is trusted, and fits the host's name"));
        }
        if findings.failed() == Some(Layer::Authorization) {
            findings.add(Layer::Http.pass("The server answers HTTP"));
        }
        if self.is_mcp {
            findings.add(Layer::Http.pass("Streamable HTTP"));
            findings.add(Layer::Authorization.pass("Requests are let in"));
        }
        self.response_headers.report(findings);
        if self.endpoint.is_some() {
            let summary = "It uses the old HTTP+SSE transport, which is deprecated. That shuts out \
                clients that speak only Streamable HTTP";
            let advice = "Serve Streamable HTTP, usually at /mcp. Until then choose the `sse` \
                transport in the client, or put `trunkline serve` in front.";
            let evidence = ["POST is refused, and GET opens a stream with an `endpoint` event"];
            findings.add(Layer::Http.warn("old-sse", summary).showing(evidence).advising(advice));
        }
        if self.has_needless_session && findings.failed().is_none() {
            let summary = "It gives an Mcp-Session-Id to modern clients, which never send it back";
            let advice = "Drop the header, and keep state behind a handle that a tool returns.";
            findings.add(Layer::Era.warn("session-id", summary).advising(advice));
        }
    }

    pub(super) async fn end(&self, version: Option<&str>) {
        if self.session.is_some() {
            let _may_be_refused =
                self.sender.send(Method::DELETE, self.headers(version), Bytes::new()).await;
        }
    }
}

/// A text as a header carries it: as it is if that is safe, and in Base64 otherwise.
pub(in crate::doctor) fn header_value(text: &str) -> Option<HeaderValue> {
    let is_safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    match is_safe && !text.starts_with("=?base64?") {
        true => text.try_into().ok(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into().ok(),
    }
}

async fn read(mut body: Chunks) -> Result<Vec<u8>, Check> {
    let mut bytes = Vec::new();
    while let Some(piece) = body.next().await {
        bytes.extend_from_slice(&piece.map_err(|error| unreachable(&error))?);
        if bytes.len() > MOST_BYTES {
            return Err(message::flood());
        }
    }
    Ok(bytes)
}

fn events(body: Chunks) -> Events {
    let mut total = 0;
    let bounded = body.map(move |piece| {
        let piece = piece.map_err(io::Error::other)?;
        total += piece.len();
        if total > MOST_BYTES {
            Err(io::Error::from(io::ErrorKind::FileTooLarge))
        } else {
            Ok(piece)
        }
    });
    SseByteStream::new(bounded).boxed()
}

/// A stream that all requests share may still bring the answer to one that was given up.
async fn answer_in(events: &mut Events, id: u64, is_shared: bool) -> Result<Answer, Check> {
    let mut evidence = None;
    while let Some(event) = events.next().await {
        let data = match event {
            Ok(Sse { event, data: Some(data), .. })
                if event.as_ref().is_none_or(|it| it == "message") =>
            {
                data
            }
            Ok(_) => continue,
            Err(sse_stream::Error::Body(cause)) => {
                match cause
                    .downcast_ref()
                    .map(|it: &io::Error| it.get_ref()?.downcast_ref::<Error>())
                {
                    Some(None) => return Err(message::flood()),
                    Some(Some(error)) if error.outcome() == Outcome::Protocol => {
                        return Err(unreachable(error));
                    }
                    _ => evidence = Some(cause.to_string()),
                }
                break;
            }
            Err(sse_stream::Error::Utf8Parse(fault)) => return Err(message::not_utf8(fault)),
            Err(error) => {
                evidence = Some(error.to_string());
                break;
            }
        };
        match message::read(data.as_bytes())? {
            Message::Response(got, answer) => {
                let got = got.as_ref();
                if message::answered(got, &answer, &[id]).is_some() {
                    return Ok(answer);
                }
                let earlier: Vec<_> = (super::FIRST_ID..id).filter(|_| is_shared).collect();
                message::answered(got, &answer, &earlier)
                    .ok_or_else(|| message::wrong_id(got, &[id], data.as_bytes()))?;
            }
            Message::Text if !data.trim().is_empty() => evidence = Some(quote(data.as_bytes())),
            _ => {}
        }
    }
    let advice = "Send the answer as one event, with a blank line after it, before closing. Check \
        any proxy's idle timeout.";
    let check = Layer::Framing.fail("cut-short", "The event stream ended without an answer");
    Err(check.showing(evidence).advising(advice))
}
