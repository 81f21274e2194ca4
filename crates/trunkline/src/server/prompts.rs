//! Prompts and completion. Their arguments arrive as text, as do a resource template's.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::dispatch::Dispatcher;
use super::handler::Erased;
use super::registry::Offering;
use super::{Handler, Offerings, Server, tools};
use crate::endpoint::Caller;
use crate::model::{List, Prompt};
use crate::schema::typed_argument;
use crate::wire::{Object, Raw, Reply, Request, method};
use crate::{Error, Result};

/// An argument that a user is typing.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Completing {
    /// The name of the prompt, or the URI template, that it belongs to.
    pub target: String,
    /// The argument's name.
    pub argument: String,
    /// What has been typed so far.
    pub value: String,
    /// The arguments that are already filled in.
    pub filled: HashMap<String, String>,
}

impl Offerings {
    /// Adds a prompt. It fails if the name is taken.
    pub fn add_prompt<I>(
        &self,
        mut prompt: Prompt,
        handler: impl Handler<I, Prompt>,
    ) -> Result<()> {
        let handler = handler.erase();
        if let Some(schema) = &handler.signature.input {
            prompt.0.insert_default("arguments", describe_arguments(schema));
        }
        self.insert(List::Prompts, Offering::with_text_arguments(prompt.0, handler)?)
    }
}

fn describe_arguments(schema: &Value) -> Raw {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let properties = schema["properties"].as_object().into_iter().flatten();
    Raw::from_iter(properties.map(|(name, property)| {
        let mut argument = Object::new().with("name", name.as_str());
        if let Some(description) = property.get("description") {
            argument.insert("description", description);
        }
        argument.with("required", required.iter().any(|it| it == name))
    }))
}

impl Offering {
    pub(super) fn with_text_arguments(definition: Object, handler: Erased) -> Result<Self> {
        let input = handler.signature.input.as_ref().map(|it| tools::compile(&it.into()));
        Ok(Self::new(definition, handler, input.transpose()?))
    }
}

impl Dispatcher {
    pub(super) async fn get_prompt(&self, request: Request, caller: Caller) -> Result<Reply> {
        let Some(offering) = self.server.offerings.get(List::Prompts, request.name()) else {
            return Err(Error::unknown_name(request.method(), request.name()));
        };
        let arguments = request.params().object("arguments").unwrap_or_default();
        self.run_with_text(&offering, &request, caller, &arguments).await
    }

    pub(super) async fn run_with_text(
        &self,
        offering: &Offering,
        request: &Request,
        caller: Caller,
        arguments: &Object,
    ) -> Result<Reply> {
        let schema = offering.handler.signature.input.as_ref().unwrap_or(&Value::Null);
        let typed = Object::from_iter(arguments.iter().map(|(name, value)| {
            match value.text().filter(|_| schema["properties"].get(name).is_some()) {
                Some(text) => (name, typed_argument(schema, name, &text)),
                None => (name, value.clone()),
            }
        }));
        let arguments = Raw::from(typed);
        let result = async {
            offering.check(&arguments, &caller).await?;
            self.run(&offering.handler, request, caller, &arguments).await
        };
        result.await.map_err(|error| error.into_error(request))
    }

    pub(super) async fn complete(&self, request: Request, caller: Caller) -> Result<Reply> {
        let Server { completer, offerings, .. } = &self.server;
        let completer =
            completer.as_ref().ok_or_else(|| Error::unknown_method(method::COMPLETE))?;
        let params: Value = Raw::from(request.params()).decode().unwrap_or_default();
        let (list, target, asked_by) = match params["ref"]["type"].as_str() {
            Some("ref/prompt") => (List::Prompts, &params["ref"]["name"], method::GET_PROMPT),
            Some("ref/resource") => (List::Templates, &params["ref"]["uri"], method::READ_RESOURCE),
            _ => {
                return Err(Error::invalid_params(
                    "params.ref.type must be ref/prompt or ref/resource",
                ));
            }
        };
        let target = target.as_str().unwrap_or_default();
        let is_listed = |list| offerings.get(list, target).is_some();
        if !(is_listed(list) || list == List::Templates && is_listed(List::Resources)) {
            return Err(Error::unknown_name(asked_by, target));
        }
        let arguments = json!({
            "target": target,
            "argument": params["argument"]["name"],
            "value": params["argument"]["value"],
            "filled": params["context"].get("arguments").unwrap_or(&json!({})),
        });
        let result = self.run(completer, &request, caller, &arguments.into()).await;
        result.map_err(|error| error.into_error(&request))
    }
}
