//! The client's HTTP side: Streamable HTTP and the old HTTP+SSE transport, one request at a time.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use serde_json::{Value, json};
use sse_stream::Sse;
use tokio::time::timeout;
use trunkline::Error;
use trunkline::http::{Chunks, Sender};

use super::body::{Events, answer_in, events, read};
use super::http_failure::{self, connection_failure, media_type};
use super::is_modern;
use super::message::{self, Answer, Message};
use super::observations::Observations;
use crate::doctor::report::{Check, Layer};
use crate::protocol::INITIALIZE;

const SESSION: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

pub(super) struct Http {
    sender: Sender,
    session: Option<HeaderValue>,
    /// On the old SSE transport: the path for requests, and the stream for their responses.
    endpoint: Option<String>,
    events: Option<Events>,
    pub(super) seen: Observations,
}

impl Http {
    pub(super) fn new(sender: Sender) -> Self {
        Self { sender, session: None, endpoint: None, events: None, seen: Observations::default() }
    }

    pub(super) async fn exchange(
        &mut self,
        id: u64,
        request: &Value,
        version: Option<&str>,
        headers: HeaderMap,
    ) -> Result<Answer, Check> {
        let response = self.post(request, version, headers).await;
        self.seen.is_reached |= response.as_ref().map_or_else(http_failure::was_sent, |_| true);
        self.seen.last_status = response
            .as_ref()
            .map_or_else(Error::http_status, |(head, _)| Some(head.status.as_u16()));
        let (head, body) = response.map_err(|error| connection_failure(&error))?;
        let session = head.headers.get(SESSION).filter(|_| head.status.is_success());
        if request["method"] == INITIALIZE {
            self.session = session.cloned();
        }
        if let Some(events) = self.events.as_mut().filter(|_| head.status.is_success()) {
            return answer_in(events, id, true).await;
        }
        let answer = if head.status.is_success() && media_type(&head) == EVENT_STREAM {
            self.seen.is_mcp = true;
            answer_in(&mut events(body), id, false).await?
        } else {
            self.answer_of(id, &head, &read(body).await?)?
        };
        self.seen.has_needless_session |= session.is_some()
            && version.is_some_and(is_modern)
            && answer.as_ref().is_ok_and(|it| it.get("supportedVersions").is_some());
        Ok(answer)
    }

    fn answer_of(&mut self, id: u64, head: &Parts, body: &[u8]) -> Result<Answer, Check> {
        let is_success = head.status.is_success();
        let is_locked = matches!(head.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let (got, answer) = match message::read(body) {
            Ok(Message::Response(got, answer)) if !is_locked && (is_success || answer.is_err()) => {
                (got, answer)
            }
            Err(malformed) if is_success => {
                self.seen.is_mcp = true;
                return Err(malformed);
            }
            _ => return Err(http_failure::of_response(head, body)),
        };
        // Some servers wrap every HTTP error in JSON-RPC. A real MCP error has the request's id.
        let is_of_http = match head.status.as_u16() {
            404 | 405 | 410 => got.is_none() && self.session.is_none(),
            429 | 502..=504 => true,
            500.. => got.is_none(),
            _ => false,
        };
        if is_of_http {
            return Err(http_failure::of_response(head, body));
        }
        self.seen.is_mcp = true;
        if is_success && message::answered(got.as_ref(), &answer, &[id]).is_none() {
            return Err(message::wrong_id(got.as_ref(), &[id], body));
        }
        let media_type = media_type(head);
        if is_success && media_type != "application/json" {
            let check = Layer::Http.fail("content-type", "An answer isn't labelled as JSON");
            let advice = "Send Content-Type: application/json. Clients choose their parser by it.";
            return Err(check.evidence([format!("Content-Type: {media_type}")]).advice(advice));
        }
        Ok(answer)
    }

    pub(super) async fn notify(
        &mut self,
        message: &Value,
        version: Option<&str>,
    ) -> Result<(), Check> {
        let response = self.post(message, version, HeaderMap::new()).await;
        let (head, body) = response.map_err(|error| connection_failure(&error))?;
        if head.status.is_success() {
            return Ok(());
        }
        let check = http_failure::of_response(&head, &read(body).await?);
        if check.layer != Layer::Http || matches!(check.name, "gateway" | "busy") {
            return Err(check);
        }
        let summary = format!("HTTP {}: it refuses the notification after initialize", head.status);
        let advice = "Answer a notification with 202 and no body. With several instances, send \
            each session to the one that opened it.";
        Err(Layer::Http.fail("notification", summary).evidence(check.evidence).advice(advice))
    }

    async fn post(
        &mut self,
        message: &Value,
        version: Option<&str>,
        mut headers: HeaderMap,
    ) -> trunkline::Result<(Parts, Chunks)> {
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
        self.seen.note_headers(&head, self.session.is_some() || self.endpoint.is_some());
        Ok((head, body))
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
        if let Ok(Some((endpoint, events))) = timeout(wait, self.open_old_sse()).await {
            (self.endpoint, self.events) = (Some(endpoint), Some(events));
            (self.seen.is_mcp, self.seen.is_old_sse) = (true, true);
            return Ok(());
        }
        if matches!(refusal.name, "path" | "html")
            && timeout(wait, self.answers_at_mcp_path()).await == Ok(true)
        {
            let advice = "An MCP server answers at /mcp on this host. Use that path.";
            return Err(refusal.advice(advice));
        }
        Err(refusal)
    }

    async fn open_old_sse(&mut self) -> Option<(String, Events)> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
        let response = self.sender.send(Method::GET, headers, Bytes::new()).await.ok()?;
        let (head, body) = response.into_parts();
        self.seen.note_headers(&head, false);
        let mut events = (media_type(&head) == EVENT_STREAM).then(|| events(body))?;
        loop {
            let Sse { event, data, .. } = events.next().await?.ok()?;
            if let Some(data) = data {
                return (event? == "endpoint").then(|| (data.trim().into(), events));
            }
        }
    }

    async fn answers_at_mcp_path(&self) -> bool {
        let ping = json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" }).to_string().into();
        let sent = self.sender.relay(Method::POST, Some("/mcp"), self.headers(None), ping).await;
        let Ok((head, body)) = sent.map(Response::into_parts) else { return false };
        let is_answer = |body: Vec<u8>| matches!(message::read(&body), Ok(Message::Response(..)));
        head.status != StatusCode::NOT_FOUND
            && (media_type(&head) == EVENT_STREAM || read(body).await.is_ok_and(is_answer))
    }

    pub(super) async fn end(&self, version: Option<&str>) {
        if self.session.is_some() {
            let _may_be_refused =
                self.sender.send(Method::DELETE, self.headers(version), Bytes::new()).await;
        }
    }
}

/// Encodes a header's value: as it is if that is safe, and in Base64 otherwise.
pub(in crate::doctor) fn header_value(text: &str) -> Option<HeaderValue> {
    let is_safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    match is_safe && !text.starts_with("=?base64?") {
        true => text.try_into().ok(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into().ok(),
    }
}
