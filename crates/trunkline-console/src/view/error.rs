//! The error page, which says what happened and what to do next.

use askama::Template;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use trunkline::Error;

use super::{Layout, filters, render};

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    status: StatusCode,
    message: String,
    help: String,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    layout: Layout,
    error: Problem,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>, help: &str) -> Self {
        Self { status, message: message.into(), help: help.into() }
    }

    /// Also for what the user may not see, so that they can't tell that it exists.
    pub(crate) fn not_found() -> Self {
        let help = "It may have expired, or belong to someone else. Check the address.";
        Self::new(StatusCode::NOT_FOUND, "Nothing is here.", help)
    }

    pub(crate) fn signed_out() -> Self {
        let message = "You are signed out, so nothing was done.";
        Self::new(StatusCode::UNAUTHORIZED, message, "Sign in, and repeat it.")
    }

    /// Renders the error that a response carries, if any. Middleware does this, since a handler's
    /// error doesn't know the layout.
    pub(crate) async fn render_page<F: Future<Output = Layout>>(
        mut response: Response,
        layout: impl FnOnce() -> F,
    ) -> Response {
        let Some(error) = response.extensions_mut().remove::<Self>() else { return response };
        let page = render(&ErrorPage { layout: layout().await, error });
        (response.status(), page).into_response()
    }
}

/// The store or the log failed. Their paths and addresses are for the operator's log.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        tracing::warn!("the console can't answer: {error:#}");
        let message = "The gateway can't read its store or its audit log just now.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message, "Try again. Its own log says why.")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
