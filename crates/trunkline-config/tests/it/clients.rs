//! Each client's own file.

use std::time::Duration;

use serde_json::json;

use crate::machine::*;

#[test]
fn a_file_as_people_save_it_gives_the_same_servers() {
    let machine = Machine::new(&[]);
    let entries = "{\n\"b\": {\"command\": \"x\", \"args\": [\"//y\"]},\n\"a\": {\"url\": \"http://a/mcp\"}\n}";
    let clean = format!("{{\"mcpServers\": {entries}}}");
    let expected = machine.load("mcp.json", &clean);
    assert_eq!(names(&expected), ["b", "a"]);
    assert_eq!(process(&expected, "b").line, ["x", "//y"]);
    assert_eq!(server(&expected, "a").transport, http("http://a/mcp", &[]));

    for saved in [
        clean.replace("mcpServers", "servers"),
        clean.replace("mcpServers", "mcp.servers"),
        format!("{{\"editor.tabSize\": 2, \"mcp\": {{\"servers\": {entries}}}}}"),
        clean.replace('\n', " // note\n/* more */"),
        clean.replace("\"b\"", "\"_comment\": \"note\", \"b\""),
        clean.replace(']', ",]").replace('}', ",}"),
        clean.replace("\"command\"", "\"autoApprove\": [], \"env\": null, \"command\""),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
    ] {
        assert_eq!(machine.load("mcp.json", &saved), expected, "{saved}");
    }
    let toml = "[mcp_servers.a]\ncommand = 'x'\n";
    let saved = format!("\u{feff}{}", toml.replace('\n', " # note\r\n"));
    assert_eq!(machine.load("config.toml", saved), machine.load("config.toml", toml));
}

#[test]
fn codex_keys_are_honoured() {
    let machine = Machine::new(&[("A", "1"), ("B", "2"), ("TOKEN", "t"), ("ORG", "o")]);
    let config = machine.load(
        "home/.codex/config.toml",
        r#"
        model = "any"
        [mcp_servers."my.server"]
        command = "sh"
        args = ["-c", "echo ${A}"]
        env_vars = ["A", { name = "B", source = "local" }, "UNSET"]
        env = { C = "3" }
        cwd = "~/x"
        enabled_tools = ["read", "write"]
        disabled_tools = ["write"]
        startup_timeout_sec = 2.5
        tool_timeout_sec = 30
        [mcp_servers.remote]
        url = "https://example.com/mcp"
        bearer_token_env_var = "TOKEN"
        http_headers = { Region = "eu", authorization = "old" }
        env_http_headers = { Org = "ORG", Team = "UNSET" }
        [mcp_servers.off]
        command = "x"
        enabled = false
        [mcp_servers.tokenless]
        url = "https://example.com/mcp"
        bearer_token_env_var = "OTHER_TOKEN"
        "#,
    );
    let process = process(&config, "my.server");
    assert_eq!(process.line, ["sh", "-c", "echo ${A}"]);
    assert_eq!(process.env, pairs(&[("A", "1"), ("B", "2"), ("C", "3")]));
    assert_eq!((process.cwd, process.inherit_env), (Some(machine.path("home/x")), false));

    let local = server(&config, "my.server");
    assert_eq!(local.prefix, "my_server__");
    assert_eq!(
        ["read", "write", "other"].map(|tool| local.offers_tool(tool)),
        [true, false, false]
    );
    assert_eq!([local.startup_timeout, local.timeout], [2500, 30_000].map(Duration::from_millis));

    let headers = [("Region", "eu"), ("Org", "o"), ("Authorization", "Bearer t")];
    assert_eq!(server(&config, "remote").transport, http("https://example.com/mcp", &headers));
    assert_eq!(skipped(&config), ["off"]);
    assert_says(reason(&config, "tokenless"), &["OTHER_TOKEN is not set"]);
}

#[test]
fn gemini_keys_and_lists_are_honoured() {
    let machine = Machine::new(&[]);
    machine.write("home/.gemini/mcp-server-enablement.json", r#"{"off": {"enabled": false}}"#);
    let config = machine.load(
        "project/.gemini/settings.json",
        r#"{"mcp": {"allowed": ["a", "Barred", "Off"], "excluded": ["barred"]}, "mcpServers": {
            "a": {"httpUrl": "http://a/mcp", "url": "http://a/sse", "timeout": 15000,
                  "includeTools": ["read(path)", "write"], "excludeTools": ["write"]},
            "Barred": {"command": "x"}, "unlisted": {"command": "x"}, "Off": {"command": "x"}}}"#,
    );
    assert_eq!(skipped(&config), ["Barred", "unlisted", "Off"]);
    let a = server(&config, "a");
    assert_eq!((&a.transport, a.timeout.as_secs()), (&http("http://a/mcp", &[]), 15));
    assert_eq!(["read", "write", "other"].map(|tool| a.offers_tool(tool)), [true, false, false]);

    let unreadable = r#"{"mcp": {"excluded": "a"}, "mcpServers": {"a": {"command": "x"}}}"#;
    assert_says(machine.try_load("settings.json", unreadable).unwrap_err(), &["`excluded`"]);
}

#[test]
fn claude_code_applies_the_section_of_the_current_project() {
    let machine = Machine::new(&[]);
    let run = |command: &str| json!({"type": "stdio", "command": command});
    let file = json!({
        "mcpServers": {"db": run("user-db"), "off": run("x"), "everywhere": run("x")},
        "projects": {
            machine.text_path("other"): {
                "mcpServers": {"db": run("other-db"), "private": run("x")},
                "disabledMcpServers": ["everywhere"],
            },
            machine.text_path("project"): {
                "mcpServers": {"db": run("./db")},
                "disabledMcpServers": ["off"],
            },
        },
    });
    let config = machine.load("home/.claude.json", file.to_string());
    assert_eq!(
        (names(&config), skipped(&config)),
        (vec!["db", "everywhere"], vec!["off", "private"])
    );
    assert_eq!(process(&config, "db").line, [machine.text_path("project/db")]);
    assert_eq!(process(&config, "db").cwd, Some(machine.path("project")));
    assert_eq!(process(&config, "everywhere").cwd, None);
    assert!(config.warnings.is_empty());
}

#[test]
fn claude_code_keeps_what_is_off_in_a_project_outside_its_file() {
    let machine = Machine::new(&[]);
    let section = json!({"disabledMcpjsonServers": ["a"], "disabledMcpServers": ["b"]});
    machine.write("repo/.git/HEAD", "");
    let user_file = json!({"projects": {machine.text_path("repo"): section}});
    machine.write("home/.claude.json", user_file.to_string());
    machine.write("repo/app/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["c"]}"#);
    let x = json!({"command": "x"});
    let file = json!({"mcpServers": {"a": x, "b": x, "c": x, "d": x}}).to_string();
    let config = machine.load("repo/app/.mcp.json", &file);
    assert_eq!((names(&config), skipped(&config)), (vec!["d"], vec!["a", "b", "c"]));

    let broken = machine.write("repo/app/.claude/settings.json", "{");
    assert_eq!(machine.try_load("repo/app/.mcp.json", &file).unwrap_err().path(), broken);
}

#[test]
fn only_a_projects_file_has_a_directory_to_run_in() {
    let machine = Machine::new(&[]);
    let content = r#"{"mcpServers": {"a": {"command": "x"}}}"#;
    for name in ["app/.mcp.json", "app/.cursor/mcp.json", "app/.vscode/settings.json"] {
        assert_eq!(process(&machine.load(name, content), "a").cwd, Some(machine.path("app")));
    }
    for name in ["home/.cursor/mcp.json", "Code/User/mcp.json", "Claude/claude_desktop_config.json"]
    {
        assert_eq!(process(&machine.load(name, content), "a").cwd, None);
    }
}

#[test]
fn an_env_file_lies_under_env() {
    let machine = Machine::new(&[]);
    let lines = "\u{feff}# A=0\r\nexport A=two words # note\r\nB='pa$$#1' # it's\r\nC=\"x\\ny\"\r\nD=1\r\nE=1";
    machine.write("app/.env", lines);
    let config = machine.load(
        "app/.vscode/mcp.json",
        r#"{"servers": {
            "a": {"command": "x", "envFile": "${workspaceFolder}/.env", "env": {"D": 1.10, "E": null}},
            "b": {"command": "x", "envFile": ".env.gone"}}}"#,
    );
    let env = [("A", "two words"), ("B", "pa$$#1"), ("C", "x\ny"), ("D", "1.10")];
    assert_eq!(process(&config, "a").env, pairs(&env));
    assert_says(reason(&config, "b"), &[".env.gone", "does not exist"]);
}

#[test]
fn a_bad_entry_costs_only_itself() {
    let machine = Machine::new(&[]);
    for (entry, why) in [
        (json!("npx"), "expected a table"),
        (json!({}), "no `command`"),
        (json!({"command": ["npx"]}), "expected text"),
        (json!({"command": "x", "args": "-y"}), "expected a list"),
        (json!({"command": "x", "args": ["a\0"]}), "NUL"),
        (json!({"command": "sh -c 'a b'"}), "`args`"),
        (json!({"command": "x", "disabled": "true"}), "true or false"),
        (json!({"command": "x", "excludeTools": "rm"}), "expected a list"),
        (json!({"command": "x", "timeout": -1}), "positive"),
        (json!({"command": "x", "sandboxEnabled": true}), "sandbox"),
        (json!({"url": "localhost:3000"}), "http://"),
        (json!({"url": "http://a", "headersHelper": "x"}), "`headers`"),
        (json!({"type": "ws", "url": "http://a"}), "\"sse\""),
    ] {
        let file =
            json!({"mcpServers": {"bad": entry, "good": {"type": "sse", "url": "http://a/sse"}}});
        let config = machine.load("mcp.json", file.to_string());
        assert_says(reason(&config, "bad"), &[why, "mcp.json:1"]);
        assert_eq!(server(&config, "good").transport, http("http://a/sse", &[]));
    }
    let config = machine.load("mcp.json", r#"{"servers": {"a\u001b[2J": {"command": "x"}}}"#);
    assert_says(reason(&config, r"a\u{1b}[2J"), &["control character"]);
}

#[test]
fn a_command_line_is_split_and_a_path_with_spaces_is_not() {
    let machine = Machine::new(&[]);
    machine.write("bin/node", "");
    let config = machine.load(
        "mcp.json",
        r#"{"mcpServers": {"a": {"command": "npx -y @a/b", "args": ["c"]},
            "b": {"command": "bin/node b.js"}, "c": {"command": "~/My Tools/c"}}}"#,
    );
    assert_eq!(process(&config, "a").line, ["npx", "-y", "@a/b", "c"]);
    assert_eq!(process(&config, "b").line, [&machine.text_path("bin/node"), "b.js"]);
    assert_eq!(process(&config, "c").line, [machine.text_path("home/My Tools/c")]);
}

#[test]
fn what_is_ignored_is_reported() {
    let config = Machine::new(&[]).load(
        "mcp.json",
        r#"{"mcpServers": {"lost": {"command": "x"}},
            "mcpServers": {
                "a": {"command": "old"},
                "a": {"command": "new"},
                "b": {"url": "http://b", "oauth": {"clientId": "c"}}}}"#,
    );
    assert_eq!(names(&config), ["a", "b"]);
    assert_eq!(process(&config, "a").line, ["new"]);
    assert_says(&config.warnings[0], &["\"mcpServers\" is defined twice", "line 1"]);
    assert_says(&config.warnings[1], &["\"a\" is defined twice", "mcp.json:4", "line 3"]);
    assert_says(&config.warnings[2], &["\"b\"", "OAuth"]);
}
