//! What the failure of `server/discover` or `initialize` says about a server.

use crate::wire::{Raw, VERSION, code};
use crate::{Error, Outcome};

/// When both requests failed, picks the error closer to the cause and attaches the other as a
/// detail.
pub(super) fn more_informative(probe: Error, initialize: Error) -> Error {
    let weight = |error: &Error| match (error.http_status(), error.code()) {
        (Some(401), _) => 4,
        (Some(403), _) => 3,
        (Some(500..), _) => 1,
        // A modern server's normal answer to `initialize`.
        (Some(400 | 404 | 405), None) | (_, Some(code::METHOD_NOT_FOUND)) => 0,
        _ => 2,
    };
    let (told, label, other) = match weight(&initialize) > weight(&probe) {
        true => (initialize, "probe", probe),
        false => (probe, "initialize", initialize),
    };
    match told.http_status() == other.http_status() && told.code() == other.code() {
        true => told,
        false => told.with_detail(label, other.message()),
    }
}

pub(super) fn has_ended(error: &Error) -> bool {
    error.code().is_none()
        && matches!(error.outcome(), Outcome::Transport | Outcome::OutcomeUnknown)
}

pub(super) fn wants_modern(error: &Error) -> bool {
    supported(error).is_some_and(|listed| listed.iter().any(|it| it == VERSION))
}

/// The revisions that a -32022 lists.
pub(super) fn supported(error: &Error) -> Option<Vec<String>> {
    let data = error.data().filter(|_| error.code() == Some(code::UNSUPPORTED_VERSION))?;
    versions(data.object()?.get("supported"))
}

pub(super) fn versions(list: Option<&Raw>) -> Option<Vec<String>> {
    list?.decode().ok()
}
