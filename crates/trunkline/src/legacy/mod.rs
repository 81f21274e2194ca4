//! The revisions that open with `initialize`. Nothing outside this module knows how they differ.
//!
//! [`inbound`] makes a legacy client look modern to an endpoint, and [`outbound`] makes a legacy
//! server look like a modern endpoint.

pub(crate) mod inbound;
pub(crate) mod outbound;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub(crate) use inbound::{SessionMemory, ToolListCache};

use crate::wire::{Object, Raw, VERSION, excerpt, method};
use crate::{Error, Result};

/// Newest first. They are dates, so they compare as text.
pub(crate) const VERSIONS: [&str; 4] = [NEWEST, STRUCTURED, BATCHING, "2024-11-05"];
const NEWEST: &str = "2025-11-25";
/// The first revision with structured content and resource links.
const STRUCTURED: &str = "2025-06-18";
/// The only revision with batches, and the first with audio.
const BATCHING: &str = "2025-03-26";

pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const INITIALIZED: &str = "notifications/initialized";
pub(crate) const PING: &str = "ping";
pub(crate) const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
const SET_LEVEL: &str = "logging/setLevel";
const SUBSCRIBE: &str = "resources/subscribe";
const UNSUBSCRIBE: &str = "resources/unsubscribe";

const NO_ROOTS: Raw = Raw::literal("[]");
/// Sessions keep them. This is room for about a thousand folders.
const MAX_ROOTS_SIZE: usize = 128 << 10;

pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
pub(crate) const URL_ELICITATION_REQUIRED: i64 = -32042;

/// Which revisions of the protocol a peer speaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Era {
    /// Whichever the peer speaks.
    #[default]
    Auto,
    /// Revision 2026-07-28: each request stands on its own.
    Modern,
    /// The revisions from 2024-11-05 to 2025-11-25, which open with `initialize`.
    Legacy,
}

impl Era {
    /// The era of a revision such as `2025-06-18`, if this crate speaks it.
    pub fn of_version(version: &str) -> Option<Self> {
        if version == VERSION { Some(Self::Modern) } else { known(version).map(|_| Self::Legacy) }
    }
}

impl fmt::Display for Era {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Modern => "modern",
            Self::Legacy => "legacy",
        })
    }
}

impl FromStr for Era {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let eras = [Self::Auto, Self::Modern, Self::Legacy];
        let message = format!("{:?} is not an era: use auto, modern or legacy", excerpt(name));
        eras.into_iter().find(|it| it.to_string() == name).ok_or_else(|| Error::protocol(message))
    }
}

/// Whether this is one of the legacy revisions.
pub(crate) fn is_legacy_version(version: &str) -> bool {
    known(version).is_some()
}

fn known(version: &str) -> Option<&'static str> {
    VERSIONS.into_iter().find(|known| *known == version)
}

/// The list in an answer to `roots/list`. An answer without one names no roots.
fn roots_in(answer: &Object) -> Result<Raw> {
    let roots = answer.get("roots");
    if roots.is_some_and(|it| it.json().len() > MAX_ROOTS_SIZE) {
        return Err(Error::invalid_params(format!(
            "The client's roots are longer than the limit of {MAX_ROOTS_SIZE} bytes. Name fewer folders."
        )));
    }
    Ok(roots.and_then(Raw::items).map_or(NO_ROOTS, Raw::from_iter))
}

/// Whether only the legacy revisions have this request, such as `initialize` or `ping`. A proxy
/// shouldn't forward one. Case is ignored, as a lax server would ignore it.
pub fn is_legacy_only(method: &str) -> bool {
    [INITIALIZE, PING, SET_LEVEL, SUBSCRIBE, UNSUBSCRIBE, "tasks/list", "tasks/result"]
        .iter()
        .any(|removed| removed.eq_ignore_ascii_case(method))
}

/// `initialize` must not be cancelled, and a server that ignored the probe wouldn't know its id.
pub(crate) fn may_cancel(method: &str) -> bool {
    !matches!(method, INITIALIZE | method::DISCOVER)
}
