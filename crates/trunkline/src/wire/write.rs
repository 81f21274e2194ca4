//! Serialising a message. The envelope is rebuilt, and raw values are copied or shared unchanged.

use super::request::name_key;
use super::strings::escape;
use super::{Id, Message, Object, Raw, Request, key};

pub(crate) trait Buffer {
    fn tail(&mut self) -> &mut Vec<u8>;

    fn put(&mut self, json: &str) {
        self.tail().extend_from_slice(json.as_bytes());
    }

    fn put_raw(&mut self, raw: &Raw) {
        self.put(raw.json());
    }

    fn put_string(&mut self, text: &str) {
        let json = self.tail();
        json.push(b'"');
        escape(text, json);
        json.push(b'"');
    }

    fn put_object(&mut self, object: &Object) {
        self.put("{");
        self.put_members(object);
        self.close_object();
    }

    /// Leaves a comma after the last member, which [`Buffer::close_object`] removes.
    fn put_members(&mut self, object: &Object) {
        for (key, value) in object.iter() {
            self.put_member(key, value);
        }
    }

    fn put_member(&mut self, key: &str, value: &Raw) {
        self.put_string(key);
        self.put(":");
        self.put_raw(value);
        self.put(",");
    }

    fn put_text_member(&mut self, key: &str, text: &str) {
        self.put_string(key);
        self.put(":");
        self.put_string(text);
        self.put(",");
    }

    fn close_object(&mut self) {
        self.tail().pop_if(|byte| *byte == b',');
        self.put("}");
    }
}

impl Buffer for Vec<u8> {
    fn tail(&mut self) -> &mut Vec<u8> {
        self
    }
}

/// An HTTP body that shares large values instead of copying them.
#[cfg(feature = "http")]
#[derive(Debug, Clone, Default)]
pub(crate) struct Chunks {
    full: std::collections::VecDeque<bytes::Bytes>,
    tail: Vec<u8>,
}

#[cfg(feature = "http")]
impl Chunks {
    const MIN_SHARED_SIZE: usize = 8 << 10;

    pub(crate) fn of(write: impl FnOnce(&mut Self)) -> Self {
        let mut chunks = Self { tail: Vec::with_capacity(512), ..Self::default() };
        write(&mut chunks);
        chunks
    }

    pub(crate) fn len(&self) -> usize {
        self.full.iter().map(bytes::Bytes::len).sum::<usize>() + self.tail.len()
    }

    pub(crate) fn pop(&mut self) -> Option<bytes::Bytes> {
        let tail = || (!self.tail.is_empty()).then(|| std::mem::take(&mut self.tail).into());
        self.full.pop_front().or_else(tail)
    }
}

#[cfg(feature = "http")]
impl From<Vec<u8>> for Chunks {
    fn from(tail: Vec<u8>) -> Self {
        Self { tail, ..Self::default() }
    }
}

#[cfg(feature = "http")]
impl Buffer for Chunks {
    fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    fn put_raw(&mut self, raw: &Raw) {
        if raw.json().len() < Self::MIN_SHARED_SIZE {
            return self.put(raw.json());
        }
        self.full.extend([std::mem::take(&mut self.tail).into(), raw.bytes().clone()]);
    }
}

impl Message {
    /// Writes the message on one line, for stdio or an event stream. Valid JSON has a line break
    /// only between tokens, where a space means the same.
    pub(crate) fn write_line(&self, line: &mut Vec<u8>) {
        let mut from = line.len();
        self.write(line);
        while let Some(offset) = memchr::memchr2(b'\r', b'\n', &line[from..]) {
            from += offset;
            line[from] = b' ';
        }
        line.push(b'\n');
    }

    pub(crate) fn write(&self, out: &mut impl Buffer) {
        match self {
            Self::Request(id, request) => request.write(id, out),
            Self::Notification(notification) => {
                open_envelope(notification.id.as_ref(), out);
                out.put_text_member("method", &notification.method);
                if !notification.params.is_empty() {
                    out.put(r#""params":"#);
                    out.put_object(&notification.params);
                }
                out.close_object();
            }
            Self::Response(id, result) => {
                open_envelope(id.as_ref(), out);
                out.put(if result.is_ok() { r#""result":"# } else { r#""error":"# });
                match result {
                    Ok(reply) => out.put_object(reply),
                    Err(error) => out.put_object(&error.to_object()),
                }
                out.put("}");
            }
            Self::Batch(messages) => {
                out.put("[");
                for (index, message) in messages.iter().flatten().enumerate() {
                    out.put(if index == 0 { "" } else { "," });
                    message.write(out);
                }
                out.put("]");
            }
        }
    }
}

impl Request {
    /// The JSON-RPC message that a transport would send for it under this id.
    pub fn to_message(&self, id: impl Into<Raw>) -> Raw {
        Raw::written(256, |json| self.write(&id.into(), json))
    }

    /// The id is also used as the progress token, which must be unique on the connection too.
    pub(crate) fn write(&self, id: &Id, out: &mut impl Buffer) {
        open_envelope(Some(id), out);
        out.put_text_member("method", &self.method);
        out.put(r#""params":{"#);
        if let Some((key, name)) = name_key(&self.method).zip(self.name.as_ref()) {
            out.put_text_member(key, name);
        }
        out.put_members(&self.params);
        let meta = &self.meta;
        if meta.version.is_some() || self.wants_progress() || !meta.other.is_empty() {
            out.put(r#""_meta":{"#);
            out.put_members(&meta.other);
            if let Some(version) = &meta.version {
                out.put_text_member(key::VERSION, version);
            }
            if let Some(capabilities) = &meta.capabilities {
                out.put_member(key::CAPABILITIES, &capabilities.0);
            }
            if let Some(client) = &meta.client {
                out.put_member(key::CLIENT, client);
            }
            if let Some(level) = meta.log_level {
                out.put_member(key::LOG_LEVEL, &level.into());
            }
            if self.wants_progress() {
                out.put_member(key::PROGRESS_TOKEN, id);
            }
            out.close_object();
        }
        out.close_object();
        out.put("}");
    }
}

/// A list of one text block, written in one go since most results are that.
pub(crate) fn text_content(text: &str) -> Raw {
    Raw::written(text.len() + text.len() / 8 + 32, |json| {
        json.put(r#"[{"type":"text","text":"#);
        json.put_string(text);
        json.put("}]");
    })
}

fn open_envelope(id: Option<&Id>, out: &mut impl Buffer) {
    out.put(r#"{"jsonrpc":"2.0","#);
    if let Some(id) = id {
        out.put(r#""id":"#);
        out.put_raw(id);
        out.put(",");
    }
}
