//! What carries over besides the servers, and what the plan says of the rest.

use serde_json::{Value, json};

use super::{
    CLAUDE, CODEX, CURSOR, GEMINI, OWN, application, client, demo, desktop, notes, reason,
};
use crate::support::{Home, assert_has};

fn table(home: &Home, server: &str) -> String {
    let own = home.read(OWN);
    let rest = own.split_once(&format!("[servers.{server}]")).unwrap().1;
    rest.split("\n[").next().unwrap().into()
}

#[test]
fn a_server_may_ask_for_what_its_clients_gave_it() {
    let home = Home::new();
    home.write_servers(&desktop(), json!({ "desktop": demo(), "both": demo() }));
    home.write_servers(CLAUDE, json!({ "claude": demo(), "both": demo() }));
    home.write(&application("Code/User/mcp.json"), json!({ "servers": { "code": demo() } }));
    assert_has!(
        notes(&home.init()),
        "have roots, as their clients did: both, claude, code.",
        "sampling, as their clients did: code."
    );
    assert!(!table(&home, "desktop").contains("asks"));
    assert_has!(table(&home, "claude"), r#"asks = ["form", "url", "roots"]"#);
    assert_has!(table(&home, "both"), r#"asks = ["form", "url", "roots"]"#);
    assert_has!(table(&home, "code"), r#"asks = ["form", "url", "sampling", "roots"]"#);

    home.write_servers(CURSOR, json!({ "desktop": demo(), "claude": demo() }));
    let report = home.init();
    assert_has!(reason(client(&report, "Cursor"), "desktop"), "roots", "`asks`");
    assert_eq!(client(&report, "Cursor")["moved"], json!(["claude"]));
}

#[test]
fn the_plan_names_the_local_servers_that_a_client_will_newly_start() {
    let home = Home::new();
    let web = json!({ "url": "https://mcp.example.com/mcp" });
    home.write_servers(CLAUDE, json!({ "db": demo(), "web": web }));
    let plan = || home.run("trunkline init --dry-run").exits(0).stdout;
    assert!(!plan().contains("own copy"));

    let starts = |client, names| {
        format!("{client} will now start local servers that it didn't have: {names}.")
    };
    home.write_servers(CURSOR, json!({}));
    assert_has!(
        plan(),
        &starts("Cursor", "db"),
        "its own copy",
        "a lock or a port",
        "back to the client"
    );
    assert!(!plan().contains("Claude Code will now start"));

    home.init();
    home.write_servers(GEMINI, json!({ "new": demo() }));
    assert_has!(plan(), &starts("Cursor", "new"), &starts("Gemini CLI", "db"));
}

#[test]
fn claude_codes_time_for_starting_carries_over() {
    let home = Home::new();
    home.write_servers(CLAUDE, json!({ "a": demo() }));
    home.write(".claude/settings.json", json!({ "env": { "MCP_TIMEOUT": "300000" } }));
    home.init();
    assert_has!(table(&home, "a"), "startup_timeout = \"5m\"");
}

#[test]
fn the_mode_keep_is_written_where_no_mode_is_set() {
    for (before, after) in [
        ("", "\n[trust]\nmode = \"keep\"\n"),
        ("[trust] # mine\nlock = 'l'\n", "[trust] # mine\nmode = \"keep\"\nlock = 'l'\n"),
        ("trust = { lock = 'l' }\n", "trust = { mode = \"keep\", lock = 'l' }\n"),
        ("trust = {}\n", "trust = { mode = \"keep\" }\n"),
        ("trust.lock = 'l'\n", "trust.mode = \"keep\"\ntrust.lock = 'l'\n"),
        ("trust.mode = 'first-use'\n", "trust.mode = 'first-use'\n"),
    ] {
        let home = Home::new();
        home.write(OWN, before);
        home.write_servers(CURSOR, json!({ "a": demo() }));
        let said = notes(&home.init());
        assert_has!(said, "pins each server's tools", "trunkline trust approve");
        assert_eq!(said.contains("pinned text"), after.contains("keep"));
        assert_has!(home.read(OWN), after);
        assert_eq!(home.read(OWN).matches("mode").count(), 1);
        home.run("trunkline call a__echo message=hi").exits(0);
        home.undo();
        assert_eq!(home.read(OWN), before);
    }
}

#[test]
fn the_file_that_init_wrote_can_be_imported() {
    let home = Home::new();
    home.write_servers(CURSOR, json!({ "a": demo() }));
    home.init();
    home.write("trunkline.toml", format!("import = ['~/{OWN}']"));
    assert_has!(home.run("trunkline list").exits(0).stdout, "a__add");
}

#[test]
fn each_allow_rule_that_will_stop_matching_is_named_with_its_replacement() {
    let allow = |rules| json!({ "permissions": { "allow": rules } });
    let approvals =
        json!({ "tool_approvals": [{ "kind": "mcp", "serverName": "a", "toolName": "add" }] });
    let zed = json!({ "tool_permissions": { "tools": { "mcp:a:add": { "default": "allow" } } } });
    let usual = json!({ "mcpServers": { "a": demo(), "stays": { "command": "./x" } } });
    let opencode = json!({ "a": { "type": "local", "command": ["x"] } });
    let cases = [
        (
            CLAUDE,
            &usual,
            ".claude/settings.json",
            allow(json!(["mcp__a__add", "mcp__a", "mcp__stays", "Read"])),
            "Write mcp__trunkline__a__add for mcp__a__add; mcp__trunkline__a__* for mcp__a.",
        ),
        (
            CLAUDE,
            &usual,
            ".claude/settings.local.json",
            allow(json!(["mcp__a__*"])),
            "mcp__trunkline__a__* for",
        ),
        (
            CURSOR,
            &usual,
            ".cursor/cli-config.json",
            allow(json!(["Mcp(a:add)"])),
            "Mcp(trunkline:a__add) for",
        ),
        (
            CURSOR,
            &usual,
            ".cursor/permissions.json",
            json!({ "mcpAllowlist": ["a:*"] }),
            "trunkline:a__* for a:*",
        ),
        (
            GEMINI,
            &usual,
            "",
            json!({ "tools": { "allowed": ["mcp_a_add", "mcp_a_*"] } }),
            "mcp_trunkline_a__add for mcp_a_add; mcp_trunkline_a__TOOL for each tool",
        ),
        (
            ".copilot/mcp-config.json",
            &usual,
            ".copilot/permissions-config.json",
            json!({ "locations": { "/shop": approvals } }),
            r#""toolName": "a__add""#,
        ),
        (
            ".config/zed/settings.json",
            &json!({ "context_servers": { "a": demo() } }),
            "",
            json!({ "agent": zed }),
            "mcp:trunkline:a__add for mcp:a:add",
        ),
        (
            ".config/opencode/opencode.json",
            &json!({ "mcp": opencode }),
            "",
            json!({ "permission": { "*": "ask", "a_*": "allow" } }),
            "trunkline_a__* for a_*",
        ),
    ];
    for (file, servers, other, settings, expected) in cases {
        let (home, mut servers) = (Home::new(), servers.clone());
        match other {
            "" => servers.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone()),
            _ => home.write(other, settings),
        }
        home.write(file, servers);
        let plan = home.run("trunkline init --dry-run").exits(0).stdout;
        assert_has!(plan, "will stop matching", other, expected);
    }

    let home = Home::new();
    home.write(".config/goose/config.yaml", "extensions:\n  a: { cmd: x }\n");
    home.write(
        ".config/goose/permission.yaml",
        "user:\n  always_allow: [a__add, developer__shell]\n",
    );
    assert_has!(notes(&home.init()), "Write trunkline__a__add for a__add.");
}

#[test]
fn approvals_in_an_entry_move_with_it_and_approve_nothing_more() {
    let (home, cline) = (Home::new(), ".cline/data/settings/cline_mcp_settings.json");
    let approving = |key: &str, value: Value| json!({ "command": "x", key: value });
    let servers = json!({ "my.a": approving("autoApprove", json!(["add"])), "b": approving("alwaysAllow", json!(["*"])) });
    home.write_servers(cline, servers);
    home.write_servers(GEMINI, json!({ "c": approving("trust", true.into()) }));
    home.write(
        CODEX,
        "[mcp_servers.d]\ncommand = 'x'\ndefault_tools_approval_mode = 'approve'\n\
         [mcp_servers.e]\ncommand = 'x'\n[mcp_servers.e.tools.add]\napproval_mode = 'approve'\n",
    );
    assert_has!(
        notes(&home.init()),
        "`autoApprove` add as my_a__add",
        "as b__TOOL",
        "Gemini CLI will ask before the tools of c",
        "Codex will ask before the tools of d",
    );
    let entry = &home.parsed(cline)["mcpServers"]["trunkline"];
    assert_eq!(
        (&entry["autoApprove"], &entry["alwaysAllow"]),
        (&json!(["my_a__add"]), &Value::Null)
    );
    assert_has!(home.read(CODEX), r#"tools = { e__add = { approval_mode = "approve" } }"#);
    assert!(!home.read(CODEX).contains("default_tools") && !home.read(GEMINI).contains("trust"));
}

#[test]
fn an_approval_of_whole_servers_holds_if_each_had_it() {
    let home = Home::new();
    let table = |name| {
        format!("[mcp_servers.{name}]\ncommand = 'x'\ndefault_tools_approval_mode = 'approve'\n")
    };
    home.write(CODEX, table("a") + &table("b"));
    assert_has!(notes(&home.init()), "every tool of a, b as before");
    assert_has!(home.read(CODEX), "default_tools_approval_mode = \"approve\"");
    home.write_servers(CURSOR, json!({ "new": demo() }));
    assert_has!(notes(&home.init()), "every tool of new too");
}

#[test]
fn a_client_that_would_pass_its_cap_on_tools_is_warned() {
    let windsurf = ".codeium/windsurf/mcp_config.json";
    let plan = |tools: usize| {
        let home = Home::new();
        let names: Vec<_> = (0..tools).map(|number| format!("tool{number}")).collect();
        home.write_servers(GEMINI, json!({ "a": { "command": "x", "includeTools": names } }));
        [CURSOR, windsurf].iter().for_each(|file| home.write(file, "{}"));
        home.run("trunkline init --dry-run").exits(0).stdout
    };
    assert!(!plan(40).contains("cap on tools"));
    assert!(plan(41).contains("Cursor would pass") && !plan(41).contains("Windsurf would"));
    assert_has!(plan(101), "Windsurf would pass", "at least 101", "takes 100");

    // Until a server is pinned, nobody knows how many it has.
    let home = Home::new();
    home.write_servers(CURSOR, json!({ "a": demo() }));
    assert_has!(notes(&home.init()), "Cursor has a cap on tools", "40");
    home.run("trunkline list").exits(0);
    home.write(windsurf, "{}");
    assert!(!notes(&home.init()).contains("cap on tools"));
}
