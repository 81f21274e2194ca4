//! Calling a tool, and checking its structured result against the output schema that it declared.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;
use serde::Serialize;

use super::Client;
use super::cache::Epoch;
use super::calls::as_arguments;
use super::classify::{SuspectedRefusal, find_tool};
use super::handle::Shared;
use crate::model::{Change, List, ToolOutput};
#[cfg(feature = "full-schema")]
use crate::schema::LenientSchema as Schema;
#[cfg(not(feature = "full-schema"))]
use crate::schema::Schema;
use crate::wire::{Object, Raw, Request};
use crate::{Error, Limits, Outcome, Result};

const MAX_SCHEMAS: usize = 1024;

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
        let Shared { connection, cache, output_schemas, schema_lookup, .. } = &*self.shared;
        if output_schemas.accepts(tool, value, cache.epoch()) {
            return Ok(());
        }
        let _lookup = schema_lookup.lock().await;
        if output_schemas.accepts(tool, value, cache.epoch()) {
            return Ok(());
        }
        // The tool has run, so a list that fails must not cost the caller its result.
        let tools = self.list(List::Tools).await.unwrap_or_default();
        let (epoch, limits) = (cache.epoch(), &connection.0.options.limits);
        let schema =
            find_tool(&tools, tool).and_then(|it| Some(compile(it.output_schema()?, limits)));
        let schema = schema.transpose()?.map(Arc::new);
        output_schemas.insert(tool, schema.clone(), epoch);
        schema.map_or(Ok(()), |schema| schema.check(value))
    }
}

/// The output schemas of the tools called so far. They outlive the list's freshness, or every call
/// to a server that allows no caching would cost a list.
#[derive(Default)]
pub(super) struct OutputSchemas(Mutex<KnownSchemas>);

#[derive(Default)]
struct KnownSchemas {
    epoch: Epoch,
    /// `None` for a tool that has no schema.
    by_tool: HashMap<String, Option<Arc<Schema>>>,
}

impl OutputSchemas {
    /// Whether the tool's schema is known in `epoch`, and allows this result.
    fn accepts(&self, tool: &str, value: &Raw, epoch: Epoch) -> bool {
        let known = self.0.lock();
        let schema = known.by_tool.get(tool).filter(|_| known.epoch == epoch).cloned();
        drop(known);
        schema.is_some_and(|schema| schema.is_none_or(|schema| schema.check(value).is_ok()))
    }

    fn insert(&self, tool: &str, schema: Option<Arc<Schema>>, epoch: Epoch) {
        let mut known = self.0.lock();
        if known.epoch != epoch || known.by_tool.len() >= MAX_SCHEMAS {
            *known = KnownSchemas { epoch, ..KnownSchemas::default() };
        }
        known.by_tool.insert(tool.to_owned(), schema);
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
