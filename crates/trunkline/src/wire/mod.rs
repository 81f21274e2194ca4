//! The protocol's messages, and their parsing and serialising. Nothing here does I/O.
//!
//! An envelope is parsed once. Values stay [`Raw`] JSON text that shares the bytes which were read,
//! and are decoded only by whoever needs them. So what nobody interprets, such as an unknown field
//! or a big integer, passes through byte for byte.

mod cursor;
mod decode_large;
pub mod keys;
mod message;
mod notification;
mod object;
mod parse;
mod raw;
mod reply;
mod request;
mod special_bytes;
mod strings;
mod tree;
mod write;

use std::borrow::Cow;

pub(crate) use message::{Id, count_requests, result_size};
pub use message::{Malformed, Message};
pub use notification::Notification;
pub use object::Object;
pub(crate) use parse::{lossy_utf8, parse, salvage_id};
pub use raw::Raw;
pub use reply::Reply;
pub(crate) use request::Meta;
pub use request::Request;
pub(crate) use tree::{Child, Node, Tree};
#[cfg(feature = "http")]
pub(crate) use write::Chunks;
pub(crate) use write::text_content;

/// The revision of the protocol that everything speaks inside this crate.
pub const VERSION: &str = "2026-07-28";

/// The protocol's method names.
#[expect(missing_docs, reason = "each is the method that its value spells")]
pub mod method {
    pub use crate::legacy::is_legacy_only;

    pub const DISCOVER: &str = "server/discover";
    pub const LIST_TOOLS: &str = "tools/list";
    pub const CALL_TOOL: &str = "tools/call";
    pub const LIST_RESOURCES: &str = "resources/list";
    pub const LIST_TEMPLATES: &str = "resources/templates/list";
    pub const READ_RESOURCE: &str = "resources/read";
    pub const LIST_PROMPTS: &str = "prompts/list";
    pub const GET_PROMPT: &str = "prompts/get";
    pub const COMPLETE: &str = "completion/complete";
    pub const LISTEN: &str = "subscriptions/listen";

    pub const ELICIT: &str = "elicitation/create";
    pub const SAMPLE: &str = "sampling/createMessage";
    pub const LIST_ROOTS: &str = "roots/list";

    pub const CANCELLED: &str = "notifications/cancelled";
    pub const PROGRESS: &str = "notifications/progress";
    pub const LOG: &str = "notifications/message";
    pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
    pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
    pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
    pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
    pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
}

/// The protocol's JSON-RPC error codes.
pub mod code {
    /// The message isn't JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The message isn't a JSON-RPC request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// There is no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name something that doesn't exist.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The server failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// An HTTP header is missing, or disagrees with the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client didn't declare.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server doesn't speak the requested revision.
    pub const UNSUPPORTED_VERSION: i64 = -32022;
}

/// The `_meta` keys that each hop writes for itself.
pub(crate) mod key {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
}

/// A peer's text on one line, with terminal control characters escaped.
pub(crate) fn one_line(text: &str) -> String {
    const READABLE: [char; 3] = ['"', '\'', '\\'];
    let mut line = String::with_capacity(text.len());
    for piece in text.split_inclusive(READABLE) {
        let plain = piece.trim_end_matches(READABLE);
        line.extend(plain.escape_debug());
        line.push_str(&piece[plain.len()..]);
    }
    line
}

/// A peer's text, cut to 300 characters so that it can be quoted in an error message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    const MAX_CHARS: usize = 300;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
