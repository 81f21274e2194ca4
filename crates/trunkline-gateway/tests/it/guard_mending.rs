//! Small mistakes in the arguments are repaired once, and everything after sees the same values.

use serde_json::{Value, json};
use trunkline::schema::MirroredArguments;
use trunkline::wire::{Raw, Reply, Request, method};
use trunkline::{Answer, Era, Outcome};
use trunkline_gateway::config::ServerConfig;

use crate::fake::{Fake, reply};
use crate::guarded::{Guarded, calls};
use crate::http_servers::{any_port, at};
use crate::user::{User, retry, settled, value};

const ANYTHING: &str = "permit (principal, action, resource);";

fn tool() -> Value {
    let options = json!({"type": "object", "properties": {
        "force": {"type": "boolean", "default": true},
        "pin": {"type": "integer", "writeOnly": true},
    }});
    json!({"name": "t", "inputSchema": {"type": "object", "properties": {
        "count": {"type": "integer", "x-mcp-header": "Count"},
        "mode": {"type": "string", "default": "all"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "options": options,
    }}})
}

fn server(tool: &Value) -> Fake {
    Fake::with_tools("s", json!([tool]))
}

fn call(arguments: &Value) -> Request {
    Request::call_tool("s__t", arguments)
}

fn last_arguments(server: &Fake) -> String {
    server.requests(method::CALL_TOOL).pop().unwrap().arguments().unwrap().json().into()
}

/// `passing` and `denied` are lists of arguments.
async fn assert_forbids(entry: ServerConfig, condition: &str, passing: Value, denied: Value) {
    let condition = condition.replace('$', "context.arguments");
    let policy = format!("{ANYTHING} forbid (principal, action, resource) when {{ {condition} }};");
    let guarded = Guarded::with(&policy, "", [entry]).await;
    for (all, expected) in [(passing, Outcome::Ok), (denied, Outcome::Denied)] {
        for arguments in all.as_array().unwrap() {
            let (outcome, text) = guarded.stranger().told(call(arguments)).await;
            assert_eq!(outcome, expected, "{condition} on {arguments}: {text}");
        }
    }
}

#[tokio::test]
async fn the_server_and_the_log_get_the_converted_values_and_the_nulls() {
    let server = server(&tool());
    let guarded = Guarded::with(ANYTHING, "", [server.piped(Era::Modern)]).await;
    let sent = json!({"count": "5", "mode": null, "options": "{\n\"pin\": \"918273645\"}", "tags": "[\"a\"]"});
    let (outcome, text) = guarded.stranger().told(call(&sent)).await;
    assert_eq!(outcome, Outcome::Ok, "{text}");
    let expected = r#"{"count":5,"mode":null,"options":{"pin":918273645},"tags":["a"]}"#;
    assert_eq!(last_arguments(&server), expected);
    let log = guarded.audit_log().await;
    assert!(log.contains(r#""count":5,"mode":null,"options":{"pin":"#), "{log}");
    assert!(log.contains(r#""tags":["a"]"#) && !log.contains("918273645"), "{log}");
}

#[tokio::test]
async fn rules_see_the_converted_values() {
    let entry = || server(&tool()).in_process();
    assert_forbids(entry(), "$.count > 9", json!([{"count": "9"}]), json!([{"count": "1e1"}]))
        .await;
    let denied = json!([{"tags": r#"["hr"]"#}, {"tags": r#"["\u0068r"]"#}, {"tags": r#"["HR"]"#}]);
    assert_forbids(entry(), r#"$.tags.contains("hr")"#, json!([{"tags": "[]"}]), denied).await;
    let passing = json!([{"options": r#"{"force":"false"}"#}]);
    let denied = json!([{"options": "{}"}, {"options": r#"{"force":false,"Force":true}"#}]);
    assert_forbids(entry(), "$.options has force && $.options.force", passing, denied).await;
}

#[tokio::test]
async fn a_null_meets_the_rules_that_an_absent_argument_or_its_default_would() {
    let entry = || server(&tool()).in_process();
    assert_forbids(entry(), "$ has count", json!([{"count": null}]), json!([{"count": 1}])).await;
    assert_forbids(entry(), "!($ has count)", json!([{"count": 1}]), json!([{"count": null}]))
        .await;
    let (passing, denied) = (json!([{"mode": "one"}]), json!([{"mode": null}]));
    assert_forbids(entry(), r#"$ has mode && $.mode == "all""#, passing, denied).await;
    let denied = json!([{"options": null}, {"options": {"force": null}}]);
    assert_forbids(entry(), "$ has options.force && $.options.force", json!([]), denied).await;
}

#[tokio::test]
async fn a_required_argument_that_is_left_out_meets_the_rules_on_its_default() {
    let mut tool = tool();
    tool["inputSchema"]["required"] = json!(["mode"]);
    let server = server(&tool);
    let (left_out, given) = (json!([{"mode": null}, {}]), json!([{"mode": "one"}]));
    let entry = || server.in_process();
    assert_forbids(entry(), r#"$ has mode && $.mode == "all""#, given.clone(), left_out.clone())
        .await;
    assert_forbids(entry(), r#"$ has mode && $.mode == "one""#, left_out, given).await;
    assert_eq!(last_arguments(&server), "{}");
}

#[tokio::test]
async fn an_argument_whose_schema_was_skipped_is_denied_in_doubt() {
    let entry = |schema: Value| {
        let properties = json!({"a": schema});
        server(&json!({"name": "t", "inputSchema": {"properties": properties}})).in_process()
    };
    let each =
        |values: Value| values.as_array().unwrap().iter().map(|it| json!({"a": it})).collect();
    for (condition, passing, denied) in [
        ("$.a == true", json!([false]), json!([true, "true", "yes", 2, ["on"]])),
        ("$.a == 7", json!([8]), json!([7, 7.5, "7", "0x7", "0_7"])),
        (r#"$.a == "ceo""#, json!(["ann"]), json!(["CEO", "[\"ceo\"]", {"name": "ceo"}])),
        ("$.a.contains(7)", json!([[8]]), json!(["[7]", ["0x7"], [[7]], [{"id": 7}], [7.5]])),
        (r#"$.a.containsAny(["ceo"])"#, json!([["ann"]]), json!([[["ceo"]]])),
        (r#"$.a.contains(["ceo"])"#, json!([[["ann"]]]), json!([[[["ceo"]]]])),
        (r#"[$.a, "x"].contains("ceo")"#, json!(["ann"]), json!([["ceo"]])),
        (r#"$.a == ["x"]"#, json!([["y"]]), json!(["x"])),
    ] {
        for schema in [json!({"type": "bool"}), json!({"$ref": "#/$defs/gone"})] {
            assert_forbids(entry(schema), condition, each(passing.clone()), each(denied.clone()))
                .await;
        }
    }
    let (condition, absent) = ("$ has a && $.a == 7", json!([{}, {"a": null}]));
    assert_forbids(entry(json!({"$ref": "#/gone"})), condition, json!([]), absent.clone()).await;
    assert_forbids(entry(json!({"$ref": "#/gone", "default": 1})), condition, absent, json!([]))
        .await;
}

fn with_schema(schema: Value) -> ServerConfig {
    server(&json!({"name": "t", "inputSchema": schema})).in_process()
}

#[tokio::test]
async fn a_type_that_is_declared_and_not_enforced_is_in_doubt() {
    let draft = |number| format!("http://json-schema.org/draft-0{number}/schema#");
    let or_text = |text| json!({"properties": {"a": {"anyOf": [{"type": "boolean"}, text]}}});
    let (flag, any) = (json!({"type": "boolean"}), json!({"any": {}}));
    for schema in [
        json!({"$schema": draft(7), "definitions": any,
            "properties": {"a": {"$ref": "#/definitions/any", "type": "boolean"}}}),
        json!({"$schema": draft(7), "definitions": any, "$ref": "#/definitions/any",
            "properties": {"a": flag}}),
        json!({"$schema": draft(4), "properties": {"a": {"enum": [true, false, "yes"], "const": false}}}),
        json!({"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"type": "bool"}}}),
        or_text(json!({"type": "string", "pattern": r"\Aauto\Z"})),
        or_text(json!({"type": "string", "not": {"pattern": "^(?!auto)"}})),
    ] {
        let (passing, denied) = (json!([{"a": false}]), json!([{"a": "yes"}]));
        assert_forbids(with_schema(schema), "$.a == true", passing, denied).await;
    }
    let tuple = json!({"prefixItems": [flag], "items": {"type": "string"}});
    let entry = with_schema(json!({"$schema": draft(7), "properties": {"a": tuple}}));
    assert_forbids(entry, "$.a.contains(true)", json!([]), json!([{"a": ["yes"]}])).await;
}

#[tokio::test]
async fn a_fault_in_one_argument_puts_no_other_in_doubt() {
    let properties = json!({"a": {"type": ["integer", "string"]}, "b": {"type": "int"}});
    let entry = with_schema(json!({"properties": properties}));
    assert_forbids(entry, "$.a == 7", json!([{"a": "all", "b": 1}]), json!([{"a": 7}])).await;
}

#[tokio::test]
async fn a_default_of_a_type_that_is_not_declared_is_in_doubt() {
    let entry = |kind| with_schema(json!({"properties": {"a": {"type": kind, "default": "yes"}}}));
    let (condition, absent) = ("$ has a && $.a == true", json!([{}, {"a": null}]));
    assert_forbids(entry(json!("boolean")), condition, json!([{"a": false}]), absent.clone()).await;
    assert_forbids(entry(json!(["boolean", "string"])), condition, absent, json!([])).await;
}

#[tokio::test]
async fn a_text_too_long_for_its_pattern_is_in_doubt_where_a_rule_reads_it() {
    let text = json!({"type": "string", "pattern": "^(?:(?=.*$)x)*$"});
    let (entry, long) =
        (|| with_schema(json!({"properties": {"a": text, "b": text}})), "x".repeat(3000));
    for condition in [r#"!($.a like "x*")"#, r#"$.a == "prod""#] {
        let (passing, denied) = (json!([{"a": "x", "b": long}]), json!([{"a": long}]));
        assert_forbids(entry(), condition, passing, denied).await;
    }
}

#[tokio::test]
async fn with_validation_off_nothing_is_converted_and_another_type_is_in_doubt() {
    let server = server(&tool());
    let mut entry = server.in_process();
    entry.validate = false;
    let (passing, denied) = (json!([{"count": 8, "tags": "[]"}]), json!([{"count": "0x7"}]));
    assert_forbids(entry, "$.count == 7", passing, denied).await;
    assert_eq!(last_arguments(&server), r#"{"count":8,"tags":"[]"}"#);
}

#[tokio::test]
async fn the_person_confirms_the_converted_values_and_the_retry_matches_its_state() {
    let server = server(&tool());
    let guarded = Guarded::with(&format!("@confirm {ANYTHING}"), "", [server.in_process()]).await;
    let retry = |asked: &Reply, count: &str| {
        retry(call(&json!({"count": count})), asked, Answer::form(json!({"approve": true})))
    };
    let asked = guarded.helper().send(call(&json!({"count": "5"}))).await.unwrap();
    let asks = value(&asked.object("inputRequests").unwrap());
    let message = asks["trunkline/confirm"]["params"]["message"].as_str().unwrap();
    assert!(message.ends_with(r#"Arguments: {"count":5}"#), "{message}");
    assert!(guarded.helper().send(retry(&asked, "6")).await.is_err());
    assert_eq!(guarded.helper().outcome(retry(&asked, "5")).await, Outcome::Ok);
    assert_eq!((calls(&server), last_arguments(&server)), (1, r#"{"count":5}"#.into()));
}

#[tokio::test]
async fn an_approval_is_of_the_converted_values() {
    let policy = format!("@approval(\"security\") {ANYTHING}");
    let guarded = Guarded::with(&policy, "", [server(&tool()).in_process()]).await;
    let waiting = async |count: Value| guarded.helper().told(call(&json!({"count": count}))).await;
    let first = waiting(json!("5")).await;
    assert_eq!(first.0, Outcome::InputRequired);
    assert_eq!(waiting(json!(5)).await, first);
    assert_ne!(waiting(json!("6")).await, first);
}

#[tokio::test]
async fn a_mirrored_header_agrees_with_the_converted_value() {
    let marks = MirroredArguments::of(&Raw::from(tool()).object().unwrap().into()).unwrap();
    let server = server(&tool()).answering(move |request, _| {
        std::future::ready(marks.check(&request).map(|()| reply("{}")))
    });
    let upstream = server.on_http(Era::Modern, any_port()).await;
    let user = User::of(&settled([at(upstream.url())]).await);
    for (count, expected) in
        [(json!(" 1e1"), r#"{"count":1e1}"#), (Value::Null, r#"{"count":null}"#)]
    {
        assert_eq!(user.outcome(call(&json!({"count": count}))).await, Outcome::Ok);
        assert_eq!(last_arguments(&server), expected);
    }
}
