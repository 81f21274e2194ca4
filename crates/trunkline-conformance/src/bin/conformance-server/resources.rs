//! Text, bytes, a template, and a resource to subscribe to.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::model::{Resource, ResourceTemplate};
use trunkline::{Args, Json, Server};

use crate::tools::PNG;

pub(crate) fn add(server: Server) -> Server {
    let resource = |name, description, mime_type| {
        Resource::new(&format!("test://{name}"), name, description).with_mime_type(mime_type)
    };
    let template = ResourceTemplate::new("test://template/{id}/data", "data", "Data for any id");
    server
        .resource(resource("static-text", "Some text", "text/plain"), text)
        .resource(resource("static-binary", "An image", "image/png"), async || PNG.to_vec())
        .resource(resource("watched-resource", "Text to subscribe to", "text/plain"), text)
        .resource_template(template.with_mime_type("application/json"), data)
}

async fn text() -> &'static str {
    "This is the content of the static text resource."
}

#[derive(Deserialize, JsonSchema)]
struct Variables {
    id: String,
}

async fn data(Args(Variables { id }): Args<Variables>) -> Json<Value> {
    Json(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }))
}
