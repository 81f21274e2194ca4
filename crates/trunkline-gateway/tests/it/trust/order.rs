//! Lists in a definition that come in another order after a restart.

use serde_json::{Value, json};
use trunkline::model::List;

use super::{Project, offering, unpinned};

/// Whether it is still pinned once the list at `path` is reversed.
async fn holds_when_reversed(list: List, mut item: Value, path: &str) -> bool {
    let project = Project::new();
    item["name"] = "t".into();
    project.serve("first-use", &[&offering(list, &item)]).await.shutdown().await;
    item.pointer_mut(path).unwrap().as_array_mut().unwrap().reverse();
    unpinned(&project.serve("first-use", &[&offering(list, &item)]).await).await.is_empty()
}

async fn schema_holds_when_reversed(schema: Value, path: &str) -> bool {
    let tool = json!({ "inputSchema": { "type": "object", "properties": { "x": schema } } });
    holds_when_reversed(List::Tools, tool, &format!("/inputSchema/properties/x/{path}")).await
}

#[tokio::test(start_paused = true)]
async fn an_order_that_means_nothing_is_no_change() {
    let branches = json!([{ "type": "string" }, { "required": ["a", "b"] }]);
    for (schema, path) in [
        (json!({ "required": ["a", "b"] }), "required"),
        (json!({ "enum": ["a", 1, null] }), "enum"),
        (json!({ "enum": ["a", "b"], "x-enum-open": false }), "enum"),
        (json!({ "uniqueItems": true, "default": ["a", "b"] }), "default"),
        (json!({ "type": ["string", "null"] }), "type"),
        (json!({ "anyOf": branches }), "anyOf"),
        (json!({ "oneOf": branches }), "oneOf/1/required"),
        (json!({ "items": { "allOf": branches } }), "items/allOf"),
        (json!({ "dependentRequired": { "a": ["b", "c"] } }), "dependentRequired/a"),
        (json!({ "$defs": { "default": { "enum": [1, 2] } } }), "$defs/default/enum"),
    ] {
        assert!(schema_holds_when_reversed(schema, path).await, "{path}");
    }
    let output = json!({ "outputSchema": { "type": "object", "required": ["a", "b"] } });
    assert!(holds_when_reversed(List::Tools, output, "/outputSchema/required").await);
    let tags = json!({ "_meta": { "fastmcp": { "tags": ["a", "b"] } } });
    assert!(holds_when_reversed(List::Tools, tags, "/_meta/fastmcp/tags").await);
    let prompt = json!({ "arguments": [{ "name": "a" }, { "name": "b" }] });
    assert!(holds_when_reversed(List::Prompts, prompt, "/arguments").await);
}

#[tokio::test(start_paused = true)]
async fn a_default_may_be_a_set_of_names_joined_with_commas() {
    for (before, after, holds) in [
        ("summary,status,labels,assignee", "labels,summary,assignee,status", true),
        ("summary,status,labels,assignee", "labels,summary,assignee,comment", false),
        ("from,to", "to,from", false),
        ("0,0,10,20", "20,10,0,0", false),
    ] {
        let server = |default| {
            let schema = json!({ "type": "object", "properties": { "f": { "default": default } } });
            offering(List::Tools, &json!({ "name": "t", "inputSchema": schema }))
        };
        let project = Project::new();
        project.serve("first-use", &[&server(before)]).await.shutdown().await;
        let gateway = project.serve("first-use", &[&server(after)]).await;
        assert_eq!(unpinned(&gateway).await.is_empty(), holds, "{after}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_means_something_is_a_change() {
    let branches = json!([{ "type": "string" }, { "type": "number" }]);
    let by_position = json!({ "$ref": "#/properties/x/anyOf/0" });
    for (schema, path) in [
        (json!({ "prefixItems": branches }), "prefixItems"),
        (json!({ "default": ["a", "b"] }), "default"),
        (json!({ "const": { "required": ["a", "b"] } }), "const/required"),
        (json!({ "enum": [["a", "b"]] }), "enum/0"),
        (json!({ "enum": ["keep", "delete"], "enumNames": ["Keep", "Delete"] }), "enum"),
        (json!({ "anyOf": branches, "items": by_position }), "anyOf"),
    ] {
        assert!(!schema_holds_when_reversed(schema, path).await, "{path}");
    }
}
