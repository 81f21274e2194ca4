//! Pruning rules and testing arguments natively, compared with Cedar on the whole policy.

use cedar_policy::{Authorizer, Context, Decision, Effect, Entities, PolicySet, Request};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline_policy::{Action, Policy, Question, Verdict};

#[derive(Debug, Clone)]
struct Case {
    user: &'static str,
    groups: Vec<&'static str>,
    action: Action,
    server: &'static str,
    name: &'static str,
}

impl Case {
    fn principal(&self) -> Principal {
        Principal::new(self.user, self.groups.iter().map(|it| it.to_string()))
    }

    fn ours(&self, policy: &Policy, arguments: &Value) -> Verdict {
        let (principal, arguments) = (self.principal(), Raw::from(arguments));
        let mut question = Question::new(&principal, self.action, self.server, self.name);
        question.arguments = Some(&arguments);
        policy.decide(&question).verdict
    }

    /// Cedar's answer, with the manual's two additions: an error denies, and the strictest permit
    /// applies. A denial has no reason.
    fn cedars(&self, rules: &PolicySet, arguments: &Value) -> Verdict {
        let Self { user, server, name, .. } = self;
        let uid = |kind: &str, id: &str| json!({ "type": kind, "id": id });
        let mut attributes = json!({ "server": server, "name": name });
        let kind = match self.action {
            Action::Call => "Tool",
            Action::Get => "Prompt",
            _ => {
                attributes["uri"] = json!(name);
                "Resource"
            }
        };
        let (id, groups) =
            (format!("{server}/{name}"), self.groups.iter().map(|it| uid("Group", it)));
        let entities = json!([
            { "uid": uid("User", user), "attrs": { "name": user }, "parents": Vec::from_iter(groups) },
            { "uid": uid(kind, &id), "attrs": attributes, "parents": [uid("Server", server)] },
        ]);
        let [principal, action, resource] =
            [("User", *user), ("Action", self.action.as_str()), (kind, &id)]
                .map(|(kind, id)| format!("{kind}::{id:?}").parse().unwrap());
        let context = Context::from_json_value(json!({ "arguments": for_cedar(arguments) }), None);
        let request = Request::new(principal, action, resource, context.unwrap(), None).unwrap();
        let entities = Entities::from_json_value(entities, None).unwrap();
        let response = Authorizer::new().is_authorized(&request, rules, &entities);
        if response.decision() == Decision::Deny || response.diagnostics().errors().next().is_some()
        {
            return Verdict::Deny(String::new());
        }
        let matched: Vec<_> =
            response.diagnostics().reason().map(|id| rules.policy(id).unwrap()).collect();
        assert!(matched.iter().all(|it| it.effect() == Effect::Permit));
        let has = |annotation| matched.iter().any(|it| it.annotation(annotation).is_some());
        match (has("approval"), has("confirm")) {
            (true, _) => Verdict::Approval(vec!["g".into()]),
            (_, true) => Verdict::Confirm,
            _ => Verdict::Allow,
        }
    }
}

fn for_cedar(value: &Value) -> Value {
    match value {
        Value::Number(it) if it.is_f64() => {
            json!({ "__extn": { "fn": "decimal", "arg": it.to_string() } })
        }
        Value::Object(members) => {
            let present = members.iter().filter(|(_, it)| !it.is_null());
            present.map(|(key, it)| (key.clone(), for_cedar(it))).collect()
        }
        other => other.clone(),
    }
}

fn without_reason(verdict: Verdict) -> Verdict {
    if matches!(verdict, Verdict::Deny(_)) { Verdict::Deny(String::new()) } else { verdict }
}

fn one_of(choices: &'static str) -> impl Strategy<Value = String> {
    select(Vec::from_iter(choices.split(';').map(|it| it.trim().to_owned())))
}

fn combined(leaf: impl Strategy<Value = String> + 'static) -> impl Strategy<Value = String> {
    leaf.prop_recursive(2, 6, 3, |inner| {
        let forms = one_of("(#0) && (#1); (#0) || (#1); !(#0); if #0 then #1 else #2");
        (forms, [inner.clone(), inner.clone(), inner]).prop_map(|(form, [a, b, c])| {
            form.replace("#0", &a).replace("#1", &b).replace("#2", &c)
        })
    })
}

/// An entity by its variable or by a literal, which may or may not be the caller or the target.
const ENTITIES: &str = r#"principal; resource; action; User::"ann"; User::"bob"; Tool::"s/t"; Tool::"s/";
    Prompt::"z/t"; Resource::"s/u"; Group::"dev"; Server::"s"; Action::"call""#;
const TESTS_OF_AN_ENTITY: &str = r#"# in Group::"dev"; # in [Server::"s", Group::"ops"]; # has name;
    # is User in Group::"ops"; # is Tool in Server::"s"; #.name == "ann"; #.server == "s"; # has uri;
    #.name like "t*"; {a: #}.a has server; (if action == Action::"get" then # else Group::"x") has name;
    # in resource; principal in #; # has name && #.name == principal.name; [#].contains(resource)"#;

fn any_test_of_entities() -> impl Strategy<Value = String> {
    (one_of(TESTS_OF_AN_ENTITY), one_of(ENTITIES)).prop_map(|(test, it)| test.replace('#', &it))
}

fn any_rule() -> impl Strategy<Value = String> {
    let effect =
        one_of(r#"permit; permit; permit; forbid; @confirm permit; @approval("g") permit"#);
    let principal = one_of(
        r#";;; == User::"ann"; in User::"bob"; in Group::"dev"; == Group::"dev"; is User; is Group;
        is User in Group::"ops""#,
    );
    let action = one_of(
        r#";;;; == Action::"call"; in Action::"read"; in [Action::"get", Action::"call"]; in []"#,
    );
    let resource = one_of(
        r#";;;; == Tool::"s/t"; in Tool::"z/t"; == Prompt::"s/t"; == Resource::"s/u"; in Server::"s";
        == Server::"s"; is Tool; is Resource in Server::"z"; is Tool in Tool::"s/u"; is Server"#,
    );
    let test = || {
        let written = one_of(
            r#"true; false; principal in Group::"dev"; principal in [Group::"ops", User::"ann"];
            principal == Group::"dev"; principal.name == "bob"; principal.x; resource in Server::"s";
            resource != Tool::"s/t"; resource is Tool in Server::"z"; resource.server == "z";
            resource.uri like "*"; resource.name like "*t"; ["u"].contains(resource.name);
            principal.name like "a*"; [principal.name].containsAny(["ann"]); resource.name == "t";
            [resource.name].containsAny(["u"]); [resource.name, "ann"].contains(principal.name);
            resource has uri; action == Action::"get"; $ has n; $ has n && $.n > 0; $.n > 1; $.x"#,
        );
        combined(prop_oneof![2 => written, 1 => any_test_of_entities()])
    };
    let clauses =
        (one_of(";; when { #0 }; unless { #0 }; when { #0 } unless { #1 }"), test(), test());
    (effect, principal, action, resource, clauses).prop_map(|(effect, p, a, r, (form, x, y))| {
        let clauses = form.replace("#0", &x).replace("#1", &y).replace('$', "context.arguments");
        format!("{effect} (principal {p}, action {a}, resource {r}) {clauses};\n")
    })
}

fn any_case() -> impl Strategy<Value = Case> {
    let groups = proptest::sample::subsequence(vec!["dev", "ops"], 0..=2);
    let action = select(vec![Action::Call, Action::Call, Action::Get, Action::Read]);
    (select(vec!["ann", "bob"]), groups, action, select(vec!["s", "z"]), select(vec!["t", "u"]))
        .prop_map(|(user, groups, action, server, name)| Case {
            user,
            groups,
            action,
            server,
            name,
        })
}

/// A condition on the arguments `a` and `b`, well typed or not.
fn any_test() -> impl Strategy<Value = String> {
    let operand = || {
        one_of(
            r#"$.a; $.a; $.b; $.b; $.a.a; $; 2; -1; true; "x"; ["x", 2]; [[2]]; decimal("2.5");
            decimal("-0.5"); decimal("1"); decimal("1.00000"); decimal("1e0.0"); principal.name; {a: 2}"#,
        )
    };
    let test = one_of(
        r#"L == R; L != R; L < R; L <= R; L > R; L >= R; L.lessThan(R); L.lessThanOrEqual(R);
        L.greaterThan(R); L.greaterThanOrEqual(R); L.contains(R); L.containsAny(R); L has a; L has a.a;
        L like "x*"; L; principal in Group::"dev"; resource.name == "other""#,
    );
    combined((test, operand(), operand()).prop_map(|(test, left, right)| {
        test.replace('L', &format!("({left})")).replace('R', &format!("({right})"))
    }))
}

/// Compares decisions and lists. The cases share one policy, and so what it remembers.
fn compare(text: &str, cases: &[Case]) -> Result<(), TestCaseError> {
    let (ours, cedars) = (crate::policy(text), text.parse().unwrap());
    for case in cases {
        let mut is_ever_allowed = false;
        let all = [json!({}), json!({ "n": 1 }), json!({ "n": 2, "x": false })];
        for arguments in all.iter().take(if case.action == Action::Read { 1 } else { 3 }) {
            let verdict = without_reason(case.ours(&ours, arguments));
            prop_assert_eq!(&verdict, &case.cedars(&cedars, arguments), "{:?} {}", case, arguments);
            is_ever_allowed |= !matches!(verdict, Verdict::Deny(_));
        }
        let is_listed = ours.could_allow(&case.principal(), case.action, case.server, case.name);
        if is_ever_allowed || !text.contains("context") {
            prop_assert_eq!(is_listed, is_ever_allowed, "{:?}", case);
        }
        prop_assert!(!is_ever_allowed || ours.could_use_server(&case.principal(), case.server));
    }
    Ok(())
}

#[test]
fn each_test_of_each_entity_agrees_with_cedar() {
    let cases = [
        ("bob", vec![], Action::Call, "s", "u"),
        ("ann", vec!["dev", "ops"], Action::Call, "s", "t"),
        ("bob", vec!["dev"], Action::Get, "z", "t"),
        ("ann", vec![], Action::Read, "s", "u"),
    ];
    let cases = cases.map(|(user, groups, action, server, name)| Case {
        user,
        groups,
        action,
        server,
        name,
    });
    for test in TESTS_OF_AN_ENTITY.split(';') {
        for entity in ENTITIES.split(';') {
            let rule =
                format!("(principal, action, resource) when {{ {} }};", test.replace('#', entity));
            for text in [format!("permit {rule}"), format!("{} forbid {rule}", crate::ALL)] {
                compare(&text, &cases).unwrap_or_else(|fault| panic!("{text}: {fault}"));
            }
        }
    }
}

#[test]
fn a_users_name_has_near_misses_however_it_is_written() {
    let case = Case { user: "ann", groups: vec![], action: Action::Call, server: "s", name: "t" };
    for user in ["principal", r#"User::"ann""#] {
        let test = format!("context.arguments.approver == {user}.name");
        let policy = crate::policy(&format!(
            "{} forbid (principal, action, resource) when {{ {test} }};",
            crate::ALL
        ));
        let allows =
            |approver| case.ours(&policy, &json!({ "approver": approver })) == Verdict::Allow;
        assert_eq!(["bob", "ANN "].map(allows), [true, false], "{user}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// No value here is a near miss, so the verdicts are equal.
    #[test]
    fn selecting_and_listing_agree_with_cedar(
        rules in prop::collection::vec(any_rule(), 1..5),
        cases in prop::collection::vec(any_case(), 8),
    ) {
        compare(&rules.concat(), &cases)?;
    }

    /// Only a near miss, which says that it is one, may be denied where Cedar allows.
    #[test]
    fn a_test_of_the_arguments_comes_out_as_in_cedar(condition in any_test(), form in 0..3usize) {
        let (others, effect, clause) =
            [(crate::ALL, "forbid", "when"), ("", "permit", "when"), ("", "permit", "unless")][form];
        let condition = condition.replace('$', "context.arguments");
        let text = format!("{others} {effect} (principal, action, resource) {clause} {{ {condition} }};");
        let Ok(cedars) = text.parse() else { return Err(TestCaseError::reject("it doesn't parse")) };
        let ours = crate::policy(&text);
        let case = Case { user: "ann", groups: vec!["dev"], action: Action::Call, server: "s", name: "t" };
        let values = json!([2, -1, 2.5, -0.5, true, null, "x", "xy", [2, "x"], [[2]], { "a": 2 }]);
        let values = values.as_array().unwrap();
        for (index, a) in values.iter().enumerate() {
            for b in [a, &values[(index + 1) % values.len()]] {
                let arguments = json!({ "a": a, "b": b });
                let verdict = case.ours(&ours, &arguments);
                let is_a_list_for_a_value = matches!(&verdict, Verdict::Deny(why) if why.contains("A server may"))
                    && (a.is_array() || b.is_array());
                if !is_a_list_for_a_value {
                    prop_assert_eq!(without_reason(verdict), case.cedars(&cedars, &arguments), "{}", arguments);
                }
            }
        }
    }
}
