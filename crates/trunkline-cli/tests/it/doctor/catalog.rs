//! Faults in a server's lists, in its errors, and in its tools' results.

use serde_json::{Value, json};

use super::{Checks, examine, server, tool, with_cache_hints};
use crate::support::{Home, MODERN, assert_has};

fn tool_with(key: &str, value: Value) -> Value {
    let mut tool = tool("work");
    tool[key] = value;
    json!([tool])
}

fn with_field(key: &str, value: Value) -> Checks {
    server().listing(tool_with(key, value)).examine("")
}

fn with_schema(schema: Value) -> Checks {
    with_field("inputSchema", schema)
}

#[test]
fn capabilities_against_what_is_served() {
    let bare = with_cache_hints(json!({ "supportedVersions": [MODERN], "capabilities": {} }));
    let checks = server().answering("server/discover", bare).examine("");
    checks.assert_only("fail capabilities.not-advertised", "1 tool without advertising `tools`");
    let checks = server().on("tools/list", "refuse -32601 No").examine("");
    checks.assert_only("fail capabilities.not-served", "tools/list");
}

#[test]
fn a_fault_that_only_legacy_clients_meet_says_so() {
    let mut bare = super::initialize_result();
    bare["capabilities"] = json!({});
    let checks = server().answering("initialize", bare).examine("");
    checks.assert_only("fail capabilities.not-advertised", "as a legacy client opens");
}

#[test]
fn missing_cache_hints() {
    let unhinted = || server().answering("tools/list", json!({ "tools": [tool("work")] }));
    unhinted().assert_only("fail lists.cache-hints", "ttlMs, cacheScope");
    unhinted().examine("--era legacy").assert_all_pass();
    let bare = json!({ "supportedVersions": [MODERN], "capabilities": { "tools": {} } });
    let checks = server().answering("server/discover", bare).examine("");
    checks.assert_only("warn lists.cache-hints", "server/discover");
}

#[test]
fn duplicate_names_even_on_two_pages() {
    let (first, last) =
        (json!({ "tools": [tool("work")], "nextCursor": "2" }), json!({ "tools": [tool("work")] }));
    let paged = format!("case $line in *cursor*) reply '{last}';; *) reply '{first}';; esac");
    let checks = server().on("tools/list", &paged).examine("--era legacy");
    checks.assert_only("fail lists.duplicate", "\"work\" is listed 2 times");
}

#[test]
fn lists_that_cannot_be_read() {
    let endless = with_cache_hints(json!({ "tools": [], "nextCursor": "again" }));
    server().answering("tools/list", endless).assert_only("fail lists.endless", "twice");
    server().listing(json!([{}])).assert_only("fail lists.malformed", "no name");
    server().listing(json!([])).assert_only("warn lists.empty", "trust status");
    let failing = |action| server().on("tools/list", action).examine("");
    failing("refuse -32603 'No database'").assert_only("fail lists.refused", "No database");
    failing("echo Traceback >&2; exit 1").assert_only("fail lists.unanswered", "Traceback");
}

#[test]
fn an_invalid_schema() {
    let misspelt = json!({ "type": "object", "properties": { "a": { "type": "int" } } });
    with_schema(misspelt).assert_only("fail schemas.invalid", "properties.a.type");
    with_schema(json!({ "type": "string" })).assert_only("fail schemas.invalid", "root");
    with_schema(Value::Null).assert_only("fail schemas.invalid", "work: inputSchema");
}

#[test]
fn faults_of_a_schema_that_the_gateway_forgives() {
    let of = |property| with_schema(json!({ "type": "object", "properties": { "a": property } }));
    of(json!({ "exclusiveMinimum": true }))
        .assert_only("fail schemas.invalid", "a.exclusiveMinimum");
    of(json!({ "required": true })).assert_only("fail schemas.invalid", "a.required");
    of(json!({ "items": [{}] })).assert_only("fail schemas.invalid", "a.items");
    of(json!({ "$ref": "#/$defs/gone" })).assert_only("fail schemas.invalid", "gone");
    of(json!({ "pattern": "^[\\w-.]+$" })).assert_only("fail schemas.invalid", "a.pattern");
    of(json!({ "pattern": "(?P<id>a)" })).assert_only("warn schemas.unsupported", "a.pattern");
}

#[test]
fn fields_that_make_strict_clients_refuse_a_list() {
    with_field("title", Value::Null).assert_only("fail lists.invalid-field", "work: title");
    with_field("outputSchema", Value::Null)
        .assert_only("fail lists.invalid-field", "work: outputSchema");
    let hints = json!({ "readOnlyHint": "yes" });
    with_field("annotations", hints)
        .assert_only("fail lists.invalid-field", "annotations.readOnlyHint");
    let output = json!({ "type": "object", "properties": { "a": { "nullable": true } } });
    with_field("outputSchema", output).assert_only("warn schemas.unsupported", "Ajv");
}

#[test]
fn what_a_provider_would_refuse() {
    let of = |properties| with_schema(json!({ "type": "object", "properties": properties }));
    with_schema(json!({ "type": "object", "anyOf": [{}] }))
        .assert_only("warn schemas.provider", "anyOf");
    of(json!({ "$top": {} })).assert_only("warn schemas.provider", "\"$top\"");
    of(json!({ "a": { "type": "array" } }))
        .assert_only("warn schemas.provider", "at /properties/a");
    of(json!({ "anyOf": { "default": { "type": "array" } } })).assert_all_pass();
    let named = |name: &str| server().listing(json!([tool(name)])).examine("");
    named("files.read").assert_only("warn schemas.provider-name", "files.read");
    named(&"a".repeat(65)).assert_only("warn schemas.provider-name", "at most 64");
    named(&"a".repeat(64)).assert_all_pass();
}

#[test]
fn definitions_that_clients_or_models_pass_over() {
    let marked = json!({ "type": "object", "properties": { "a": { "x-mcp-header": "A" } } });
    with_schema(marked).assert_only("warn schemas.header", "work");
    with_field("description", json!("")).assert_only("warn schemas.undescribed", "work");
}

#[test]
fn the_share_of_context_is_an_estimate_with_the_largest_tools() {
    // 6 + 7 + 17 bytes of name, description and schema.
    assert_has!(
        server().examine("").text_of("context"),
        "An estimated 8 tokens",
        "largest: work 8"
    );
    let mut tools = tool_with("description", json!("word ".repeat(20_000)));
    tools.as_array_mut().unwrap().insert(0, tool("small"));
    server().listing(tools).assert_only("warn context.large", "work 25007, small 8");
    let many = |count| server().listing((0..count).map(|it| tool(&format!("t{it}"))).collect());
    let past_one = many(129).examine("");
    past_one.assert_only("warn context.many-tools", "OpenAI's Chat Completions takes 128 tools");
    assert!(!past_one.text_of("context.many-tools").contains("Gemini"));
    many(513).assert_only("warn context.many-tools", "Gemini takes 512 tools");
}

#[test]
fn how_errors_are_reported() {
    let unknown = |action| server().before(&format!("unknown() {{ {action}; }}")).examine("");
    unknown("reply {}").assert_only("warn errors.hidden", "-32602");
    unknown("refuse -32603 Oops").assert_only("warn errors.code", "Oops");
    unknown(":").assert_only("warn errors.unanswered", "No answer");
    unknown("echo KeyError >&2; exit 1").assert_only("fail errors.crash", "KeyError");
    unknown(r#"reply '{"isError":true}'"#).assert_all_pass();
}

#[test]
fn a_tool_is_called_once_and_only_when_named() {
    let home = Home::new();
    server().save(&home, "server");
    let calls = || {
        let calls = home.received("server", "tools/call").into_iter();
        let real = calls.filter(|call| call["params"]["name"] == "work");
        real.map(|call| call["params"]["arguments"].clone()).collect::<Value>()
    };
    examine(&home, "-- sh server").assert_all_pass();
    assert_eq!(calls(), json!([]));
    examine(&home, r#"--call 'work={"a":1}' -- sh server"#).assert_all_pass();
    assert_eq!(calls(), json!([{ "a": 1 }]));
    examine(&home, "--call other -- sh server").assert_only("fail calls.unknown", "other");
    // Arguments after a space would otherwise be a second tool, and the first would run with none.
    home.run(r#"trunkline doctor --call work '{"dry_run":true}' -- sh server"#).exits(2);
    assert_eq!(calls(), json!([{ "a": 1 }]));
    let refused = home.run("trunkline doctor --call work=hunter2 -- sh server").exits(2);
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
fn what_a_call_shows() {
    let failure = json!({ "isError": true, "content": [{ "type": "text", "text": "No disk" }] });
    let giving = |result| server().answering("tools/call", result).examine("--call work");
    giving(failure).assert_only("fail calls.failed", "No disk");
    giving(json!({})).assert_only("fail calls.malformed", "content");
    giving(json!({ "resultType": "input_required" }))
        .assert_only("warn calls.asks", "trunkline call");
    let typed = server().listing(tool_with("outputSchema", json!({ "type": "object" })));
    typed.examine("--call work").assert_only("fail calls.output", "no structuredContent");
    let crashing = server().on("tools/call", "exit 1");
    crashing.examine("--call work").assert_only("fail calls.unanswered", "may have run");
    let checks = examine(&Home::new(), "--call add -- trunkline sample demo");
    checks.assert_only("warn calls.arguments", "`a` is required");
}
