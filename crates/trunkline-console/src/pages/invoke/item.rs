//! The tool, prompt or resource to invoke, and the request that its form makes.

use http::StatusCode;
use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline::model::List;
use trunkline::wire::{Object, Raw, Request};

use super::{ARGUMENTS, inputs};
use crate::access::Session;
use crate::pages::catalog::{KINDS, fetch};
use crate::view::{Problem, Query, pretty};

pub(super) struct CatalogItem {
    pub(super) list: List,
    pub(super) kind: &'static str,
    pub(super) server: String,
    pub(super) name: String,
    pub(super) definition: Object,
    pub(super) address: String,
}

impl CatalogItem {
    pub(super) async fn find(
        session: &Session,
        kind: &str,
        query: &Query,
    ) -> Result<Self, Problem> {
        let (list, kind) =
            KINDS.into_iter().find(|it| it.1 == kind).ok_or_else(Problem::not_found)?;
        let (server, name) = (query.get("server"), query.get("name"));
        let listed = fetch(session, server, list).await.map_err(|error| match error.outcome() {
            Outcome::UnknownTool => Problem::not_found(),
            outcome => Problem::new(StatusCode::BAD_GATEWAY, error.message(), outcome.advice()),
        })?;
        let definition =
            listed.into_iter().find(|it| it.text(list.identifier()).as_deref() == Some(name));
        // A result may link to a resource that no list has.
        let definition = definition.or_else(|| (list == List::Resources).then(Object::new));
        let help = "It may be withheld, gone, or not yours to use. Search the catalog for it.";
        let message = "The catalog has no such item.";
        let definition =
            definition.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, message, help))?;
        let path = format!("/catalog/{kind}");
        let address = session.app.address(&path, &[("server", server), ("name", name)]);
        Ok(Self { list, kind, server: server.into(), name: name.into(), definition, address })
    }

    /// The JSON Schema that its form is built from.
    pub(super) fn schema(&self) -> Value {
        match self.list {
            List::Tools => {
                let schema = self.definition.get("inputSchema");
                schema.and_then(|it| it.decode().ok()).unwrap_or_default()
            }
            List::Prompts => {
                let mut schema = json!({ "properties": {} });
                let arguments: Vec<Object> = self.definition.objects("arguments");
                for argument in &arguments {
                    schema["properties"][&*argument.text("name").unwrap_or_default()] =
                        json!({ "type": "string", "description": argument.text("description") });
                }
                let required = arguments.iter().filter(|argument| argument.is_true("required"));
                schema["required"] =
                    required.filter_map(|argument| argument.text("name")).collect();
                schema
            }
            List::Resources => Value::Null,
            List::Templates => {
                let help = "Replace each {variable} with its value.";
                let uri = json!({ "type": "string", "format": "uri", "default": self.name, "description": help });
                json!({ "properties": { "uri": uri }, "required": ["uri"] })
            }
        }
    }

    pub(super) fn arguments(&self, form: &Query) -> Result<Raw, String> {
        match form.get("json").trim() {
            "" => inputs::read(&inputs::of(&self.schema(), ARGUMENTS, None), form).map(Raw::from),
            json => match Raw::parse(json) {
                Ok(arguments) if arguments.is_object() => Ok(arguments),
                Ok(_) => Err(r#"The arguments must be a JSON object, such as {"a": 1}."#.into()),
                Err(error) => Err(format!("The arguments aren't JSON: {error}.")),
            },
        }
    }

    pub(super) fn request(&self, arguments: &Raw) -> Request {
        match self.list {
            List::Tools => Request::call_tool(&self.name, arguments.clone()),
            List::Prompts => Request::get_prompt(&self.name, arguments.clone()),
            List::Resources => Request::read_resource(&self.name),
            List::Templates => {
                let arguments = arguments.object().unwrap_or_default();
                Request::read_resource(arguments.text("uri").unwrap_or_default().trim())
            }
        }
    }

    pub(super) fn verb(&self) -> &'static str {
        match self.list {
            List::Tools => "Run",
            List::Prompts => "Get",
            List::Resources | List::Templates => "Read",
        }
    }

    pub(super) fn description(&self) -> String {
        self.definition.text("description").unwrap_or_default().trim().into()
    }

    pub(super) fn source(&self) -> String {
        pretty(Raw::from(&self.definition).json())
    }
}
