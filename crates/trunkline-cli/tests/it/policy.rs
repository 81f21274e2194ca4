//! `policy check` and `policy explain`.

use serde_json::json;

use crate::support::{Home, assert_has};

const POLICY: &str = r#"@confirm
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password");

@id("admins") @approval("security")
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password")
when { context.arguments.user like "admin*" };

permit (principal, action, resource == Tool::"demo/add")
when { context.arguments.a.lessThan(decimal("10.0")) };
"#;

fn home(policy: &str, more: &str) -> Home {
    let home =
        Home::with_servers(&[("demo", "trunkline sample demo"), ("desk", "trunkline sample desk")]);
    home.add_settings(&format!("{more}\n[policy]\nfile = 'policy.cedar'"));
    home.write("policy.cedar", policy);
    home
}

#[test]
fn check_sees_disabled_tools_and_names_the_servers_that_it_could_not_list() {
    let more = "disabled_tools = ['reset_password']\n[servers.gone]\ncommand = 'no-such-program'";
    let policy = format!(r#"{POLICY} permit (principal, action, resource == Tool::"gone/x");"#);
    let report = home(&policy, more).run("trunkline policy check --json").exits(1).json();
    assert_eq!(report["findings"], json!([]));
    assert_eq!(report["unchecked"][0]["server"], "gone");
}

#[test]
fn explain_converts_arguments_as_the_gateway_does() {
    let explain = r#"trunkline policy explain ann demo/add --json --args '{"a": "5", "b": 1}'"#;
    assert_eq!(home(POLICY, "").run(explain).exits(0).json()["verdict"], "allow");
    let unconverted = home(POLICY, "");
    let config = unconverted.read("trunkline.toml");
    unconverted.write(
        "trunkline.toml",
        config.replace("[servers.desk]", "validate = false\n[servers.desk]"),
    );
    assert_eq!(unconverted.run(explain).exits(0).json()["verdict"], "deny");
}

#[test]
fn check_names_the_line_of_a_syntax_error() {
    let checked = home("\n\npermit (principal action);", "").run("trunkline policy check").exits(1);
    assert_has!(checked.stdout, "policy.cedar:3: unexpected token");
}

#[test]
fn check_finds_what_matches_nothing_or_does_not_fit() {
    let reset = r#"action, resource == Tool::"desk/reset_password") when { context.arguments"#;
    let cases = [
        (r#"action, resource == Tool::"desk/reset_pasword")"#.into(), "desk/reset_password"),
        (r#"action, resource in Server::"dsek")"#.into(), r#"Server::"desk"?"#),
        (r#"action, resource == Prompt::"demo/gret")"#.into(), "demo/greet"),
        (r#"action == Action::"cal", resource)"#.into(), r#"Action::"call"?"#),
        ("action, resource is Tools)".into(), "did you mean Tool?"),
        (r#"action, resource == Server::"desk")"#.into(), "applies to nothing"),
        (r#"action, resource is Tool) when { resource.name like "zz*" }"#.into(), "to nothing"),
        (r#"action, resource) when { resource.uri like "*x" }"#.into(), "can't be evaluated"),
        (r#"action, resource) when { context.arguments.user == "x" }"#.into(), "would deny it"),
        (format!(r#"{reset}.usr == "x" }}"#), r#"did you mean "user"?"#),
        (format!("{reset}.user == 7 }}"), "takes a string for an integer"),
        (
            r#"action, resource == Tool::"demo/add") when { context.arguments.a == 1 }"#.into(),
            "a decimal",
        ),
    ];
    let rules: String =
        cases.iter().map(|(rule, _)| format!("forbid (principal, {rule};\n")).collect();
    let report = home(&rules, "").run("trunkline policy check --json").exits(1).json();
    assert_eq!(report["findings"].as_array().unwrap().len(), cases.len(), "{report}");
    for (index, (_, expected)) in cases.iter().enumerate() {
        let finding = &report["findings"][index];
        assert_eq!(finding["line"], index + 1);
        let said = ["message", "help"].map(|key| finding[key].as_str().unwrap()).join(" ");
        assert_has!(said, *expected);
    }
}

#[test]
fn explain_shows_the_verdict_and_the_deciding_rule() {
    let home = home(POLICY, "");
    let explain = |rest: &str| home.run(&format!("trunkline policy explain ann {rest}"));
    let admin = explain(r#"desk/reset_password --group helpdesk --args '{"user":"admin1"}'"#);
    assert_has!(admin.exits(0).stdout, "approval: it waits for security", "admins", "admin*");

    let outsider = explain("desk/reset_password --json").exits(0).json();
    assert_eq!((&outsider["verdict"], &outsider["rule"]), (&json!("deny"), &json!(null)));
    let typed = explain(r#"demo/add --args '{"a":1,"b":2}' --json"#).exits(0).json();
    assert_eq!((&typed["verdict"], &typed["rule"]), (&json!("allow"), &json!("policy.cedar:8")));
    assert_has!(explain("demo/add").exits(0).stdout, "deny", "does not have the attribute `a`");
    assert_has!(explain("nowhere/add").exits(2).stderr, "demo/NAME");
}

#[test]
fn g6_check_falls_back_on_the_lock_for_a_server_that_it_cannot_reach() {
    let home = home(POLICY, "");
    home.run("trunkline list").exits(0);
    let broken = home.read("trunkline.toml").replace("\"desk\"]", "\"no-such-sample\"]");
    assert_ne!(broken, home.read("trunkline.toml"));
    home.write("trunkline.toml", broken);
    assert_has!(
        home.run("trunkline policy check").exits(0).stdout,
        "its pins: \"desk\"",
        "No faults"
    );

    let reset = r#"forbid (principal, action, resource == Tool::"desk/reset_password")"#;
    home.write("policy.cedar", format!("{reset} when {{ context.arguments.user == 7 }};"));
    assert_has!(home.run("trunkline policy check").exits(1).stdout, "a string for an integer");

    home.write(
        "policy.cedar",
        r#"forbid (principal, action, resource == Resource::"desk/kb://a");"#,
    );
    let checked = home.run("trunkline policy check").exits(1).stdout;
    assert!(
        checked.contains("Not checked: \"desk\"") && !checked.contains("No faults"),
        "{checked}"
    );
}

#[test]
fn g5_a_gateway_reports_rules_that_do_not_fit_at_the_start_and_after_each_edit() {
    let faulty = r#"forbid (principal, action, resource == Tool::"desk/reset_pasword");
        forbid (principal, action, resource == Tool::"demo/add") when { context.arguments.a == "7" };
        permit (principal, action, resource);"#;
    let home = home(faulty, "");
    let (gateway, url) = home.listen("trunkline serve");
    for lines in [[1, 2], [2, 3]] {
        gateway.says(&format!(
            "policy.cedar:{}: Tool::\"desk/reset_pasword\" matches nothing",
            lines[0]
        ));
        gateway.says(&format!("policy.cedar:{}: ", lines[1]));
        gateway.says("takes a decimal for a string");
        home.write("policy.cedar", format!("\n{faulty}"));
    }
    let called = home.run(&format!("trunkline call demo__add a=7 b=1 --url {url}"));
    assert_has!(called.stderr + &called.stdout, "denied", "another type");
}

#[test]
fn a_server_that_is_off_or_not_started_is_no_fault_of_the_policy() {
    let home = home(POLICY, "[servers.off]\ncommand = 'no-such-program'\nenabled = false");
    assert_has!(home.run("trunkline policy check").exits(0).stdout, "No faults");

    home.write(
        "policy.cedar",
        format!(r#"{POLICY} forbid (principal, action, resource == Tool::"demo/ad");"#),
    );
    let gateway = home.start("trunkline serve --stdio --server demo");
    let said = gateway.says("demo/ad\" matches nothing");
    assert!(!said.contains("desk/reset_password"), "{said}");
}
