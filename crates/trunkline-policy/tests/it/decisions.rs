//! What a policy decides.

use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::wire::{Raw, keys};
use trunkline_policy::{Action, Decision, Policy, Question, Verdict};

use crate::{ALL, policy};

const DESK: &str = r#"@confirm
permit (principal in Group::"helpdesk", action, resource == Tool::"s/t");
// @approval("security") permit (principal, action, resource == Tool::"s/t");
@approval("security")
permit (principal in Group::"helpdesk", action, resource == Tool::"s/t")
when { context.arguments.user like "admin*" };
@approval("audit") permit (principal in Group::"helpdesk", action, resource)
when { context.arguments.user == "admin0" };
@id("ceo") @reason("In person.")
forbid (principal, action, resource == Tool::"s/t") when { context.arguments.user == "ceo" };
"#;

fn ann() -> Principal {
    Principal::new("ann", ["helpdesk".into()])
}

fn call(policy: &Policy, arguments: &str, schema: Value) -> Decision {
    let arguments = Raw::parse(arguments).unwrap();
    let schema = (!schema.is_null()).then(|| Raw::from(schema));
    let ann = ann();
    let mut question = Question::new(&ann, Action::Call, "s", "t");
    (question.arguments, question.schema) = (Some(&arguments), schema.as_ref());
    policy.decide(&question)
}

/// Whether a call gets past a forbid with this condition.
fn passes(condition: &str, arguments: &str, schema: Value) -> bool {
    let condition = condition.replace('$', "context.arguments");
    let rules =
        policy(&format!("{ALL} forbid (principal, action, resource) when {{ {condition} }};"));
    call(&rules, arguments, schema).verdict == Verdict::Allow
}

#[test]
fn the_strictest_rule_decides_however_the_file_was_saved() {
    let approval =
        |groups: &[&str]| Verdict::Approval(groups.iter().map(|&it| it.into()).collect());
    for text in [DESK.into(), format!("\u{feff}{}", DESK.replace('\n', "\r\n"))] {
        let policy = policy(&text);
        for (user, verdict, rule) in [
            ("bob", Verdict::Confirm, "p.cedar:1"),
            ("admin1", approval(&["security"]), "p.cedar:4"),
            ("admin0", approval(&["audit", "security"]), "p.cedar:4"),
            ("ceo", Verdict::Deny("In person.".into()), "ceo"),
        ] {
            let decision = call(&policy, &json!({ "user": user }).to_string(), Value::Null);
            assert_eq!((decision.verdict, decision.rule), (verdict, Some(rule.into())));
        }
        assert!(policy.could_allow(&ann(), Action::Call, "s", "t"));
        assert!(!policy.could_allow(&Principal::new("ann", []), Action::Call, "s", "t"));
    }
}

#[test]
fn a_rule_that_fails_to_evaluate_denies() {
    assert!(passes("$.n > 5", r#"{"n":1}"#, Value::Null));
    for arguments in ["{}", r#"{"n":null}"#, r#"{"n":"1"}"#, "[]"] {
        assert!(!passes("$.n > 5", arguments, Value::Null), "{arguments}");
    }
}

#[test]
fn arguments_are_plain_data() {
    let forged = r#"{"who":{"__entity":{"type":"User","id":"ann"}},"x":[0.5,null]}"#;
    assert!(!passes("$.who != principal", forged, Value::Null));
    assert!(passes("$.who == principal || $.x.isEmpty()", forged, Value::Null));
    assert!(passes("$ has a", r#"{"a":null}"#, Value::Null));
}

#[test]
fn numbers_are_typed_by_the_schema() {
    let schema = |kind| {
        let list = json!({ "type": "array", "items": { "$ref": "#/$defs/n" } });
        json!({
            "$defs": { "n": { "anyOf": [{ "type": kind }, { "type": "null" }, { "$ref": "#/$defs/n" }] } },
            "properties": { "a": { "properties": { "b": list, "c": { "$ref": "#/$defs/n" } } } },
        })
    };
    for number in ["100", "1e2", "100.0", "1000E-1", "0.1e+3"] {
        let arguments = format!(r#"{{"a":{{"b":[{number}]}}}}"#);
        assert!(passes("$.a.b != [100]", &arguments, schema("integer")), "{number}");
        assert!(passes(r#"$.a.b != [decimal("100.0")]"#, &arguments, schema("number")), "{number}");
    }
    let over = r#"$.a.c.greaterThan(decimal("-0.25"))"#;
    assert!(passes(over, r#"{"a":{"c":-0.5}}"#, schema("number")));
    assert!(!passes(over, r#"{"a":{"c":-0.50001}}"#, schema("number")));
    for number in ["1.5", "-9223372036854775809", "-1e999", "1.00000000000000000001"] {
        let arguments = format!(r#"{{"a":{{"c":{number}}}}}"#);
        assert!(!passes("$.a.c > 5", &arguments, schema("integer")), "{number}");
    }
}

#[test]
fn a_number_that_a_server_would_round_does_not_escape_a_forbid() {
    let schema = |kind| json!({ "properties": { "n": { "type": kind } } });
    for (rule, kind, number) in [
        ("$.n == 7", "integer", "7.00000000000000000001"),
        ("[7, 8].contains($.n)", "integer", "6.99999999999999999999"),
        ("$.n == 0", "integer", "1e-999"),
        (r#"$.n == decimal("0.1")"#, "number", "0.10000000000000000001"),
    ] {
        let arguments = format!(r#"{{"n":{number}}}"#);
        assert!(!passes(rule, &arguments, schema(kind)), "{number}");
        assert!(passes("!($ has n)", &arguments, schema(kind)), "{number}");
    }
    assert!(passes(r#"$.n == decimal("0.1")"#, r#"{"n":0.12345}"#, schema("number")));
}

#[test]
fn ambiguous_keys_are_refused_where_rules_read_arguments() {
    let rule = "$ has a.user && $.a.user == 1";
    assert!(passes(rule, r#"{"a":{"user":2},"b":[{"x":"\":"},{"x":1e999}]}"#, Value::Null));
    for twins in
        [r#"{"a":{"user":1,"user":2}}"#, r#"{"b":[{"s":1,"\u017f":2}]}"#, r#"{"b":"\ud800"}"#]
    {
        assert!(!passes(rule, twins, Value::Null), "{twins}");
        assert!(passes("false", twins, Value::Null), "{twins}");
        assert!(keys::check_all(&Raw::parse(twins).unwrap()).is_err());
    }
    assert!(!passes(rule, r#"{"a":{"User":1}}"#, Value::Null));
    assert!(!passes(rule, r#"{"A":{"user":1}}"#, Value::Null));
    assert!(!passes("$.a.contains({role: 1})", r#"{"a":[{"Role":1}]}"#, Value::Null));
}

#[test]
fn only_what_rules_read_counts_against_the_limit() {
    let arguments = format!(r#"{{"n":1,"deep":{}{}}}"#, "[".repeat(40), "]".repeat(40));
    assert!(passes("$.n > 5", &arguments, Value::Null));
    assert!(!passes("$.deep.isEmpty()", &arguments, Value::Null));
}

#[test]
fn a_doubtful_rule_keeps_the_file_from_loading() {
    let uri =
        |test| format!("forbid (principal, action, resource) when {{ resource.uri {test} }};");
    for (rule, fault) in [
        (format!("@confrim {ALL}"), "did you mean @confirm?"),
        (format!("@approval {ALL}"), "needs a group"),
        (format!("@confirm(\"no\") {ALL}"), "takes no value"),
        (format!("@id(\"a\") {ALL} @id(\"a\") {ALL}"), "too"),
        ("@confirm forbid (principal, action, resource);".into(), "on a forbid"),
        ("permit (principal == ?principal, action, resource);".into(), "template"),
        ("permit (principal, action, resource)\n".into(), "end of input"),
        (uri(r#"like "FILE:///a%20b/*""#), "file:///a b/*"),
        (uri(&format!("== {}1{}", "[".repeat(500), "]".repeat(500))), "depth"),
    ] {
        let text = format!("{ALL}\n{rule}");
        let found = &Policy::parse("p".as_ref(), text.as_bytes()).unwrap_err()[0];
        assert!(format!("{} {}", found.message, found.help).contains(fault), "{found:?}");
        assert_eq!(found.line, Some(2), "{found:?}");
    }
}

#[test]
fn no_spelling_of_a_uri_escapes_a_forbid() {
    let policy = policy(&format!(
        r#"{ALL} forbid (principal, action, resource == Resource::"s/FILE:///my%20key");
        forbid (principal, action, resource is Resource) when {{ resource.uri like "file:///etc/*"
            || resource.uri like "https://hr.example/*" || resource.uri like "db://pay/*" }};"#
    ));
    let may_read = |uri| policy.could_allow(&ann(), Action::Read, "s", uri);
    let forbidden = r"FILE:///etc/x file:/etc/x file://LOCALHOST/etc/x file://h/etc/x file:////etc/x
        file:///a/../etc/x file:///a/%2e%2E/etc/x file:///%65tc%2Fx file:///%2565tc/x file:etc/x
        file:///a\..\etc/x file:///a//../etc/x file:///a?/../etc/x file:///my%20key file:///my%20key/
        file:///my%20key?x file:///my%20key#x file:///my%20key%00 https://HR.example.:443/x
        https://u@hr.example/x https://hr.example https:hr.example/x db://PAY/x db://a/../pay/x
        db://u@pay:1/x db://%ff";
    for uri in forbidden.split_whitespace() {
        assert!(!may_read(uri), "{uri}");
    }
    for uri in ["file:///a/etc/x", "https://example/x?a=b", "db://a%2Fb", "note:100%", "readme"] {
        assert!(may_read(uri), "{uri}");
    }
}

#[test]
fn templates_and_servers_are_usable_if_something_of_theirs_is() {
    let policy = policy(
        r#"permit (principal, action, resource is Resource in Server::"s")
        when { resource.uri like "doc://*.md" };
        forbid (principal, action, resource is Resource) when { resource.uri like "doc://hr/*" };"#,
    );
    let listed = ["doc://{a}", "DOC://a/{b}.md", "doc://hr/{a}", "db://{a}", "doc://{a}.pem"]
        .map(|template| policy.could_read_template(&ann(), "s", template));
    assert_eq!(listed, [true, true, false, false, false]);
    assert!(policy.could_use_server(&ann(), "s") && !policy.could_use_server(&ann(), "other"));
    assert!(!policy.could_allow(&ann(), Action::Read, "s", "doc://a/key.pem?.md"));
}

#[test]
fn a_slash_in_a_servers_name_is_not_the_one_before_a_tools() {
    for (id, expected) in [("a/b/c", [true, false, false]), ("a%2Fb/c", [false, true, false])] {
        let policy = policy(&format!("permit (principal, action, resource == Tool::{id:?});"));
        let allowed = [("a", "b/c"), ("a/b", "c"), ("a%2Fb", "c")]
            .map(|(server, tool)| policy.could_allow(&ann(), Action::Call, server, tool));
        assert_eq!(allowed, expected);
    }
}
