//! `doctor --config`.

use serde_json::json;

use super::{examine, server, text};
use crate::support::{Home, assert_has};

#[test]
fn every_entry_of_a_clients_file_gets_its_own_verdict() {
    let home = Home::new();
    server().before(r#"[ "$MODE" = on ] || exit 1"#).save(&home, "good");
    server().before(r#"echo "refused $KEY" >&2; exit 1"#).save(&home, "bad");
    let servers = json!({
        "good": { "command": "sh", "args": ["good"], "env": { "MODE": "on" } },
        "bad": { "command": "sh", "args": ["bad"], "env": { "KEY": "a-long-secret" } },
        "unset": { "command": "sh", "env": { "KEY": "${NOT_SET}" } },
        "off": { "command": "sh", "disabled": true },
    });
    home.write("mcp.json", json!({ "mcpServers": servers }));
    let checks = examine(&home, "--config mcp.json");
    let statuses = |name: &str| {
        let own = checks.0.iter().filter(|it| it["server"] == name);
        let mut statuses: Vec<_> = own.map(|it| text(&it["status"])).collect();
        statuses.dedup();
        statuses.join(" ")
    };
    assert_eq!(
        ["good", "bad", "unset", "off"].map(statuses),
        ["pass", "fail skip", "fail", "skip"]
    );
    assert!(checks.0.iter().all(|it| it.get("server").is_some()));
    assert_has!(checks.text_of("process.exited"), "refused ${KEY}");
    assert_has!(checks.text_of("config.unusable"), "NOT_SET");
    examine(&home, "--config mcp.json --server good").assert_all_pass();
}

#[test]
fn the_servers_are_checked_side_by_side() {
    let home = Home::new();
    let meeting = "touch $0.up; until [ -e a.up ] && [ -e b.up ]; do sleep 0.1; done";
    for name in ["a", "b"] {
        server().before(meeting).save(&home, name);
    }
    home.configure(&[("a", "sh a"), ("b", "sh b")]);
    examine(&home, "--config trunkline.toml").assert_all_pass();
}

#[test]
fn a_call_goes_to_one_server_and_never_to_a_disabled_tool() {
    let home = Home::new();
    for name in ["a", "b"] {
        server().save(&home, name);
    }
    home.configure(&[("a", "sh a"), ("b", "sh b")]);
    home.add_settings("disabled_tools = [\"work\"]\n");
    let calling = |name| examine(&home, &format!("--config trunkline.toml --call {name}"));
    calling("work").assert_only("fail config.call", "SERVER__TOOL");
    calling("b__work").assert_only("fail calls.disabled", "work");
    calling("a__work").assert_all_pass();
    let calls = |name| home.read(&format!("{name}.received")).matches(r#""name":"work""#).count();
    assert_eq!([calls("a"), calls("b")], [1, 0]);
}

#[test]
fn the_files_own_faults() {
    let home = Home::new();
    home.write("empty.toml", "");
    examine(&home, "--config empty.toml").assert_only("warn config.warning", "is empty");
    home.write("off.json", json!({ "mcpServers": { "a": { "command": "sh", "disabled": true } } }));
    examine(&home, "--config off.json").assert_only("warn config.empty", "no server");
    home.write("broken.json", "{\"mcpServers\": {\n\"a\" }");
    assert_has!(home.run("trunkline doctor --config broken.json").exits(2).stderr, "broken.json:2");
}
