//! Answers one HTTP request: checks its origin, credential, limits and headers, then runs it.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::request::Parts;
use http::{Method, StatusCode};

use super::admission::{Admission, size_of_head, starts_no_call};
use super::authenticator::{Authenticator, credential_expired};
use super::body::{self, Purpose, require_json};
use super::delivery::Delivery;
use super::headers::McpHeaders;
use super::interceptor::{Intercepted, Interceptor};
use super::lifecycle::Lifecycle;
use super::origins::{Origins, add_cors_headers, preflight};
use super::response::{LongLived, Refusal, Response, empty};
#[cfg(feature = "auth")]
use crate::auth::ProtectedResource;
use crate::endpoint::Principal;
use crate::legacy::inbound::http::LegacyHttp;
use crate::trace::Recorder;
use crate::transport::exchange::{Exchange, Responses};
use crate::transport::frontend::require_meta;
use crate::wire::{self, Malformed, Message, Request, VERSION, code, method};
use crate::{Error, Frontend, Result, work};

#[derive(Clone)]
pub(super) struct Responder {
    pub(super) frontend: Arc<Frontend>,
    pub(super) legacy: Arc<LegacyHttp>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) origins: Origins,
    pub(super) authenticator: Option<Arc<dyn Authenticator>>,
    pub(super) interceptor: Option<Arc<dyn Interceptor>>,
    pub(super) session_prefix: Option<String>,
    #[cfg(feature = "auth")]
    pub(super) resource: Option<Arc<ProtectedResource>>,
    pub(super) lenient: bool,
    /// Opened by the first request that is recorded.
    pub(super) recorder: OnceLock<Recorder>,
}

impl Responder {
    pub(super) async fn respond(&self, head: &Parts, body: impl http_body::Body) -> Response {
        let listed_origin = match self.origins.check(head) {
            Ok(origin) => origin,
            Err(refusal) => return refusal.into(),
        };
        let mut response = match listed_origin {
            Some(_) if head.method == Method::OPTIONS => preflight(&head.headers),
            _ => self.authenticate(head, body).await,
        };
        if let Some(origin) = listed_origin {
            add_cors_headers(origin, &mut response);
        }
        response
    }

    async fn authenticate(&self, head: &Parts, body: impl http_body::Body) -> Response {
        let authenticator = self.authenticator.as_ref();
        let principal = match authenticator {
            Some(authenticator) => match authenticator.authenticate(head).await {
                Ok(principal) => principal,
                Err(rejection) => return rejection.into(),
            },
            None => Principal::local(),
        };
        let response = self.dispatch(head, body, principal).await.unwrap_or_else(Response::from);
        match authenticator.filter(|_| response.extensions().get::<LongLived>().is_some()) {
            Some(it) => response.map(|body| body.until(credential_expired(it.clone(), head))),
            None => response,
        }
    }

    async fn dispatch(
        &self,
        head: &Parts,
        body: impl http_body::Body,
        principal: Principal,
    ) -> Result<Response, Refusal> {
        let headers = McpHeaders::of(&head.headers);
        let (legacy, lifecycle) = (&*self.legacy, &*self.lifecycle);
        let intercepted = |body, message| {
            let (headers, principal) = (&headers, &principal);
            Intercepted { responder: self, head, headers, principal, body, message }
        };
        let admission = head.extensions.get::<Admission>();
        admission.inspect(|it| it.0.sign_in(&principal));
        // A server that is stopping has its own refusals.
        let limited = || admission.filter(|_| !lifecycle.is_draining());
        if head.method != Method::POST {
            if head.method == Method::GET {
                let admit = |it: &Admission| it.admit_subscription(&principal, size_of_head(head));
                limited().map_or(Ok(()), admit)?;
            }
            if matches!(head.method, Method::GET | Method::DELETE)
                && let Some(response) = intercepted(Bytes::new(), None).submit().await?
            {
                return Ok(response);
            }
            return self.legacy.other_method(&head.method, &headers, &principal);
        }
        require_json(&head.headers)?;
        let (limit, listens) =
            (self.frontend.limits.message_size, headers.announces(method::LISTEN));
        let purpose = if listens { Purpose::Subscription } else { Purpose::Message };
        let (bytes, no_room) = body::read(head, Some(&principal), body, limit, purpose).await?;
        let body = self.interceptor.as_ref().map(|_| bytes.clone());
        let message =
            work::offload_if_large(principal.name(), bytes.len(), || wire::parse(bytes)).await;
        if let Some(refusal) = no_room.filter(|_| !starts_no_call(&message)) {
            return Err(refusal.of_message(&message));
        }
        let admitted = limited().map_or(Ok(()), |it| it.admit(&principal, &message));
        admitted.map_err(|it| it.of_message(&message))?;
        if let Some(body) = body {
            if let Some(response) = intercepted(body, Some(&message)).submit().await? {
                return Ok(response);
            }
        } else {
            lifecycle.admit(&message)?;
        }
        if legacy.handles(&headers, &message) {
            let prefix = self.session_prefix.as_deref();
            // Boxed, so that modern requests don't pay for this future's size.
            return Box::pin(legacy.post(&headers, message, principal, prefix)).await;
        }
        let Some(call) = self.start(&headers, message, principal)? else {
            return Ok(empty(StatusCode::ACCEPTED));
        };
        Ok(Delivery::new(Responses::One(call), None).respond(lifecycle, status).await)
    }

    fn start(
        &self,
        headers: &McpHeaders<'_>,
        message: Result<Message, Malformed>,
        principal: Principal,
    ) -> Result<Option<Exchange>, Refusal> {
        let (id, error) = match message {
            Ok(Message::Request(id, mut request)) => match self.admit(headers, &mut request) {
                Ok(()) => return Ok(Some(self.frontend.start(id, request, principal))),
                Err(error) => (Some(id), error),
            },
            Ok(Message::Notification(_)) => return Ok(None),
            Ok(Message::Response(..) | Message::Batch(_)) => {
                let text =
                    format!("In revision {VERSION} a POST holds one request or notification");
                (None, Error::invalid_request(text))
            }
            Err(malformed) => (malformed.id.filter(|_| !malformed.is_response), malformed.error),
        };
        let status = status_of_error(&error).unwrap_or(StatusCode::BAD_REQUEST);
        Err(Refusal::new(status, error).answering(id))
    }

    fn admit(&self, headers: &McpHeaders<'_>, request: &mut Request) -> Result<()> {
        if self.lenient {
            let version = &mut request.meta.version;
            *version = version.take().or_else(|| headers.version().map(Into::into));
            request.meta.fill_required();
        }
        require_meta(request)?;
        headers.require_match(request)?;
        request.mirrored = Some(headers.parameters());
        self.frontend.admit(request)
    }
}

fn status(response: &Message) -> StatusCode {
    match response {
        Message::Response(_, Err(error)) => status_of_error(error).unwrap_or(StatusCode::OK),
        _ => StatusCode::OK,
    }
}

/// The status that the specification gives an error, wherever the error arose.
fn status_of_error(error: &Error) -> Option<StatusCode> {
    match error.code()? {
        code::METHOD_NOT_FOUND => Some(StatusCode::NOT_FOUND),
        code::PARSE_ERROR
        | code::INVALID_REQUEST
        | code::HEADER_MISMATCH
        | code::MISSING_CAPABILITY
        | code::UNSUPPORTED_VERSION => Some(StatusCode::BAD_REQUEST),
        _ => None,
    }
}
