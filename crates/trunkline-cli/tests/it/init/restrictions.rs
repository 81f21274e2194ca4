//! G19: `init` turns on nothing that a client had off, and leaves no client that blocks the gateway.

use serde_json::{Value, json};

use super::{CLAUDE, CODEX, CURSOR, GEMINI, OWN, application, client, demo, reason};
use crate::support::{Home, assert_has, names};

const SETTINGS: &str = ".claude/settings.json";
const IN_PROJECT: &str = "shop/.claude/settings.local.json";

/// Cursor has `a` and `web`, and the other clients, which know the project `shop`, have none.
fn home_with(file: &str, settings: &Value) -> Home {
    let home = Home::new();
    let web = json!({ "url": "https://mcp.example.com/mcp" });
    home.write_servers(CURSOR, json!({ "a": demo(), "web": web }));
    let projects = json!({ "projects": { home.path("shop").to_str().unwrap(): {} } });
    home.write(CLAUDE, &projects);
    home.write(GEMINI, "{}");
    home.write(".gemini/projects.json", &projects);
    home.write(&application("Code/User/mcp.json"), "{}");
    home.write(file, settings);
    home
}

#[test]
fn a_server_that_some_client_restricts_stays() {
    let command = json!({ "serverCommand": ["trunkline", "sample", "demo"] });
    let allowed = json!([{ "serverName": "trunkline" }, { "serverName": "web" }]);
    let hook = json!({ "PreToolUse": [{ "matcher": "mcp__a__.*" }] });
    for (file, settings, stays) in [
        (SETTINGS, json!({ "deniedMcpServers": [{ "serverName": "a" }] }), "a"),
        (IN_PROJECT, json!({ "deniedMcpServers": [command] }), "a"),
        (
            SETTINGS,
            json!({ "deniedMcpServers": [{ "serverUrl": "https://*.example.com/*" }] }),
            "web",
        ),
        (SETTINGS, json!({ "allowedMcpServers": allowed }), "a"),
        (SETTINGS, json!({ "permissions": { "deny": ["mcp__w*", "mcp__*__rm"] } }), "web"),
        (IN_PROJECT, json!({ "hooks": hook }), "a"),
        (GEMINI, json!({ "tools": { "exclude": ["mcp_a_add", "run_shell_command"] } }), "a"),
        (GEMINI, json!({ "tools": { "confirmationRequired": ["mcp_web_*"] } }), "web"),
        ("shop/.gemini/settings.json", json!({ "mcp": { "excluded": ["a"] } }), "a"),
    ] {
        let report = home_with(file, &settings).init();
        let cursor = client(&report, "Cursor");
        assert_has!(reason(cursor, stays), "would get it too", file);
        assert_eq!(cursor["moved"], json!([if stays == "a" { "web" } else { "a" }]), "{settings}");
    }
}

#[test]
fn a_client_that_would_block_the_gateway_or_lose_a_rule_is_left_alone() {
    let (code, claude) = (application("Code/User/settings.json"), "Claude Code");
    let by_command = json!([{ "serverName": "trunkline" }, { "serverCommand": ["x"] }]);
    for (name, file, settings) in [
        (claude, SETTINGS, json!({ "allowedMcpServers": [{ "serverName": "a" }] })),
        (claude, IN_PROJECT, json!({ "allowedMcpServers": by_command })),
        (claude, SETTINGS, json!({ "deniedMcpServers": [{ "serverName": "trunkline" }] })),
        (claude, SETTINGS, json!({ "permissions": { "deny": ["mcp__trunkline"] } })),
        (claude, SETTINGS, json!({ "permissions": { "deny": ["mcp__*"] } })),
        ("Gemini CLI", GEMINI, json!({ "tools": { "core": ["mcp_a_add"] } })),
        ("Gemini CLI", GEMINI, json!({ "tools": { "confirmationRequired": ["add"] } })),
        ("VS Code", &code, json!({ "chat.mcp.access": "registry" })),
    ] {
        let report = home_with(file, &settings).init();
        assert_eq!(client(&report, name)["status"], "skipped", "{settings}");
        assert_has!(client(&report, name)["detail"], file);
        assert_eq!(client(&report, "Cursor")["moved"], json!(["a", "web"]), "{settings}");
    }
}

#[test]
fn a_tool_that_is_excluded_by_its_own_name_stays_off() {
    let settings = json!({ "tools": { "exclude": ["add"] }, "mcpServers": { "own": demo() } });
    let home = home_with(GEMINI, &settings);
    assert_has!(reason(client(&home.init(), "Cursor"), "a"), "`tools.exclude`");
    assert_eq!(names(&home.run("trunkline list --json").exits(0).json()["tools"]), ["own__echo"]);
}

#[test]
fn a_client_is_not_pointed_at_a_server_that_it_has_off() {
    let home = home_with(SETTINGS, &json!({ "deniedMcpServers": [{ "serverName": "old" }] }));
    home.write(OWN, "[servers.old]\ncommand = 'x'\n");
    home.write_servers(GEMINI, json!({ "old": { "command": "x", "excludeTools": ["rm"] } }));
    let report = home.init();
    assert_has!(client(&report, "Claude Code")["detail"], "would get old", "`deniedMcpServers`");
    assert_has!(client(&report, "Gemini CLI")["detail"], "would get old", "leaves out");
}

#[test]
fn an_entry_that_a_project_adds_to_stays_in_codex() {
    let home = Home::new();
    let project = json!(home.path("shop"));
    home.write(CODEX, format!("[projects.{project}]\n[mcp_servers.a]\ncommand = 'x'\n"));
    home.write("shop/.codex/config.toml", "[mcp_servers.a]\ntool_timeout_sec = 5");
    assert_has!(reason(client(&home.init(), "Codex"), "a"), "shop/.codex/config.toml");
}

#[test]
fn a_server_stays_if_a_project_that_roo_or_opencode_has_opened_switches_it_off() {
    let home = Home::new();
    let user = application("Code/User");
    let roo = format!("{user}/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json");
    home.write_servers(&roo, json!({ "a": demo(), "b": demo(), "c": demo() }));
    let folder = format!("file://{}", home.path("shop").display());
    home.write(&format!("{user}/workspaceStorage/1/workspace.json"), json!({ "folder": folder }));
    home.write_servers("shop/.roo/mcp.json", json!({ "a": { "command": "x", "disabled": true } }));

    home.write(".config/opencode/opencode.json", "{}");
    home.write("blog/opencode.json", json!({ "mcp": { "b": { "enabled": false } } }));
    let database = ".local/share/opencode/opencode.db";
    home.write(database, "");
    let database = rusqlite::Connection::open(home.path(database)).unwrap();
    let create = "CREATE TABLE project AS SELECT ?1 AS worktree";
    database.execute(create, [home.path("blog").to_str()]).unwrap();

    let report = home.init();
    let roo = client(&report, "Roo Code");
    assert_eq!(roo["moved"], json!(["c"]));
    assert_has!(reason(roo, "a"), "shop/.roo/mcp.json");
    assert_has!(reason(roo, "b"), "blog/opencode.json");
}
