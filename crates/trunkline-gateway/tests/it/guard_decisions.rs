//! Validation, the policy's decisions on arguments, and the rate limit.

use serde_json::json;
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Request, method};
use trunkline_gateway::audit::Log;

use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::guarded::{Guarded, POLICY, calls, desk, reset};
use crate::user::{User, Wire, settled};

#[tokio::test]
async fn arguments_that_do_not_fit_are_named_and_never_sent() {
    let schema =
        json!({"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["b"]});
    let server = Fake::with_tools("s", json!([{"name": "t", "inputSchema": schema}]));
    let user = User::of(&settled([server.in_process()]).await);
    let (outcome, text) = user.told(Request::call_tool("s__t", json!({"a": "one"}))).await;
    assert_eq!((outcome, calls(&server)), (Outcome::InvalidArguments, 0));
    assert!(text.contains("`a`") && text.contains("`b`"), "{text}");
}

#[tokio::test]
async fn a_tool_with_a_broken_schema_is_served_with_one_warning_and_the_rest_is_checked() {
    let properties = json!({
        "remote": {"$ref": "https://example.com/schema"},
        "count": {"type": "integer", "minimum": 0, "exclusiveMinimum": true, "required": true},
        "file": {"type": "string", "pattern": "^[\\w-.]+$"},
    });
    let tools = json!([
        {"name": "broken", "inputSchema": {"type": "object", "properties": properties}},
        {"name": "fine", "inputSchema": {"type": "object", "properties": {"file": properties["file"]}}},
        {"name": "odd", "inputSchema": {"type": "string"}},
    ]);
    let server = Fake::with_tools("s", &tools);
    let gateway = settled([server.in_process()]).await;
    let user = User::of(&gateway);
    assert_eq!(user.tools().await, ["s__broken", "s__fine", "s__odd"]);
    assert_eq!(user.call("s__odd").await, "s got odd");
    for (arguments, expected) in [
        (json!({"remote": [1], "count": 1, "file": "a-b.txt"}), Outcome::Ok),
        (json!({"count": 0}), Outcome::InvalidArguments),
        (json!({"file": "a/b"}), Outcome::InvalidArguments),
    ] {
        let reply = user.send(Request::call_tool("s__broken", &arguments)).await.unwrap();
        assert_eq!(reply.outcome(), expected, "{arguments}");
    }
    let warnings = gateway.warnings();
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    let parts = ["\"broken\" is served", "properties.remote.$ref", "properties.count.required"];
    assert_says(&warnings[0], &parts);
}

#[tokio::test]
async fn a_forbidden_call_gets_the_rules_reason_and_is_audited() {
    let server = desk();
    let guarded = Guarded::new(&server).await;
    let (outcome, text) = guarded.helper().told(reset("ceo")).await;
    assert_eq!((outcome, calls(&server)), (Outcome::Denied, 0));
    assert!(text.contains("Executive accounts are reset in person."), "{text}");
    let log = guarded.audit_log().await;
    assert_says(log, &["\"hana\"", "\"ceo\"", "\"denied\"", "policy.cedar:"]);
}

#[tokio::test]
async fn a_denied_get_stays_an_error() {
    let policy =
        r#"permit (principal, action, resource) when { context.arguments.topic == "vpn" };"#;
    let guarded = Guarded::with(policy, "", [desk().in_process()]).await;
    let get = async |topic| {
        guarded.stranger().send(Request::get_prompt("desk__triage", json!({"topic": topic}))).await
    };
    assert!(get("vpn").await.is_ok());
    let error = get("pay").await.unwrap_err();
    assert_eq!((error.outcome(), error.code()), (Outcome::Denied, Some(-32602)));
}

#[tokio::test]
async fn in_log_mode_everything_runs_and_the_log_says_what_would_not_have() {
    let server = desk();
    let guarded = Guarded::with(POLICY, "mode = 'log'", [server.in_process()]).await;
    assert_eq!(guarded.stranger().tools().await, ["desk__search", "desk__reset"]);
    assert_eq!(guarded.stranger().outcome(reset("ceo")).await, Outcome::Ok);
    assert!(guarded.audit_log().await.contains(r#""would_have":"deny""#));
}

#[tokio::test]
async fn each_principal_has_a_rate_of_their_own() {
    let server = desk();
    let guarded = Guarded::with(POLICY, "[limits]\nrate = '3/h'", [server.in_process()]).await;
    for user in [guarded.stranger(), guarded.helper()] {
        for _ in 0..3 {
            user.call("desk__search").await;
        }
        let (outcome, text) = user.try_call("desk__search").await.unwrap();
        assert_eq!(outcome, Outcome::Denied);
        assert!(text.contains("(rate) is 3/h"), "{text}");
    }
    assert_eq!(calls(&server), 6);
}

#[tokio::test]
async fn a_value_in_a_wrapper_that_only_some_readers_open_is_refused_and_logged() {
    let policy = r#"permit (principal, action, resource);
        forbid (principal, action, resource) when { context.arguments.user == "ceo" };"#;
    for (validate, expected) in [(true, Outcome::InvalidArguments), (false, Outcome::Denied)] {
        let server = desk();
        let mut entry = server.in_process();
        entry.validate = validate;
        let guarded = Guarded::with(policy, "", [entry]).await;
        let mut wire = Wire::to(&guarded.gateway, None);
        wire.initialize(json!({})).await;
        for key in ["$serde_json::private::RawValue", r"\u0024serde_json:\u003aprivate::RawValue"] {
            let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"desk__reset","arguments":{"user":{"KEY" : "\"ceo\""}}}}"#;
            wire.write_line(&call.replace("KEY", key)).await;
            let reply = wire.read().await;
            assert_eq!(reply["result"]["_meta"]["trunkline/outcome"], expected.as_str(), "{reply}");
            assert_eq!(calls(&server), 0);
        }
        let as_a_value = guarded.helper().send(reset("$serde_json::private::RawValue")).await;
        assert_eq!(as_a_value.unwrap().outcome(), Outcome::Ok);

        guarded.gateway.shutdown().await;
        let report =
            Log::of(guarded.gateway.state()).verify(guarded.gateway.state()).await.unwrap();
        assert_eq!((report.records, report.problems.len()), (6, 0), "with the policy and the pins");
    }
}

#[tokio::test]
async fn the_log_names_the_rule_that_hid_something() {
    let policy = r#"permit (principal, action, resource);
        @id("no-resets") forbid (principal, action, resource == Tool::"desk/reset");
        @id("no-secrets") forbid (principal, action, resource == Resource::"desk/kb://articles/secret");"#;
    let guarded = Guarded::with(policy, "", [desk().in_process()]).await;
    for request in [reset("bob"), Request::read_resource("trunkline://desk/kb://articles/secret")] {
        let error = guarded.helper().send(request).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::UnknownTool);
    }
    let log = guarded.audit_log().await;
    assert_says(log, &[r#""rule":"no-resets""#, r#""rule":"no-secrets""#]);
}

#[tokio::test]
async fn g22_a_prompt_without_a_required_argument_is_not_sent() {
    let prompts =
        r#"[{"name": "p", "arguments": [{"name": "topic", "required": true}, {"name": "tone"}]}]"#;
    let server = Fake::new("s", &[]).listing(List::Prompts, prompts);
    let user = User::of(&settled([server.in_process()]).await);
    for arguments in [json!({}), json!({ "tone": "dry" }), json!({ "topic": null })] {
        let error = user.send(Request::get_prompt("s__p", arguments)).await.unwrap_err();
        assert_eq!((error.outcome(), error.code()), (Outcome::InvalidArguments, Some(-32602)));
        assert!(error.message().contains("topic"), "{error}");
    }
    assert!(server.requests(method::GET_PROMPT).is_empty());
    user.send(Request::get_prompt("s__p", json!({ "topic": 7 }))).await.unwrap();
}

#[tokio::test]
async fn g22_the_log_has_the_policys_digest_from_the_start() {
    let guarded = Guarded::new(&desk()).await;
    let policy = trunkline_policy::Policy::parse("p.cedar".as_ref(), POLICY.as_bytes()).unwrap();
    let digest = policy.digest().to_owned();
    assert_says(
        guarded.audit_log().await.lines().next().unwrap(),
        &["policy_loaded", &digest, "enforce"],
    );
}

#[tokio::test]
async fn g7_a_caller_whose_groups_are_unknown_is_told_why() {
    let policy = r#"permit (principal, action, resource == Tool::"desk/search");
        permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset");
        forbid (principal in Group::"temps", action, resource == Tool::"desk/search");"#;
    let server = desk();
    let guarded = Guarded::with(policy, "", [server.in_process()]).await;
    assert_eq!(guarded.stranger().tools().await, ["desk__search"]);
    let user = guarded.stranger().signed_in_as(Principal::with_unknown_groups("sam"));
    assert!(user.tools().await.is_empty());
    let (outcome, text) = user.try_call("desk__search").await.unwrap();
    assert_eq!((outcome, calls(&server)), (Outcome::Denied, 0));
    assert_says(text, &["doesn't list their groups", "groups_claim"]);
    assert_eq!(user.send(reset("bob")).await.unwrap_err().outcome(), Outcome::UnknownTool);
}
