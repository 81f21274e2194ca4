//! An HTTP request before the server's address and credentials are added to it.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::cookies::Cookies;
use crate::wire::Request;

/// A request that can be sent again, after a redirect or with a renewed credential.
pub(super) struct Outgoing<'a> {
    pub(super) method: Method,
    pub(super) url: Option<&'a Url>,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// Someone else wrote it, so it keeps their `User-Agent`, or lack of one.
    pub(super) is_relayed: bool,
    pub(super) cookies: Option<Cookies<'a>>,
    /// A refusal of its token may lead to a renewal or a sign-in.
    pub(super) may_sign_in: bool,
}

impl<'a> Outgoing<'a> {
    pub(super) fn call(id: u64, request: &Request) -> Self {
        let mut body = Vec::with_capacity(512 + request.params.size());
        request.write(&id.into(), &mut body);
        Self::post(body)
    }

    pub(super) fn post(body: impl Into<Bytes>) -> Self {
        let mut post = Self::new(Method::POST, "application/json, text/event-stream");
        post.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self { body: body.into(), ..post }
    }

    pub(super) fn get_events() -> Self {
        Self::new(Method::GET, "text/event-stream")
    }

    #[cfg(feature = "auth")]
    pub(super) fn get_json() -> Self {
        Self::new(Method::GET, "application/json")
    }

    pub(super) fn delete() -> Self {
        Self::new(Method::DELETE, "*/*")
    }

    pub(super) fn written(method: Method, headers: HeaderMap, body: Bytes) -> Self {
        Self {
            method,
            url: None,
            headers,
            body,
            is_relayed: false,
            cookies: None,
            may_sign_in: true,
        }
    }

    pub(super) fn relayed(self) -> Self {
        Self { is_relayed: true, ..self }
    }

    pub(super) fn with_cookies(self, cookies: Cookies<'a>) -> Self {
        Self { cookies: Some(cookies), ..self }
    }

    /// Sends it to another URL of the address's origin.
    pub(super) fn to(self, url: &'a Url) -> Self {
        Self { url: Some(url), ..self }
    }

    fn new(method: Method, accepted: &'static str) -> Self {
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        Self::written(method, headers, Bytes::new())
    }
}
