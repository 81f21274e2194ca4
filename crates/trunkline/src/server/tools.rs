//! Tools: adding one, and calling it with checked arguments.

use std::sync::Arc;

use super::dispatch::Dispatcher;
use super::registry::Offering;
use super::{Handler, Offerings, ToolError, ToolResult};
use crate::endpoint::{Caller, Principal};
use crate::model::{List, Tool};
use crate::schema::{MirroredArguments, Schema};
use crate::wire::{Raw, Reply, Request};
use crate::{Error, Limits, Outcome, Result, work};

const NO_ARGUMENTS: Raw = Raw::literal(r#"{"type":"object","properties":{}}"#);

impl Offerings {
    /// Adds a tool. It fails if the name is taken or a schema is invalid.
    pub fn add_tool<I>(&self, tool: Tool, handler: impl Handler<I, Tool>) -> Result<()> {
        let name = tool.name().into_owned();
        let offering = offering(tool, handler.erase())
            .map_err(|error| Error::protocol(format!("tool {name:?}: {error}")))?;
        self.insert(List::Tools, offering)
    }
}

fn offering(mut tool: Tool, mut handler: super::handler::Erased) -> Result<Offering> {
    let output = tool.output_schema().map(compile).transpose()?.map(Arc::new);
    let derived = handler.signature.input.take().map_or(NO_ARGUMENTS, Raw::from);
    let input = tool.input_schema().cloned().unwrap_or(derived);
    if input.object().is_none_or(|schema| schema.text("type").as_deref() != Some("object")) {
        let message = r#"the input schema must have "type": "object"; use a struct"#;
        return Err(Error::protocol(message));
    }
    tool.0.insert_default("inputSchema", input.clone());
    if let Some(derived) = handler.signature.output.take() {
        tool.0.insert_default("outputSchema", derived);
    }
    let mirrored = MirroredArguments::of(&tool)?;
    Ok(Offering { output, mirrored, ..Offering::new(tool.0, handler, Some(compile(&input)?)) })
}

/// A server's own schemas are limited only by what the stack allows.
pub(super) fn compile(schema: &Raw) -> Result<Schema> {
    Schema::compile(schema, &Limits { nesting: Limits::MAX_NESTING, ..Limits::default() })
}

impl Dispatcher {
    pub(super) async fn call_tool(&self, request: &Request, caller: Caller) -> Result<Reply> {
        let Some(offering) = self.server.offerings.get(List::Tools, request.name()) else {
            return Err(Error::unknown_name(request.method(), request.name()));
        };
        offering.mirrored.check(request)?;
        let result = async {
            static NONE: Raw = Raw::EMPTY_OBJECT;
            let arguments = request.arguments().unwrap_or(&NONE);
            offering.check(arguments, &caller).await?;
            let principal = caller.principal().clone();
            let reply = self.run(&offering.handler, request, caller, arguments).await?;
            offering.check_output(reply, &principal).await
        };
        result.await.or_else(|error| error.into_tool_result(request))
    }
}

impl Offering {
    pub(super) async fn check(&self, arguments: &Raw, caller: &Caller) -> ToolResult<()> {
        let Some(schema) = &self.input else { return Ok(()) };
        check(schema, arguments, caller.principal()).await.map_err(ToolError::invalid_arguments)
    }

    async fn check_output(&self, reply: Reply, principal: &Principal) -> ToolResult<Reply> {
        if let Some(schema) = &self.output
            && reply.is_complete()
            && reply.outcome() == Outcome::Ok
        {
            let value = reply.get("structuredContent").ok_or("it returned no structured result")?;
            check(schema, value, principal)
                .await
                .map_err(|it| format!("its result breaks its output schema: {it}"))?;
        }
        Ok(reply)
    }
}

async fn check(schema: &Arc<Schema>, value: &Raw, principal: &Principal) -> Result<()> {
    let (size, input) = (value.json().len(), (schema.clone(), value.clone()));
    work::compute(principal.name(), size, input, |(schema, it)| schema.check(it)).await.0
}
