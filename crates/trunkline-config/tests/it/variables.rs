//! Variables, in each client's spelling.

use trunkline_config::{Config, Environment};

use crate::machine::*;

#[test]
fn variables_are_expanded() {
    let variables = [("V", "v"), ("EMPTY", ""), ("LOOP", "${V}"), ("TRUNKLINE_INPUT_API_KEY", "k")];
    let machine = Machine::new(&variables);
    for (written, expanded) in [
        ("a${V}b${env:V}", "avbv"),
        ("${V:-x} ${UNSET:-http://x:1} ${EMPTY:-x} ${UNSET:-}${EMPTY}", "v http://x:1 x "),
        ("${UNSET:-${V}}", "v"),
        ("${LOOP}", "${V}"),
        ("${workspaceFolder}${/}src", &machine.text_path("app/src")),
        ("${workspaceFolderBasename}", "app"),
        ("${userHome}", &machine.text_path("home")),
        ("${input:api-key} ${input:region}", "k eu"),
        ("$V pa$$ ${1} ${a.b} ${} ${V", "$V pa$$ ${1} ${a.b} ${} ${V"),
    ] {
        let file = serde_json::json!({
            "inputs": [{"id": "api-key", "default": "unused"}, {"id": "region", "default": "eu"}],
            "servers": {"a": {"command": "x", "args": [written], "env": {"E": written}}},
        });
        let process = process(&machine.load("app/.vscode/mcp.json", file.to_string()), "a");
        assert_eq!([&process.line[1], &process.env["E"]], [expanded; 2]);
    }
}

#[test]
fn an_unset_variable_disables_that_server_alone() {
    let machine = Machine::new(&[]);
    let config = machine.load(
        "mcp.json",
        r#"{"servers": {
            "plain": {"command": "x", "env": {"TOKEN": "${TOKEN}"}},
            "env": {"url": "http://a", "headers": {"Key": "${env:KEY}"}},
            "input": {"command": "x", "args": ["${input:db-url}"]},
            "editor": {"command": "${command:python.interpreterPath}"},
            "fine": {"command": "x"}}}"#,
    );
    assert_says(reason(&config, "plain"), &["TOKEN is not set", "mcp.json:2"]);
    assert_says(reason(&config, "env"), &["KEY is not set", "mcp.json:3"]);
    assert_says(reason(&config, "input"), &["${input:db-url}", "TRUNKLINE_INPUT_DB_URL"]);
    assert_says(reason(&config, "editor"), &["only the editor"]);
    assert_eq!(process(&config, "fine").line, ["x"]);

    let config =
        machine.load("trunkline.toml", "servers.a.url = '${URL}'\nservers.b.command = 'x'");
    assert_says(reason(&config, "a"), &["URL is not set", "trunkline.toml:1"]);
    assert_eq!(process(&config, "b").line, ["x"]);
}

#[test]
fn a_variable_that_the_entry_sets_is_left_to_the_server() {
    let config = Machine::new(&[]).load(
        "claude_desktop_config.json",
        r#"{"mcpServers": {"a": {"command": "npx",
            "args": ["mcp-remote", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer t"}}}}"#,
    );
    assert_eq!(process(&config, "a").line[2], "Authorization:${AUTH}");
}

#[test]
fn gemini_has_bare_variables() {
    let config = Machine::new(&[("V", "v")]).load(
        "home/.gemini/settings.json",
        r#"{"mcpServers": {
            "a": {"command": "x", "args": ["$V/${V}", "pa$sword", "PA$SWORD", "$5", "$"]},
            "b": {"command": "x", "env": {"KEY": "$MY_KEY"}}}}"#,
    );
    assert_eq!(process(&config, "a").line, ["x", "v/v", "pa$sword", "PA$SWORD", "$5", "$"]);
    assert_says(reason(&config, "b"), &["MY_KEY is not set"]);
}

#[test]
fn the_workspace_of_a_user_level_file_is_never_the_whole_home() {
    let machine = Machine::new(&[]);
    let content = r#"{"mcpServers": {"a": {"command": "x", "args": ["${workspaceFolder}"]}}}"#;
    let config = machine.load("home/.cursor/mcp.json", content);
    assert_eq!(process(&config, "a").line[1], machine.text_path("project"));

    for current_dir in [machine.path("home"), "/".into()] {
        let environment = Environment::new(machine.path("home"), current_dir);
        let config = Config::load_with("~/.cursor/mcp.json".as_ref(), &environment).unwrap();
        assert_says(reason(&config, "a"), &["${workspaceFolder}", "project"]);
    }
}

#[test]
fn defaults_nest_only_so_far() {
    let nested = "${A:-".repeat(10_000) + &"}".repeat(10_000);
    let file = serde_json::json!({"servers": {"a": {"command": nested}}});
    assert_says(reason(&Machine::new(&[]).load("mcp.json", file.to_string()), "a"), &["at most 8"]);
}

/// G20.
#[test]
fn a_reference_that_nothing_fills_in_is_an_error_in_every_key() {
    let machine = Machine::new(&[("SET", "1")]);
    let files = [
        "servers.a = { command = '@' }",
        "servers.a = { command = 'x', args = ['/srv/@'] }",
        "servers.a = { command = '${UNSET}', env = { A = '@' } }",
        "servers.a = { command = 'x', cwd = '${SET:-@}' }",
        "servers.a = { command = 'x', disabled_tools = ['@'] }",
        "servers.a = { url = 'http://a/@' }",
        "servers.a = { url = 'http://a', headers = { User = '@' } }",
        "servers.a = { url = 'http://a', oauth = { scopes = ['@'] } }",
        "auth.oidc = { issuer = 'https://a', audience = '@' }",
        "policy.file = '@'",
    ];
    let references =
        ["${principal.name}", "${secret:X}", "${personal:X}", "${a.b:-c}", "${my-key}"];
    for file in files {
        for reference in references.into_iter().chain(["${1}", "${}", "${ SET }", "${config:a}"]) {
            let refused = machine.try_load("trunkline.toml", file.replace('@', reference));
            assert_says(refused.unwrap_err(), &["nothing fills in", "trunkline.toml:1", "$${"]);
        }
    }
    for (file, said) in [
        ("servers.a = { url = 'http://a/${principal.name}' }", "${principal.name} in `url`"),
        ("servers.a = { command = 'x', args = ['hunter2${SET'] }", "never closed"),
        ("servers.a = { command = 'x', args = ['${hunter2!}'] }", "${…}"),
        ("servers.a = { command = 'x', env = { '${SET}' = '1' } }", "only in values"),
    ] {
        let refused = machine.try_load("trunkline.toml", file).unwrap_err().to_string();
        assert!(refused.contains(said) && !refused.contains("hunter2"), "{refused}");
    }

    let file = "servers.a = { command = 'x', args = ['$${a.b} $${', '${NO:-$${1}} $1'], \
                disabled_tools = ['$${a.b}', 't${SET}'] }";
    let config = machine.load("trunkline.toml", file);
    assert_eq!(process(&config, "a").line, ["x", "${a.b} ${", "${1} $1"]);
    assert_eq!(server(&config, "a").disabled_tools, ["${a.b}", "t1"]);
}
