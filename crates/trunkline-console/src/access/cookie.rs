//! The console's cookies, which are `HttpOnly` and `SameSite`.

use std::time::Duration;

use axum::response::Response;
use http::header::{COOKIE, HOST, SET_COOKIE};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};

use crate::app::App;

pub(super) const SESSION: &str = "session";
/// Holds the state of a sign-in while the browser is at the identity provider.
pub(super) const ATTEMPT: &str = "attempt";

pub(super) struct Cookie<'a> {
    app: &'a App,
    request: &'a HeaderMap,
    name: String,
}

impl<'a> Cookie<'a> {
    /// The name includes the port, or two gateways on one host would overwrite each other's
    /// cookies.
    pub(super) fn new(purpose: &str, app: &'a App, request: &'a HeaderMap) -> Self {
        let port =
            request.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok()?.port_u16());
        let port = port.map(|port| format!("_{port}")).unwrap_or_default();
        Self { app, request, name: format!("trunkline_{purpose}{port}") }
    }

    pub(super) fn value(&self) -> Option<&'a str> {
        let headers = self.request.get_all(COOKIE).into_iter().map(HeaderValue::as_bytes);
        let mut pairs = headers.flat_map(|header| header.split(|byte| *byte == b';'));
        pairs.find_map(|it| {
            str::from_utf8(it).ok()?.trim().strip_prefix(&self.name)?.strip_prefix('=')
        })
    }

    /// `SameSite=Lax`, since users arrive from other sites: a link in a chat, or the provider.
    pub(super) fn set(&self, value: &str, lifetime: Duration, mut response: Response) -> Response {
        let secure =
            if self.app.identity.base_url().starts_with("https:") { "; Secure" } else { "" };
        let (name, root, seconds) = (&self.name, &self.app.root, lifetime.as_secs());
        let cookie = format!(
            "{name}={value}; Path={root}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
        );
        if let Ok(cookie) = HeaderValue::try_from(cookie) {
            response.headers_mut().append(SET_COOKIE, cookie);
        }
        response
    }

    pub(super) fn clear(&self, response: Response) -> Response {
        self.set("", Duration::ZERO, response)
    }
}
