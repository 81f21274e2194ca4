//! The crate's one error type. It names the layer that failed, and converts to a JSON-RPC error.

use std::fmt;

use crate::Outcome;
use crate::model::ToolOutput;
use crate::wire::{Object, Raw, code, excerpt, method};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. [`Error::outcome`] names the layer where it failed.
///
/// `{}` prints the message, which is safe to pass to a caller. `{:#}` adds the details, such as a
/// command line and its stderr, which are for the operator and never go on the wire.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    outcome: Outcome,
    message: String,
    code: Option<i64>,
    data: Option<Raw>,
    from_peer: bool,
    http_status: Option<u16>,
    output: Option<ToolOutput>,
    details: Vec<(&'static str, String)>,
}

impl Error {
    /// A failure with no JSON-RPC code of its own.
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            outcome,
            message: message.into(),
            code: None,
            data: None,
            from_peer: false,
            http_status: None,
            output: None,
            details: Vec::new(),
        }))
    }

    /// A JSON-RPC error. [`code`] has the protocol's own codes.
    pub fn rpc(code: i64, message: impl Into<String>) -> Self {
        Self::protocol(message).with_code(code)
    }

    /// The request's parameters are wrong.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::rpc(code::INVALID_PARAMS, message)
    }

    /// This endpoint has no such method.
    pub fn unknown_method(method: &str) -> Self {
        Self::rpc(code::METHOD_NOT_FOUND, format!("Method not found: {}", excerpt(method)))
    }

    /// The tool, prompt or resource that a request with this method names doesn't exist.
    pub fn unknown_name(method: &str, name: &str) -> Self {
        let shown = excerpt(name);
        let error = match method {
            method::READ_RESOURCE => Self::invalid_params(format!("Resource not found: {shown}"))
                .with_data(Object::new().with("uri", name)),
            method::GET_PROMPT => Self::invalid_params(format!("Unknown prompt: {shown}")),
            _ => Self::invalid_params(format!("Unknown tool: {shown}")),
        };
        error.with_outcome(Outcome::UnknownTool)
    }

    /// Sets the JSON-RPC error's `data`.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Raw>) -> Self {
        self.0.data = Some(data.into());
        self
    }

    /// Replaces the message.
    #[must_use]
    pub fn with_message(mut self, message: String) -> Self {
        self.0.message = message;
        self
    }

    /// Replaces the outcome.
    #[must_use]
    pub fn with_outcome(mut self, outcome: Outcome) -> Self {
        self.0.outcome = outcome;
        self
    }

    /// Adds a labelled line for the operator, such as `help`.
    #[must_use]
    pub fn with_detail(mut self, label: &'static str, text: impl Into<String>) -> Self {
        self.0.details.push((label, text.into()));
        self
    }

    /// The layer that failed.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// What happened. It may hold a server's own text.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The JSON-RPC code, if this is a JSON-RPC error.
    pub fn code(&self) -> Option<i64> {
        self.0.code
    }

    /// The JSON-RPC error's `data`.
    pub fn data(&self) -> Option<&Raw> {
        self.0.data.as_ref()
    }

    /// The status of the HTTP response that carried the failure.
    pub fn http_status(&self) -> Option<u16> {
        self.0.http_status
    }

    /// The whole result, when a tool reported the failure.
    pub fn output(&self) -> Option<&ToolOutput> {
        self.0.output.as_ref()
    }

    /// Labelled lines for the operator.
    pub fn details(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.details.iter().map(|(label, text)| (*label, text.as_str()))
    }

    /// The JSON-RPC error object that a caller is sent.
    pub fn to_object(&self) -> Object {
        let mut object = Object::new()
            .with("code", self.0.code.unwrap_or(code::INTERNAL_ERROR))
            .with("message", self.message());
        if let Some(data) = self.data() {
            object.insert("data", data.clone());
        } else if !self.0.from_peer && self.outcome() != Outcome::Protocol {
            object.insert("data", Object::new().with(Outcome::KEY, self.outcome().as_str()));
        }
        object
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(Outcome::Protocol, message)
    }

    pub(crate) fn transport(message: impl Into<String>) -> Self {
        Self::new(Outcome::Transport, message)
    }

    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::rpc(code::INVALID_REQUEST, message)
    }

    pub(crate) fn from_peer(code: i64, message: String, data: Option<Raw>) -> Self {
        let label = data.as_ref().and_then(Raw::object).and_then(|it| Outcome::of_failure(&it));
        let mut error = Self::rpc(code, message).with_outcome(label.unwrap_or(Outcome::Protocol));
        error.0.data = data;
        error.0.from_peer = true;
        error
    }

    pub(crate) fn from_output(output: ToolOutput) -> Self {
        let mut error = Self::new(output.outcome(), output.text());
        error.0.output = Some(output);
        error
    }

    pub(crate) fn with_code(mut self, code: i64) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Copies the other's details, unless this has its own.
    pub(crate) fn with_details_of(mut self, other: &Self) -> Self {
        if self.0.details.is_empty() {
            self.0.details.clone_from(&other.0.details);
        }
        self
    }

    #[cfg(feature = "http")]
    pub(crate) fn with_http_status(mut self, status: http::StatusCode) -> Self {
        self.0.http_status = Some(status.as_u16());
        self
    }

    pub(crate) fn missing_uri(&self) -> Option<Raw> {
        self.data()?.object()?.remove("uri")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if f.alternate() {
            for (label, text) in self.details() {
                let mut label = format!("{label}:");
                for line in text.lines() {
                    write!(f, "\n  {label:8} {line}")?;
                    label.clear();
                }
            }
        }
        Ok(())
    }
}

// `main` prints the error that it returns with `Debug`, so this is for people too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self:#}", self.outcome())
    }
}

impl std::error::Error for Error {}
