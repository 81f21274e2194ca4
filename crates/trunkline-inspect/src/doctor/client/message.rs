//! Reads one JSON-RPC message as a strict client would.

use std::fmt;

use serde_json::{Value, json};
use trunkline::wire::{Object, Raw, code};

use crate::doctor::report::{Check, Layer};

/// How much is read while waiting for one response. This is the SDK's limit on a message.
pub(super) const MAX_BYTES: usize = 16 << 20;
pub(super) const MAX_LINES: usize = 100_000;
/// Long enough for redaction to recognise a secret, before the text is truncated for display.
const MAX_QUOTE_BYTES: usize = 8 << 10;

pub(in crate::doctor) type Answer = Result<Object, RpcError>;

pub(in crate::doctor) struct RpcError {
    pub(in crate::doctor) code: i64,
    message: String,
    data: Option<Raw>,
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {}", self.code, self.message)?;
        self.data.iter().try_for_each(|data| write!(f, " {data}"))
    }
}

pub(super) enum Message {
    /// Not JSON-RPC, which includes a log line in JSON.
    Text,
    Notification,
    /// A request from the server. This holds the response to send.
    Request(Value),
    /// Its id is `None` if it is null or missing.
    Response(Option<Raw>, Answer),
}

pub(super) fn read(bytes: &[u8]) -> Result<Message, Check> {
    let text = match str::from_utf8(bytes) {
        Err(fault) if Raw::parse(&String::from_utf8_lossy(bytes)).is_ok() => {
            return Err(not_utf8(fault).evidence([quote(bytes)]));
        }
        text => text.unwrap_or_default().trim(),
    };
    let object = match Raw::parse(text) {
        Ok(json) => json.object(),
        Err(fault)
            if text.starts_with('{') && text.ends_with('}') && text.contains("\"jsonrpc\"") =>
        {
            let check = Layer::Framing.fail("malformed", format!("An answer isn't JSON: {fault}"));
            let advice = "JSON has no NaN or Infinity, which Python writes unless it is given \
                allow_nan=False. Write each message with a JSON library.";
            return Err(check.evidence([quote(bytes)]).advice(advice));
        }
        Err(_) => None,
    };
    let Some(object) = object else { return Ok(Message::Text) };
    let member = |key| object.get(key).filter(|it| it.json() != "null");
    let malformed = |fault: &str| {
        let advice = "Send {\"jsonrpc\": \"2.0\", \"id\": …} with either a `result` object, or an \
            `error` that has an integer `code` and a `message`.";
        let check = Layer::Framing.fail("malformed", format!("An answer {fault}"));
        Err(check.evidence([quote(bytes)]).advice(advice))
    };
    let id = member("id");
    if object.text("jsonrpc").as_deref() != Some("2.0") {
        let is_answer = id.is_some() && member("result").or(member("error")).is_some();
        return if is_answer { malformed("lacks \"jsonrpc\": \"2.0\"") } else { Ok(Message::Text) };
    }
    if let Some(method) = object.text("method") {
        let unknown = json!({ "code": code::METHOD_NOT_FOUND, "message": "Method not found" });
        let (key, value) =
            if method == "ping" { ("result", json!({})) } else { ("error", unknown) };
        return Ok(match id.and_then(|it| it.decode::<Value>().ok()) {
            Some(id) => Message::Request(json!({ "jsonrpc": "2.0", "id": id, key: value })),
            None => Message::Notification,
        });
    }
    let answer = match (member("result"), member("error")) {
        (Some(_), Some(_)) => Err("has both a result and an error"),
        (None, None) => Err("has neither a result nor an error"),
        (Some(result), None) => result.object().map(Ok).ok_or("has a result that isn't an object"),
        (None, Some(it)) => rpc_error(it).map(Err).ok_or("has an error with no code or no message"),
    };
    answer.map_or_else(malformed, |answer| Ok(Message::Response(id.cloned(), answer)))
}

fn rpc_error(error: &Raw) -> Option<RpcError> {
    let error = error.object()?;
    let (code, message) = (error.get("code")?.decode().ok()?, error.text("message")?.into());
    Some(RpcError { code, message, data: error.get("data").cloned() })
}

/// Which of the awaited requests a response answers. An error may have no id, since a server that
/// couldn't read the request has none to give.
pub(super) fn answered(id: Option<&Raw>, answer: &Answer, awaited: &[u64]) -> Option<u64> {
    match id {
        Some(id) => id.decode().ok().filter(|id| awaited.contains(id)),
        None => awaited.first().copied().filter(|_| answer.is_err()),
    }
}

pub(super) fn wrong_id(id: Option<&Raw>, awaited: &[u64], bytes: &[u8]) -> Check {
    let (sent, got) = (awaited.first().unwrap_or(&0), id.map_or("no id", Raw::json));
    let advice = "Copy each request's id into its one answer, type and all, and never answer a \
        notification. A client drops an answer that it can't match, and waits.";
    let check = Layer::Framing.fail("wrong-id", "An answer has the wrong id");
    check.evidence([format!("sent {sent}, got {got}"), quote(bytes)]).advice(advice)
}

pub(super) fn not_utf8(fault: std::str::Utf8Error) -> Check {
    let advice = "Write UTF-8, whatever the locale is, and decode a file before quoting it. Some \
        clients drop such a message, and the others show U+FFFD.";
    Layer::Framing.fail("encoding", format!("A message isn't UTF-8: {fault}")).advice(advice)
}

pub(super) fn too_large() -> Check {
    let summary = format!(
        "It passed the limit of {} MiB or {MAX_LINES} lines with no answer",
        MAX_BYTES >> 20
    );
    let advice = "End each message, stop what it is repeating, and page a long list.";
    Layer::Framing.fail("flood", summary).advice(advice)
}

pub(super) fn quote(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTE_BYTES)]).trim().into()
}
