//! The walk through `examples/service-desk`, with its own files.

use serde_json::{Value, json};

use crate::support::{Home, assert_has, json_lines};

const CONFIGURATION: &str = include_str!("../../../../examples/service-desk/trunkline.toml");
const POLICY: &str = include_str!("../../../../examples/service-desk/policy.cedar");

fn desk() -> Home {
    let home = Home::new();
    home.write("trunkline.toml", CONFIGURATION);
    home.write("policy.cedar", POLICY);
    home
}

fn printed(home: &Home, line: &str) -> Value {
    home.run(&format!("trunkline {line}")).json()
}

fn the_model_proposes_and_policy_decides(era: &str) {
    let home = desk();
    let (gateway, url) = home.listen("trunkline serve");
    let token = |user: &str| {
        home.run(&format!("trunkline token create {user} --config trunkline.toml")).stdout
    };
    let [sam, hana, sue] = ["sam", "hana --group helpdesk", "sue --group security"].map(token);
    let target = |token: &str| format!("--json --era {era} --url {url} --token {}", token.trim());
    let reset = |token: &str, rest: &str| {
        printed(&home, &format!("call desk__reset_password {rest} {}", target(token)))
    };

    let anonymous =
        printed(&home, &format!("call desk__search_kb query=vpn --json --era {era} --url {url}"));
    assert_eq!((&anonymous["outcome"], &anonymous["http_status"]), (&json!("auth"), &json!(401)));
    assert_eq!(
        crate::support::names(&printed(&home, &format!("list tools {}", target(&sam)))["tools"]),
        ["desk__search_kb"]
    );
    assert_eq!(reset(&sam, "user=bob")["outcome"], "unknown_tool");

    assert_eq!(reset(&hana, "user=bob")["outcome"], "input_required");
    assert_eq!(reset(&hana, r#"user=eve --answer '{"approve":false}'"#)["outcome"], "denied");
    assert_eq!(reset(&hana, r#"user=bob --answer '{"approve":true}'"#)["outcome"], "ok");
    let refused = reset(&hana, r#"user=ceo --answer '{"approve":true}'"#);
    assert_eq!(refused["outcome"], "denied");
    assert_has!(refused.to_string(), "Executive accounts are reset in person.");

    assert_eq!(
        reset(&hana, r#"user=admin1 --answer '{"approve":true}'"#)["outcome"],
        "input_required"
    );
    let pending = printed(&home, "approvals list --json --config trunkline.toml")[0].take();
    assert_eq!(
        (&pending["principal"], &pending["arguments"]),
        (&json!("hana"), &json!({"user": "admin1"}))
    );
    let approve = |token: &str| {
        let id = pending["id"].as_str().unwrap();
        home.run(&format!(
            "trunkline approvals approve {id} --config trunkline.toml --token {token}"
        ))
        .status
    };
    assert_eq!([&hana, &sam, &sue].map(|token| approve(token)), [Some(5), Some(5), Some(0)]);
    assert_eq!(reset(&hana, "user=admin1")["outcome"], "ok");
    assert_eq!(reset(&hana, "user=admin1")["outcome"], "input_required");

    let resets = printed(&home, &format!("call desk__list_resets {}", target(&sue)));
    let resets = resets["result"]["structuredContent"]["resets"].as_array().unwrap();
    assert_eq!(Vec::from_iter(resets.iter().map(|reset| &reset["user"])), ["bob", "admin1"]);

    gateway.signal(rustix::process::Signal::TERM);
    gateway.wait();
    let log = home.run("trunkline audit show --json --config trunkline.toml").stdout;
    let records = json_lines(&log);
    let has = |principal: &str, user: &str, outcome: &str, rule: Value| {
        let is_it = |it: &Value| {
            (&it["server"], &it["name"]) == (&json!("desk"), &json!("reset_password"))
                && (it["principal"] == principal && it["arguments"]["user"] == user)
                && (it["outcome"] == outcome && it["rule"] == rule)
        };
        assert!(records.iter().any(is_it), "no {outcome} of {user} for {principal} in:\n{log}");
    };
    has("sam", "bob", "unknown_tool", Value::Null);
    has("hana", "bob", "ok", json!("helpdesk-resets"));
    has("hana", "ceo", "denied", json!("executive-resets"));
    has("hana", "admin1", "input_required", json!("admin-resets"));
    has("hana", "admin1", "ok", json!("admin-resets"));
    assert!(records.iter().any(|it| it["outcome"] == "auth"), "{log}");
    assert!(records.iter().any(|it| it["approvers"] == json!(["sue"])), "{log}");
    assert!([&sam, &hana, &sue].iter().all(|token| !log.contains(token.trim())));
    assert_eq!(home.run("trunkline audit verify --config trunkline.toml").status, Some(0));
}

#[test]
fn for_a_modern_client() {
    the_model_proposes_and_policy_decides("modern");
}

#[test]
fn for_a_legacy_client() {
    the_model_proposes_and_policy_decides("legacy");
}

#[test]
fn stdio_and_a_command_in_process_pass_the_same_guard() {
    let home = desk();
    for target in ["--config trunkline.toml", "-- trunkline serve --stdio"] {
        assert_eq!(
            printed(&home, &format!("call desk__search_kb query=vpn --json {target}"))["outcome"],
            "ok"
        );
        assert_eq!(
            printed(&home, &format!("call desk__reset_password user=bob --json {target}"))["outcome"],
            "unknown_tool"
        );
    }
    let log = home.run("trunkline audit show --json --config trunkline.toml").stdout;
    assert_eq!(log.matches(r#""principal":"local""#).count(), 4, "{log}");
}

#[test]
fn its_policy_is_sound() {
    let checked = desk().run("trunkline policy check --config trunkline.toml");
    assert_eq!(checked.status, Some(0), "{checked:?}");
}
