//! Telling a call that was refused from a tool that failed.
//!
//! Many servers report a tool that they don't have, or arguments that they refused, as a tool that
//! failed. The caller would then look for a fault behind a tool that never ran.

use crate::model::{Tool, ToolOutput};
use crate::schema::Schema;
use crate::wire::Raw;
use crate::{Error, Limits, Outcome};

/// How the Go and Rust SDKs say that arguments don't fit.
pub(crate) const MISUSED: [&str; 2] =
    ["validating \"arguments\"", "failed to deserialize parameters"];

/// What the wording of a failed result suggests. It counts only if the server's list agrees.
pub(crate) struct Suspicion<'a> {
    tool: &'a str,
    is_missing: bool,
    is_misused: bool,
}

impl<'a> Suspicion<'a> {
    /// `None` if nothing suggests a refusal, or the server has labelled the failure itself.
    pub(crate) fn of(tool: &'a str, output: &ToolOutput) -> Option<Self> {
        let text = output.text().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let is_missing = says(&["unknown tool", "not found"]) && says(&[&tool.to_lowercase()]);
        let is_misused =
            says(&["validation", "invalid argument", "invalid param"]) || says(&MISUSED);
        let is_labelled = output.object("_meta").is_some_and(|it| it.get(Outcome::KEY).is_some());
        ((is_missing || is_misused) && !is_labelled).then_some(Self {
            tool,
            is_missing,
            is_misused,
        })
    }

    pub(crate) fn weigh(
        &self,
        error: Error,
        arguments: &Raw,
        tools: &[Raw],
        limits: &Limits,
    ) -> Error {
        let listed =
            tools.iter().filter_map(Raw::object).map(Tool::from).find(|it| it.name() == self.tool);
        let fault = |tool: &Tool| {
            Schema::compile(tool.input_schema()?, limits).ok()?.check(arguments).err()
        };
        match listed {
            None if self.is_missing => error.with_outcome(Outcome::UnknownTool),
            Some(tool)
                if self.is_misused
                    && let Some(fault) = fault(&tool) =>
            {
                error.with_outcome(Outcome::InvalidArguments).with_detail("schema", fault.message())
            }
            _ => error,
        }
    }
}
