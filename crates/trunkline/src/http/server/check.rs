//! The server's checks of a request, one by one, for a tool that reports every fault.

use http::HeaderMap;

use super::body::is_json;
use super::headers::McpHeaders;
use crate::legacy::inbound::http::LegacyHttp;
use crate::transport::frontend::{require_meta, require_version};
use crate::wire::{Malformed, Message, Request};
use crate::{Era, Error};

/// Checks a request as a [`Service`](super::Service) does, without stopping at the first fault.
#[derive(Debug)]
pub struct RequestCheck<'a> {
    headers: McpHeaders<'a>,
    /// Whether the request is of a legacy revision, which needs no `Mcp-Method` or `_meta`.
    pub is_legacy: bool,
    /// Whether its `Content-Type` is JSON.
    pub is_json: bool,
    /// Its `MCP-Protocol-Version`. Empty if that is repeated or isn't ASCII.
    pub version: Option<&'a str>,
}

impl<'a> RequestCheck<'a> {
    /// Reads the headers of a request whose body [`Message::parse`] has read.
    pub fn new(all: &'a HeaderMap, body: &Result<Message, Malformed>) -> Self {
        let headers = McpHeaders::of(all);
        let is_legacy = LegacyHttp::is_legacy_post(Era::Auto, &headers, body);
        Self { is_legacy, is_json: is_json(all), version: headers.version(), headers }
    }

    /// Whether the header and the body disagree on the revision, or name one that isn't current.
    pub fn version_faults(&self, request: Option<&Request>) -> Vec<Error> {
        let in_body = request.and_then(|request| request.meta.version.as_deref());
        let agreement = in_body.map(|version| self.headers.require_version(version));
        let support = in_body.or(self.version).map(require_version);
        [agreement, support].into_iter().flatten().filter_map(Result::err).collect()
    }

    /// What is wrong with `Mcp-Method` and `Mcp-Name`.
    pub fn header_faults(&self, request: &Request) -> Vec<Error> {
        let checks = match self.is_legacy {
            true => vec![self.headers.refuse_mismatch(request)],
            false => vec![self.headers.require_method(request), self.headers.require_name(request)],
        };
        checks.into_iter().filter_map(Result::err).collect()
    }

    /// What a modern request lacks in `_meta`.
    pub fn meta_fault(&self, request: &Request) -> Option<Error> {
        require_meta(request).err().filter(|_| !self.is_legacy)
    }
}
