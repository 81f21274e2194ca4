//! Tools: what a handler takes, what it returns, and how it fails.

use std::sync::atomic::{AtomicUsize, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunkline::model::{Content, Resource, ResourceContents, ToolOutput};
use trunkline::wire::Request;
use trunkline::{Args, Context, Error, Json, Outcome, State, Tool, ToolError, ToolResult};

use super::{Running, failure, fault, request, server, text};

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

async fn add(Args(Add { a, b }): Args<Add>) -> Json<Sum> {
    Json(Sum { sum: a + b })
}

#[tokio::test]
async fn a_structured_result_is_also_text_and_names_the_server() {
    let running = Running::from(server().tool("add", "Add", add));
    let expected = json!({
        "resultType": "complete",
        "content": [{ "type": "text", "text": r#"{"sum":42}"# }],
        "structuredContent": { "sum": 42 },
        "_meta": { "io.modelcontextprotocol/serverInfo": { "name": "sample", "version": "1.2.3" } },
    });
    assert_eq!(running.call("add", json!({ "a": 19, "b": 23 })).await, expected);
}

#[tokio::test]
async fn every_kind_of_content_can_be_returned() {
    let blocks = async || {
        vec![
            Content::image(b"png", "image/png"),
            Content::audio(b"wav", "audio/wav"),
            Content::link(Resource::new("file:///a", "a", "A file")),
            Content::embedded(ResourceContents::bytes(b"bin").with_uri("file:///b")),
        ]
    };
    let running =
        Running::from(server().tool("blocks", "", blocks).tool("nothing", "", async || ()).tool(
            "both",
            "",
            async || ("Two".to_owned(), Json([1, 2])),
        ));
    let expected = json!([
        { "type": "image", "data": "cG5n", "mimeType": "image/png" },
        { "type": "audio", "data": "d2F2", "mimeType": "audio/wav" },
        { "type": "resource_link", "uri": "file:///a", "name": "a", "description": "A file" },
        { "type": "resource", "resource": { "uri": "file:///b", "blob": "Ymlu" } },
    ]);
    assert_eq!(running.call("blocks", json!({})).await["content"], expected);
    assert_eq!(running.call("nothing", json!({})).await["content"], json!([]));
    let both = running.call("both", json!({})).await;
    assert_eq!((text(&both), &both["structuredContent"]), ("Two", &json!([1, 2])));
}

#[tokio::test]
async fn a_definition_keeps_its_title_icon_and_hints() {
    let tool = Tool::new("add", "Add").with_title("Adder").with_icon("https://example.com/a.png");
    let tool = tool.read_only().idempotent().open_world(false);
    let listed = Running::from(server().tool_with(tool, add)).first_tool().await;
    assert_eq!(listed["title"], "Adder");
    assert_eq!(listed["icons"], json!([{ "src": "https://example.com/a.png" }]));
    let hints = json!({ "readOnlyHint": true, "idempotentHint": true, "openWorldHint": false });
    assert_eq!(listed["annotations"], hints);
}

#[tokio::test]
async fn handlers_share_state_and_see_the_caller() {
    let visit = async |cx: Context, visits: State<AtomicUsize>| {
        let trace = cx.meta().text("traceparent").unwrap_or_default().into_owned();
        format!("{} {} {trace}", cx.principal().name(), visits.fetch_add(1, Ordering::Relaxed))
    };
    let running = Running::from(server().tool("visit", "", visit).state(AtomicUsize::new(7)));
    assert_eq!(text(&running.call("visit", json!({})).await), "local 7 ");
    let traced = json!({ "name": "visit", "_meta": { "traceparent": "00-ab-cd-01" } });
    let result = running.as_user("ada").send(request("tools/call", traced)).await;
    assert_eq!(text(&result), "ada 8 00-ab-cd-01");
}

#[tokio::test]
async fn only_a_tool_error_shows_its_text() {
    let running = Running::from(
        server()
            .tool("shown", "", async || ToolResult::<()>::Err(ToolError::new("Out of paper")))
            .tool("hidden", "", async || Err::<(), _>(std::io::Error::other("password=hunter2")))
            .tool("picky", "", async || Err::<(), _>(ToolError::invalid_arguments("`a` is odd")))
            .tool("raw", "", async || Err::<(), _>(ToolError::protocol(Error::rpc(-1, "No")))),
    );
    assert_eq!(failure(&running.call("shown", json!({})).await, "tool_failed"), "Out of paper");
    assert_eq!(
        failure(&running.call("hidden", json!({})).await, "tool_failed"),
        "hidden failed unexpectedly. The server's log has the cause."
    );
    assert_eq!(
        failure(&running.call("picky", json!({})).await, "invalid_arguments"),
        "Invalid arguments for picky: `a` is odd"
    );
    assert_eq!(running.refusal(Request::call_tool("raw", json!({}))).await.code(), Some(-1));
}

#[tokio::test]
async fn a_panic_fails_its_own_call_only() {
    async fn late() {
        tokio::task::yield_now().await;
        panic!("a secret");
    }
    let early = || -> std::future::Ready<()> { panic!("a secret") };
    let running = Running::from(
        server().tool("late", "", late).tool("early", "", early).tool("add", "", add),
    );
    for tool in ["late", "early"] {
        let result = running.call(tool, json!({})).await;
        assert!(!failure(&result, "tool_failed").contains("secret"));
    }
    assert_eq!(text(&running.call("add", json!({ "a": 1, "b": 2 })).await), r#"{"sum":3}"#);
}

#[tokio::test]
async fn an_unknown_tool_or_method_is_a_protocol_error() {
    let running = Running::from(server().tool("add", "", add));
    let error = running.refusal(Request::call_tool("Add", json!({}))).await;
    assert_eq!((error.code(), error.outcome()), (Some(-32602), Outcome::UnknownTool));
    assert_eq!(error.message(), "Unknown tool: Add");
    assert_eq!(running.refusal(request("tasks/get", json!({}))).await.code(), Some(-32601));
}

#[tokio::test]
async fn a_result_that_breaks_a_written_output_schema_is_withheld() {
    let tool = Tool::new("relay", "").with_output_schema(json!({ "required": ["sum"] }));
    let relay = async |Args(value): Args<Value>| match value.get("result") {
        Some(result) => ToolOutput::new([]).with_structured(result),
        None => ToolOutput::new([]),
    };
    let running = Running::from(server().tool_with(tool, relay));
    let fitting = running.call("relay", json!({ "result": { "sum": 1 } })).await;
    assert_eq!(fitting["structuredContent"], json!({ "sum": 1 }));
    for arguments in [json!({ "result": { "total": 1 } }), json!({})] {
        let result = running.call("relay", arguments).await;
        failure(&result, "tool_failed");
        assert_eq!(result.get("structuredContent"), None);
    }
}

#[test]
fn a_mistake_stops_the_server_from_starting_and_says_what_to_do() {
    assert_eq!(
        fault(server().tool("add", "", add).tool("add", "", add)),
        r#"two of the tools have the name "add": change or remove one"#
    );
    assert_eq!(fault(server().tool("", "", add)), "one of the tools has no name: give it one");
    assert_eq!(
        fault(server().tool("count", "", async |_: State<u8>| ())),
        "count takes a State<u8>: give the server one with `.state(…)`"
    );
    assert_eq!(
        fault(server().tool("bare", "", async |_: Args<String>| ())),
        r#"tool "bare": the input schema must have "type": "object"; use a struct"#
    );
}

#[tokio::test]
async fn discovery_declares_only_what_is_offered() {
    let bare = Running::from(server()).get("server/discover").await;
    assert_eq!(bare["capabilities"], json!({ "tools": { "listChanged": true }, "logging": {} }));
    assert_eq!(bare.get("instructions"), None);

    let full = server()
        .info("title", "Sample")
        .instructions("Be brief.")
        .prompt("p", "", async || "")
        .resource(Resource::new("a://b", "b", ""), async || "")
        .completion(async || Vec::<String>::new());
    let full = Running::from(full).get("server/discover").await;
    assert_eq!(full["supportedVersions"], json!(["2026-07-28"]));
    assert_eq!(full["instructions"], "Be brief.");
    assert_eq!(full["_meta"]["io.modelcontextprotocol/serverInfo"]["title"], "Sample");
    let capabilities = &full["capabilities"];
    assert_eq!(capabilities["prompts"], json!({ "listChanged": true }));
    assert_eq!(capabilities["resources"], json!({ "listChanged": true, "subscribe": true }));
    assert_eq!(capabilities["completions"], json!({}));
}
