//! Reads a posted form within size and time limits, and checks its CSRF token.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use http::StatusCode;

use super::Session;
use crate::view::{Problem, Query};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The fields of a posted form whose CSRF token matches the session.
pub(crate) struct Form(pub(crate) Query);

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let (mut head, body) = request.into_parts();
        let session = Session::from_request_parts(&mut head, state).await?;
        let form = read(body, session.app.gateway.config().limits.message_size).await?;
        session.check_csrf(form.get("csrf"))?;
        Ok(Self(form))
    }
}

pub(super) async fn read(body: Body, limit: usize) -> Result<Query, Problem> {
    let bytes = with_body_timeout(to_bytes(body, limit)).await?.map_err(|_| {
        let message = format!("The form was cut short, or is past the limit of {limit} bytes.");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message, "Nothing was done. Send less.")
    })?;
    Ok(Query::parse(&bytes))
}

/// Fails if a request's body arrives too slowly.
pub(crate) async fn with_body_timeout<T>(reading: impl Future<Output = T>) -> Result<T, Problem> {
    tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(|_| {
        let message = format!("The form took longer than the limit of {BODY_TIMEOUT:?} to arrive.");
        Problem::new(StatusCode::REQUEST_TIMEOUT, message, "Nothing was done. Send it again.")
    })
}
