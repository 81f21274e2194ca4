//! Checks `Origin` and `Host`, against cross-site requests and DNS rebinding, and answers CORS.
//!
//! A page can make a browser call any address, which `Origin` reveals. A page can also point its
//! own DNS name at this server, so that the call looks same-origin, which `Host` reveals. An IP
//! address or `localhost` can't be rebound, so those are safe.

use std::net::{IpAddr, Ipv6Addr};

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, HOST,
    ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::response::{Refusal, Response, empty};
use crate::wire::excerpt;

#[derive(Debug, Clone, Default)]
pub(super) struct Origins {
    hosts: Vec<String>,
    origins: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum HostKind {
    Loopback,
    Address,
    Name,
}

impl Origins {
    pub(super) fn allow_host(&mut self, host: &str) {
        self.hosts.push(host_name(host).into());
    }

    pub(super) fn allow_origin(&mut self, origin: &str) {
        self.origins.push(origin.trim_end_matches('/').into());
    }

    /// Refuses a request from a page that isn't allowed. Returns the origin if it is a listed one.
    pub(super) fn check<'a>(&self, head: &'a Parts) -> Result<Option<&'a HeaderValue>, Refusal> {
        // HTTP/2 has no `Host`. A request with neither isn't a browser's.
        let in_uri = head.uri.authority().map(|authority| authority.as_str());
        let mut is_loopback = false;
        for authority in head.headers.get_all(HOST).iter().map(text).chain(in_uri) {
            is_loopback = self.check_host(host_name(authority))? == HostKind::Loopback;
        }
        let Some(value) = head.headers.get(ORIGIN) else { return Ok(None) };
        let origin = text(value);
        if self.origins.iter().any(|listed| listed.eq_ignore_ascii_case(origin)) {
            return Ok(Some(value));
        }
        let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        if is_loopback
            && authority.is_some_and(|it| HostKind::of(host_name(it)) == HostKind::Loopback)
        {
            return Ok(None);
        }
        Err(forbidden(format!(
            "Pages from {:?} may not call this server. Its operator can add that to the allowed origins.",
            excerpt(origin)
        )))
    }

    fn check_host(&self, name: &str) -> Result<HostKind, Refusal> {
        let host = HostKind::of(name);
        if host != HostKind::Name || self.hosts.iter().any(|it| it.eq_ignore_ascii_case(name)) {
            return Ok(host);
        }
        Err(forbidden(format!(
            "This server doesn't answer to the Host {:?}. Use its IP address, or have its operator \
             allow that name (public_url, for a gateway).",
            excerpt(name)
        )))
    }
}

impl HostKind {
    fn of(name: &str) -> Self {
        let address = match name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) => inner.parse::<Ipv6Addr>().map(|address| address.to_canonical()),
            None => name.parse().map(IpAddr::V4),
        };
        let last_label = || name.rsplit('.').next().unwrap_or_default();
        match address {
            Ok(address) if address.is_loopback() => Self::Loopback,
            Ok(_) => Self::Address,
            Err(_) if last_label().eq_ignore_ascii_case("localhost") => Self::Loopback,
            Err(_) => Self::Name,
        }
    }
}

/// Protects a route that is served beside a [`Service`](super::Service), such as metrics on
/// loopback, from web pages. Returns the 403 to send, or `None` if the request may pass.
///
/// It checks `Host` and `Origin` as a service does by default. It also checks `Sec-Fetch-Site`,
/// because a page's images and links send no `Origin`.
pub fn refuse_web_page(head: &Parts) -> Option<http::Response<super::Body>> {
    let is_foreign = head.headers.get("sec-fetch-site").is_some_and(|it| it == "cross-site");
    let refusal = match Origins::default().check(head) {
        Ok(_) if is_foreign && !head.headers.contains_key(ORIGIN) => {
            forbidden("Pages of other sites may not call this server.".into())
        }
        checked => checked.err()?,
    };
    Some(refusal.into())
}

/// The response to a CORS preflight request from a listed origin.
pub(super) fn preflight(request: &HeaderMap) -> Response {
    let mut response = empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    // Tools choose the names of `Mcp-Param-*`, so no fixed list would do.
    if let Some(wanted) = request.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    response
}

/// Lets a page from `origin` read the response.
pub(super) fn add_cors_headers(origin: &HeaderValue, response: &mut Response) {
    let exposed = HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate, Retry-After");
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    headers.append(VARY, HeaderValue::from_static("Origin"));
}

/// An authority without its port, or the dot that may end a name.
fn host_name(authority: &str) -> &str {
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let split = authority.rsplit_once(':').filter(|(_, port)| is_port(port));
    let name = split.map_or(authority, |(name, _)| name);
    name.strip_suffix('.').unwrap_or(name)
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or("(not ASCII)")
}

fn forbidden(message: String) -> Refusal {
    Refusal::invalid(StatusCode::FORBIDDEN, message)
}
