//! The hook that authenticates a request, and its rejections.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::response::{Body, Refusal, Response};
use crate::endpoint::{BoxFuture, Principal};
use crate::wire::code;
use crate::{Error, Outcome};

/// How often the credential of an open subscription is checked again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Turns a request's credential into a [`Principal`]. It runs for every message, before the body
/// is read. It runs again each second for a subscription that stays open, which ends when its
/// credential no longer holds. A call that has begun is left to finish.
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

/// Completes when `authenticator` stops accepting the request.
pub(super) fn credential_expired(
    authenticator: Arc<dyn Authenticator>,
    request: &Parts,
) -> impl Future<Output = ()> + use<> {
    // A plain clone would hold on to the whole buffer that the request was read into.
    let mut request = request.clone();
    request.uri = request.uri.to_string().parse().unwrap_or(request.uri);
    for value in request.headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
    async move {
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            if authenticator.authenticate(&request).await.is_err() {
                return;
            }
        }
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

    /// 401, for a request in which [`bearer_token`] finds none.
    pub fn no_token() -> Self {
        Self::unauthorized("Sign in, or send a token in one `Authorization: Bearer` header")
    }

    /// For a token whose check failed: 401 if the outcome is `auth`, and 503 for any other.
    pub fn of_token(error: &Error) -> Self {
        match error.outcome() {
            Outcome::Auth => {
                Self::unauthorized(error.message()).with_parameter("error", "invalid_token")
            }
            _ => Self::unavailable("The token can't be checked now. Try again later."),
        }
    }

    /// 404 in plain text: for this caller, there is no endpoint here.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, Error::new(Outcome::Http, message))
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

    /// Adds to the challenge, if there is one. `value` must be fit to stand in quotes.
    pub(crate) fn with_parameter(mut self, name: &str, value: &str) -> Self {
        let longer = self.challenge.as_ref().and_then(|challenge| {
            let before = challenge.to_str().ok()?;
            let comma = if before.contains('=') { "," } else { "" };
            format!("{before}{comma} {name}=\"{value}\"").try_into().ok()
        });
        self.challenge = longer.or(self.challenge);
        self
    }

    fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error, challenge: None }
    }
}

impl From<Rejection> for Response {
    fn from(Rejection { status, error, challenge }: Rejection) -> Self {
        let mut response = match status {
            StatusCode::NOT_FOUND => Body::text(status, error.message()),
            _ => Refusal::new(status, error).into(),
        };
        response.headers_mut().extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
        response
    }
}

/// The token of a request's one `Authorization: Bearer` header.
pub fn bearer_token(request: &Parts) -> Option<&str> {
    let mut values = request.headers.get_all(AUTHORIZATION).iter();
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("Bearer") && !token.is_empty())
}
