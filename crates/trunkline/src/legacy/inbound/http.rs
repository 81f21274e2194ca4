//! Streamable HTTP for legacy clients: `initialize` opens a session, a header names it from then
//! on, and GET opens a stream for messages that belong to no request.

use std::sync::Arc;

use http::header::ALLOW;
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::session::Session;
use super::session_table::SessionTable;
use crate::endpoint::Principal;
use crate::http::server::delivery::Delivery;
use crate::http::server::headers::McpHeaders;
use crate::http::server::lifecycle::Lifecycle;
use crate::http::server::response::{Body, Refusal, Response, empty, json};
use crate::legacy::{Era, INITIALIZE, VERSIONS, is_legacy_version};
use crate::wire::{Id, Malformed, Message, Request, code, excerpt, method};
use crate::{Error, Frontend, Result};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// The part of an HTTP service that answers legacy clients.
pub(crate) struct LegacyHttp {
    era: Era,
    is_proxy: bool,
    sessions: SessionTable,
    lifecycle: Arc<Lifecycle>,
}

impl LegacyHttp {
    pub(crate) fn new(frontend: Arc<Frontend>, lifecycle: Arc<Lifecycle>) -> Self {
        let (era, is_proxy) = (frontend.era, frontend.is_proxy);
        Self { era, is_proxy, sessions: SessionTable::new(frontend), lifecycle }
    }

    /// Whether a POST is for [`LegacyHttp::post`].
    pub(crate) fn handles(
        &self,
        headers: &McpHeaders<'_>,
        message: &Result<Message, Malformed>,
    ) -> bool {
        Self::is_legacy_post(self.era, headers, message)
            || (self.is_proxy
                && self.era == Era::Auto
                && is_legacy_without_session(headers, message))
    }

    /// Whether a server of this era, which isn't a proxy, takes a POST for a legacy one.
    pub(crate) fn is_legacy_post(
        era: Era,
        headers: &McpHeaders<'_>,
        message: &Result<Message, Malformed>,
    ) -> bool {
        let request =
            if let Ok(Message::Request(_, request)) = message { Some(request) } else { None };
        let in_body = request.and_then(|request| request.meta.version.as_deref());
        let has_session = || headers.all.contains_key(SESSION_ID);
        let opens = request.is_some_and(|request| request.method() == INITIALIZE);
        match (era, in_body) {
            (Era::Legacy, _) => true,
            _ if opens => in_body.is_none_or(is_legacy_version),
            (Era::Modern, _) => false,
            (Era::Auto, Some(version)) => {
                is_legacy_version(version) && headers.version() == Some(version) && has_session()
            }
            // A proxy trusts the `Mcp-*` headers beside a current version, so a session must not
            // exempt such a request from their checks.
            (Era::Auto, None) => headers.version().map_or_else(has_session, is_legacy_version),
        }
    }

    /// The request's session id, if it is genuine and the caller's.
    pub(crate) fn verified_session_id<'a>(
        &self,
        headers: &McpHeaders<'a>,
        principal: &Principal,
    ) -> Option<&'a str> {
        let id = headers.all.get(SESSION_ID)?.to_str().ok()?;
        self.sessions.unseal(id, principal).map(|_| id)
    }

    /// The id of a session that this opens starts with `prefix`.
    pub(crate) async fn post(
        &self,
        headers: &McpHeaders<'_>,
        message: Result<Message, Malformed>,
        principal: Principal,
        prefix: Option<&str>,
    ) -> Result<Response, Refusal> {
        let id = match &message {
            Ok(Message::Request(id, request)) => {
                let checked = headers.refuse_mismatch(request);
                checked.map_err(|error| bad_request(error, Some(id.clone())))?;
                Some(id.clone())
            }
            _ => None,
        };
        let message = match message {
            Ok(Message::Request(id, request)) if request.method() == INITIALIZE => {
                return self.open(id, request, principal, prefix).await;
            }
            // The fault in the message is a more useful error than the missing session.
            Err(malformed)
                if !headers.all.contains_key(SESSION_ID) || is_unreadable(&malformed) =>
            {
                let id = malformed.id.filter(|_| !malformed.is_response);
                return Err(bad_request(malformed.error, id));
            }
            other => other,
        };
        let session = self.session(headers, &principal).map_err(|refusal| refusal.answering(id))?;
        let Some(responses) = session.receive(message) else {
            return Ok(empty(StatusCode::ACCEPTED));
        };
        // These clients take any other status for a failure of the transport, and 404 for the end
        // of their session. They cancel with a notification, never by disconnecting.
        let delivery = Delivery::new(responses, Some((self.lifecycle.clone(), principal)));
        Ok(delivery.respond(&self.lifecycle, |_| StatusCode::OK).await)
    }

    /// Answers any method but POST. DELETE can't end a session for good, since any instance may
    /// restore it. A proxy accepts it all the same, to free what the session holds.
    pub(crate) fn other_method(
        &self,
        method: &Method,
        headers: &McpHeaders<'_>,
        principal: &Principal,
    ) -> Result<Response, Refusal> {
        let is_legacy_client = self.era != Era::Modern
            && (headers.all.contains_key(SESSION_ID)
                || headers.version().is_some_and(is_legacy_version));
        if is_legacy_client && method == Method::GET {
            self.lifecycle.require_open()?;
            let session = self.session(headers, principal)?;
            return Ok(Delivery::new(session.stream(), None).stream_now(&self.lifecycle));
        }
        if is_legacy_client && method == Method::DELETE && self.is_proxy {
            self.session(headers, principal)?.end();
            return Ok(empty(StatusCode::OK));
        }
        let text =
            "This is an MCP endpoint (Streamable HTTP). Send it JSON-RPC messages with POST.";
        let allowed = HeaderValue::from_static(match (is_legacy_client, self.is_proxy) {
            (true, true) => "GET, POST, DELETE",
            (true, false) => "GET, POST",
            (false, _) => "POST",
        });
        // Not a JSON-RPC error: before 2025-11-25 that needs an id, and there is no request here.
        let mut response = Body::text(StatusCode::METHOD_NOT_ALLOWED, text);
        response.headers_mut().insert(ALLOW, allowed);
        Ok(response)
    }

    async fn open(
        &self,
        id: Id,
        request: Request,
        principal: Principal,
        prefix: Option<&str>,
    ) -> Result<Response, Refusal> {
        let (reply, session_id) = match self.sessions.open(request, principal, prefix).await {
            Ok(opened) => opened,
            Err(error) if error.code() == Some(code::UNSUPPORTED_VERSION) => {
                return Err(bad_request(error, Some(id)));
            }
            Err(error) => {
                return Ok(json(StatusCode::OK, &Message::Response(Some(id), Err(error))));
            }
        };
        let mut response = json(StatusCode::OK, &Message::Response(Some(id), Ok(reply)));
        response.headers_mut().extend(HeaderValue::try_from(session_id).map(|id| (SESSION_ID, id)));
        Ok(response)
    }

    fn session(&self, headers: &McpHeaders<'_>, principal: &Principal) -> Result<Session, Refusal> {
        if let Some(version) = headers.version().filter(|version| !is_legacy_version(version)) {
            return Err(Refusal::bad_request(format!(
                "Unsupported protocol version {:?}. Open with initialize, and use one of {}.",
                excerpt(version),
                VERSIONS.join(", ")
            )));
        }
        let Some(id) = headers.all.get(SESSION_ID).filter(|id| !id.is_empty()) else {
            if self.is_proxy {
                let session = self.sessions.anonymous(headers.version(), principal);
                return session.map_err(|error| bad_request(error, None));
            }
            let text = "The Mcp-Session-Id header is missing. Open a session with initialize.";
            return Err(Refusal::bad_request(text));
        };
        id.to_str().ok().and_then(|id| self.sessions.find(id, principal)).ok_or_else(|| {
            let text = "There is no such session. Open a new one with initialize.";
            Refusal::invalid(StatusCode::NOT_FOUND, text)
        })
    }
}

/// Whether nothing marks the message as modern. Before 2025-06-18 there was no version header.
fn is_legacy_without_session(
    headers: &McpHeaders<'_>,
    message: &Result<Message, Malformed>,
) -> bool {
    let is_legacy_message = match message {
        Ok(Message::Request(_, request)) => {
            !matches!(request.method(), method::DISCOVER | method::LISTEN)
                && match request.meta.version.as_deref() {
                    Some(version) => headers.version() == Some(version),
                    None => request.meta.capabilities.is_none(),
                }
        }
        other => matches!(other, Ok(Message::Batch(_))),
    };
    is_legacy_message
        && headers.version().is_none_or(is_legacy_version)
        && !headers.all.contains_key("mcp-method")
}

/// Whether it is no JSON-RPC message at all, unlike a request with the wrong parameters.
fn is_unreadable(malformed: &Malformed) -> bool {
    !malformed.is_response && malformed.error.code() != Some(code::INVALID_PARAMS)
}

fn bad_request(error: Error, id: Option<Id>) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, error).answering(id)
}
