//! Arguments that `x-mcp-header` also puts in HTTP headers.

use http_body_util::{BodyExt, Full};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_service::Service;
use trunkline::{Args, Tool};

use super::{fault, server};
use crate::peer::modern;

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only the headers matter")]
struct Query {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: Option<String>,
    #[schemars(extend("x-mcp-header" = "Dry"))]
    dry: Option<bool>,
    shard: Option<Shard>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only the headers matter")]
struct Shard {
    #[schemars(extend("x-mcp-header" = "Shard"))]
    number: i64,
}

/// Whether the tool ran. If not, the request must have been refused for its headers.
async fn runs(arguments: Value, headers: &[(&str, &str)]) -> bool {
    let server = server().tool("query", "", async |_: Args<Query>| "ran");
    let mut request = http::Request::post("/mcp")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "query");
    for (name, value) in headers {
        request = request.header(format!("Mcp-Param-{name}"), *value);
    }
    let params = modern(json!({ "name": "query", "arguments": arguments }));
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let request = request.body(Full::<bytes::Bytes>::from(body.to_string())).unwrap();
    let response = server.into_frontend().unwrap().into_http().call(request).await.unwrap();
    let status = response.status().as_u16();
    let body: Value =
        serde_json::from_slice(&response.collect().await.unwrap().to_bytes()).unwrap();
    let ran = body["result"]["content"][0]["text"] == "ran";
    assert!(ran || (status, &body["error"]["code"]) == (400, &json!(-32020)), "{body}");
    ran
}

#[tokio::test]
async fn headers_that_agree_with_the_body_pass() {
    assert!(runs(json!({}), &[]).await);
    assert!(runs(json!({ "region": null }), &[]).await);
    assert!(
        runs(json!({ "region": "eu", "dry": true }), &[("REGION", "eu"), ("Dry", "true")]).await
    );
    assert!(runs(json!({ "region": "Zürich" }), &[("Region", "=?base64?WsO8cmljaA==?=")]).await);
    assert!(runs(json!({ "shard": { "number": 42.0 } }), &[("Shard", "42")]).await);
}

#[tokio::test]
async fn a_header_that_is_missing_surplus_doubled_or_different_is_refused() {
    let eu = || json!({ "region": "eu" });
    assert!(!runs(eu(), &[]).await);
    assert!(!runs(json!({}), &[("Region", "eu")]).await);
    assert!(!runs(eu(), &[("Region", "eu"), ("Region", "us")]).await);
    assert!(!runs(eu(), &[("Region", "EU")]).await);
    assert!(!runs(eu(), &[("Region", "=?base64?ZXU?=")]).await);
    assert!(!runs(json!({ "dry": true }), &[("Dry", "True")]).await);
    assert!(!runs(json!({ "shard": { "number": 42 } }), &[("Shard", "43")]).await);
    let large = json!({ "shard": { "number": 9_007_199_254_740_993_i64 } });
    assert!(!runs(large, &[("Shard", "9007199254740992")]).await);
}

#[test]
fn a_mark_that_breaks_the_rules_stops_the_server_from_starting() {
    let mark = |kind, name| json!({ "type": kind, "x-mcp-header": name });
    for (properties, reason) in [
        (json!({ "a": mark("string", "") }), "is not a header name"),
        (json!({ "a": mark("string", "A\r\nB") }), "is not a header name"),
        (json!({ "a": mark("string", "A"), "b": mark("string", "a") }), "is used twice"),
        (json!({ "a": mark("number", "A") }), "is not on a string, an integer or a boolean"),
        (json!({ "a": { "items": mark("string", "A") } }), "`properties` alone"),
        (json!({ "a": { "anyOf": [mark("string", "A")] } }), "`properties` alone"),
    ] {
        let schema = json!({ "type": "object", "properties": properties });
        let tool = Tool::new("t", "").with_input_schema(schema);
        let fault = fault(server().tool_with(tool, async || ""));
        assert!(fault.starts_with(r#"tool "t": invalid x-mcp-header"#), "{fault}");
        assert!(fault.contains(reason), "{fault}");
    }
}
