//! Reads a posted form within the listener's limits, and checks its CSRF token.

use axum::body::{Body, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use trunkline::endpoint::Principal;
use trunkline::http::read_body;
use trunkline::work;

use super::Session;
use crate::view::{Problem, Query};

/// More than any page has. A field takes far more memory than its shortest text.
const MAX_FIELDS: usize = 10_000;

/// The fields of a posted form whose CSRF token matches the session.
pub(crate) struct Form(pub(crate) Query);

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let (mut head, body) = request.into_parts();
        let session = Session::from_request_parts(&mut head, state).await?;
        // The session's middleware has read it, within its limit.
        let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let (size, parse) = (bytes.len(), move || Query::parse(&bytes, MAX_FIELDS));
        let form = work::offload_if_large(session.name(), size, parse).await?;
        session.check_csrf(form.get("csrf"))?;
        Ok(Self(form))
    }
}

/// Reads a request's body. The request counts towards the principal's share of the listener.
pub(super) async fn read(
    head: &Parts,
    principal: Option<&Principal>,
    body: Body,
    limit: usize,
) -> Result<Bytes, Problem> {
    read_body(head, principal, body, limit).await.map_err(|(status, reason)| match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            let message = format!("The form is too large: it is past the limit of {limit} bytes.");
            Problem::new(status, message, "Nothing was done. Send less.")
        }
        _ => Problem::new(status, reason, "Nothing was done."),
    })
}
