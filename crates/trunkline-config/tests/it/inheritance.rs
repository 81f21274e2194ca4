//! A server gets the variables that its client gave it, and none that only others name.

use serde_json::json;
use trunkline_config::Config;

use crate::machine::*;

const VARIABLES: [(&str, &str); 6] = [
    ("GITHUB_TOKEN", "t"),
    ("EDITOR", "vi"),
    ("HOME", "/home"),
    ("https_proxy", "http://proxy"),
    ("JAVA_HOME", "/java"),
    ("UPSTREAM", "https://ada:sesame@example.com"),
];

/// Those of `VARIABLES` that are set for the server, or that it inherits beyond the basic ones.
fn given(config: &Config, name: &str) -> Vec<&'static str> {
    let (process, withheld) = (process(config, name), &server(config, name).withheld_env);
    let is_given = |name: &&str| {
        process.env.contains_key(*name)
            || (process.inherit_env && !withheld.iter().any(|it| it == name))
    };
    VARIABLES.map(|(name, _)| name).into_iter().filter(is_given).collect()
}

fn all_but(withheld: &[&str]) -> Vec<&'static str> {
    VARIABLES.iter().map(|(name, _)| *name).filter(|name| !withheld.contains(name)).collect()
}

#[test]
fn each_client_passes_on_what_it_would() {
    let machine = Machine::new(&VARIABLES);
    let json = r#"{"mcpServers": {"a": {"command": "x"}}}"#;
    for (file, text, expected) in [
        ("home/.codex/config.toml", "[mcp_servers.a]\ncommand = 'x'", vec![]),
        ("claude_desktop_config.json", json, vec![]),
        ("home/.gemini/settings.json", json, all_but(&["GITHUB_TOKEN", "UPSTREAM"])),
        ("home/.claude.json", json, all_but(&[])),
        ("home/.cursor/mcp.json", json, all_but(&[])),
    ] {
        assert_eq!(given(&machine.load(file, text), "a"), expected, "{file}");
        let importing = machine.load("trunkline.toml", format!("import = ['{file}']"));
        assert_eq!(given(&importing, "a"), expected, "{file}");
    }

    let lists = json!({"allowed": ["GITHUB_TOKEN"], "blocked": ["EDITOR"]});
    let file = json!({"security": {"environmentVariableRedaction": lists}, "mcpServers": {"a": {"command": "x"}}});
    let config = machine.load("home/.gemini/settings.json", file.to_string());
    assert_eq!(given(&config, "a"), all_but(&["EDITOR", "UPSTREAM"]));
}

#[test]
fn no_server_inherits_what_only_another_entry_names() {
    let machine = Machine::new(&VARIABLES);
    for other in [
        json!({"command": "x", "env": {"T": "${GITHUB_TOKEN}"}}),
        json!({"command": "x", "env": {"GITHUB_TOKEN": "its own"}}),
        json!({"command": "x", "args": ["${NO:-${env:GITHUB_TOKEN}}"], "disabled": true}),
        json!({"command": "sh", "args": ["-c", "x $GITHUB_TOKEN ${UNSET}"]}),
        json!({"command": "docker", "args": ["run", "-e", "GITHUB_TOKEN", "x"]}),
        json!({"url": "http://a", "headers": {"Authorization": "Bearer ${GITHUB_TOKEN:-}"}}),
    ] {
        let shared = ["${HOME}", "${https_proxy}", "${JAVA_HOME}"];
        let file = json!({"mcpServers": {
            "plain": {"command": "x"},
            "other": other,
            "sharing": {"command": "docker", "args": ["run", "-e", "GITHUB_TOKEN", "y"]},
            "machine": {"command": "x", "args": shared, "env": {"EDITOR": "ed"}},
        }});
        assert_eq!(given(&machine.load("mcp.json", file.to_string()), "sharing"), all_but(&[]));
        let file = file.to_string().replace(r#""GITHUB_TOKEN","y""#, r#""y""#);
        let config = machine.load("mcp.json", &file);
        assert_eq!(given(&config, "plain"), all_but(&["GITHUB_TOKEN"]), "{file}");
    }
}

#[test]
fn an_entry_names_a_secret_that_it_sets_by_any_telltale_name_or_shape() {
    for (name, value, is_named) in [
        ("GH_PAT", "a", true),
        ("DB_PASS", "a", true),
        ("DATABASE_URL", "pg://ada:sesame@db", true),
        ("GIT_AUTHOR_NAME", "Ada", false),
    ] {
        let other = json!({"command": "x", "env": {name: value}});
        let file = json!({"mcpServers": {"a": {"command": "x"}, "b": other}});
        let config = Machine::new(&[(name, "set")]).load("mcp.json", file.to_string());
        assert_eq!(server(&config, "a").withheld_env == [name], is_named, "{name}");
    }
    let refused = Machine::new(&[]).try_load("trunkline.toml", "withhold_env = ['AWS_*']");
    assert_says(refused.unwrap_err(), &["withhold_env", "whole name"]);
}

#[test]
fn nor_what_an_import_or_the_gateways_own_settings_name() {
    let machine = Machine::new(&VARIABLES);
    for (file, entry) in [
        ("a.toml", "command = 'x'\nenv_vars = ['GITHUB_TOKEN']"),
        ("b.toml", "url = 'http://a'\nbearer_token_env_var = 'GITHUB_TOKEN'"),
        ("c.toml", "url = 'http://a'\nenv_http_headers = { Key = 'GITHUB_TOKEN' }"),
    ] {
        machine.write(file, format!("[mcp_servers.b]\n{entry}"));
    }
    for other in [
        "import = ['a.toml']",
        "import = ['b.toml']\nservers.b.enabled = false",
        "import = ['c.toml']",
        "withhold_env = ['GITHUB_TOKEN']",
        "store.url = 'postgres://ada:${GITHUB_TOKEN}@db/db?sslrootcert=${HOME}/ca'",
        "servers.b = { url = 'http://a', oauth = { client_id = 'c', client_secret = '${GITHUB_TOKEN}' } }",
        "servers.b = { command = 'x', env_vars = ['GITHUB_TOKEN'] }",
    ] {
        let file = format!("{other}\nservers.a = {{ command = 'x', inherit_env = true }}");
        let config = machine.load("trunkline.toml", file);
        assert_eq!(given(&config, "a"), all_but(&["GITHUB_TOKEN"]), "{other}");
    }

    let file = "servers.a = { command = 'x', env_vars = ['GITHUB_TOKEN', 'UNSET'] }
                servers.b = { command = 'x', inherit_env = 'no-secrets' }";
    let config = machine.load("trunkline.toml", file);
    assert_eq!(process(&config, "a").env, pairs(&[("GITHUB_TOKEN", "t")]));
    assert_eq!(given(&config, "b"), all_but(&["GITHUB_TOKEN", "UPSTREAM"]));
}

#[test]
fn no_server_inherits_the_password() {
    let file = "store.url = 'postgres://ada:${env:WORD}@${DB:-db}/db'\n\
                servers.a = { command = 'a', inherit_env = true }";
    let config = Machine::new(&[("WORD", "sesame")]).load("trunkline.toml", file);
    assert_eq!(config.servers[0].withheld_env, ["PGPASSWORD", "WORD", "DB"]);
}
