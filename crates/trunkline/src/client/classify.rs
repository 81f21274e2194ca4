//! Giving a failed call its most exact [`Outcome`], from the wording that other SDKs use.
//!
//! Many servers report an unknown tool, or arguments that they refused, as a tool that failed. The
//! caller would then look for a fault behind a tool that never ran.

use crate::legacy::{RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED};
use crate::model::{Tool, ToolOutput};
use crate::schema::Schema;
use crate::wire::{Object, Raw, Reply, Request, code, method};
use crate::{Error, Limits, Outcome, Result};

/// How the Go and Rust SDKs say that arguments don't fit.
const INVALID_ARGUMENTS: [&str; 2] =
    ["validating \"arguments\"", "failed to deserialize parameters"];

/// Interprets a response as a [`Client`](super::Client) would, for a tool that watches the traffic.
///
/// A result with `isError` becomes an error, and an error gets the most exact [`Outcome`] that its
/// wording supports. `tools` is the server's list, if known, which confirms an unknown tool or
/// invalid arguments.
pub fn classify(
    request: &Request,
    response: Result<Reply>,
    tools: Option<&[Raw]>,
) -> Result<Reply> {
    let reply = response.map_err(|error| match error.code() {
        _ if !request.may_ask() => error,
        Some(URL_ELICITATION_REQUIRED) => error.with_outcome(Outcome::InputRequired),
        Some(RESOURCE_NOT_FOUND) if request.method() == method::READ_RESOURCE => {
            error.with_outcome(Outcome::UnknownTool)
        }
        _ => refine(error),
    })?;
    if request.method() != method::CALL_TOOL || !reply.is_true("isError") {
        return Ok(reply);
    }
    let output = ToolOutput::from(Object::from(reply));
    let suspected = SuspectedRefusal::of(request.name(), &output);
    let error = Error::from_output(output);
    let arguments = request.arguments().cloned().unwrap_or(Raw::EMPTY_OBJECT);
    Err(match suspected.zip(tools) {
        Some((suspected, tools)) => suspected.confirm(error, &arguments, tools, &Limits::default()),
        None => error,
    })
}

/// Tells the meanings of -32602 apart, for an error that answers a call, a read or a get.
pub(super) fn refine(error: Error) -> Error {
    if error.outcome() != Outcome::Protocol || error.code() != Some(code::INVALID_PARAMS) {
        return error;
    }
    let says = mentions(error.message());
    if says(&["output validation error"]) {
        error.with_outcome(Outcome::ToolFailed)
    } else if says(&["invalid argument", "validation error", "required argument"])
        || says(&INVALID_ARGUMENTS)
    {
        error.with_outcome(Outcome::InvalidArguments)
    } else if error.missing_uri().is_some()
        || says(&["unknown tool", "unknown prompt", "unknown resource"])
        || (says(&["not found"]) && says(&["tool", "prompt", "resource"]))
    {
        error.with_outcome(Outcome::UnknownTool)
    } else {
        error
    }
}

/// What the text of a failed result suggests. It counts only if the server's list agrees.
pub(super) struct SuspectedRefusal<'a> {
    tool: &'a str,
    is_unknown: bool,
    is_invalid: bool,
}

impl<'a> SuspectedRefusal<'a> {
    /// `None` if nothing suggests a refusal, or the server has labelled the failure itself.
    pub(super) fn of(tool: &'a str, output: &ToolOutput) -> Option<Self> {
        let says = mentions(&output.text());
        let is_unknown = says(&["unknown tool", "not found"]) && says(&[&tool.to_lowercase()]);
        let is_invalid =
            says(&["validation", "invalid argument", "invalid param"]) || says(&INVALID_ARGUMENTS);
        let is_labelled = output.object("_meta").is_some_and(|it| it.get(Outcome::KEY).is_some());
        let is_suspected = (is_unknown || is_invalid) && !is_labelled;
        is_suspected.then_some(Self { tool, is_unknown, is_invalid })
    }

    pub(super) fn confirm(
        &self,
        error: Error,
        arguments: &Raw,
        tools: &[Raw],
        limits: &Limits,
    ) -> Error {
        let fault = |tool: &Tool| {
            Schema::compile(tool.input_schema()?, limits).ok()?.check(arguments).err()
        };
        match find_tool(tools, self.tool) {
            None if self.is_unknown => error.with_outcome(Outcome::UnknownTool),
            Some(tool)
                if self.is_invalid
                    && let Some(fault) = fault(&tool) =>
            {
                error.with_outcome(Outcome::InvalidArguments).with_detail("schema", fault.message())
            }
            _ => error,
        }
    }
}

pub(super) fn find_tool(tools: &[Raw], name: &str) -> Option<Tool> {
    tools.iter().filter_map(Raw::object).map(Tool::from).find(|tool| tool.name() == name)
}

/// Tests whether the text contains any of some phrases in lower case.
fn mentions(text: &str) -> impl Fn(&[&str]) -> bool + use<> {
    const MAX_SEARCHED: usize = 64 << 10;
    let text = text.chars().take(MAX_SEARCHED).flat_map(char::to_lowercase).collect::<String>();
    move |phrases| phrases.iter().any(|phrase| text.contains(phrase))
}
