//! Parsing bytes into a message, in one pass that borrows from the input.

mod scan;

use std::borrow::Cow;

use bytes::Bytes;
use bytestring::ByteString;
use serde_json::value::RawValue;

use self::scan::{Envelope, MAX_MEMBERS, Members, Nested};
use super::cursor::Cursor;
use super::keys::{self, Ambiguity};
use super::raw::unquote;
use super::request::{Meta, name_key};
use super::{Id, Malformed, Message, Notification, Object, Raw, Reply, Request};
use super::{VERSION, code, excerpt, key};
use crate::model::Capabilities;
use crate::{Error, Result, work};

/// Reads one message, or a batch of them.
pub(crate) fn parse(bytes: Bytes) -> Result<Message, Malformed> {
    let source = ByteString::try_from(bytes)
        .map_err(|error| without_id(not_json(format_args!("it is not UTF-8 ({error})"))))?;
    let text = source.trim_start_matches('\u{feff}').trim_ascii_start();
    if !text.starts_with('[') {
        return single(&source, text);
    }
    serde_json::from_str::<&RawValue>(text).map_err(|error| without_id(not_json(error)))?;
    let mut items = Vec::new();
    Cursor::new(text).items(|item| (items.len() <= MAX_BATCH).then(|| items.push(item)));
    if items.is_empty() || items.len() > MAX_BATCH {
        let message = format!("A batch must hold between 1 and {MAX_BATCH} messages");
        return Err(without_id(Error::invalid_request(message)));
    }
    Ok(Message::Batch(items.into_iter().map(|item| single(&source, item)).collect()))
}

/// Replaces invalid UTF-8 from a server with U+FFFD, as when it quotes a file in a legacy encoding.
/// Never use it on a client's message: the server might read those bytes differently.
pub(crate) fn lossy_utf8(bytes: Bytes) -> Bytes {
    // This check is much quicker than the conversion's own.
    match str::from_utf8(&bytes) {
        Ok(_) => bytes,
        Err(_) => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}

const MAX_BATCH: usize = 256;
/// In an object that a later step may open: a parameter, such as `arguments`, or a result's `_meta`.
const MAX_INNER_MEMBERS: usize = 10_000;
const PARAMS_KEYS: [&str; 7] =
    ["name", "uri", "arguments", "_meta", "requestState", "inputResponses", "ref"];
const META_KEYS: [&str; 5] =
    [key::VERSION, key::CAPABILITIES, key::CLIENT, key::LOG_LEVEL, key::PROGRESS_TOKEN];

/// Recovers the id from the start and the end of a message that can't be parsed whole.
pub(crate) fn salvage_id(head: &[u8], tail: &[u8], error: Error) -> Malformed {
    let head = String::from_utf8_lossy(head);
    let mut envelope = Envelope::default();
    // The scan fails where the head was cut, but keeps the members before that.
    let _cut = envelope.scan(&head);
    // Some SDKs write the id last.
    let tail = String::from_utf8_lossy(tail);
    let last = tail.trim_end().strip_suffix('}').and_then(|rest| rest.rsplit_once("\"id\":"));
    let id = envelope.id.or(last.map(|(_, id)| id.trim()));
    let id = id.and_then(|id| Raw::parse(id).ok()).filter(|id| is_id(id.json()));
    envelope.malformed(id, error)
}

pub(super) fn object(source: &ByteString) -> Option<Object> {
    let mut object = Object::new();
    Cursor::new(source).members(|key, cursor| {
        cursor.value().map(|value| object.push(share(source, key), Raw::within(source, value)))
    })?;
    Some(object)
}

fn single(source: &ByteString, text: &str) -> Result<Message, Malformed> {
    let mut envelope = Envelope::default();
    let scanned = envelope.scan(text);
    let id = envelope.id.filter(|id| is_id(id)).map(|id| Raw::within(source, id));
    let message = match scanned {
        Some(()) => interpret(source, &mut envelope, id.as_ref()),
        None => Err(match serde_json::from_str::<&RawValue>(text) {
            Ok(_) => Error::invalid_request("A message must be a JSON object"),
            Err(error) => not_json(error),
        }),
    };
    message.map_err(|error| envelope.malformed(id, error))
}

fn interpret(source: &ByteString, envelope: &mut Envelope<'_>, id: Option<&Id>) -> Result<Message> {
    if let Some(key) = &envelope.ambiguous_key {
        return Err(ambiguous(Ambiguity::of(key)).with_code(code::INVALID_REQUEST));
    }
    let is_2_0 = |json| is_quoted(json, "2.0") || unquote(json).as_deref() == Some("2.0");
    if !envelope.jsonrpc.is_some_and(is_2_0) {
        return Err(Error::invalid_request(r#"A message must have "jsonrpc": "2.0""#));
    }
    let Some(method) = envelope.method else {
        return response(source, envelope).map(|result| Message::Response(id.cloned(), result));
    };
    let method =
        unquote(method).ok_or_else(|| Error::invalid_request("method must be a string"))?;
    let method = share(source, method);
    let params = envelope.params.take().unwrap_or(Nested::Null);
    match (envelope.id, id) {
        (None, _) => {
            let (members, meta) = split(params)?;
            let mut params = share_all(source, members);
            if !meta.is_empty() {
                params.insert("_meta", share_all(source, meta));
            }
            Ok(Message::Notification(Notification { method, params, id: None }))
        }
        (Some(_), Some(id)) => Ok(Message::Request(id.clone(), request(source, method, params)?)),
        (Some(_), None) => Err(Error::invalid_request("id must be a string or an integer")),
    }
}

fn response(source: &ByteString, envelope: &mut Envelope<'_>) -> Result<Result<Reply>> {
    let result = envelope.result.take().filter(|result| !matches!(result, Nested::Null));
    match (result, envelope.error.filter(|error| *error != "null")) {
        (Some(Nested::Object(members, _)), None) => {
            limit_inner_members(members.iter().filter(|(key, _)| key == "_meta"))?;
            Ok(Ok(Reply(share_all(source, members))))
        }
        (Some(Nested::TooWide), None) => Err(too_wide("The result", MAX_MEMBERS)),
        (Some(_), None) => Err(Error::invalid_request("A result must be an object")),
        (None, Some(error)) => {
            let mut error = Raw::within(source, error).object().unwrap_or_default();
            let data = error.remove("data");
            let code = error.get("code").and_then(|code| code.decode().ok());
            let Some((code, message)) = code.zip(error.text("message")) else {
                return Err(Error::invalid_request("An error must have a code and a message"));
            };
            Ok(Err(Error::from_peer(code, message.into_owned(), data)))
        }
        (Some(_), Some(_)) => Err(Error::invalid_request("A response has both result and error")),
        (None, None) => {
            Err(Error::invalid_request("A message needs a method, a result or an error"))
        }
    }
}

fn split(params: Nested<'_>) -> Result<(Members<'_>, Members<'_>)> {
    match params {
        Nested::Null => Ok((Vec::new(), Vec::new())),
        Nested::Object(members, meta) => {
            limit_inner_members(members.iter().chain(&meta)).map(|()| (members, meta))
        }
        Nested::TooWide => Err(too_wide("params, or its _meta,", MAX_MEMBERS)),
        Nested::Other => Err(Error::invalid_params("params must be an object")),
        Nested::BadMeta => Err(Error::invalid_params("params must have one _meta, an object")),
    }
}

fn limit_inner_members<'a>(
    values: impl Iterator<Item = &'a (Cow<'a, str>, &'a str)>,
) -> Result<()> {
    // Counting colons is much quicker than counting members, and rules out nearly every value.
    let may_be_wide = |json: &str| {
        json.len() > MAX_INNER_MEMBERS
            && memchr::memchr_iter(b':', json.as_bytes()).count() > MAX_INNER_MEMBERS
    };
    for (key, value) in values.filter(|(_, value)| may_be_wide(value)) {
        let mut count = 0;
        Cursor::new(value).members(|_, cursor| cursor.value().map(|_| count += 1));
        if count > MAX_INNER_MEMBERS {
            return Err(too_wide(&format!("{:?}", excerpt(key)), MAX_INNER_MEMBERS));
        }
    }
    Ok(())
}

fn request(source: &ByteString, method: ByteString, params: Nested<'_>) -> Result<Request> {
    let (members, meta) = split(params)?;
    keys::check(members.iter().map(|(key, _)| &**key), &PARAMS_KEYS).map_err(ambiguous)?;
    keys::check(meta.iter().map(|(key, _)| &**key), &META_KEYS).map_err(ambiguous)?;
    let name_key = name_key(&method);
    let (mut name, mut params) = (None, Object::new());
    for (key, value) in members {
        match &*key {
            key if Some(key) == name_key => name = unquote(value).map(|it| share(source, it)),
            "arguments" | "cursor" | "requestState" | "inputResponses" if value == "null" => {}
            "arguments" if name_key.is_some() && !value.starts_with('{') => {
                return Err(Error::invalid_params("params.arguments must be an object"));
            }
            _ => params.push(share(source, key), Raw::within(source, value)),
        }
    }
    if let (Some(key), None) = (name_key, &name) {
        return Err(Error::invalid_params(format!("{method} needs params.{key}, a string")));
    }
    let mut meta = request_meta(source, meta)?;
    if source.len() >= work::LARGE {
        meta.nesting = Some(params.iter().map(|(_, value)| value.nesting()).collect());
    }
    Ok(Request { method, name, params, meta, mirrored: None })
}

fn request_meta(source: &ByteString, members: Members<'_>) -> Result<Box<Meta>> {
    let mut meta = Box::<Meta>::default();
    for (name, value) in members {
        let raw = || Raw::within(source, value);
        let must_be = |what: &str| {
            let found = excerpt(value);
            Error::invalid_params(format!("_meta[\"{name}\"] must be {what}, not {found}"))
        };
        match &*name {
            key::VERSION if is_quoted(value, VERSION) => {
                meta.version = Some(ByteString::from_static(VERSION));
            }
            key::VERSION => {
                meta.version =
                    Some(share(source, unquote(value).ok_or_else(|| must_be("a string"))?));
            }
            key::CLIENT | key::LOG_LEVEL | key::PROGRESS_TOKEN if value == "null" => {}
            key::CAPABILITIES | key::CLIENT if !value.starts_with('{') => {
                return Err(must_be("an object"));
            }
            key::CAPABILITIES if value == "{}" => meta.capabilities = Some(Capabilities::default()),
            key::CAPABILITIES => meta.capabilities = Some(Capabilities(raw())),
            key::CLIENT => meta.client = Some(raw()),
            key::LOG_LEVEL => {
                meta.log_level = Some(raw().decode().map_err(|_| must_be("a log level"))?);
            }
            key::PROGRESS_TOKEN if is_id(value) => meta.progress_token = Some(raw()),
            key::PROGRESS_TOKEN => return Err(must_be("a string or an integer")),
            key::SUBSCRIPTION => {}
            _ => meta.other.push(share(source, name), raw()),
        }
    }
    Ok(meta)
}

fn is_id(json: &str) -> bool {
    json.starts_with('"') || json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `json` is the string `text` without escapes. This is cheaper than unquoting it.
fn is_quoted(json: &str, text: &str) -> bool {
    json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) == Some(text)
}

fn share(source: &ByteString, text: Cow<'_, str>) -> ByteString {
    match text {
        Cow::Borrowed(text) => source.slice_ref(text),
        Cow::Owned(text) => text.into(),
    }
}

fn share_all(source: &ByteString, members: Members<'_>) -> Object {
    let mut object = Object::new();
    for (key, value) in members {
        object.push(share(source, key), Raw::within(source, value));
    }
    object
}

fn ambiguous(why: Ambiguity) -> Error {
    Error::invalid_params(format!("{why} Send each key once."))
}

fn too_wide(what: &str, limit: usize) -> Error {
    Error::invalid_params(format!(
        "{what} has more than the limit of {limit} members. Put them in an object or a list inside it."
    ))
}

fn not_json(reason: impl std::fmt::Display) -> Error {
    Error::rpc(code::PARSE_ERROR, format!("The message is not valid JSON: {reason}"))
}

fn without_id(error: Error) -> Malformed {
    Envelope::default().malformed(None, error)
}
