//! The clients whose files have a layout of their own.

use serde_json::{Value, json};

use super::{CODEX, OWN, application, client, demo, reason};
use crate::support::{Home, assert_has, names};

const CLINE: &str = ".cline/data/settings/cline_mcp_settings.json";
const OPENCODE: &str = ".config/opencode/opencode.jsonc";
const ZED: &str = ".config/zed/settings.json";
const GOOSE: &str = ".config/goose/config.yaml";
const CONTINUE: &str = ".continue/config.yaml";
const COPILOT: &str = ".copilot/mcp-config.json";

fn extension(id: &str, file: &str) -> String {
    application(&format!("Code/User/globalStorage/{id}/settings/{file}"))
}

/// Each client's file, with the server NAME and the comments `outer` and `inner`.
fn files() -> Vec<(&'static str, String, String)> {
    let json = |keys: &[&str], entry: &str| {
        let open: String = keys.iter().map(|key| format!("\"{key}\": {{ ")).collect();
        format!(
            "{{\n  // outer\n  {open}\n    \"NAME\": {{ /* inner */ {entry} }}\n  {}}}\n",
            "}".repeat(keys.len())
        )
    };
    let usual = r#""command": "trunkline", "args": ["sample", "demo"]"#;
    let listed = r#""type": "local", "command": ["trunkline", "sample", "demo"]"#;
    let servers = json(&["mcpServers"], usual);
    let goose = "extensions:\n  # outer\n  NAME:\n    enabled: true # inner\n    type: stdio\n    name: 'é # no'\n    \
        cmd: trunkline\n    description: |\n      Two\n      lines\n    envs: {}\n    env_keys: []\n    bundled: null\n    \
        args:\n    - sample\n    - demo\n  developer:\n    enabled: true\n    type: builtin\nGOOSE_MODE: auto";
    let blocks = "name: Mine\nmcpServers: # outer\n- name: NAME\n  # inner\n  command: trunkline\n  args: [\n    sample, demo\n   ]\n\nmodels: []\n";
    vec![
        (
            "Cline",
            CLINE.into(),
            json(&["mcpServers"], &format!(r#""transport": {{ "type": "stdio", {usual} }}"#)),
        ),
        ("Roo Code", extension("rooveterinaryinc.roo-cline", "mcp_settings.json"), servers.clone()),
        ("Kilo Code", ".kilocode/cli/global/settings/mcp_settings.json".into(), servers.clone()),
        ("opencode", OPENCODE.into(), json(&["mcp", "servers"], listed)),
        ("Kilo", ".config/kilo/kilo.json".into(), json(&["mcp"], listed)),
        ("Zed", ZED.into(), json(&["context_servers"], usual)),
        ("Goose", GOOSE.into(), goose.into()),
        ("Continue", CONTINUE.into(), blocks.into()),
        ("Windsurf", ".codeium/windsurf/mcp_config.json".into(), servers),
        (
            "Copilot CLI",
            COPILOT.into(),
            json(&["mcpServers"], &format!(r#"{usual}, "tools": ["*"]"#)),
        ),
    ]
}

#[test]
fn each_clients_servers_move_and_come_back_byte_for_byte() {
    for end in ["\n", "\r\n"] {
        let home = Home::new();
        let files = files().into_iter().enumerate().map(|(at, (client, file, text))| {
            (
                client,
                file,
                format!("s{at}"),
                text.replace("NAME", &format!("s{at}")).replace('\n', end),
            )
        });
        let files: Vec<_> = files.collect();
        files.iter().for_each(|(_, file, _, text)| home.write(file, text));

        let report = home.init();
        for (name, file, server, _) in &files {
            assert_eq!(client(&report, name)["moved"], json!([server]), "{report:#}");
            assert_eq!(client(&report, name)["kept"], json!([]));
            let edited = home.read(file);
            assert!(edited.contains("outer") && !edited.contains("inner"), "{edited}");
            assert_eq!(edited.matches('\n').count(), edited.matches(end).count(), "{edited}");
            // Read as its client reads it, the file has one entry, and that serves trunkline.toml.
            let listed = home.run(&format!("trunkline list --config '{file}'")).exits(0);
            assert_has!(listed.stderr, "use --config", OWN);
        }
        let own = home.read(OWN);
        assert_eq!((own.matches("# inner").count(), own.matches("# no").count()), (files.len(), 0));
        let tools = home.run("trunkline list --json").exits(0).json();
        assert_eq!(names(&tools["tools"]).len(), 2 * files.len());
        assert_has!(home.run("trunkline init --yes").exits(0).stdout, "Nothing was changed");

        home.undo();
        files.iter().for_each(|(_, file, _, text)| assert_eq!(home.read(file), *text));
    }
}

#[test]
fn a_file_that_has_changed_since_gets_its_servers_back() {
    for (name, file, text) in files() {
        let home = Home::new();
        home.write(&file, text.replace("NAME", "a"));
        home.init();
        home.write(&file, home.read(&file).replace("outer", "edited"));
        assert_eq!(client(&home.undo(), name)["status"], "merged");
        let merged = home.read(&file);
        assert!(
            merged.contains("edited") && merged.contains("inner") && !merged.contains("serve\""),
            "{merged}"
        );
        let called = home.run(&format!("trunkline call a__add a=19 b=23 --config '{file}'"));
        assert_eq!(called.exits(0).stdout, "The sum is 42\n");
    }
}

#[test]
fn yaml_with_no_servers_takes_the_gateways_entry() {
    for text in [
        "",
        "name: Mine",
        "mcpServers:\nname: Mine\n",
        "mcpServers: [] # none\nname: Mine\n",
        "mcpServers: ~",
    ] {
        let home = Home::new();
        home.write_servers(CLINE, json!({ "a": demo() }));
        home.write(CONTINUE, text);
        home.write(GOOSE, text.replace("mcpServers", "extensions").replace("[]", "{}"));
        home.init();
        assert_has!(home.read(CONTINUE), "\n  - name: \"trunkline\"\n    command: ");
        assert_has!(home.read(GOOSE), "\n  trunkline:\n    enabled: true\n    type: \"stdio\"\n");
        home.write(CONTINUE, home.read(CONTINUE) + "later: 1\n");
        home.undo();
        assert_has!(home.read(CONTINUE), "mcpServers: []", "later: 1");
    }
}

#[test]
fn the_gateways_entry_has_each_clients_longest_timeout_and_the_variables() {
    let home = Home::new();
    let timed = |timeout: Value| json!({ "command": "x", "timeout": timeout });
    home.write_servers(CLINE, json!({ "a": timed(1800.into()), "b": timed(5.into()) }));
    home.write_servers(
        COPILOT,
        json!({ "c": { "command": "x", "timeout": 200_000, "env": { "K": "$KEY" } } }),
    );
    home.write(
        ZED,
        json!({ "context_server_timeout": 400, "context_servers": { "d": timed(90.into()) } }),
    );
    let local = json!({ "type": "local", "command": ["x", "{env:UNSET}${x}"], "timeout": 300_000 });
    home.write(OPENCODE, json!({ "mcp": { "e": local } }));
    home.write(CONTINUE, "mcpServers:\n  - { name: f, command: x, connectionTimeout: 150000 }\n");
    home.write(
        CODEX,
        "[mcp_servers.g]\ncommand = 'x'\nstartup_timeout_ms = 90500\nrequired = true\n",
    );
    home.init();

    let entry = |file, key: &str| home.parsed(file)[key]["trunkline"].clone();
    let (cline, copilot) = (entry(CLINE, "mcpServers"), entry(COPILOT, "mcpServers"));
    assert_eq!((&cline["timeout"], &cline["env"]), (&json!(1800), &json!({ "KEY": "${env:KEY}" })));
    assert_eq!(
        (&copilot["timeout"], &copilot["env"]["KEY"]),
        (&json!(200_000), &json!("${KEY:-}"))
    );
    assert_eq!(copilot["tools"], json!(["*"]));
    assert_eq!(entry(ZED, "context_servers")["timeout"], 400);
    let opencode = entry(OPENCODE, "mcp");
    assert_eq!((&opencode["timeout"], &opencode["command"][1]), (&json!(300_000), &json!("serve")));
    assert_has!(home.read(CONTINUE), "connectionTimeout: 150000", "KEY: \"${{ secrets.KEY }}\"");
    assert_has!(home.read(CODEX), "startup_timeout_sec = 91", "required = true");
    assert_has!(
        home.read(OWN),
        "timeout = \"30m\"\nstartup_timeout = \"30m\"",
        "\"${UNSET:-}$${x}\""
    );
}

#[test]
fn what_only_the_client_can_do_or_has_off_stays() {
    let home = Home::new();
    let local = |argument| json!({ "type": "local", "command": ["x", argument] });
    let servers =
        json!({ "file": local("{file:~/key}"), "denied": local("1"), "fine": local("2") });
    let agents = json!({ "review": { "tools": { "denied_*": false } }, "chat": { "tools": { "*": false } } });
    home.write(OPENCODE, json!({ "mcp": servers, "agent": agents, "permission": { "*": "ask" } }));
    home.write(ZED, json!({ "context_servers": { "extension": { "settings": {} } } }));
    home.write(
        GOOSE,
        "extensions:\n  fine: { type: builtin, enabled: false }\n  keyed: { cmd: x, env_keys: [KEY] }\n  \
         shared: &a { cmd: x }\n  off: { <<: *a, enabled: false }\n",
    );
    let report = home.init();
    assert_eq!(client(&report, "opencode")["moved"], json!(["fine"]));
    for (name, server, why) in [
        ("opencode", "file", "what a file holds"),
        ("opencode", "denied", "`tools`"),
        ("Zed", "extension", "an extension"),
        ("Goose", "keyed", "`env_keys`"),
        ("Goose", "shared", "the rest of the file"),
        ("Goose", "off", "disabled by its entry"),
    ] {
        assert_has!(reason(client(&report, name), server), why);
    }
}

#[test]
fn the_file_that_cline_has_left_behind_is_not_read() {
    let (home, older) =
        (Home::new(), extension("saoudrizwan.claude-dev", "cline_mcp_settings.json"));
    home.write_servers(&older, json!({ "removed": demo() }));
    let plan = home.run("trunkline init --dry-run --json").exits(0).json();
    assert_eq!(client(&plan, "Cline")["moved"], json!(["removed"]));
    home.write_servers(CLINE, json!({ "a": demo() }));
    home.init();
    assert!(home.server_names(&older) == ["removed"] && !home.read(OWN).contains("removed"));
}
