//! A request without its envelope.

use std::borrow::Cow;

use bytestring::ByteString;
use serde_json::Value;

use super::{Object, Raw, VERSION, method};
use crate::model::{Capabilities, Level};
use crate::{Error, Result, seal};

/// A request: its method, what it names, its `_meta`, and its other parameters as raw JSON.
///
/// It has no id. Each transport gives it one, and writes the reserved `_meta` keys and the `Mcp-*`
/// headers from these fields, so that no two hops can read one message in two ways.
#[derive(Debug, Clone)]
pub struct Request {
    pub(crate) method: ByteString,
    pub(crate) name: Option<ByteString>,
    pub(crate) params: Object,
    /// Boxed, since a request is moved through many futures.
    pub(crate) meta: Box<Meta>,
    /// The `Mcp-Param-*` headers, without that prefix, of a request that must carry them.
    pub(crate) mirrored: Option<Vec<(String, String)>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Meta {
    pub(crate) version: Option<ByteString>,
    pub(crate) capabilities: Option<Capabilities>,
    pub(crate) client: Option<Raw>,
    pub(crate) log_level: Option<Level>,
    pub(crate) progress_token: Option<Raw>,
    pub(crate) other: Object,
    /// How deep each parameter of a large request was. It is measured with the parsing, which is
    /// off the serving thread.
    pub(crate) nesting: Option<Box<[usize]>>,
}

impl Request {
    /// A request with any method, from a client that declares no capabilities.
    pub fn new(method: &str, mut params: Object) -> Self {
        let name = name_key(method).and_then(|key| params.remove(key));
        let other = params.remove("_meta").and_then(|meta| meta.object()).unwrap_or_default();
        let mut request = Self {
            method: method.into(),
            name: name.and_then(|name| Some(name.text()?.as_ref().into())),
            params,
            meta: Box::new(Meta { other, ..Meta::default() }),
            mirrored: None,
        };
        request.meta.fill_required();
        request
    }

    /// `tools/call`. The arguments must be an object.
    pub fn call_tool(name: &str, arguments: impl Into<Raw>) -> Self {
        Self::new(method::CALL_TOOL, Object::new().with("name", name).with("arguments", arguments))
    }

    /// `prompts/get`. The arguments must be an object of strings.
    pub fn get_prompt(name: &str, arguments: impl Into<Raw>) -> Self {
        Self::new(method::GET_PROMPT, Object::new().with("name", name).with("arguments", arguments))
    }

    /// `resources/read`.
    pub fn read_resource(uri: &str) -> Self {
        Self::new(method::READ_RESOURCE, Object::new().with("uri", uri))
    }

    /// The method, such as [`method::CALL_TOOL`].
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The tool, prompt or resource URI that a call, a get or a read names. Otherwise empty.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Points a call, a get or a read at another name.
    pub fn set_name(&mut self, name: &str) {
        if self.name.as_deref().is_some_and(|old| old != name) {
            self.name = Some(name.into());
        }
    }

    /// The parameters other than [`Request::name`] and `_meta`.
    pub fn params(&self) -> &Object {
        &self.params
    }

    /// The parameters, to change.
    pub fn params_mut(&mut self) -> &mut Object {
        self.meta.nesting = None;
        &mut self.params
    }

    /// The arguments of a call or a get.
    pub fn arguments(&self) -> Option<&Raw> {
        self.params.get("arguments")
    }

    /// The `_meta` keys that pass from hop to hop, such as `traceparent`.
    pub fn meta(&self) -> &Object {
        &self.meta.other
    }

    /// The `_meta` keys that pass from hop to hop, to change.
    pub fn meta_mut(&mut self) -> &mut Object {
        &mut self.meta.other
    }

    /// What the client can do.
    pub fn capabilities(&self) -> Capabilities {
        self.meta.capabilities.clone().unwrap_or_default()
    }

    /// Declares what the client can do.
    pub fn set_capabilities(&mut self, capabilities: Capabilities) {
        self.meta.capabilities = Some(capabilities);
    }

    /// The client's name and version, as it reports them. They are unverified: for display only.
    pub fn client_info(&self) -> Option<&Raw> {
        self.meta.client.as_ref()
    }

    /// The lowest level of log message that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<Level> {
        self.meta.log_level
    }

    /// Asks for log messages from this level up.
    pub fn set_log_level(&mut self, level: Level) {
        self.meta.log_level = Some(level);
    }

    /// Whether the client wants progress notifications.
    pub fn wants_progress(&self) -> bool {
        self.meta.progress_token.is_some()
    }

    /// Requests progress notifications.
    pub fn want_progress(&mut self) {
        self.meta.progress_token.get_or_insert(Raw::literal("0"));
    }

    /// The answers that a retry brings, by the keys of their asks.
    pub fn answers(&self) -> Result<Object> {
        let Some(answers) = self.params.get("inputResponses") else { return Ok(Object::new()) };
        answers
            .object()
            .filter(|answers| answers.iter().all(|(_, answer)| answer.is_object()))
            .ok_or_else(|| Error::invalid_params("inputResponses must map each key to an object"))
    }

    /// The `requestState` that a retry brings. It came from the client, so trust it only if sealed.
    pub fn state(&self) -> Result<Option<Cow<'_, str>>> {
        let state = self.params.get("requestState");
        state.map(|it| it.text().ok_or_else(|| seal::bad_state("it is not a string"))).transpose()
    }

    /// Whether this continues an earlier round.
    pub fn is_retry(&self) -> bool {
        self.params.get("requestState").is_some() || self.params.get("inputResponses").is_some()
    }

    /// A hash of the method, name and arguments that is the same in every round of one call,
    /// whatever the order of keys or the spacing.
    pub fn digest(&self) -> [u8; 32] {
        let arguments = self.arguments().map_or(Raw::EMPTY_OBJECT, canonical);
        seal::digest(&[self.method.as_ref(), self.name().as_bytes(), arguments.json().as_bytes()])
    }

    /// The approximate length of its name and parameters, in bytes.
    pub fn size(&self) -> usize {
        self.name().len() + self.params.size()
    }

    /// The first parameter that nests more than `levels` deep.
    pub(crate) fn deeper_than(&self, levels: usize) -> Option<&str> {
        let is_deeper =
            |index, value: &Raw| match self.meta.nesting.as_ref().and_then(|it| it.get(index)) {
                Some(nesting) => *nesting > levels,
                None => value.nests_deeper_than(levels),
            };
        let mut params = self.params.iter().enumerate();
        params.find(|(index, (_, value))| is_deeper(*index, value)).map(|(_, (key, _))| key)
    }

    /// Whether sending this twice does no harm.
    #[cfg(feature = "http")]
    pub(crate) fn only_reads(&self) -> bool {
        crate::model::List::of_method(self.method()).is_some()
            || self.method() == method::DISCOVER
            || (self.method() == method::READ_RESOURCE && !self.is_retry())
    }

    /// Whether the server may answer with `input_required`.
    pub(crate) fn may_ask(&self) -> bool {
        name_key(self.method()).is_some()
    }
}

impl Meta {
    pub(crate) fn fill_required(&mut self) {
        self.version.get_or_insert(ByteString::from_static(VERSION));
        self.capabilities.get_or_insert_default();
    }
}

/// The parameter that names what a request with this method acts on.
pub(super) fn name_key(method: &str) -> Option<&'static str> {
    match method {
        method::CALL_TOOL | method::GET_PROMPT => Some("name"),
        method::READ_RESOURCE => Some("uri"),
        _ => None,
    }
}

/// The value with its keys sorted, unless decoding it could round a number and so make two
/// different values look alike, or would take many times its size.
fn canonical(raw: &Raw) -> Raw {
    const EXACT_DIGITS: usize = 15;
    const MAX_PUNCTUATION: usize = 50_000;
    if raw.punctuation().nth(MAX_PUNCTUATION).is_some() {
        return raw.clone();
    }
    let mut numbers = raw.json().split(|c: char| !c.is_ascii_digit() && c != '.');
    match raw.decode::<Value>() {
        Ok(mut value) if numbers.all(|digits| digits.len() <= EXACT_DIGITS) => {
            value.sort_all_objects();
            value.into()
        }
        _ => raw.clone(),
    }
}
