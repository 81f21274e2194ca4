//! An HTTP request before the server's address and credentials are added to it.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::cookies::Cookies;
use crate::endpoint::Principal;
use crate::wire::Request;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// A request that can be sent again, after a redirect or with a renewed credential.
#[derive(Default)]
pub(super) struct Outgoing<'a> {
    pub(super) method: Method,
    /// Another URL of the address's origin, in place of its own.
    pub(super) url: Option<&'a Url>,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// It is relayed for another client, so it keeps that client's `User-Agent`, or lack of one.
    pub(super) is_relayed: bool,
    pub(super) cookies: Option<Cookies<'a>>,
    /// Whose shares it uses. `None` for the connection's own requests.
    pub(super) principal: Option<&'a Principal>,
    /// It serves a session or a call that has begun, such as an answer or a cancellation. The limit
    /// on connections lets it pass, since calls that fill the limit may be waiting for it.
    pub(super) is_follow_up: bool,
    /// A refusal of its token leads to no renewal and no sign-in.
    pub(super) skips_sign_in: bool,
}

impl<'a> Outgoing<'a> {
    pub(super) fn call(id: u64, request: &Request, principal: &'a Principal) -> Self {
        let mut body = Vec::with_capacity(512 + request.params.size());
        request.write(&id.into(), &mut body);
        Self { principal: Some(principal), is_follow_up: false, ..Self::post(body) }
    }

    pub(super) fn post(body: impl Into<Bytes>) -> Self {
        let mut post = Self::accepting(Method::POST, "application/json, text/event-stream");
        post.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        Self { body: body.into(), ..post }
    }

    pub(super) fn get_events() -> Self {
        Self::accepting(Method::GET, EVENT_STREAM)
    }

    pub(super) fn with_cookies(self, cookies: Cookies<'a>) -> Self {
        Self { cookies: Some(cookies), ..self }
    }

    pub(super) fn accepting(method: Method, accepted: &'static str) -> Self {
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        Self { method, headers, is_follow_up: true, ..Self::default() }
    }
}
