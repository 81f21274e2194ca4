//! The `Mcp-*` headers of a request. A proxy may have acted on them, so they must say what the
//! body says. [`RequestCheck`] runs the checks one by one, for a tool that reports every fault.

use std::borrow::Cow;

use http::{HeaderMap, HeaderValue};

use super::body::is_json;
use crate::legacy::inbound::http::LegacyHttp;
use crate::schema::mirror;
use crate::transport::frontend::{require_meta, require_version};
use crate::wire::{Malformed, Message, Request, code, excerpt};
use crate::{Era, Error, Result};

const VERSION: &str = "MCP-Protocol-Version";
const METHOD: &str = "Mcp-Method";
const NAME: &str = "Mcp-Name";
const PARAMETER_PREFIX: &str = "mcp-param-";

pub(crate) struct McpHeaders<'a> {
    pub(crate) all: &'a HeaderMap,
    version: Occurrence<'a>,
    method: Occurrence<'a>,
    name: Occurrence<'a>,
    has_parameters: bool,
}

#[derive(Debug, Clone, Copy)]
enum Occurrence<'a> {
    Never,
    Once(&'a HeaderValue),
    /// Refused, since a proxy and the server could each read a different one.
    Repeatedly,
}

impl<'a> McpHeaders<'a> {
    pub(crate) fn of(all: &'a HeaderMap) -> Self {
        let never = Occurrence::Never;
        let mut found =
            Self { all, version: never, method: never, name: never, has_parameters: false };
        for (name, value) in all {
            let sent = match name.as_str() {
                "mcp-protocol-version" => &mut found.version,
                "mcp-method" => &mut found.method,
                "mcp-name" => &mut found.name,
                other => {
                    found.has_parameters |= other.starts_with(PARAMETER_PREFIX);
                    continue;
                }
            };
            *sent = match sent {
                Occurrence::Never => Occurrence::Once(value),
                _ => Occurrence::Repeatedly,
            };
        }
        found
    }

    pub(super) fn announces(&self, method: &str) -> bool {
        matches!(self.method, Occurrence::Once(value) if value == method)
    }

    /// The revision that the request claims. One that can't be read is empty.
    pub(crate) fn version(&self) -> Option<&'a str> {
        match self.version {
            Occurrence::Never => None,
            Occurrence::Once(value) => Some(value.to_str().unwrap_or_default().trim_ascii()),
            Occurrence::Repeatedly => Some(""),
        }
    }

    /// Fails with -32020 unless the version, the method and any name are there and match the body.
    pub(super) fn require_match(&self, request: &Request) -> Result<()> {
        self.require_version(request.meta.version.as_deref().unwrap_or_default())?;
        self.require_method(request)?;
        self.require_name(request)
    }

    fn require_version(&self, in_body: &str) -> Result<()> {
        self.version.require(VERSION, in_body)
    }

    fn require_method(&self, request: &Request) -> Result<()> {
        self.method.require(METHOD, request.method())
    }

    fn require_name(&self, request: &Request) -> Result<()> {
        request.name.as_deref().map_or(Ok(()), |name| self.name.require(NAME, name))
    }

    /// For a request that needn't carry a method or a name: fails if it carries a wrong one.
    pub(crate) fn refuse_mismatch(&self, request: &Request) -> Result<()> {
        if !matches!(self.method, Occurrence::Never) {
            self.method.require(METHOD, request.method())?;
        }
        match (self.name, &request.name) {
            (Occurrence::Never, _) | (_, None) => Ok(()),
            (sent, Some(name)) => sent.require(NAME, name),
        }
    }

    /// The `Mcp-Param-*` headers, still encoded. Checking them takes the tool's schema.
    pub(super) fn parameters(&self) -> Vec<(String, String)> {
        if !self.has_parameters {
            return Vec::new();
        }
        let parameters = self.all.iter().filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix(PARAMETER_PREFIX)?.into(), text(value).into_owned()))
        });
        parameters.collect()
    }
}

impl Occurrence<'_> {
    fn require(self, header: &str, in_body: &str) -> Result<()> {
        let fault = match self {
            Self::Never => "is missing".into(),
            Self::Repeatedly => "is repeated".into(),
            Self::Once(value) => {
                let value = text(value);
                // Only a name may need Base64.
                match if header == NAME { mirror::decode(&value) } else { Some(Cow::from(&*value)) }
                {
                    Some(decoded) if decoded == in_body => return Ok(()),
                    Some(decoded) => format!("says {:?}", excerpt(&decoded)),
                    None => format!("says {:?}, neither ASCII nor =?base64?…?=", excerpt(&value)),
                }
            }
        };
        let message =
            format!("The header {header} {fault}, but the body says {:?}", excerpt(in_body));
        Err(Error::rpc(code::HEADER_MISMATCH, message))
    }
}

fn text(value: &HeaderValue) -> Cow<'_, str> {
    let bytes = value.as_bytes().trim_ascii();
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

/// Checks a request as a [`Service`](super::Service) does, without stopping at the first fault.
pub struct RequestCheck<'a> {
    headers: McpHeaders<'a>,
    /// Whether the request is of a legacy revision, which needs no `Mcp-Method` or `_meta`.
    pub is_legacy: bool,
    /// Whether its `Content-Type` is JSON.
    pub is_json: bool,
    /// Its `MCP-Protocol-Version`. Empty if that is repeated or isn't ASCII.
    pub version: Option<&'a str>,
}

/// Without the headers, which hold the credential.
impl std::fmt::Debug for RequestCheck<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RequestCheck").field("version", &self.version).finish_non_exhaustive()
    }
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
