//! `trunkline token`.

use serde_json::json;

use crate::support::{Home, assert_has};

#[test]
fn create_prints_the_token_alone_and_list_never_does() {
    let home = Home::new();
    let created = home.run("trunkline token create ada --group b --group a --expires 90d").exits(0);
    let token = created.stdout.strip_suffix('\n').unwrap();
    assert!(token.starts_with("trunkline_") && !token.contains(char::is_whitespace), "{token}");
    assert_eq!(created.stderr, "");

    let text = home.run("trunkline token list").exits(0).stdout;
    assert_has!(text, "ada", "active", "a, b");
    let listed = home.run("trunkline token list --json").exits(0).json();
    assert_eq!((&listed[0]["user"], &listed[0]["groups"]), (&json!("ada"), &json!(["a", "b"])));
    assert!(listed[0]["expires"].as_str() > listed[0]["created"].as_str());
    assert!(!format!("{text}{listed}").contains(token));
    assert_eq!(home.run("trunkline token list --json --state other").exits(0).json(), json!([]));
}

#[test]
fn revoke_takes_an_id_or_a_user() {
    let home = Home::new();
    let create = |user| home.run(&format!("trunkline token create {user} --json")).exits(0).json();
    let issued = ["ada", "ada", "bob", "bob"].map(create);
    assert_has!(issued[0]["token"], "trunkline_");
    let revoked = home.run("trunkline token revoke ada --json").exits(0).json();
    assert_eq!(revoked.as_array().unwrap().len(), 2);
    assert_has!(
        home.run(&format!("trunkline token revoke {}", issued[2]["id"])).exits(0).stdout,
        "bob"
    );
    assert_has!(home.run("trunkline token revoke nobody").exits(2).stderr, "token list");

    let listed = home.run("trunkline token list --json").exits(0).json();
    let statuses: Vec<_> = listed.as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["revoked", "revoked", "revoked", "active"]);
}

#[test]
fn a_wrong_command_line_issues_nothing() {
    let home = Home::new();
    for (arguments, reason) in [
        ("local", "nobody signs in"),
        ("'a\u{1b}b'", "control characters"),
        ("ada --group ''", "empty"),
        ("ada --expires 90", "with its unit"),
        ("ada --expires 0s", "with its unit"),
        ("ada --config missing.toml", "missing.toml"),
    ] {
        let refused = home.run(&format!("trunkline token create {arguments} --json")).exits(2);
        assert_has!(refused.stderr, reason);
        assert_eq!(refused.stdout, "");
    }
    assert_eq!(home.run("trunkline token list --json").exits(0).json(), json!([]));
}

#[test]
fn processes_that_start_together_share_a_new_state_directory() {
    let home = Home::new();
    let start = |number| home.start(&format!("trunkline token create user{number} --state new"));
    for process in (0..12).map(start).collect::<Vec<_>>() {
        process.finish().exits(0);
    }
    let listed = home.run("trunkline token list --json --state new").exits(0).json();
    assert_eq!(listed.as_array().unwrap().len(), 12);
}

#[test]
fn a_damaged_store_is_named_and_kept() {
    let home = Home::new();
    home.write("state/store.sqlite", "nonsense ".repeat(100));
    let refused = home.run("trunkline token create ada --state state").exits(2);
    assert_has!(refused.stderr, "damaged", "state/store.sqlite", "backup");
    assert_eq!(home.read("state/store.sqlite"), "nonsense ".repeat(100));
}
