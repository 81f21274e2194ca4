//! What `trunkline.toml` means when it is right.

use std::time::Duration;

use trunkline::{AskKind, Era, Limits};
use trunkline_config::{Config, PolicyConfig, PolicyMode, ServerConfig};

use crate::machine::*;

#[test]
fn every_setting_is_read() {
    let config = Machine::new(&[("PORT", "9001")]).load(
        "trunkline.toml",
        r#"
        listen = "localhost:${PORT}"
        public_url = "https://MCP.example.com/"
        allowed_origins = ["https://App.example.com:443/", "vscode-webview://abc"]
        lenient = true
        auth.anonymous = true
        [limits]
        message_size = "2MiB"
        nesting = 0x40
        concurrent_calls = 2_000
        list_pages = 4
        list_items = 5
        ask_rounds = 6
        state_lifetime = "7m"
        approval_lifetime = "2h"
        header_timeout = "800ms"
        header_size = "16KiB"
        concurrent_requests = 11
        subscriptions = 12
        connections = 13
        receive_memory = "14MiB"
        send_memory = "15MiB"
        drain_timeout = "16s"
        legacy_sessions = 9
        "#,
    );
    assert_eq!(config.listen.to_string(), "127.0.0.1:9001");
    assert_eq!(config.public_url.as_deref(), Some("https://mcp.example.com"));
    assert_eq!(config.allowed_origins, ["https://app.example.com", "vscode-webview://abc"]);
    assert!(config.lenient && config.anonymous);

    let mut limits = Limits::default();
    (limits.message_size, limits.nesting, limits.concurrent_calls) = (2 << 20, 64, 2000);
    (limits.list_pages, limits.list_items, limits.ask_rounds, limits.legacy_sessions) =
        (4, 5, 6, 9);
    limits.state_lifetime = Duration::from_secs(420);
    limits.header_timeout = Duration::from_millis(800);
    (limits.header_size, limits.drain_timeout) = (16 << 10, Duration::from_secs(16));
    (limits.concurrent_requests, limits.subscriptions, limits.connections) = (11, 12, 13);
    (limits.receive_memory, limits.send_memory) = (14 << 20, 15 << 20);
    assert_eq!(config.limits, limits);
    assert_eq!(config.approval_lifetime, Duration::from_secs(7200));
}

#[test]
fn a_server_has_defaults() {
    let machine = Machine::new(&[]);
    machine.write("project/trunkline.toml", "[servers.'my files.é-1']\ncommand = 'npx'");
    let config = Config::load_with("trunkline.toml".as_ref(), &machine.environment).unwrap();
    assert_eq!(config.path, Some(machine.path("project/trunkline.toml")));
    assert_eq!(config.listen.to_string(), "127.0.0.1:8750");
    assert!(!config.lenient && !config.anonymous && config.warnings.is_empty());

    let server = &config.servers[0];
    assert_eq!(Some(&server.source), config.path.as_ref());
    assert_eq!(server.prefix, "my_files__-1__");
    assert_eq!(server.asks, [AskKind::Form, AskKind::Url]);
    let times = [server.timeout, server.max_time, server.startup_timeout];
    assert_eq!(times.map(|time| time.as_secs()), [120, 3600, 120]);
    assert!(server.offers_tool("anything") && !server.shared && server.era == Era::Auto);

    let process = process(&config, &server.name);
    assert_eq!(process.line, ["npx"]);
    assert_eq!(process.cwd, Some(machine.path("project")));
    assert!(!process.inherit_env && process.env.is_empty());
}

#[test]
fn every_key_of_a_server_is_read() {
    let machine = Machine::new(&[("TOKEN", "t0\n")]);
    let config = machine.load(
        "etc/trunkline.toml",
        r#"
        [servers.zeta]
        command = "./my bin/files"
        args = ["--port", 8080, "$${HOME}"]
        env = { LEVEL = "${LEVEL:-info}", DEBUG = true }
        inherit_env = true
        cwd = "~/docs"
        prefix = ""
        enabled_tools = ["read", "write"]
        disabled_tools = ["write "]
        asks = ["roots", "roots", "sampling"]
        shared = true
        era = "legacy"
        validate = false
        max_time = "3h"
        timeout = "4h"
        startup_timeout = "5s"
        [servers.off]
        enabled = false
        [servers.alpha]
        url = ["http://127.0.0.1:9000/mcp"]
        headers = { Authorization = "Bearer ${TOKEN}" }
        timeout = "2h"
        "#,
    );
    assert_eq!((names(&config), skipped(&config)), (vec!["zeta", "alpha"], vec!["off"]));
    let process = process(&config, "zeta");
    assert_eq!(process.line, [&machine.text_path("etc/my bin/files"), "--port", "8080", "${HOME}"]);
    assert_eq!(process.env, pairs(&[("LEVEL", "info"), ("DEBUG", "true")]));
    assert_eq!((process.cwd, process.inherit_env), (Some(machine.path("home/docs")), true));

    let [zeta, alpha]: &[ServerConfig; 2] = config.servers[..].try_into().unwrap();
    assert_eq!(["read", "write", "other"].map(|tool| zeta.offers_tool(tool)), [true, false, false]);
    assert_eq!(zeta.asks, [AskKind::Roots, AskKind::Sampling]);
    assert!(zeta.prefix.is_empty() && zeta.shared && zeta.era == Era::Legacy);
    let times = [zeta.timeout, zeta.max_time, zeta.startup_timeout, alpha.max_time];
    assert_eq!(times.map(|time| time.as_secs()), [4 * 3600, 3 * 3600, 5, 2 * 3600]);
    assert_eq!(
        alpha.transport,
        http("http://127.0.0.1:9000/mcp", &[("Authorization", "Bearer t0")])
    );
}

#[test]
fn names_that_give_one_prefix_are_reported() {
    let config = Machine::new(&[])
        .load("trunkline.toml", "servers = { 'a.b' = { command = 'x' }, a_b = { command = 'y' } }");
    assert_says(&config.warnings[0], &["\"a.b\"", "\"a_b\"", "a_b__"]);
}

#[test]
fn debug_shows_no_secret() {
    let machine = Machine::new(&[("KEY", "hunter2")]);
    let config = machine.load(
        "trunkline.toml",
        r#"
        servers.a = { command = "x", args = ["${KEY}"], env = { API_KEY = "${KEY}" } }
        servers.b.url = "https://u:${KEY}@example.com/${KEY}?k=${KEY}"
        servers.b.headers.Authorization = "${KEY}"
        servers.own.url = "http://localhost:8750/mcp?k=${KEY}"
        "#,
    );
    let shown = format!("{config:?} {:?}", machine.environment);
    assert_says(&shown, &["API_KEY", "https://example.com", "Authorization"]);
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn the_manuals_example_loads() {
    let manual = include_str!("../../../../docs/configuration.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let machine = Machine::new(&[("DESK_TOKEN", "t")]);
    machine.write("home/.cursor/mcp.json", r#"{"mcpServers": {"git": {"command": "uvx"}}}"#);
    let config = machine.load("trunkline.toml", example);
    assert_eq!(names(&config), ["files", "desk", "git"]);
    assert!(config.warnings.is_empty());
}

#[test]
fn the_policy_section_names_a_file_and_a_mode() {
    let machine = Machine::new(&[]);
    let config = machine.load("a/trunkline.toml", "[policy]\nfile = 'p.cedar'\nmode = 'log'");
    let PolicyConfig { file, mode, .. } = config.policy.unwrap();
    assert_eq!((file, mode), (machine.path("a/p.cedar"), PolicyMode::Log));
    assert_says(machine.try_load("trunkline.toml", "[policy]").unwrap_err(), &["names no file"]);
}
