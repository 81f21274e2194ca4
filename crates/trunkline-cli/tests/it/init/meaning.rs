//! A server means behind the gateway what it meant to its client, or it stays there.

use serde_json::{Value, json};

use super::{CLAUDE, CODEX, CURSOR, GEMINI, OWN, client, command_line, demo, desktop, reason};
use crate::support::{Home, assert_has};

/// A server that writes down its folder, its `VALUE`, an inherited variable and its argument.
fn witness(home: &Home, value: &str, argument: &str) -> Value {
    home.write(
        "witness",
        "echo \"$(basename \"$PWD\")|$VALUE|$AMBIENT|$1\" > ~/seen; exec trunkline sample demo",
    );
    json!({ "command": "sh", "args": [home.path("witness"), argument], "env": { "VALUE": value } })
}

#[test]
fn references_are_expanded_when_the_gateway_runs_and_text_stays_text() {
    let cases = [
        (CLAUDE, "${KEY}", "${UNSET:-plain}", "later|plain"),
        (CLAUDE, "literal", "Bearer ${VALUE}", "literal|Bearer ${VALUE}"),
        (CLAUDE, "${a.b} ${secret:X}", "${1} ${", "${a.b} ${secret:X}|${1} ${"),
        (CURSOR, "${env:KEY}", "pa$KEY \"\\", "later|pa$KEY \"\\"),
        (GEMINI, "$KEY/x", "pa$sword", "later/x|pa$sword"),
        (&desktop(), "${KEY}", "$${KEY}", "${KEY}|$${KEY}"),
    ];
    for (file, value, argument, expected) in cases {
        let home = Home::new();
        home.write_servers(file, json!({ "w": witness(&home, value, argument) }));
        let said = home.run("env KEY=s3cret trunkline init --yes").exits(0);
        assert!(!format!("{said:?}").contains("s3cret"));
        home.run("grep -r s3cret .").exits(1);

        home.write("project/file", "");
        let line = command_line(&home.parsed(file)["mcpServers"]["trunkline"]);
        let mut call = home.command(&format!("trunkline call w__echo message=hi -- {line}"));
        call.current_dir(home.path("project")).envs([("KEY", "later"), ("AMBIENT", "here")]);
        assert!(call.output().unwrap().status.success(), "{}", home.read(OWN));
        let ambient = if file == desktop() { "||" } else { "|here|" };
        assert_eq!(home.read("seen"), format!("project|{}\n", expected.replace('|', ambient)));
    }
}

#[test]
fn clients_that_withhold_variables_are_told_to_pass_them_and_to_wait() {
    let home = Home::new();
    home.write(&desktop(), "{}");
    home.write_servers(
        GEMINI,
        json!({ "a": { "command": "x", "args": ["$KEY", "${LOG:-info}"] } }),
    );
    home.write(
        CODEX,
        "[mcp_servers.b]\ncommand = 'x'\nenv_vars = ['PASSED']\ncwd = '~/b'\ntool_timeout_sec = 900\n\
         [mcp_servers.c]\nurl = 'https://example.com/${x}'\nbearer_token_env_var = 'BEARER'",
    );
    let report = home.init();
    assert_has!(
        home.read(CODEX),
        r#"env_vars = ["BEARER", "KEY", "LOG", "PASSED"]"#,
        "tool_timeout_sec = 900"
    );
    assert_eq!(home.parsed(GEMINI)["mcpServers"]["trunkline"]["env"]["KEY"], "${KEY}");
    assert_has!(home.parsed(&desktop())["mcpServers"]["trunkline"]["env"]["PATH"], "/usr/bin");
    assert_has!(report["notes"].to_string(), "Claude Desktop lacks", "BEARER, KEY, PASSED");
    assert_has!(
        home.read(OWN),
        "cwd = \"~/b\"\ntimeout = \"15m\"",
        "/$${x}",
        "\"Bearer ${BEARER}\""
    );
}

/// G18.
#[test]
fn a_server_gets_the_variables_that_its_client_gave_it() {
    let home = Home::new();
    home.write(
        "witness",
        "echo \"$GITHUB_TOKEN|$OTHER_KEY|$PLAIN\" > ~/$1; exec trunkline sample demo",
    );
    let entry = |name| json!({ "command": "sh", "args": [home.path("witness"), name] });
    let table =
        |name| format!("[mcp_servers.{name}]\ncommand = 'sh'\nargs = {}\n", entry(name)["args"]);
    home.write(
        CODEX,
        table("codex") + &table("both") + &table("github") + "env_vars = ['GITHUB_TOKEN']",
    );
    home.write_servers(&desktop(), json!({ "desktop": entry("desktop") }));
    home.write_servers(GEMINI, json!({ "gemini": entry("gemini") }));
    home.write_servers(CLAUDE, json!({ "claude": entry("claude"), "both": entry("both") }));
    home.init();

    for (name, expected) in [
        ("github", "t||"),
        ("codex", "||"),
        ("desktop", "||"),
        ("gemini", "||p"),
        ("claude", "|k|p"),
        ("both", "|k|p"),
    ] {
        let variables = "GITHUB_TOKEN=t OTHER_KEY=k PLAIN=p";
        home.run(&format!("env {variables} trunkline call {name}__echo message=hi")).exits(0);
        assert_eq!(home.read(name).trim(), expected, "{name}");
    }
    assert_has!(
        home.read(OWN),
        "inherit_env = \"no-secrets\"\ncwd = \"${cwd}\"\ntimeout = \"10m\""
    );
}

/// G18.
#[test]
fn no_server_inherits_what_only_an_entry_that_stays_names() {
    let home = Home::new();
    home.write("witness", "env | grep =given | sort > ~/seen; exec trunkline sample demo");
    let witness = json!({ "command": "sh", "args": [home.path("witness"), "${env:SHARED:-}"] });
    let off = json!({ "command": "x", "disabled": true, "args": ["${env:OFF}", "${env:SHARED}"] });
    let kept = json!({ "command": "x", "args": ["${workspaceFolder}"], "env": { "DB_PASS": "a" } });
    home.write_servers(CURSOR, json!({ "w": witness, "off": off, "kept": kept }));
    let project = json!({ "mcpServers": { "p": { "command": "x", "args": ["-e", "PROJECT"] } } });
    home.write(CLAUDE, json!({ "projects": { "/shop": project } }));
    let codex = |name: &str| {
        let entry = format!("url = 'http://a'\nbearer_token_env_var = '{name}'\nenabled = false");
        home.write(CODEX, format!("{}\n[mcp_servers.{name}]\n{entry}\n", home.read(CODEX)));
    };
    let seen = || {
        let names = ["OFF", "DB_PASS", "PROJECT", "BEARER", "LATER", "SHARED"];
        let variables = names.map(|name| format!("{name}=given")).join(" ");
        home.run(&format!("env {variables} trunkline call w__echo message=hi")).exits(0);
        home.read("seen").replace("=given\n", " ")
    };
    codex("BEARER");
    codex("ABC123SECRET");
    assert_has!(home.init()["notes"].to_string(), "BEARER, DB_PASS, OFF, PROJECT.");
    assert_eq!(seen(), "LATER SHARED ");
    codex("LATER");
    home.init();
    assert_eq!(seen(), "SHARED ");
    assert_has!(home.run("trunkline init --yes").exits(0).stdout, "Nothing was changed");
    home.undo();
    assert!(!home.path(OWN).exists());
}

#[test]
fn a_variable_that_comes_empty_takes_down_only_its_server() {
    let home = Home::new();
    home.write_servers(GEMINI, json!({ "a": demo(), "b": { "httpUrl": "$ADDRESS" } }));
    assert_eq!(client(&home.init(), "Gemini CLI")["moved"], json!(["a", "b"]));
    let listed = home.run("env ADDRESS= trunkline list").exits(0);
    assert_has!(listed.stdout, "a__add");
    assert_has!(listed.stderr, "not a URL");
}

#[test]
fn what_the_gateway_cannot_serve_alike_stays_and_says_why() {
    let cases = [
        (json!({ "command": "x", "disabled": true }), "disabled by its entry"),
        (json!({ "command": "x", "enabled": "false" }), "true or false"),
        (json!({ "command": "x", "envFile": "/env" }), "`envFile`"),
        (json!({ "command": "x", "autoApprove": ["read"] }), "`autoApprove`"),
        (json!({ "url": "https://example.com", "oauth": { "clientId": "s3cret" } }), "`oauth`"),
        (json!({ "command": "x", "args": ["${input:key}"] }), "${input:…}"),
        (json!({ "command": "x", "args": ["${workspaceFolder}"] }), "${workspaceFolder}"),
        (json!({ "command": "x", "args": ["."] }), "relative path"),
        (json!({ "command": "bin/x" }), "relative path"),
        (json!({ "command": "x", "cwd": "sub" }), "relative path"),
        (json!({ "command": "x 's3cret y'" }), "whole command line"),
        (json!({ "command": "x", "env": { "KEY": null } }), "found null"),
        (json!({ "type": "ws", "url": "wss://example.com" }), "`type`"),
        (json!({ "url": "s3cret" }), "not a URL"),
        (json!({ "url": "http://localhost:8750/mcp" }), "a gateway itself"),
        (json!({ "command": "trunkline", "args": ["serve", "--stdio"] }), "a gateway itself"),
    ];
    let home = Home::new();
    let numbered = || cases.iter().enumerate().map(|(at, case)| (format!("s{at}"), case));
    let mut servers: Value = numbered().map(|(name, (entry, _))| (name, entry.clone())).collect();
    servers["plain"] = json!({ "command": "x", "autoApprove": [], "disabled": false });
    home.write_servers(CURSOR, servers);

    let report = home.init();
    assert!(!report.to_string().contains("s3cret"));
    let cursor = client(&report, "Cursor");
    assert_eq!(cursor["moved"], json!(["plain"]));
    for (name, (entry, why)) in numbered() {
        assert_has!(reason(cursor, &name), *why);
        assert_eq!(home.parsed(CURSOR)["mcpServers"][&name], *entry);
    }
    assert_eq!(home.read(OWN).matches("[servers.").count(), 1);
}

#[test]
fn a_name_moves_only_if_every_client_agrees() {
    let home = Home::new();
    let keyed = |key| json!({ "command": "x", "env": { "KEY": key } });
    let cursor = json!({
        "same": keyed("${env:KEY}"), "other": keyed("one"), "filtered": demo(), "excluded": demo(),
        "off": demo(), "denied": demo(), "denied-not": demo(),
    });
    home.write_servers(CURSOR, cursor);
    let mut filtered = demo();
    filtered["excludeTools"] = json!(["add"]);
    let servers = json!({ "same": keyed("$KEY"), "other": keyed("two"), "filtered": filtered });
    home.write(GEMINI, json!({ "mcpServers": servers, "mcp": { "excluded": ["excluded"] } }));
    let project =
        json!({ "mcpServers": { "db": demo(), "own": demo() }, "disabledMcpServers": ["off"] });
    home.write(CLAUDE, json!({ "mcpServers": { "db": demo() }, "projects": { "/shop": project } }));
    home.write(".claude/settings.json", json!({ "permissions": { "deny": ["mcp__denied__add"] } }));

    let report = home.init();
    let [cursor, gemini, claude] =
        ["Cursor", "Gemini CLI", "Claude Code"].map(|it| client(&report, it));
    assert_eq!(
        (&cursor["moved"], &gemini["moved"]),
        (&json!(["same", "denied-not"]), &json!(["same"]))
    );
    assert_has!(reason(cursor, "other"), "Gemini CLI has a different server");
    assert_has!(reason(gemini, "filtered"), "Cursor has a different server");
    assert_has!(reason(cursor, "excluded"), "`mcp.excluded`");
    assert_has!(reason(cursor, "off"), "disabled in the project /shop");
    assert_has!(reason(cursor, "denied"), ".claude/settings.json");
    assert_has!(reason(claude, "db"), "replaces it");
    assert_has!(reason(claude, "own"), "belongs to the project /shop");
    assert_eq!(home.parsed(CLAUDE)["projects"]["/shop"], project);
    assert_eq!(home.read(OWN).matches("[servers.").count(), 2);
}

#[test]
fn an_existing_file_is_only_added_to() {
    let home = Home::new();
    let own = "import = ['~/.cursor/mcp.json'] # mine\n[servers.taken]\ncommand = 'y'\n[servers.off]\nenabled = false\n";
    home.write(OWN, own);
    home.write_servers(CURSOR, json!({ "taken": demo(), "off": demo(), "new": demo() }));
    let report = home.init();
    assert_has!(reason(client(&report, "Cursor"), "taken"), "trunkline.toml has another");
    assert_eq!(home.server_names(CURSOR), ["taken", "off", "trunkline"]);
    assert!(home.read(OWN).starts_with(&format!("{own}\n[servers.new]\n")));

    let broken = Home::new();
    broken.write(OWN, "lisen = 1");
    broken.write_servers(CURSOR, json!({ "a": demo() }));
    assert_has!(broken.run("trunkline init --yes").exits(2).stderr, "`listen`");
    assert_has!(
        broken.run("trunkline init --yes --config .cursor/mcp.json").exits(2).stderr,
        "a client's file"
    );
    assert_eq!(broken.server_names(CURSOR), ["a"]);
}
