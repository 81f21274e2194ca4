//! Servers whose names meet: a project's and the user's, or two with one prefix.

use serde_json::{Value, json};

use super::{CLAUDE, CODEX, CURSOR, GEMINI, OWN, application, client, demo, reason};
use crate::support::{Home, assert_has};

const CLINE: &str = ".cline/data/settings/cline_mcp_settings.json";

fn claude_code_in_shop(project: Value, shared: Value) -> Home {
    let home = Home::new();
    let projects = json!({ home.path("shop").to_str().unwrap(): project });
    home.write(CLAUDE, json!({ "mcpServers": { "db": demo() }, "projects": projects }));
    home.write_servers("shop/.mcp.json", shared);
    home
}

#[test]
fn a_server_that_a_project_replaces_stays() {
    let (code, copilot) = (application("Code/User/mcp.json"), ".copilot/mcp-config.json");
    let roo = "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json";
    let roo = application(roo);
    for (name, users, key, projects) in [
        ("Claude Code", CLAUDE, "mcpServers", "work/shop/.mcp.json"),
        ("Claude Code", CLAUDE, "mcpServers", "work/.mcp.json"),
        ("Claude Code", CLAUDE, "mcpServers", "work/shop/api/.mcp.json"),
        ("Cursor", CURSOR, "mcpServers", "work/shop/.cursor/mcp.json"),
        ("VS Code", &code, "servers", "work/shop/.vscode/mcp.json"),
        ("VS Code", &code, "servers", "blog/.vscode/mcp.json"),
        ("Gemini CLI", GEMINI, "mcpServers", "work/shop/.gemini/settings.json"),
        ("Roo Code", &roo, "mcpServers", "work/shop/.roo/mcp.json"),
        ("Copilot CLI", copilot, "mcpServers", "work/shop/.mcp.json"),
        ("Copilot CLI", copilot, "mcpServers", "work/shop/.github/mcp.json"),
        // These two are read in the folder that `init` runs in.
        ("Zed", ".config/zed/settings.json", "context_servers", ".zed/settings.json"),
        ("opencode", ".config/opencode/opencode.json", "mcp", "opencode.json"),
    ] {
        let home = Home::new();
        let shop = home.path("work/shop").display().to_string();
        let known = json!({ &shop: {} });
        home.write("work/shop/.git/HEAD", "");
        home.write(".gemini/projects.json", json!({ "projects": known }));
        home.write(".copilot/config.json", json!({ "trustedFolders": [shop] }));
        home.write("all.code-workspace", json!({ "folders": [{ "path": "blog" }] }));
        let several = format!("file://{}", home.path("all.code-workspace").display());
        for editor in ["Code", "Cursor"] {
            let record =
                |id| application(&format!("{editor}/User/workspaceStorage/{id}/workspace.json"));
            home.write(&record(1), json!({ "folder": format!("file://{shop}") }));
            home.write(&record(2), json!({ "workspace": several }));
        }
        let entry = |program| match key {
            "mcp" => json!({ "type": "local", "command": [program] }),
            _ => json!({ "command": program }),
        };
        let mut file = json!({ key: { "db": entry("prod"), "web": entry("web") } });
        if users == CLAUDE {
            file["projects"] = known;
        }
        home.write(users, file);
        home.write(projects, json!({ key: { "db": entry("dev") } }));

        let report = home.init();
        assert_eq!(client(&report, name)["moved"], json!(["web"]), "{projects}: {report:#}");
        assert_has!(reason(client(&report, name), "db"), projects, "replaces it");
        assert_eq!(client(&home.init(), name)["status"], "unchanged", "{projects}");
    }
}

#[test]
fn a_server_that_replaces_a_projects_block_stays_in_continue() {
    let home = Home::new();
    let block = |program| format!("mcpServers:\n  - name: db\n    command: {program}\n");
    home.write(".continue/config.yaml", block("prod"));
    home.write("shop/.continue/mcpServers/db.yaml", block("dev"));
    let report = home.run("sh -c 'cd shop && trunkline init --yes --json'").exits(0).json();
    assert_has!(reason(client(&report, "Continue"), "db"), "it replaces the one in", "db.yaml");
}

#[test]
fn a_projects_entry_that_was_rejected_replaces_nothing() {
    let rejected = json!({ "disabledMcpjsonServers": ["db"] });
    let home = claude_code_in_shop(rejected, json!({ "db": { "command": "dev" } }));
    assert_eq!(client(&home.init(), "Claude Code")["moved"], json!(["db"]));
}

#[test]
fn a_replaced_server_does_not_come_back_through_another_client_or_the_gateways_file() {
    let home = claude_code_in_shop(json!({}), json!({ "db": { "command": "dev" } }));
    home.write_servers(CURSOR, json!({ "db": demo() }));
    assert_has!(reason(client(&home.init(), "Cursor"), "db"), "Claude Code", "shop/.mcp.json");

    home.write(OWN, "[servers.db]\ncommand = 'prod'\n");
    assert_has!(client(&home.init(), "Claude Code")["detail"], "would get db", "shop/.mcp.json");
}

#[test]
fn a_client_is_left_alone_if_a_project_would_replace_the_gateway() {
    let home = claude_code_in_shop(json!({}), json!({ "trunkline": demo() }));
    home.write(CODEX, format!("[projects.{}]\n", json!(home.path("shop"))));
    home.write("shop/.codex/config.toml", "[mcp_servers.trunkline]\ntool_timeout_sec = 5");
    let report = home.init();
    assert_has!(client(&report, "Claude Code")["detail"], "shop/.mcp.json would replace");
    assert_eq!(client(&report, "Codex")["status"], "unchanged");
}

#[test]
fn of_two_servers_whose_tools_could_share_a_name_the_second_stays() {
    let approving = json!({ "command": "other", "autoApprove": ["add"] });
    for (first, second) in [("my.db", "my_db"), ("db", "db__dev"), ("db__dev", "db"), ("db", "db_")]
    {
        let home = Home::new();
        home.write_servers(CURSOR, json!({ first: demo() }));
        home.write_servers(CLINE, json!({ second: approving, "db_2": demo() }));
        // The second time, trunkline.toml has the first.
        for _ in 0..2 {
            assert_has!(reason(client(&home.init(), "Cline"), second), first, "rename one");
        }
        assert_eq!(home.server_names(CURSOR), ["trunkline"]);
        assert_eq!(home.server_names(CLINE), [second, "trunkline"]);
        assert!(home.parsed(CLINE)["mcpServers"]["trunkline"]["autoApprove"].is_null());
    }
}

#[test]
fn a_prefix_that_the_gateways_file_sets_counts() {
    let home = Home::new();
    let table = |name, prefix| format!("[servers.{name}]\ncommand = 'x'\nprefix = '{prefix}'\n");
    home.write(OWN, table("old", "db__") + &table("my_db", "mine__") + &table("bare", ""));
    home.write_servers(CURSOR, json!({ "db": demo(), "my.db": demo() }));
    let report = home.init();
    assert_has!(reason(client(&report, "Cursor"), "db"), "those of old");
    assert_eq!(client(&report, "Cursor")["moved"], json!(["my.db"]));
}
