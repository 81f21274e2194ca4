//! What Roo Code, opencode, Zed, Goose, Continue, Copilot CLI or a plugin's user has off stays off.

use serde_json::{Value, json};
use trunkline_config::Config;

use crate::machine::*;

/// Each server that is on, with `-TOOL` for each of `read` and `write` that is off.
fn offered(config: &Config) -> String {
    let servers = config.servers.iter().map(|server| {
        let off = ["read", "write"].into_iter().filter(|tool| !server.offers_tool(tool));
        [&*server.name].into_iter().chain(off).collect::<Vec<_>>().join("-")
    });
    servers.collect::<Vec<_>>().join(" ")
}

/// Each case has another file, or with no name more settings for `file`.
#[track_caller]
fn check(file: &str, content: &Value, cases: &[(&str, Value, &str)]) {
    for (other, settings, expected) in cases {
        let (machine, mut content) = (Machine::new(&[]), content.clone());
        if other.is_empty() {
            content.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        } else {
            machine.write(other, settings.as_str().map_or(settings.to_string(), String::from));
        }
        assert_eq!(
            offered(&machine.load(file, content.to_string())),
            *expected,
            "{other} {settings}"
        );
    }
}

fn two(entry: Value) -> Value {
    json!({ "a": entry, "b": entry })
}

#[test]
fn opencodes_layers_and_rules_hold() {
    let file = json!({ "mcp": two(json!({ "type": "local", "command": ["x"] })) });
    let off = json!({ "mcp": { "a": { "enabled": false } } });
    let rule = json!({ "action": "a_write", "resource": "*", "effect": "deny" });
    let page = "---\ndescription: a: b\npermission:\n  a_write: deny\n---\nText";
    check(
        "home/.config/opencode/opencode.json",
        &file,
        &[
            ("project/opencode.jsonc", off.clone(), "b"),
            ("project/.opencode/opencode.json", off.clone(), "b"),
            ("etc/opencode/opencode.json", off.clone(), "b"),
            ("elsewhere/opencode.json", off.clone(), "a b"),
            ("", json!({ "tools": { "a*": false, "write": false } }), "a-read-write b"),
            ("", json!({ "tools": { "b_?rite": false } }), "a b-write"),
            (
                "",
                json!({ "permission": { "*": "deny", "a_read": "allow" } }),
                "a-write b-read-write",
            ),
            ("", json!({ "permission": { "a_read": "allow", "a_*": "deny" } }), "a-read-write b"),
            (
                "",
                json!({ "permission": { "*": "ask", "b_write": "ask", "bash": { "rm *": "deny" } } }),
                "a b-write",
            ),
            ("", json!({ "permission": "deny" }), "a-read-write b-read-write"),
            ("", json!({ "permissions": [rule] }), "a-write b"),
            (
                "",
                json!({ "agent": { "build": { "tools": { "a_*": false } }, "plan": { "tools": { "b_*": false } } } }),
                "a-read-write b",
            ),
            ("project/.opencode/agents/build.md", page.into(), "a-write b"),
        ],
    );
    check("project/kilo.json", &file, &[("home/.config/kilo/kilo.jsonc", off, "b")]);
}

#[test]
fn zeds_permissions_and_profiles_hold() {
    let file = json!({ "context_servers": two(json!({ "command": "x" })) });
    let permissions = |default, tool| {
        let tools = json!({ "mcp:a:write": { "default": tool } });
        json!({ "agent": { "tool_permissions": { "default": default, "tools": tools } } })
    };
    let profile = |name: &str, is_on| {
        let servers = json!({ "context_servers": { "a": { "tools": { "write": is_on } } } });
        json!({ "agent": { "default_profile": name, "profiles": { name: servers } } })
    };
    let off = json!({ "context_servers": { "a": { "command": "x", "enabled": false } } });
    check(
        "home/.config/zed/settings.json",
        &file,
        &[
            ("project/.zed/settings.json", off, "b"),
            ("", json!({ "disable_ai": true }), ""),
            ("", permissions("confirm", "deny"), "a-write b"),
            ("", permissions("confirm", "confirm"), "a b"),
            ("", permissions("allow", "confirm"), "a-write b"),
            ("", permissions("deny", "allow"), "a-read b-read-write"),
            ("", profile("write", false), "a-write b"),
            ("", profile("mine", true), "a-read b-read-write"),
        ],
    );
    let user = ("home/.config/zed/settings.json", permissions("confirm", "deny"), "a-write b");
    check("project/.zed/settings.json", &file, &[user]);
}

#[test]
fn the_permissions_of_goose_and_continue_hold() {
    let file =
        json!({ "extensions": { "a": { "cmd": "x", "name": "My A" }, "b": { "cmd": "x" } } });
    let lists =
        json!({ "never_allow": ["mya__write"], "ask_before": ["b__read"], "always_allow": [] });
    check(
        "home/.config/goose/config.yaml",
        &file,
        &[
            ("home/.config/goose/permission.yaml", json!({ "user": lists }), "a-write b-read"),
            ("home/.config/goose/permission.yaml", json!({ "smart_approve": lists }), "a b"),
        ],
    );
    let file = json!({ "mcpServers": [{ "name": "a", "command": "x" }] });
    let lists = json!({ "exclude": ["write", "Bash"], "ask": ["read"] });
    check(
        "home/.continue/config.yaml",
        &file,
        &[("home/.continue/permissions.yaml", lists, "a-write")],
    );
}

#[test]
fn copilots_lists_hold() {
    let file =
        json!({ "mcpServers": two(json!({ "type": "local", "command": "x", "tools": ["*"] })) });
    let filtered = |a, b| json!({ "mcpServers": { "a": { "command": "x", "tools": a }, "b": { "command": "x", "tools": b } } });
    let off = json!({ "disabledMcpServers": ["a"] });
    check(
        "home/.copilot/mcp-config.json",
        &file,
        &[
            ("home/.copilot/settings.json", off.clone(), "b"),
            ("project/.github/copilot/settings.json", off, "b"),
            ("", filtered(json!(["read"]), json!([])), "a-write b-read-write"),
            ("", filtered(json!("*"), json!("write, other")), "a b-read"),
        ],
    );
    check(
        "project/.mcp.json",
        &file,
        &[("", filtered(json!(["read"]), json!(["*"])), "a-write b")],
    );
}

#[test]
fn roos_switches_hold() {
    let storage = "home/.config/Code/User/globalStorage";
    let path = format!("{storage}/rooveterinaryinc.roo-cline/settings/mcp_settings.json");
    let file = json!({ "mcpServers": two(json!({ "command": "x" })) });
    let own = json!({ "mcpServers": {
        "a": { "command": "x", "disabled": true }, "b": { "command": "x", "disabledTools": ["write"] },
    } });
    check(&path, &file, &[("", own.clone(), "b-write"), ("project/.roo/mcp.json", own, "b-write")]);

    let machine = Machine::new(&[]);
    let database = machine.write(&format!("{storage}/state.vscdb"), "");
    let statements = r#"CREATE TABLE ItemTable (key TEXT, value BLOB);
        INSERT INTO ItemTable VALUES ('RooVeterinaryInc.roo-cline', '{"mcpEnabled": false}')"#;
    rusqlite::Connection::open(database).unwrap().execute_batch(statements).unwrap();
    assert_eq!(skipped(&machine.load(&path, file.to_string())), ["a", "b"]);
}

#[test]
fn a_plugin_is_off_under_the_names_that_claude_code_gives_it() {
    let settings = "home/.claude/settings.json";
    check(
        "home/.claude/plugins/cache/shop/db/1.0/.mcp.json",
        &two(json!({ "command": "x" })),
        &[
            (settings, json!({ "enabledPlugins": { "db@shop": false } }), ""),
            (settings, json!({ "enabledPlugins": { "db@other": false } }), "a b"),
            (settings, json!({ "enabledMcpjsonServers": ["another"] }), "a b"),
            (
                settings,
                json!({ "permissions": { "deny": ["mcp__plugin_db_a__write"] } }),
                "a-write b",
            ),
            ("home/.claude.json", json!({ "disabledMcpServers": ["plugin:db:a"] }), "b"),
        ],
    );
}
