//! A policy judges what a server will do with a call, however the call is spelt.

use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline_policy::{Action, Question, Verdict};

use crate::{ALL, policy};

/// In `rules`, `$` is `context.arguments` and `(*)` is the scope that holds everything.
fn verdict_for(caller: &Principal, rules: &str, arguments: Value, properties: Value) -> Verdict {
    let rules =
        rules.replace('$', "context.arguments").replace("(*)", "(principal, action, resource)");
    let (arguments, schema) = (Raw::from(arguments), json!({ "properties": properties }).into());
    let mut question = Question::new(caller, Action::Call, "s", "t");
    (question.arguments, question.schema) = (Some(&arguments), Some(&schema));
    policy(&rules).decide(&question).verdict
}

fn verdict(rules: &str, arguments: Value, properties: Value) -> Verdict {
    verdict_for(&Principal::new("ann", []), rules, arguments, properties)
}

/// For a tool whose one argument, `a`, may be anything.
fn on(rules: &str, a: impl Into<Value>) -> Verdict {
    verdict(rules, json!({ "a": a.into() }), json!({ "a": {} }))
}

fn forbid(condition: &str) -> String {
    format!("{ALL} forbid (*) when {{ {condition} }};")
}

fn permit(condition: &str) -> String {
    format!("permit (*) when {{ {condition} }};")
}

#[track_caller]
fn reason(verdict: Verdict) -> String {
    let Verdict::Deny(reason) = verdict else { panic!("it is not denied: {verdict:?}") };
    reason
}

#[track_caller]
fn assert_says(reason: String, parts: &[&str]) {
    for part in parts {
        assert!(reason.contains(part), "{part:?} is not in: {reason}");
    }
}

#[track_caller]
fn assert_denies_and_allows(rules: &str, denied: &[&str], allowed: &[&str]) {
    for value in denied {
        assert!(matches!(on(rules, *value), Verdict::Deny(_)), "{value:?} under {rules}");
    }
    for value in allowed {
        assert_eq!(on(rules, *value), Verdict::Allow, "{value:?} under {rules}");
    }
}

#[track_caller]
fn check_forbid(condition: &str, denied: &[&str], allowed: &[&str]) {
    assert_denies_and_allows(&forbid(condition), denied, allowed);
}

#[track_caller]
fn check_permit(condition: &str, denied: &[&str], allowed: &[&str]) {
    assert_denies_and_allows(&permit(condition), denied, allowed);
}

#[test]
fn an_undeclared_argument_never_helps() {
    let decoy = json!({ "paths": ["/srv/bob/notes"], "path": "/srv/alice/x" });
    for rules in [
        permit(r#"$ has path && $.path like "/srv/alice/*""#),
        permit(r#"$.path like "/srv/alice/*""#),
        forbid(r#"$.path like "/srv/bob/*""#),
        forbid(r#"!($ has path && $.path like "/srv/alice/*")"#),
    ] {
        for properties in [json!({ "paths": {} }), json!({})] {
            assert_says(
                reason(verdict(&rules, decoy.clone(), properties)),
                &["declare", "\"path\""],
            );
        }
        assert_eq!(verdict(&rules, decoy.clone(), json!({ "path": {} })), Verdict::Allow);
    }
    let dry = format!("{ALL} @confirm permit (*) unless {{ $ has options.dry_run }};");
    let arguments = json!({ "options": { "dry_run": true } });
    let options = |schema| verdict(&dry, arguments.clone(), json!({ "options": schema }));
    assert_eq!(options(json!({ "properties": { "force": {} } })), Verdict::Confirm);
    assert_eq!(options(json!({ "type": "object" })), Verdict::Allow, "it takes any member");
}

#[test]
fn an_undeclared_argument_still_meets_a_forbid_and_hides_nothing() {
    reason(verdict(&forbid("$ has sudo"), json!({ "sudo": true }), json!({ "a": {} })));
    let properties = json!({ "a": { "properties": { "force": {} } } });
    let padded = json!({ "a": { "force": true, "padding": 1 } });
    reason(verdict(&forbid("$.a == {force: true}"), padded, properties));
}

#[test]
fn a_path_cannot_climb_out_of_a_permit() {
    let denied = [
        "/srv/alice/../bob/notes",
        "/srv/alice/..",
        "/srv/alice/a/../../bob",
        r"/srv/alice/..\bob",
        r"/srv/alice/a\b/../../bob",
        "/srv/alice/%2e%2E/bob",
        "/srv/alice/..%2fbob",
        "/srv/alice/%252e%252e/bob",
        "/srv/alice/．．/bob",
        "/srv/alice/‥/bob",
        "/srv/alice/.\t./bob",
        "/srv/alice/.\u{200b}./bob",
        "/srv/alice/..;x/bob",
        "/srv/alice/.. /bob",
        "/srv/alice/..\n",
    ];
    let allowed = ["/srv/alice/a..b", "/srv/alice/..a", "/srv/alice/", "/srv/alice/./100%.txt"];
    check_permit(r#"$.a like "/srv/alice/*""#, &denied, &allowed);
    check_forbid(r#"!($.a like "/srv/alice/*")"#, &denied, &allowed);
    let both = permit(r#"$.a like "/srv/alice/*""#) + &permit(r#"$.a like "/srv/shared/*""#);
    assert_denies_and_allows(&both, &denied, &allowed);
    assert_says(reason(on(&both, denied[0])), &["`..`", "\"a\""]);

    check_permit(r#"$.a like "https://a.example/pub/*""#, &["https://a.example/pub/../x"], &[]);
    check_permit(r#"$.a like "docs*" || $.a like "*/pub/*""#, &["docs/../x", "/pub/../x"], &[]);
    check_permit(r#"$.a like "*.md" || $.a like "git *""#, &[], &["../a.md", "git log a/../b"]);
}

#[test]
fn no_spelling_of_a_path_escapes_a_forbid() {
    let denied = [
        "/srv//hr/a",
        "/srv/./hr/a",
        "/srv/x/../hr/a",
        "../hr/a",
        "hr/a",
        "~srv//hr/a",
        "./srv/hr/a",
        "/srv/hr",
        "/SRV/HR/a",
        r"\srv\hr\a",
        "/srv/%68r/a",
        "/srv/hr./a",
        "file:///srv/hr/a",
        "file://localhost/srv/hr/a",
    ];
    let allowed = ["/srv/hr2/a", "/srv/a..b", "/srv", "/home/hr/a", "notes.txt", "a/hr/b"];
    check_forbid(r#"$.a like "/srv/hr/*""#, &denied, &allowed);
    check_forbid(r#"$.a == "/etc/passwd""#, &["/etc//passwd", "/etc/passwd/"], &["/etc"]);
    check_forbid(r#"$.a like "*/.ssh/*""#, &[".ssh/id", "~/.ssh", r"C:\u\.ssh\id"], &["ssh/id"]);
    check_forbid(r#"$.a like "C:\\hr\\*""#, &["c:/hr/a", r"\hr\a", r"hr\a"], &[r"D:\hr\a"]);
    check_forbid(r#"$.a like "keys/*""#, &["./keys/a", "/repo/keys/a"], &["docs/keys/a"]);
    check_forbid(
        r#"$.a like "*.pem""#,
        &["a.PEM", "a.pem/", "a%2Epem", "a.pem\0.md", "a.pem::$DATA"],
        &["../a.md"],
    );
    let denied = ["https://HR.example:443/a", "https://u@hr.example./a", "hr.example/a"];
    check_forbid(r#"$.a like "https://hr.example/*""#, &denied, &["https://a.example/"]);
    reason(on(&forbid(r#"$.a.contains("/etc/passwd")"#), json!(["a", "/etc/./passwd"])));
}

#[test]
fn servers_differ_on_which_part_a_parent_removes() {
    let denied = [r"/a/.env/x\y/..", "/a/.env/x%2fy/..", "/a/.env/.../..", "/hr/ /../pay.txt"];
    let allowed = ["../a/.envrc", "/a/../pay.txt", "/hr/../a/../b"];
    for env in [r#"like "*/.env""#, r#"like "*.env""#, r#"== ".env""#] {
        check_forbid(&format!(r#"$.a {env} || $.a like "*/hr/pay.txt""#), &denied, &allowed);
    }
    check_forbid(r#"$.a like "/home/ada/*""#, &["~", "~/a", r"~ada\a"], &["~a", "~ 1/2"]);
    let code = "import a from '../../a'; <script>";
    check_forbid(r#"$.a like "*</script>*" || $.a like "rm -rf /*""#, &[], &[code]);
}

#[test]
fn a_url_is_also_what_a_browser_takes_it_for() {
    let denied = "https://hr.example?x https://hr.example# https:hr.example/a https:///hr.example/a \
        https://hr.example:0443/a https://hr.example:/a https://hr。example/a";
    let denied = Vec::from_iter(denied.split(' '));
    check_forbid(r#"$.a like "https://hr.example/*""#, &denied, &["https://a.example/a/../b"]);
    check_forbid(r#"$.a like "http://127.0.0.1/*""#, &["http://0x7f.1/a"], &[]);
    check_forbid(r#"$.a like "*.pem""#, &["https://a.example/a.pem?b"], &[]);

    let others = ["https://www.example.com/a", "docs://guide", "hello"];
    for pattern in ["http://*", "http://*.example.com/*"] {
        check_forbid(&format!("$.a like {pattern:?}"), &["HTTP:a.example.com"], &others);
    }
    for pattern in ["file://*", "file:*", "file:///*"] {
        check_forbid(&format!("$.a like {pattern:?}"), &["file:/etc/a", "/etc/a"], &others);
    }
}

#[test]
fn an_argument_of_another_branch_is_not_declared() {
    let branch = |kind: &str, key: &str| json!({ "properties": { "kind": { "const": kind }, key: {} }, "required": [key] });
    let schema = Raw::from(json!({ "anyOf": [branch("one", "path"), branch("many", "paths")] }));
    let rules =
        policy(r#"permit (principal, action, resource) when { context.arguments.path == "a" };"#);
    for (arguments, is_allowed) in [
        (json!({ "path": "a" }), true),
        (json!({ "path": "a", "kind": "one", "paths": ["b"] }), true),
        (json!({ "path": "a", "paths": ["b"] }), false),
        (json!({ "path": "a", "kind": "many", "paths": ["b"] }), false),
    ] {
        let (caller, arguments) = (Principal::local(), Raw::from(arguments));
        let mut question = Question::new(&caller, Action::Call, "s", "t");
        (question.arguments, question.schema) = (Some(&arguments), Some(&schema));
        assert_eq!(rules.decide(&question).verdict == Verdict::Allow, is_allowed, "{arguments}");
    }
}

#[test]
fn a_rule_about_spelling_forbids_no_more_than_it_says() {
    for pattern in ["*..*", "*/../*", "*//*", r"*\\*", "*%2e*", r"*\n*", " *", "./*", r"*\u{200b}*"]
    {
        check_forbid(&format!("$.a like \"{pattern}\""), &[], &["/srv/a.txt", "a"]);
    }
    check_forbid(
        r#"$.a like "*가*" || $.a like "cafe*" || $.a like "~/*""#,
        &[],
        &["간식", "café"],
    );
    let children = permit(r#"$.a like "/srv/*" && !($.a like "/srv/*/*")"#);
    assert_denies_and_allows(&children, &["/srv/a/b", r"/srv/a\b"], &["/srv/a"]);
}

#[test]
fn a_near_miss_gets_the_restriction() {
    let near =
        ["ceo", "CEO", "ceo\n", " ceo", "\u{a0}Ceo\0", "ｃｅｏ", "c\u{200b}eo", "\u{feff}ceo"];
    for rules in [
        forbid(r#"$.a == "ceo""#),
        forbid(r#"$.a == "CEO""#),
        forbid(r#"["cfo", "ceo"].contains($.a)"#),
        forbid(r#"[$.a].containsAny(["ceo"])"#),
        forbid(r#"{who: $.a} == {who: "ceo"}"#),
        forbid(r#"(if $.a == "ceo" then 1 else 0) > 0"#),
        permit(r#"$.a != "ceo""#),
        r#"permit (*) unless { $.a == "ceo" };"#.into(),
    ] {
        assert_denies_and_allows(&rules, &near, &["ceora", "c eo", "céo", "bob"]);
        assert_says(reason(on(&rules, "Ceo")).to_lowercase(), &["\"a\"", "\"ceo\"", "plain value"]);
    }
    check_forbid("$.a == \"jos\u{e9}\"", &["jose\u{301}", "JOS\u{c9}"], &["jose"]);
    check_forbid(r#"$.a == "strasse" || $.a == "iris""#, &["STRAẞE", "İrıſ"], &[]);
    check_forbid("$.a == principal.name", &["ann", "Ann "], &["anna"]);
    reason(on(&forbid(r#"$.a == "ceo""#), json!(["ceo"])));
}

#[test]
fn a_near_miss_is_never_a_grant() {
    let stricter = r#"@approval("security") permit (*) when { $.a like "admin*" };"#;
    let approval = Verdict::Approval(vec!["security".into()]);
    for others in [ALL, r#"permit (*) unless { $.a like "admin*" };"#] {
        for name in ["admin1", "Admin1", " admin1", "ａｄｍｉｎ1"] {
            assert_eq!(on(&format!("{others} {stricter}"), name), approval, "{name}");
        }
        assert_eq!(on(&format!("{others} {stricter}"), "sysadmin"), Verdict::Allow);
    }
    assert_says(reason(on(stricter, "Admin1")), &["No rule", "\"admin*\""]);
    for rules in [permit(r#"$.a == "Main""#), forbid(r#"$.a != "Main""#)] {
        assert_denies_and_allows(&rules, &["main", "Main "], &["Main"]);
    }
    check_permit(r#"["Main", "main"].contains($.a)"#, &["MAIN"], &["Main", "main"]);
}

#[test]
fn each_argument_may_be_read_in_its_own_way() {
    let rules = forbid(r#"$.user == "ceo" && $.env != "Test""#);
    let call = |user, env| {
        verdict(&rules, json!({ "user": user, "env": env }), json!({ "user": {}, "env": {} }))
    };
    reason(call("CEO", "test"));
    assert_eq!(call("CEO", "Test"), Verdict::Allow);
    let same = |from, to| {
        verdict(&forbid("$.a == $.b"), json!({ "a": from, "b": to }), json!({ "a": {}, "b": {} }))
    };
    reason(same("Bob", "bob"));
    assert_eq!(same("Bob", "eve"), Verdict::Allow);
}

#[test]
fn an_absent_argument_is_also_its_default() {
    let properties = json!({
        "env": { "type": "string", "default": "Prod" },
        "cc": { "default": "" },
        "options": { "properties": { "force": { "anyOf": [{ "default": false }, { "default": true }] } } },
    });
    let call = |rules: &str, arguments| verdict(rules, arguments, properties.clone());
    for rules in
        [forbid(r#"$ has env && $.env == "prod""#), permit(r#"!($ has env) || $.env == "test""#)]
    {
        for absent in [json!({}), json!({ "env": null })] {
            assert_says(reason(call(&rules, absent)), &["default", "\"env\""]);
        }
        assert_eq!(call(&rules, json!({ "env": "test" })), Verdict::Allow);
    }
    let force =
        format!("{ALL} @confirm permit (*) when {{ $ has options.force && $.options.force }};");
    assert_eq!(call(&force, json!({})), Verdict::Confirm);
    assert_eq!(call(&force, json!({ "options": {} })), Verdict::Confirm);
    assert_eq!(call(&force, json!({ "options": { "force": false } })), Verdict::Allow);

    reason(call(&permit(r#"$ has env && $.env == "Prod""#), json!({})));
    let never_cc = forbid("$ has cc") + r#"forbid (*) when { $ has cc && $.cc == "all" };"#;
    assert_eq!(call(&never_cc, json!({})), Verdict::Allow, "no rule names that default");
}

#[test]
fn a_number_is_also_what_a_server_rounds_or_converts_it_to() {
    const LARGE: i64 = 1 << 53;
    assert_says(reason(on(&forbid(&format!("$.a == {LARGE}")), LARGE + 1)), &["round", "\"a\""]);
    reason(on(&forbid(&format!("[{}].contains($.a)", LARGE + 1)), LARGE));
    reason(on(&permit(&format!("$.a < {}", LARGE + 4)), LARGE + 3));
    assert_eq!(on(&forbid(&format!("$.a == {LARGE}")), LARGE + 2), Verdict::Allow);
    assert_eq!(on(&permit(&format!("$.a == {}", LARGE + 1)), LARGE + 1), Verdict::Allow);
    check_forbid("$.a == 7 || $.a == true", &["7", " 07", "7.0", "True"], &["8"]);
    check_forbid(r#"$.a == "1.10""#, &["1.10"], &["1.1"]);
    reason(on(&forbid(r#"$.a == "7""#), 7));
}

#[test]
fn a_forbid_on_a_file_holds_for_its_bare_path() {
    for rule in [
        r#"resource is Resource) when { resource.uri like "file:///srv/hr/*" }"#,
        r#"resource is Resource) when { resource.name like "/srv/hr/*" }"#,
        r#"resource == Resource::"s/file:///srv/hr/é")"#,
    ] {
        let policy = policy(&format!("{ALL} forbid (principal, action, {rule};"));
        let may_read = |uri| policy.could_allow(&Principal::local(), Action::Read, "s", uri);
        let spellings = "file:///srv/hr/é /srv/hr/é //srv/hr/é srv/hr/é hr/é /srv/x/../hr/é \
            file:///srv/HR/É file:///srv/hr/e\u{301} file:///srv/x/..;/hr/é";
        for uri in spellings.split(' ') {
            assert!(!may_read(uri), "{uri} under {rule}");
        }
        assert!(["/srv/hr2/é", "file:///srv/a..b", "kb://srv/hr/é"].into_iter().all(may_read));
    }
}

#[test]
fn a_comparison_with_the_wrong_type_restricts_every_call() {
    let call = |rules: &str, n: i64| {
        verdict(rules, json!({ "n": n }), json!({ "n": { "type": "integer" } }))
    };
    for rules in
        [forbid(r#"$.n == "7""#), forbid(r#"["7"].contains($.n)"#), permit(r#"$.n != "7""#)]
    {
        for n in [7, 8] {
            assert_says(reason(call(&rules, n)), &["another type", "policy check"]);
        }
    }
    assert_eq!(
        call(&format!(r#"{ALL} @confirm permit (*) when {{ $.n == "7" }};"#), 8),
        Verdict::Confirm
    );
    assert_eq!(call(&forbid(r#"$.n == "7" && resource.name == "other""#), 8), Verdict::Allow);
    assert_eq!(call(&forbid(r#"[7, "7"].contains($.n)"#), 8), Verdict::Allow);

    let auto = json!({ "n": { "anyOf": [{ "type": "integer" }, { "const": "auto" }] } });
    assert_eq!(verdict(&forbid(r#"$.n == "auto""#), json!({ "n": 8 }), auto), Verdict::Allow);
    reason(verdict(&forbid("$.n == 7"), json!({ "n": 8 }), json!({ "n": { "type": "number" } })));
}

#[test]
fn unknown_groups_are_restricted_as_any_group_and_granted_as_none() {
    let (unknown, none) = (Principal::with_unknown_groups("ann"), Principal::new("ann", []));
    let call =
        |caller, rules: &str| verdict_for(caller, rules, json!({ "a": 1 }), json!({ "a": {} }));
    let temp = r#"(principal in Group::"temps", action, resource)"#;
    for rules in [
        format!("{ALL} forbid {temp};"),
        format!("{ALL} forbid {temp} when {{ $.a == 1 }};"),
        format!(r#"{ALL} forbid {temp} unless {{ principal in Group::"staff" }};"#),
        forbid(r#"principal is User in Group::"temps""#),
        forbid(r#"(principal in Group::"temps") == ($.a > 0)"#),
        permit(r#"!(principal in Group::"temps")"#),
    ] {
        assert_says(reason(call(&unknown, &rules)), &["token", "groups"]);
        assert_eq!(call(&none, &rules), Verdict::Allow, "{rules}");
    }
    assert_eq!(call(&unknown, &format!("{ALL} @confirm permit {temp};")), Verdict::Confirm);
    assert_eq!(
        call(&unknown, &format!("{ALL} forbid {temp} when {{ $.a == 2 }};")),
        Verdict::Allow
    );
    assert_eq!(
        call(&unknown, &format!("{ALL} permit {temp} when {{ $.absent }};")),
        Verdict::Allow
    );
    reason(call(&unknown, &format!("permit {temp};")));
    assert!(!policy(&format!("permit {temp};")).could_allow(&unknown, Action::Call, "s", "t"));
}
