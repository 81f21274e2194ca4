//! `x-mcp-header`: arguments that are copied into `Mcp-Param-*` headers, so that a proxy can route
//! by them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::limits;
use super::walk::one_or_many;
use crate::model::Tool;
use crate::wire::{Raw, Request, code, excerpt};
use crate::{Error, Limits, Result, work};

pub(crate) const ANNOTATION: &str = "x-mcp-header";
/// For the names and paths of all marks. No server takes more than this in a request's headers.
const MAX_BYTES: usize = 64 << 10;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// The arguments that a tool's schema marks with `x-mcp-header`.
#[derive(Debug, Clone, Default)]
pub struct MirroredArguments(Vec<Mirrored>);

#[derive(Debug, Clone)]
struct Mirrored {
    /// In lower case, without `Mcp-Param-`.
    header: String,
    path: Vec<String>,
}

impl MirroredArguments {
    /// Finds the marks, or says which one breaks the specification's rules.
    pub fn of(tool: &Tool) -> Result<Self> {
        let mut found = Self::default();
        if let Some(schema) = tool.input_schema().filter(|it| it.json().contains(ANNOTATION)) {
            limits::decode(schema, Limits::MAX_NESTING)
                .and_then(|schema| found.collect(&schema, Some(&[]), &mut { MAX_BYTES }))
                .map_err(|reason| Error::protocol(format!("invalid {ANNOTATION}: {reason}")))?;
        }
        Ok(found)
    }

    /// Fails with -32020 if the request came with `Mcp-Param-*` headers that don't match its body,
    /// or without those that it needs. Reading the arguments is counted with [`work::spend`].
    pub fn check(&self, request: &Request) -> Result<()> {
        let Some(headers) = &request.mirrored else { return Ok(()) };
        for (mirrored, argument) in self.0.iter().zip(self.arguments(request)) {
            let mut sent = headers.iter().filter(|(name, _)| *name == mirrored.header);
            let fault = match (sent.next(), sent.next(), argument) {
                (None, _, None) => continue,
                (None, _, Some(argument)) if as_header(&argument).is_none() => continue,
                (None, _, Some(_)) => "is missing",
                (Some((_, value)), None, Some(argument)) if agree(value, &argument) => continue,
                _ => "does not match the body",
            };
            let (header, field) = (&mirrored.header, mirrored.path.join("."));
            let message = format!("The header Mcp-Param-{header}, for `{field}`, {fault}");
            return Err(Error::rpc(code::HEADER_MISMATCH, message));
        }
        Ok(())
    }

    /// The approximate bytes that it holds.
    #[cfg(feature = "http")]
    pub(crate) fn size(&self) -> usize {
        let texts = self.0.iter().flat_map(|it| it.path.iter().chain([&it.header]));
        size_of::<Self>() + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }

    /// Writes the request's headers from its body. Those that the schema doesn't name are kept.
    #[cfg(feature = "http")]
    pub(crate) fn apply(&self, request: &mut Request) {
        let mut headers = request.mirrored.take().unwrap_or_default();
        for (mirrored, argument) in self.0.iter().zip(self.arguments(request)) {
            headers.retain(|(name, _)| *name != mirrored.header);
            if let Some(value) = argument.as_ref().and_then(as_header) {
                headers.push((mirrored.header.clone(), encode(&value).into_owned()));
            }
        }
        request.mirrored = Some(headers);
    }

    /// The argument of each mark. An object is read once, however many marks it has.
    fn arguments(&self, request: &Request) -> Vec<Option<Raw>> {
        let mut found = vec![None; self.0.len()];
        let root = request.arguments().filter(|_| !self.0.is_empty());
        let mut unread =
            Vec::from_iter(root.map(|it| (it.clone(), 0, Vec::from_iter(0..found.len()))));
        while let Some((value, depth, marks)) = unread.pop()
            && work::spend(marks.len() + value.json().len() / 8).is_ok()
        {
            let mut members = BTreeMap::<&str, (Option<Raw>, Vec<usize>)>::new();
            for mark in marks {
                match self.0[mark].path.get(depth) {
                    Some(key) => members.entry(key).or_default().1.push(mark),
                    None => found[mark] = Some(value.clone()),
                }
            }
            if !members.is_empty() {
                value.each_member(|key, member| {
                    members.get_mut(key).into_iter().for_each(|it| it.0 = Some(member.clone()));
                });
            }
            let present =
                members.into_values().filter_map(|(it, marks)| Some((it?, depth + 1, marks)));
            unread.extend(present);
        }
        found
    }

    /// `path` is `None` below any keyword other than `properties`.
    fn collect(
        &mut self,
        schema: &Value,
        path: Option<&[&str]>,
        bytes_left: &mut usize,
    ) -> Result<(), String> {
        let members = match schema {
            Value::Array(items) => {
                return items.iter().try_for_each(|it| self.collect(it, None, bytes_left));
            }
            Value::Object(members) => members,
            _ => return Ok(()),
        };
        for (keyword, value) in members {
            match (keyword.as_str(), value) {
                (ANNOTATION, _) => self.add(value, &schema["type"], path, bytes_left)?,
                ("default" | "const" | "enum" | "examples", _) => {}
                ("properties", Value::Object(properties)) => {
                    for (name, property) in properties {
                        let path = path.map(|path| [path, &[name.as_str()]].concat());
                        self.collect(property, path.as_deref(), bytes_left)?;
                    }
                }
                _ => self.collect(value, None, bytes_left)?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &Value,
        kind: &Value,
        path: Option<&[&str]>,
        bytes_left: &mut usize,
    ) -> Result<(), String> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let header = name.as_str().unwrap_or_default().to_ascii_lowercase();
        let size = path
            .into_iter()
            .flatten()
            .fold(header.len(), |sum, key| sum + key.len() + size_of::<String>());
        let kinds = one_or_many(kind);
        let is_primitive =
            |it: &Value| matches!(it.as_str(), Some("string" | "integer" | "boolean"));
        let fault = match path.filter(|path| !path.is_empty()) {
            None => "is not on a property that `properties` alone leads to",
            _ if header.is_empty() || !header.bytes().all(is_token) => "is not a header name",
            _ if self.0.iter().any(|other| other.header == header) => "is used twice",
            _ if !kinds.iter().any(is_primitive)
                || !kinds.iter().all(|it| is_primitive(it) || it == "null") =>
            {
                "is not on a string, an integer or a boolean"
            }
            Some(_) if size > *bytes_left => "is one more than fits in a request's headers",
            Some(path) => {
                *bytes_left -= size;
                self.0
                    .push(Mirrored { header, path: path.iter().map(|it| (*it).into()).collect() });
                return Ok(());
            }
        };
        Err(format!("{} {fault}", excerpt(&name.to_string())))
    }
}

fn as_header(argument: &Raw) -> Option<String> {
    match argument.json() {
        boolean @ ("true" | "false") => Some(boolean.to_owned()),
        json => match json.parse::<f64>() {
            Ok(number) if number.abs() <= MAX_SAFE_INTEGER => Some(number.to_string()),
            Ok(_) => Some(json.to_owned()),
            Err(_) => argument.text().map(Cow::into_owned),
        },
    }
}

fn agree(header: &str, argument: &Raw) -> bool {
    let Some(header) = decode(header) else { return false };
    let expected = as_header(argument);
    if argument.text().is_some() {
        return expected.as_deref() == Some(&*header);
    }
    // `42.0` and `42` are one number.
    let sent = Raw::parse(&header).ok().filter(|sent| sent.text().is_none());
    expected.is_some() && sent.as_ref().and_then(as_header) == expected
}

/// A value as a header can carry it: as it is if that is safe, and in Base64 otherwise.
#[cfg(feature = "http")]
pub(crate) fn encode(value: &str) -> Cow<'_, str> {
    let is_safe = value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value;
    if is_safe && unwrap_base64(value).is_none() {
        return value.into();
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(value)).into()
}

pub(crate) fn decode(header: &str) -> Option<Cow<'_, str>> {
    match unwrap_base64(header) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => header.is_ascii().then_some(header.into()),
    }
}

fn unwrap_base64(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::{Object, method};

    #[test]
    fn large_arguments_are_too_much_for_a_serving_thread_if_any_is_marked() {
        let marked =
            MirroredArguments(vec![Mirrored { header: "a".into(), path: vec!["a".into()] }]);
        let is_inline = |marks: &MirroredArguments, size| {
            let arguments = Raw::from(json!({ "a": "x", "b": "b".repeat(size) }));
            let params = Object::new().with("name", "t").with("arguments", arguments);
            let mut request = Request::new(method::CALL_TOOL, params);
            request.mirrored = Some(vec![("a".into(), "x".into())]);
            marks.check(&request).unwrap();
            work::try_inline(|| marks.check(&request)).is_some()
        };
        assert!(is_inline(&marked, 1000) && !is_inline(&marked, 1 << 20));
        assert!(is_inline(&MirroredArguments::default(), 1 << 20));
    }
}
