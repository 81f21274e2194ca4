//! The hook that says who sent a message.

use std::future::ready;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::response::Refusal;
use crate::endpoint::{BoxFuture, Principal};
use crate::wire::code;
use crate::{Error, Outcome};

/// Turns a request's credential into a [`Principal`]. It runs for every message, before the body
/// is read.
///
/// A function that needn't wait is an authenticator as it is:
///
/// ```
/// use trunkline::endpoint::Principal;
/// use trunkline::http::{Rejection, bearer_token};
/// # fn user_of(_token: &str) -> Option<String> { None }
///
/// fn authenticate(request: &http::request::Parts) -> Result<Principal, Rejection> {
///     let user = bearer_token(request).and_then(user_of);
///     Ok(Principal::new(user.ok_or_else(|| Rejection::unauthorized("Send a valid token"))?, []))
/// }
///
/// let server = trunkline::Server::new("demo", "0.1.0");
/// let service = server.into_frontend()?.into_http().authenticator(authenticate);
/// # Ok::<(), trunkline::Error>(())
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// Says who sent the request, or why it is turned away.
    fn authenticate<'a>(
        &'a self,
        request: &'a Parts,
    ) -> BoxFuture<'a, Result<Principal, Rejection>>;
}

impl<F> Authenticator for F
where
    F: Fn(&Parts) -> Result<Principal, Rejection> + Send + Sync + 'static,
{
    fn authenticate<'a>(
        &'a self,
        request: &'a Parts,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        Box::pin(ready(self(request)))
    }
}

/// Why an [`Authenticator`] turned a request away. The client sees the message.
#[derive(Debug, Clone)]
pub struct Rejection {
    status: StatusCode,
    error: Error,
    challenge: Option<HeaderValue>,
}

impl Rejection {
    /// 401: the credential is missing or invalid. The challenge is `Bearer` unless you set another.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        let error = Error::invalid_request(message).with_outcome(Outcome::Auth);
        Self::new(StatusCode::UNAUTHORIZED, error).challenge(HeaderValue::from_static("Bearer"))
    }

    /// 403: the credential is valid, and not enough.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            Error::invalid_request(message).with_outcome(Outcome::Denied),
        )
    }

    /// 503: the credential can't be checked now, so the client should keep it and try later.
    pub fn unavailable(message: impl Into<String>) -> Self {
        let error = Error::transport(message).with_code(code::INTERNAL_ERROR);
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }

    /// Sets the `WWW-Authenticate` header, such as `Bearer resource_metadata="…"`.
    #[must_use]
    pub fn challenge(mut self, challenge: HeaderValue) -> Self {
        self.challenge = Some(challenge);
        self
    }

    fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error, challenge: None }
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let refusal = Self::new(rejection.status, rejection.error);
        match rejection.challenge {
            Some(challenge) => refusal.with_header(WWW_AUTHENTICATE, challenge),
            None => refusal,
        }
    }
}

/// The token of a request's one `Authorization: Bearer` header.
pub fn bearer_token(request: &Parts) -> Option<&str> {
    let mut values = request.headers.get_all(AUTHORIZATION).iter();
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("Bearer") && !token.is_empty())
}
