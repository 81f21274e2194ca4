//! A client's file is served without what that client has switched off elsewhere.

use serde_json::{Value, json};
use trunkline_config::Config;

use crate::machine::*;

const APPLICATIONS: &str =
    if cfg!(target_os = "macos") { "home/Library/Application Support" } else { "home/.config" };

fn servers() -> Value {
    json!({"mcpServers": {
        "a": {"command": "npx", "args": ["-y", "a"]},
        "a_b": {"command": "${BIN}/b"},
        "web": {"url": "https://MCP.example.com/v1/mcp?team=1"},
    }})
}

/// Each server that is on, and after a `-` any of the tools `add`, `get.x` and `rm` that it lacks.
fn served(config: &Config) -> String {
    let describe = |name| {
        let off =
            ["add", "get.x", "rm"].into_iter().filter(|it| !server(config, name).offers_tool(it));
        [name].into_iter().chain(off).collect::<Vec<_>>().join("-")
    };
    names(config).into_iter().map(describe).collect::<Vec<_>>().join(" ")
}

fn served_beside(file: &str, other: &str, settings: impl ToString) -> String {
    let machine = Machine::new(&[("BIN", "/opt")]);
    machine.write(other, settings.to_string());
    served(&machine.load(file, servers().to_string()))
}

#[test]
fn claude_codes_lists_and_rules_hold_from_every_settings_file() {
    let (denied, allowed) = ("deniedMcpServers", "allowedMcpServers");
    let cases = [
        (json!({denied: [{"serverName": "a"}]}), "a_b web"),
        (
            json!({denied: [{"serverCommand": ["npx", "-y", "a"]}, {"serverCommand": ["/opt/b"]}]}),
            "web",
        ),
        (json!({denied: [{"serverCommand": ["npx", "-y"]}, {"serverName": "*"}]}), "a a_b web"),
        (json!({denied: [{"serverUrl": "*://*.Example.com"}]}), "a a_b"),
        (json!({denied: [{"serverUrl": "https://mcp.example.com.:443/v1/mcp"}]}), "a a_b"),
        (json!({allowed: []}), ""),
        (json!({allowed: [{"serverName": "a"}, {"serverName": "web"}]}), "a web"),
        (json!({allowed: [{"serverName": "a"}, {"serverCommand": ["${BIN}/b"]}]}), "a_b"),
        (json!({allowed: [{"serverName": "web"}, {"serverUrl": "https://*/mcp/*"}]}), ""),
        (json!({allowed: [{"serverUrl": "https://mcp.example.com:*/v1/*"}]}), "web"),
        (json!({allowed: [{"serverName": "a"}], denied: [{"serverName": "a"}]}), ""),
        (json!({"permissions": {"deny": ["mcp__a", "Bash(*)"]}}), "a-add-get.x-rm a_b web"),
        (
            json!({"permissions": {"deny": ["mcp__*__rm", "mcp__a__get_x"]}}),
            "a-get.x-rm a_b-rm web-rm",
        ),
        (json!({"permissions": {"ask": ["mcp__web__a*"], "allow": ["mcp__web"]}}), "a a_b web-add"),
    ];
    let mut places = vec![
        "home/.claude/settings.json",
        "home/.claude/remote-settings.json",
        "project/.claude/settings.json",
        "project/.claude/settings.local.json",
    ];
    if cfg!(target_os = "linux") {
        places.push("etc/claude-code/managed-settings.json");
        places.push("etc/claude-code/managed-settings.d/10-mcp.json");
    }
    for (settings, expected) in cases {
        for place in &places {
            for file in ["home/.claude.json", "project/.mcp.json"] {
                assert_eq!(served_beside(file, place, &settings), expected, "{place}: {settings}");
            }
        }
    }

    let (file, local) = ("project/.mcp.json", "project/.claude/settings.local.json");
    assert_eq!(served_beside(file, local, json!({"enabledMcpjsonServers": ["a"]})), "a");
    assert_eq!(served_beside(file, local, json!({"enabledMcpjsonServers": []})), "a a_b web");
    let all = json!({"enabledMcpjsonServers": ["a"], "enableAllProjectMcpServers": true});
    assert_eq!(served_beside(file, local, all), "a a_b web");
    let machine = Machine::new(&[]);
    machine.write(local, json!({denied: [{"name": "a"}]}).to_string());
    assert_says(machine.try_load(file, servers().to_string()).unwrap_err(), &[local, "serverName"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_administrator_has_the_last_word() {
    let machine = Machine::new(&[("BIN", "/opt")]);
    let load = || served(&machine.load("home/.claude.json", servers().to_string()));
    let allowing = |name| json!({"allowedMcpServers": [{"serverName": name}]});
    machine.write("home/.claude/settings.json", allowing("a").to_string());
    let mut managed = allowing("web");
    for (is_only, expected) in [(false, "a web"), (true, "web")] {
        managed["allowManagedMcpServersOnly"] = is_only.into();
        machine.write("etc/claude-code/managed-settings.json", managed.to_string());
        assert_eq!(load(), expected);
    }
    assert_eq!(
        served(&machine.load("etc/claude-code/managed-mcp.json", servers().to_string())),
        "web"
    );
    assert_eq!(load(), "");

    let requirements =
        "[mcp_servers.a.identity]\ncommand = 'x'\n[mcp_servers.b.identity]\ncommand = 'y'
        [mcp_servers.c.identity]
        command = { executable = 'x', args = [{ match = 'regex', expression = 'v\\d' }] }
        [mcp_servers.d.identity]\nurl = { match = 'prefix', value = 'http://d/' }";
    machine.write("etc/codex/requirements.toml", requirements);
    let file =
        "[mcp_servers]\na.command = 'x'\nb.command = 'x'\nc = { command = 'x', args = ['v1'] }
        d.url = 'http://d/mcp'\ne.command = 'x'";
    assert_eq!(served(&machine.load("home/.codex/config.toml", file)), "a c d");
}

#[test]
fn gemini_clis_lists_of_tools_hold_from_every_settings_file() {
    let (user, project) = ("home/.gemini/settings.json", "project/.gemini/settings.json");
    for (settings, expected) in [
        (json!({"tools": {"exclude": ["rm", "run_shell_command(rm)"]}}), "a-rm a_b-rm web-rm"),
        (json!({"tools": {"exclude": ["mcp_a_add", "web__get.x"]}}), "a-add a_b web-get.x"),
        (json!({"tools": {"exclude": ["mcp_a_*"]}}), "a-add-get.x-rm a_b web"),
        (json!({"tools": {"confirmationRequired": ["mcp_a_b_rm"]}}), "a a_b-rm web"),
        (
            json!({"tools": {"core": ["mcp_a_*"], "allowed": ["mcp_web_add"]}}),
            "a a_b-add-get.x-rm web-get.x-rm",
        ),
        (json!({"mcp": {"excluded": ["*"]}}), ""),
        (json!({"mcp": {"allowed": ["web"]}}), "web"),
    ] {
        assert_eq!(served_beside(user, project, &settings), expected, "{settings}");
        assert_eq!(served_beside(project, user, &settings), expected, "{settings}");
        let mut file = settings.clone();
        file["mcpServers"] = servers()["mcpServers"].take();
        let config = Machine::new(&[("BIN", "/opt")]).load(user, file.to_string());
        assert_eq!(served(&config), expected, "{settings}");
        if settings["tools"]["core"].is_array() {
            assert_says(config.warnings.concat(), &["\"a_b\": `tools.core`", "denies its tools"]);
        }
        let is_asking = settings["tools"]["confirmationRequired"].is_array();
        assert_eq!(config.warnings.concat().contains("`tools.confirmationRequired`"), is_asking);
    }

    let policies = "[[rule]]\nmcpName = 'a'\ntoolName = '*'\ndecision = 'deny'\npriority = 1
        [[rule]]\nmcpName = 'a'\ntoolName = ['add']\ndecision = 'allow'\npriority = 2
        [[rule]]\ntoolName = 'mcp_web_rm'\ndecision = 'ask_user'\npriority = 1
        [[rule]]\ntoolName = '*'\nmodes = ['plan']\ndecision = 'deny'\npriority = 9";
    assert_eq!(
        served_beside(user, "home/.gemini/policies/mine.toml", policies),
        "a-get.x-rm a_b web-rm"
    );
}

#[test]
fn codexs_layers_and_approval_modes_hold() {
    let machine = Machine::new(&[]);
    let layer =
        "[mcp_servers]\na.enabled = false\nb.disabled_tools = ['rm']\nc.enabled_tools = ['rm']";
    machine.write("project/.codex/config.toml", layer);
    let file = "[mcp_servers]\na.command = 'x'\nb.command = 'x'\nc.command = 'x'
        d = { command = 'x', tools.add.approval_mode = 'prompt' }";
    assert_eq!(served(&machine.load("home/.codex/config.toml", file)), "b-rm c-add-get.x d-add");
}

#[test]
fn an_editors_settings_and_switches_hold() {
    let machine = Machine::new(&[("BIN", "/opt")]);
    let store = |folder: &str, project: &str, key: &str, value: Value| {
        let record = json!({"folder": format!("file://{}", machine.text_path(project))});
        let record =
            machine.write(&format!("{APPLICATIONS}/{folder}/workspace.json"), record.to_string());
        let database = rusqlite::Connection::open(record.with_file_name("state.vscdb")).unwrap();
        database.execute("CREATE TABLE ItemTable (key TEXT, value BLOB)", []).unwrap();
        database
            .execute("INSERT INTO ItemTable VALUES (?1, ?2)", [key, &value.to_string()])
            .unwrap();
    };
    let load = |file: &str| served(&machine.load(file, servers().to_string()));

    let key = "cursor/disabledMcpServers";
    store(
        "Cursor/User/workspaceStorage/1",
        "project",
        key,
        json!(["user-a", "project-0-project-web"]),
    );
    store("Cursor/User/workspaceStorage/2", "other", key, json!(["user-a_b"]));
    machine.write("home/.cursor/cli-config.json", r#"{"permissions": {"deny": ["Mcp(a_b:rm)"]}}"#);
    assert_eq!(load("home/.cursor/mcp.json"), "a_b-rm web");
    assert_eq!(load("project/.cursor/mcp.json"), "a a_b-rm");

    let switches = json!([["mcp.config.usrlocal.a", false], ["mcp.config.usrlocal.web", true]]);
    store("Code/User/globalStorage", "", "mcp.enablement", switches);
    let [file, settings] =
        ["mcp", "settings"].map(|it| format!("{APPLICATIONS}/Code/User/{it}.json"));
    assert_eq!(load(&file), "a_b web");
    machine.write(&settings, r#"{"chat.mcp.deniedServers": [{"serverName": "web"}]}"#);
    assert_eq!(load(&file), "a_b");
    machine.write(&settings, r#"{"chat.mcp.access": "none"}"#);
    assert_eq!(load("project/.vscode/mcp.json"), "");
}
