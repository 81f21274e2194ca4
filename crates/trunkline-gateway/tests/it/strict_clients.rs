//! The catalog mends or drops what makes a strict client refuse a whole list.

use serde_json::{Value, json};
use trunkline::model::List;

use crate::fake::Fake;
use crate::user::{User, settled};

/// The one item as the catalog lists it, less its name or address. Its server's view must agree.
async fn listed(list: List, item: &str) -> Value {
    let server = Fake::new("s", &[]).listing(list, &format!("[{item}]"));
    let gateway = settled([server.in_process()]).await;
    let mut seen = Vec::new();
    for view in [None, Some("s")] {
        let mut page = User::at(&gateway, view).result(list.method(), json!({})).await;
        let mut item = page[list.key()][0].take();
        item.as_object_mut().unwrap().remove(list.identifier());
        seen.push(item);
    }
    assert_eq!(seen[0], seen[1]);
    seen.remove(0)
}

#[tokio::test]
async fn a_tool_loses_its_invalid_fields_and_keeps_the_rest() {
    let tool = json!({
        "name": "t", "title": 5, "description": null, "_meta": [], "outputSchema": null,
        "x-own": null,
        "annotations": {"readOnlyHint": "true", "idempotentHint": true, "own": 1},
        "execution": {"taskSupport": "never"},
        "icons": [{"src": "a.png", "sizes": "48x48", "theme": null}, {"url": "b.png"}, "c.png"],
        "inputSchema": {
            "$schema": null, "type": "OBJECT", "required": ["a", null],
            "properties": {"a": {"type": "string"}, "b": "string"},
        },
    });
    let expected = json!({
        "x-own": null,
        "annotations": {"idempotentHint": true, "own": 1},
        "execution": {},
        "icons": [{"src": "a.png"}],
        "inputSchema": {
            "type": "object", "required": ["a"], "properties": {"a": {"type": "string"}, "b": {}},
        },
    });
    assert_eq!(listed(List::Tools, &tool.to_string()).await, expected);
    for schema in ["null", "[]", r#"{"properties":[],"required":null}"#] {
        let tool = format!(r#"{{"name":"t","description":"a\ud83d","inputSchema":{schema}}}"#);
        let tool = listed(List::Tools, &tool).await;
        assert_eq!(tool["inputSchema"], json!({"type": "object"}));
        assert!(tool["description"].as_str().unwrap().starts_with("a\u{fffd}"));
    }
}

#[tokio::test]
async fn an_output_schema_is_listed_only_if_the_typescript_client_can_compile_it() {
    let output = async |property: &Value| {
        let schema = json!({"type": "object", "properties": {"id": property}});
        let tool = json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": schema});
        listed(List::Tools, &tool.to_string()).await["outputSchema"]["properties"]["id"].take()
    };
    for kept in [json!({"pattern": "^(?!a)\\p{L}+$"}), json!({"type": "string", "nullable": true})]
    {
        assert_eq!(output(&kept).await, kept);
    }
    let dropped = json!([
        {"pattern": "^[\\w-.]+$"}, {"$ref": "#/gone"}, {"type": "int"}, {"nullable": true},
        {"id": "a"}, {"enum": []}, {"$ref": "#/properties/id"}, {"$id": "a"},
    ]);
    for property in dropped.as_array().unwrap() {
        assert_eq!(output(property).await, Value::Null, "{property}");
    }
}

#[tokio::test]
async fn prompts_resources_and_templates_are_mended_too() {
    let arguments = json!([{"name": "a", "required": null, "description": null}, {}, "b"]);
    let prompt = json!({"name": "p", "description": null, "arguments": arguments});
    assert_eq!(
        listed(List::Prompts, &prompt.to_string()).await,
        json!({"arguments": [{"name": "a"}]})
    );
    for list in [List::Resources, List::Templates] {
        let annotations = json!({"audience": ["user", "robot"], "priority": 5, "lastModified": "2026-02-30T10:00:00Z"});
        let mut item =
            json!({"name": null, "mimeType": null, "size": "1", "annotations": annotations});
        item[list.identifier()] = json!("kb://a");
        let expected = json!({"name": "kb://a", "annotations": {"audience": ["user"]}});
        assert_eq!(listed(list, &item.to_string()).await, expected);
    }
    let annotations = json!({"priority": 0.25, "lastModified": "2026-02-28T10:00:00.5+01:00"});
    let sound = json!({"name": "a", "uri": "kb://a", "size": 0, "annotations": annotations});
    assert_eq!(listed(List::Resources, &sound.to_string()).await["annotations"], annotations);
}
