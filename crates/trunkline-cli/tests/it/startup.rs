//! What `serve` finds by itself, and what it tells its user to paste.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{BINARY, Home, Process, assert_has, call, http};

/// The line under the heading that names this client.
fn advice_for<'a>(report: &'a str, client: &str) -> &'a str {
    let mut lines = report.lines().skip_while(|line| !line.starts_with(client));
    lines.nth(1).unwrap_or_else(|| panic!("nothing for {client} in:\n{report}")).trim()
}

fn entry_for(report: &str, client: &str) -> Value {
    serde_json::from_str::<Value>(advice_for(report, client)).unwrap()["mcpServers"]["trunkline"]
        .take()
}

fn report_of(gateway: &Process) -> String {
    ["Claude Desktop", "\n", "\n"].map(|text| gateway.says(text)).concat()
}

#[test]
fn with_no_configuration_it_serves_the_samples() {
    let home = Home::new();
    let (gateway, url) = home.listen("trunkline serve");
    let report = report_of(&gateway);

    assert_has!(
        report,
        "the samples",
        "demo       ready, modern (2026-07-28), 2 tools",
        "desk       ready",
        "workshops  ready"
    );
    assert_eq!(
        advice_for(&report, "Claude Code"),
        format!("claude mcp add --transport http trunkline {url}")
    );
    assert_eq!(advice_for(&report, "Codex"), format!("codex mcp add trunkline --url {url}"));
    assert_eq!(entry_for(&report, "Cursor"), json!({ "url": url }));
    assert_eq!(
        entry_for(&report, "Claude Desktop"),
        json!({ "command": BINARY, "args": ["serve", "--stdio"] })
    );
    assert_eq!(http::get(&url.replace("/mcp", "/readyz")).status, 200);
}

#[test]
fn the_entry_for_a_desktop_client_works_with_no_shell_and_from_anywhere() {
    let home = Home::new();
    let servers =
        json!({ "mcpServers": { "demo": { "command": "trunkline", "args": ["sample", "demo"] } } });
    home.write("Ada's \"files\"/servers.json", servers);
    let (gateway, _) =
        home.listen(r#"trunkline serve --state kept --config "Ada's \"files\"/servers.json""#);
    let entry = entry_for(&report_of(&gateway), "Claude Desktop");

    let mut launch = Command::new(entry["command"].as_str().unwrap());
    launch.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    launch.current_dir("/").env_clear().env("PATH", entry["env"]["PATH"].as_str().unwrap());
    let sum = Process::start(&mut launch).exchange(&call("demo__add", json!({ "a": 19, "b": 23 })));
    assert_eq!(sum["result"]["content"][0]["text"], "The sum is 42");
    assert_eq!(entry["args"][5], json!(home.path("kept")));
}

#[test]
fn the_entry_for_a_desktop_client_reaches_a_shared_gateway_as_its_user() {
    let home = Home::new();
    home.write("policy.cedar", r#"permit (principal == User::"ada", action, resource);"#);
    home.write(
        "trunkline.toml",
        "public_url = 'https://mcp.example.com'\n[auth]\ntokens = true\n\
         [policy]\nfile = 'policy.cedar'\n\
         [servers.demo]\ncommand = 'trunkline'\nargs = ['sample', 'demo']",
    );
    let token = home.run("trunkline token create ada").exits(0).stdout;
    let (gateway, url) = home.listen("trunkline serve");
    let entry = entry_for(&report_of(&gateway), "Claude Desktop").to_string();
    assert_has!(entry, "https://mcp.example.com/mcp");
    let entry = entry.replace("https://mcp.example.com/mcp", &url);
    let entry: Value = serde_json::from_str(&entry.replace("YOUR_TOKEN", token.trim())).unwrap();

    let desktop = Home::new();
    let mut launch = desktop.command(entry["command"].as_str().unwrap());
    launch.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    launch.envs(
        entry["env"].as_object().unwrap().iter().map(|(name, it)| (name, it.as_str().unwrap())),
    );
    let sum = Process::start(&mut launch).exchange(&call("demo__add", json!({ "a": 19, "b": 23 })));
    assert_eq!(sum["result"]["content"][0]["text"], "The sum is 42");
}

#[test]
fn commands_to_paste_are_quoted_for_a_shell() {
    let home = Home::new();
    let file = "Ada's $HOME `files`/trunkline.toml";
    home.write(file, "[servers.'my demo']\ncommand = 'trunkline'\nargs = ['sample', 'demo']");
    let mut serve = home.command("trunkline serve --stdio --server 'my demo' --config");
    serve.arg(file);
    let report = report_of(&Process::on_terminal(serve));

    for (client, program) in [("Claude Code", "claude"), ("Codex", "codex")] {
        home.write(
            "pasted",
            format!("{program}() {{ printf '%s|' \"$@\"; }}\n{}", advice_for(&report, client)),
        );
        let expected = format!(
            "mcp|add|trunkline|--|{BINARY}|serve|--stdio|--config|{}|--server=my demo|",
            home.path(file).display()
        );
        assert_eq!(home.run("sh pasted").exits(0).stdout, expected);
    }
}

#[test]
fn one_server_is_announced_at_its_own_path() {
    let home =
        Home::with_servers(&[("'my/demo 2'", "trunkline sample demo"), ("other", "touch started")]);
    let (gateway, _) = home.listen("trunkline serve --server 'my/demo 2'");
    let url = entry_for(&report_of(&gateway), "Cursor")["url"].take();

    assert_eq!(
        home.run(&format!("trunkline call add a=19 b=23 --url {url}")).stdout,
        "The sum is 42\n"
    );
    assert!(!home.path("started").exists());
}

#[test]
fn what_is_skipped_or_doubtful_is_reported() {
    let home = Home::new();
    let long = "a-name-so-long-that-some-clients-will-refuse-the-tools-under-it";
    let servers = json!({
        long: { "command": "trunkline", "args": ["sample", "demo"] },
        "off": { "command": "trunkline", "disabled": true },
        "keyless": { "command": "trunkline", "env": { "KEY": "${ABSENT_KEY}" } },
    });
    home.write("claude_desktop_config.json", json!({ "mcpServers": servers }));
    let (gateway, _) = home.listen("trunkline serve --config claude_desktop_config.json");

    let report = gateway.says("each tool twice");
    assert_has!(report, "skipped: ", "ABSENT_KEY", "64");
}
