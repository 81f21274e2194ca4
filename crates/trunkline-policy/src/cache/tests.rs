use serde_json::json;
use trunkline::wire::Raw;

use super::*;
use crate::{Action, Policy, Question, Verdict};

/// A hundred forbids on a whole server, half of which Cedar evaluates, and a permit for each group.
fn policy() -> Policy {
    let rule = |number| {
        let test = match number % 2 {
            0 => format!(r#"context.arguments.path like "/secret/{number}/*""#),
            _ => format!(r#"[context.arguments.path].containsAny(["{number}"])"#),
        };
        format!(
            r#"forbid (principal, action, resource in Server::"s") when {{ {test} }};
            permit (principal in Group::"g{number}", action, resource);"#
        )
    };
    Policy::parse("p".as_ref(), String::from_iter((0..100).map(rule)).as_bytes()).unwrap()
}

fn call(policy: &Policy, user: usize, group: usize, tool: usize, path: &str) -> Verdict {
    let principal = Principal::new(format!("u{user}"), [format!("g{group}")]);
    let (tool, arguments) = (format!("t{tool}"), Raw::from(json!({ "path": path })));
    let mut question = Question::new(&principal, Action::Call, "s", &tool);
    question.arguments = Some(&arguments);
    policy.decide(&question).verdict
}

#[test]
fn equal_selections_are_one_and_others_share_their_residuals() {
    let policy = policy();
    let selections = &policy.caches.argument_rules;
    for (user, tool) in (0..3).flat_map(|user| (0..3).map(move |tool| (user, tool))) {
        assert_eq!(call(&policy, user, 0, tool, "/a"), Verdict::Allow);
    }
    assert_eq!(selections.count(), 1);

    assert_eq!(call(&policy, 0, 1, 0, "/a"), Verdict::Allow);
    assert_eq!(selections.count(), 2);
    assert!(selections.bytes() < 2 * 100 * 50, "{}", selections.bytes());
}

#[test]
fn listing_keeps_nothing_for_a_pair_of_user_and_tool() {
    let policy = policy();
    for (user, tool) in (0..20).flat_map(|user| (0..50).map(move |tool| (user, tool))) {
        let principal = Principal::new(format!("u{user}"), [format!("g{user}")]);
        assert!(policy.could_allow(&principal, Action::Call, "s", &format!("t{tool}")));
    }
    let Caches { callers, names, selections, .. } = &policy.caches;
    assert_eq!([callers.count(), names.count(), selections.count()], [20, 0, 0]);
}

#[test]
fn a_cache_that_keeps_little_or_nothing_changes_no_decision() {
    for bytes in [1, 6000] {
        let mut policy = policy();
        policy.caches = Caches {
            callers: Cache::new(bytes),
            servers: Cache::new(bytes),
            names: Cache::new(bytes),
            selections: Cache::new(bytes),
            argument_rules: Cache::new(bytes),
            schemas: Cache::new(bytes),
            type_checks: Cache::new(bytes),
        };
        for user in (0..4).chain(0..4) {
            assert_eq!(call(&policy, user, user, 0, "/a"), Verdict::Allow);
            assert_ne!(call(&policy, user, user, 0, "/secret/2/a"), Verdict::Allow);
        }
        assert!(policy.caches.argument_rules.bytes() <= bytes);
    }
}
