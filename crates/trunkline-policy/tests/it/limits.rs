//! Many rules, many tools and large arguments: what they cost, and what happens past a limit.

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline::work;
use trunkline_policy::{Action, Lists, Policy, Question, ServerDescription, Verdict};

use crate::{ALL, policy};

fn forbid(condition: &str) -> String {
    let condition = condition.replace('$', "context.arguments");
    format!("forbid (principal, action, resource) when {{ {condition} }};")
}

fn decide(policy: &Policy, arguments: &Raw, schema: Option<&Raw>) -> Verdict {
    let ann = Principal::new("Ann", ["dev".into()]);
    let mut question = Question::new(&ann, Action::Call, "s", "t");
    (question.arguments, question.schema) = (Some(arguments), schema);
    policy.decide(&question).verdict
}

fn denial(condition: &str, arguments: &str) -> String {
    let rules = policy(&format!("{ALL} {}", forbid(condition)));
    match decide(&rules, &Raw::parse(arguments).unwrap(), None) {
        Verdict::Deny(reason) => reason,
        other => panic!("it is {other:?}"),
    }
}

/// Rules on a whole server, a tool, a group and a user, with tests that Cedar evaluates.
fn rule(number: usize) -> String {
    let test = format!(r#"context.arguments.tags.containsAny(["{number}"])"#);
    let (effect, principal, resource, also) = match number % 6 {
        0 => ("forbid", String::new(), r#"in Server::"s""#.into(), "true".into()),
        1 => ("permit", String::new(), format!(r#"== Tool::"s/t{number}""#), "true".into()),
        2 => (
            "permit",
            format!(r#"in Group::"g{number}""#),
            r#"in Server::"s""#.into(),
            "true".into(),
        ),
        3 => ("forbid", format!(r#"== User::"u{number}""#), String::new(), "true".into()),
        4 => {
            ("permit", String::new(), String::new(), format!(r#"resource.name like "x{number}*""#))
        }
        _ => ("permit", String::new(), String::new(), "resource has uri".into()),
    };
    format!(
        "{effect} (principal {principal}, action, resource {resource}) when {{ {also} && {test} }};"
    )
}

#[test]
fn a_users_first_list_does_not_cost_rules_times_tools() {
    let rules = policy(&String::from_iter((0..300).map(rule)));
    let tools = Vec::from_iter((0..1000).map(|number| format!("t{number}")));
    let list = |name: &str, group: &str| {
        let principal = Principal::new(name, [group.into()]);
        let access = rules.access(&principal, Action::Call, "s");
        tools.iter().filter(|tool| access.could_allow(tool)).count()
    };
    assert_eq!(list("first", "none"), 50);
    // That allows far fewer steps than there are pairs of a rule and a tool.
    assert_eq!(work::try_inline(|| list("u3", "other")), Some(50));
    assert_eq!(work::try_inline(|| list("u9", "g2")), Some(1000));
}

#[test]
fn a_decision_that_is_interrupted_anywhere_denies_and_leaves_no_trace() {
    let text = [
        r#"permit (principal in Group::"dev", action, resource) when { resource.name like "t*" };"#,
        &forbid(r#"[principal.name].containsAny(["Ann"]) && $.path like "/srv/*""#),
        &forbid("$.approver == principal.name"),
    ]
    .concat();
    let schema = json!({ "properties": { "path": { "type": "string" }, "approver": {} } }).into();
    let [fine, near_path, near_name] = [("/a", "bob"), ("/SRV/a", "bob"), ("/a", "ANN")]
        .map(|(path, approver)| Raw::from(json!({ "path": path, "approver": approver })));
    let all_steps =
        (0..).find(|steps| work::try_inline(|| work::spend(steps + 1)).is_none()).unwrap();

    let (mut steps, mut rules) = (0, policy(&text));
    loop {
        let mut verdict = None;
        let finished = work::try_inline(|| {
            work::spend(all_steps - steps).unwrap();
            verdict = Some(decide(&rules, &fine, Some(&schema)));
        });
        assert_eq!(verdict == Some(Verdict::Allow), finished.is_some(), "after {steps} steps");
        assert_eq!(decide(&rules, &fine, Some(&schema)), Verdict::Allow, "after {steps} steps");
        for arguments in [&near_path, &near_name] {
            assert_ne!(decide(&rules, arguments, Some(&schema)), Verdict::Allow, "after {steps}");
        }
        if finished.is_some() {
            break;
        }
        (steps, rules) = (steps + 7, policy(&text));
    }
    assert!(steps > 500, "only {steps} steps were counted");
}

#[test]
fn costly_arguments_are_counted_so_that_they_leave_the_serving_thread() {
    let many_rules =
        String::from_iter((0..100).map(|it| forbid(&format!(r#"$.a like "*x{it}*""#))));
    let slow_pattern = forbid(&format!(r#"$.a like "*{}b*""#, "a".repeat(500)));
    for (rules, value) in [
        (many_rules, json!("a".repeat(5000))),
        (slow_pattern, json!("a".repeat(2000))),
        (forbid(r#"$.a == "ceo""#), json!("é".repeat(10_000))),
        (forbid(r#"$.a.contains("hr")"#), json!(vec!["a/../b"; 2000])),
        (forbid("$.a.containsAny([1])"), json!(vec![json!({}); 3000])),
    ] {
        let (rules, arguments) = (policy(&format!("{ALL} {rules}")), json!({ "a": value }).into());
        let verdict = decide(&rules, &arguments, None);
        assert!(!matches!(verdict, Verdict::Deny(why) if why.contains("budget")));
        let start = &arguments.json()[..arguments.json().floor_char_boundary(20)];
        assert_eq!(work::try_inline(|| decide(&rules, &arguments, None)), None, "{start}");
    }
}

#[test]
fn a_decision_past_the_budget_is_denied_before_cedar_starts() {
    let condition = format!(r#"[($.a like "*{}b*")].contains(true)"#, "a".repeat(2000));
    let reason = denial(&condition, &json!({ "a": "a".repeat(500_000) }).to_string());
    assert!(reason.contains("budget of 100 million steps or 64 MiB"), "{reason}");
}

#[test]
fn what_has_too_many_parts_is_denied_without_being_opened() {
    let items = format!(r#"{{"a":[{}{{}}]}}"#, "{},".repeat(100_000));
    assert!(denial("$.a.contains(1)", &items).contains("limit of 100000 values"));
    let rules = policy(&format!("{ALL} {}", forbid("$ has b")));
    assert_eq!(decide(&rules, &Raw::parse(&items).unwrap(), None), Verdict::Allow);

    let members = String::from_iter((0..100_000).map(|it| format!(r#""k{it}":0,"#)));
    let members = format!(r#"{{"a":{{{members}"z":0}}}}"#);
    assert!(denial("$ has b", &members).contains("limit of 100000 members"));

    let schema = json!({ "properties": { "a": { "enum": vec![0; 100_001] } } }).into();
    let verdict = decide(&rules, &json!({}).into(), Some(&schema));
    assert!(matches!(verdict, Verdict::Deny(why) if why.contains("schema is past")));
}

#[test]
fn a_template_as_long_as_no_uri_may_be_is_hidden() {
    let (rules, ann) = (policy(ALL), Principal::local());
    let template = |length| format!("doc://{}/{{id}}", "a".repeat(length));
    assert!(rules.could_read_template(&ann, "s", &template(1000)));
    assert!(!rules.could_read_template(&ann, "s", &template(70_000)));
}

#[test]
fn a_finding_does_not_repeat_a_name_of_megabytes() {
    let rules = [r#"forbid (principal, action, resource == Tool::"s/gone");"#, &forbid("$.a == 1")];
    let mut lists = Lists::default();
    let schema = json!({ "properties": { "a": { "type": "string" } } });
    lists.tools.insert("x".repeat(1 << 20), Some(schema.into()));
    let servers = [ServerDescription { name: "s", lists: Some(&lists) }];
    let findings = policy(&rules.concat()).check(servers);
    assert!(findings.len() >= 2 && findings.iter().all(|it| it.message.len() < 1000));
}
