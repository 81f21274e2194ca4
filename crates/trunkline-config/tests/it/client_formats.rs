//! The files of Cline, Roo Code, Kilo, opencode, Zed, Goose, Continue, Windsurf, Copilot CLI and plugins.

use std::time::Duration;

use serde_json::json;

use crate::machine::*;

const STORAGE: &str = "editor/User/globalStorage";

fn seconds(config: &trunkline_config::Config, name: &str) -> [u64; 2] {
    let server = server(config, name);
    [server.timeout, server.startup_timeout].map(|time: Duration| time.as_secs())
}

#[test]
fn a_timeout_is_in_its_clients_unit() {
    let machine = Machine::new(&[("CLINE_MCP_SETTINGS_PATH", "~/moved.json")]);
    let file = |entry| json!({ "mcpServers": { "a": entry } }).to_string();
    let timed = file(json!({ "command": "x", "timeout": 1800 }));
    for path in [
        "home/.cline/data/settings/cline_mcp_settings.json",
        "home/moved.json",
        "copy/cline_mcp_settings.json",
        "copy/mcp_settings.json",
        &format!("{STORAGE}/rooveterinaryinc.roo-cline/settings/mcp_settings.json"),
        &format!("{STORAGE}/kilocode.kilo-code/settings/mcp_settings.json"),
        "project/.roo/mcp.json",
        "project/.kilocode/mcp.json",
    ] {
        assert_eq!(seconds(&machine.load(path, &timed), "a"), [1800, 1800], "{path}");
    }
    for (path, key, timeout, expected) in [
        ("any.json", "autoApprove", 1800, 1800),
        ("any.json", "alwaysAllow", 30, 30),
        ("any.json", "autoApprove", 90_000, 90),
        ("any.json", "args", 1800, 1),
        ("home/.cursor/mcp.json", "autoApprove", 1800, 1800),
        ("home/.cursor/mcp.json", "autoApprove", 60, 120),
        ("home/.copilot/mcp-config.json", "args", 90_000, 90),
    ] {
        let config =
            machine.load(path, file(json!({ "command": "x", "timeout": timeout, key: [] })));
        assert_eq!(seconds(&config, "a")[0], expected, "{path} {key} {timeout}");
    }
}

#[test]
fn a_file_in_a_clients_folder_runs_its_servers_in_the_project() {
    let machine = Machine::new(&[]);
    let entry = json!({ "command": "./run" });
    let usual = json!({ "mcpServers": { "a": entry } });
    let opencode = json!({ "mcp": { "a": { "type": "local", "command": ["./run"] } } });
    let listed = json!({ "mcpServers": [{ "name": "a", "command": "./run" }] });
    for (file, content) in [
        (".roo/mcp.json", &usual),
        (".kilocode/mcp.json", &usual),
        (".github/mcp.json", &usual),
        (".windsurf/mcp_config.json", &usual),
        (".kiro/settings/mcp.json", &usual),
        (".amazonq/mcp.json", &usual),
        (".junie/mcp/mcp.json", &usual),
        (".continue/mcpServers/mcp.json", &usual),
        (".continue/mcpServers/a.json", &entry),
        (".continue/mcpServers/block.yaml", &listed),
        (".zed/settings.json", &json!({ "context_servers": { "a": entry } })),
        (".opencode/opencode.jsonc", &opencode),
        (".kilo/kilo.jsonc", &opencode),
        ("opencode.json", &opencode),
    ] {
        let a = process(&machine.load(&format!("shop/{file}"), content.to_string()), "a");
        assert_eq!(a.cwd, Some(machine.path("shop")), "{file}");
        assert_eq!(a.line, [machine.text_path("shop/run")], "{file}");
    }
    for (file, content) in [
        (".config/opencode/opencode.json", &opencode),
        (".continue/mcpServers/block.yaml", &listed),
        (".copilot/mcp-config.json", &usual),
    ] {
        let a = process(&machine.load(&format!("home/{file}"), content.to_string()), "a");
        assert_eq!((a.cwd, a.line), (None, vec![machine.text_path("project/run")]), "{file}");
    }
}

#[test]
fn each_client_fills_in_its_own_placeholders_and_no_others() {
    let machine = Machine::new(&[("A", "1")]);
    machine.write("home/key", "k\n");
    let args = ["${env:A}", "${A} $A", "${file:~/key}", "${workspaceFolder}"];
    let project = machine.text_path("project");
    for (file, expected, inherits) in [
        ("project/.roo/mcp.json", ["1", "${A} $A", "${file:~/key}", &project], false),
        ("home/.codeium/windsurf/mcp_config.json", ["1", "${A} $A", "k", args[3]], true),
        ("home/.copilot/mcp-config.json", ["1", "1 1", "${file:~/key}", &project], false),
    ] {
        let servers = json!({ "mcpServers": { "a": { "command": "x", "args": args } } });
        let a = process(&machine.load(file, servers.to_string()), "a");
        assert_eq!(
            (&a.line[1..], a.inherit_env),
            (&expected.map(String::from)[..], inherits),
            "{file}"
        );
    }
}

#[test]
fn clines_nested_transport_is_read() {
    let transport =
        json!({ "type": "streamableHttp", "url": "http://a/mcp", "headers": { "K": "${env:A}" } });
    let servers = json!({
        "a": { "transport": transport, "timeout": 300 },
        "b": { "transportType": "stdio", "command": "x", "url": "http://b" },
        "off": { "transport": transport, "disabled": true },
    });
    let file = json!({ "mcpServers": servers }).to_string();
    let config = Machine::new(&[("A", "1")]).load("cline_mcp_settings.json", file);
    assert_eq!(server(&config, "a").transport, http("http://a/mcp", &[("K", "1")]));
    assert_eq!((process(&config, "b").line, skipped(&config)), (vec!["x".into()], vec!["off"]));
}

#[test]
fn both_layouts_of_opencode_are_read() {
    let machine = Machine::new(&[("A", "1"), ("B", "2")]);
    machine.write("project/key", " k\n");
    let config = machine.load(
        "project/opencode.jsonc",
        r#"{ "mcp": {
            // The first layout.
            "a": { "type": "local", "command": ["x", "{env:A}{env:UNSET}", "${A} {a}"], "timeout": 5000,
                   "environment": { "K": "{file:key}" }, "cwd": "sub" },
            "web": { "type": "remote", "url": "http://a/mcp", "headers": { "K": "{env:B}" }, "oauth": false },
            "slow": { "type": "local", "command": ["x"], "timeout": 600000 },
            "off": { "type": "local", "command": ["x"], "enabled": false },
            "theirs": { "enabled": true },
            "empty": { "type": "local", "command": [] },
            "unread": { "type": "local", "command": ["x", "{file:gone}"] },
            "timeout": { "startup": 200000 },
            "servers": {
                "b": { "type": "local", "command": ["y"], "timeout": { "execution": 9000 } },
                "off2": { "type": "local", "command": ["y"], "disabled": true },
            },
        } }"#,
    );
    let a = process(&config, "a");
    assert_eq!(a.line, ["x", "1", "${A} {a}"]);
    assert_eq!((a.env, a.cwd), (pairs(&[("K", "k")]), Some(machine.path("project/sub"))));
    assert!(a.inherit_env && server(&config, "a").withheld_env.contains(&"B".into()));
    assert_eq!(server(&config, "web").transport, http("http://a/mcp", &[("K", "2")]));
    assert_eq!(
        ["a", "slow", "b"].map(|it| seconds(&config, it)),
        [[120, 120], [600, 600], [9, 200]]
    );
    assert_eq!(skipped(&config), ["off", "theirs", "off2"]);
    assert_says(reason(&config, "empty"), &["`command`", "opencode.jsonc:9"]);
    assert_says(reason(&config, "unread"), &["gone", "does not exist"]);
    assert_eq!(config.warnings, [""; 0]);
}

#[test]
fn zeds_settings_are_read_in_their_old_form_too() {
    let settings = json!({ "context_server_timeout": 200, "context_servers": {
        "a": { "source": "custom", "command": "x", "args": ["${A}"], "timeout": 30 },
        "old": { "command": { "path": "y", "args": ["1"], "env": { "K": "v" } }, "settings": {} },
        "web": { "url": "http://a/mcp", "headers": { "K": "v" } },
        "off": { "command": "x", "enabled": false },
        "extension": { "settings": { "token": "t" } },
    } });
    let config =
        Machine::new(&[("A", "1")]).load("home/.config/zed/settings.json", settings.to_string());
    assert_eq!(
        (process(&config, "a").line, process(&config, "a").cwd),
        (vec!["x".into(), "${A}".into()], None)
    );
    assert_eq!(
        (process(&config, "old").line, process(&config, "old").env),
        (vec!["y".into(), "1".into()], pairs(&[("K", "v")]))
    );
    assert_eq!(server(&config, "web").transport, http("http://a/mcp", &[("K", "v")]));
    assert_eq!([seconds(&config, "a")[0], seconds(&config, "old")[0]], [30, 200]);
    assert_eq!(skipped(&config), ["off", "extension"]);
}

#[test]
fn gooses_extensions_are_read() {
    let machine = Machine::new(&[("TOKEN", "t")]);
    machine.write("home/.config/goose/secrets.yaml", "STORED: s");
    let text = "GOOSE_MODEL: é\nextensions:
  developer: { enabled: true, type: builtin, name: developer }
  a: &a
    enabled: true
    type: stdio
    cmd: x
    args:
    - -y # a note
    - 1.10
    - $TOKEN
    envs: { PORT: 80 }
    env_keys: [TOKEN, STORED]
    timeout: 300
    available_tools: []
  filtered:
    <<: *a
    available_tools: [read]
  off: { <<: *a, enabled: false }
  locked: { <<: *a, env_keys: [IN_KEYRING] }
  web:
    type: streamable_http
    uri: http://a/${PART}
    envs: { PART: mcp }
    env_keys: [TOKEN]
    headers:
      K: Bearer $TOKEN $OTHER
    timeout: null
";
    for saved in [text.into(), format!("\u{feff}---\r\n{}", text.replace('\n', "\r\n"))] {
        let config = machine.load("home/.config/goose/config.yaml", saved);
        let a = process(&config, "a");
        assert_eq!(a.line, ["x", "-y", "1.10", "$TOKEN"]);
        assert_eq!(
            (a.env, a.cwd),
            (pairs(&[("PORT", "80"), ("TOKEN", "t"), ("STORED", "s")]), None)
        );
        assert_eq!(seconds(&config, "a"), [300, 300]);
        let offered = ["a", "filtered"].map(|it| server(&config, it).offers_tool("write"));
        assert_eq!(offered, [true, false]);
        assert_eq!(
            server(&config, "web").transport,
            http("http://a/mcp", &[("K", "Bearer t $OTHER")])
        );
        assert_eq!(skipped(&config), ["developer", "off"]);
        assert_says(reason(&config, "locked"), &["IN_KEYRING", "keyring", "config.yaml:2"]);
    }
}

#[test]
fn continues_files_are_read_with_their_secrets() {
    let machine = Machine::new(&[("A", "process"), ("B", "process"), ("C", "process")]);
    machine.write("home/.continue/.env", "A=user");
    machine.write("project/.env", "A=project\nB=project");
    let config = machine.load(
        "home/.continue/config.yaml",
        "name: Mine\nmcpServers:
  - name: My server
    command: x
    args:
      - ${{ secrets.A }} ${{secrets.B}} ${{ secrets.C }} ${A}
    connectionTimeout: 10000
  - uses: someone/block
  - name: web
    type: streamable-http
    url: http://a/mcp
    apiKey: ${{ secrets.A }}
    requestOptions:
      headers: { K: v }
  - { name: unset, command: x, args: ['${{ secrets.UNSET }}'] }
",
    );
    let own = process(&config, "My server");
    assert_eq!((&*own.line[1], own.inherit_env), ("user project process ${A}", false));
    assert_eq!(seconds(&config, "My server"), [120, 120]);
    let headers = [("K", "v"), ("Authorization", "Bearer user")];
    assert_eq!(server(&config, "web").transport, http("http://a/mcp", &headers));
    assert_says(reason(&config, "unset"), &["UNSET is not set"]);
    assert_eq!(skipped(&config), ["someone/block"]);

    let older = json!([{ "transport": { "type": "stdio", "command": "x" } }]);
    let older = json!({ "experimental": { "modelContextProtocolServers": older } });
    let config = machine.load("home/.continue/config.json", older.to_string());
    assert_eq!(process(&config, "server-1").line, ["x"]);
}

#[test]
fn a_plugins_servers_run_in_the_open_project_from_the_plugins_folder() {
    let machine = Machine::new(&[("CLAUDE_PLUGIN_ROOT", "/another"), ("TRUNKLINE_INPUT_KEY", "k")]);
    let args = ["${CLAUDE_PLUGIN_DATA}", "${CLAUDE_PROJECT_DIR}", "${user_config.key}"];
    let bare = json!({ "a": { "command": "${CLAUDE_PLUGIN_ROOT}/run", "args": args } });
    let wrapped = json!({ "mcpServers": bare });
    let installed = "home/.claude/plugins/cache/shop/db/1.0";
    for (root, file, content, id) in [
        ("db", ".mcp.json", &bare, "db-inline"),
        ("db", ".mcp.json", &wrapped, "db-inline"),
        ("db", ".claude-plugin/plugin.json", &wrapped, "db-inline"),
        (installed, ".mcp.json", &bare, "db-shop"),
    ] {
        let a = process(&machine.load(&format!("{root}/{file}"), content.to_string()), "a");
        let paths = [&format!("{root}/run"), &format!("home/.claude/plugins/data/{id}"), "project"];
        assert_eq!(a.line[..3], paths.map(|it| machine.text_path(it)));
        assert_eq!((&*a.line[3], a.cwd), ("k", None));
        assert_eq!(a.env["CLAUDE_PLUGIN_ROOT"], machine.text_path(root));
    }

    let bare = json!({ "$schema": "x", "a": { "command": "x" }, "web": { "type": "http", "url": "http://a" } });
    assert_eq!(names(&machine.load("shop/.mcp.json", bare.to_string())), ["a", "web"]);
    let other = machine.try_load("package.json", r#"{"scripts": {"build": "x"}}"#);
    assert_says(other.unwrap_err(), &["has no servers"]);
}

#[test]
fn bad_yaml_is_refused_with_its_line_and_without_its_values() {
    let machine = Machine::new(&[]);
    let doubling: String =
        (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    for (text, said) in [
        ("é: é\nextensions:\n  a: s3cret: x".to_owned(), "config.yaml:3"),
        ("extensions:\n\ta: s3cret".into(), "invalid YAML"),
        ("extensions: *s3cret".into(), "invalid YAML"),
        ("extensions: &a [*a]".into(), "within its anchor"),
        ("- s3cret".into(), "not a YAML mapping"),
        ("a: 1\n---\nb: s3cret".into(), "second YAML document"),
        ("extensions: s3cret".into(), "expected a table"),
        ("# s3cret".into(), "has no servers"),
        (format!("k0: &k0 x\n{doubling}"), "too large"),
        (format!("a:\n{}x", "- ".repeat(200)), "too deep"),
    ] {
        let error = machine.try_load("config.yaml", &text).unwrap_err().to_string();
        assert_says(&error, &[said]);
        assert!(!error.contains("s3cret"), "{error}");
    }
}
