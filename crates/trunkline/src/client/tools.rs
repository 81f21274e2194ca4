//! Calling a tool, and checking its structured result against the output schema that it declared.

use std::sync::Arc;

use serde::Serialize;

use super::Client;
use super::calls::as_arguments;
use super::classify::{SuspectedRefusal, find_tool};
use super::handle::Shared;
use crate::model::{Change, List, ToolOutput};
#[cfg(feature = "full-schema")]
pub(super) use crate::schema::LenientSchema as Schema;
#[cfg(not(feature = "full-schema"))]
pub(super) use crate::schema::Schema;
use crate::wire::{Object, Raw, Request};
use crate::{Error, Limits, Outcome, Result};

impl Client {
    /// Calls a tool. The arguments are anything that serialises as an object, or `()` for none.
    ///
    /// A result with `isError` is an error here, and so is structured content that doesn't fit the
    /// tool's output schema. In both cases [`Error::output`] has the whole result.
    ///
    /// Many servers report an unknown tool or refused arguments as a tool that failed. Where the
    /// server's message and its list agree on that, the error has the more exact [`Outcome`].
    pub async fn call(&self, tool: &str, arguments: impl Serialize) -> Result<ToolOutput> {
        let arguments = as_arguments(arguments)?;
        let result = self.run_to_completion(Request::call_tool(tool, arguments.clone())).await;
        if result.as_ref().is_err_and(|error| error.outcome() == Outcome::UnknownTool) {
            self.shared.cache.invalidate(&Change::Tools);
        }
        let output = ToolOutput::from(Object::from(result?.0));
        if output.outcome() != Outcome::Ok {
            return Err(Box::pin(self.diagnose(tool, &arguments, output)).await);
        }
        if let Some(value) = output.get("structuredContent").filter(|value| **value != Raw::NULL)
            && let Err(fault) = self.check_output(tool, value).await
        {
            let verdict = match fault.outcome() {
                Outcome::InvalidArguments => "doesn't fit its output schema",
                _ => "can't be checked",
            };
            let message = format!("the tool {tool:?} ran, but its result {verdict}: {fault}");
            let error = Error::from_output(output).with_outcome(Outcome::Protocol);
            return Err(error.with_message(message));
        }
        Ok(output)
    }

    async fn diagnose(&self, tool: &str, arguments: &Raw, output: ToolOutput) -> Error {
        let suspected = SuspectedRefusal::of(tool, &output);
        let error = Error::from_output(output);
        let Some(suspected) = suspected else { return error };
        // The call may have been based on a stale list.
        self.shared.cache.invalidate(&Change::Tools);
        let Ok(tools) = self.list(List::Tools).await else { return error };
        suspected.confirm(error, arguments, &tools, &self.connection().0.options.limits)
    }

    async fn check_output(&self, tool: &str, value: &Raw) -> Result<()> {
        let Shared { connection, cache, schema_lookup, .. } = &*self.shared;
        if cache.accepts_output(tool, value) {
            return Ok(());
        }
        let _lookup = schema_lookup.lock().await;
        if cache.accepts_output(tool, value) {
            return Ok(());
        }
        // The tool has run, so a list that fails must not cost the caller its result.
        let tools = self.list(List::Tools).await.unwrap_or_default();
        let (epoch, limits) = (cache.epoch(), &connection.0.options.limits);
        let schema =
            find_tool(&tools, tool).and_then(|it| Some(compile(it.output_schema()?, limits)));
        let schema = schema.transpose()?.map(Arc::new);
        cache.put_output_schema(tool, schema.clone(), epoch);
        schema.map_or(Ok(()), |schema| schema.check(value))
    }
}

/// Without `full-schema`, a schema that isn't plain is an error and isn't skipped. Otherwise the
/// caller would take an unchecked result for a checked one.
fn compile(schema: &Raw, limits: &Limits) -> Result<Schema> {
    #[cfg(feature = "full-schema")]
    return Ok(Schema::new(schema, limits));
    #[cfg(not(feature = "full-schema"))]
    return Schema::compile(schema, limits);
}
