//! What a user reads when the configuration is wrong.

use trunkline_config::Config;

use crate::machine::*;

#[track_caller]
fn assert_refused(content: &str, line: usize, parts: &[&str]) {
    let error = Machine::new(&[]).try_load("trunkline.toml", content).unwrap_err();
    assert_eq!(error.line(), Some(line), "{error}");
    assert_says(&error, &[&format!("trunkline.toml:{line}:"), "help:"]);
    assert_says(&error, parts);
}

#[test]
fn an_error_shows_the_place_and_the_fix() {
    let machine = Machine::new(&[]);
    let error =
        machine.try_load("trunkline.toml", "[servers.a]\r\ncomand = \"npx\"\r\n").unwrap_err();
    let expected = format!(
        "unknown key `comand`\n --> {}:2:1\n  |\n2 | comand = \"***\"\n  | ^^^^^^\n  |\n  \
         = help: did you mean `command`?",
        error.path().display()
    );
    assert_eq!(error.to_string(), expected);
}

#[test]
fn an_unknown_key_gets_the_nearest() {
    assert_refused("lisen = 'x'", 1, &["`listen`"]);
    assert_refused("[server.a]\ncommand = 'x'", 1, &["`servers`"]);
    assert_refused("[mcp_servers.a]\ncommand = 'x'", 1, &["`servers`"]);
    assert_refused("[limits]\nmessageSize = 1", 2, &["`message_size`"]);
    assert_refused("[servers.a]\nincludeTools = []", 2, &["`enabled_tools`"]);
    assert_refused("[servers.a]\ndisabled = true", 2, &["`enabled = false`"]);
    assert_refused("[servers.a]\ncommand = 'x'\nimport = []", 3, &["before any [section]"]);
    assert_refused("[auth]\nzzz = 1", 2, &["the keys here are anonymous"]);
    assert_refused("[servers.my.db]\ncommand = 'x'", 1, &["[servers.\"my.db\"]"]);
    assert_refused("[servers]\ncommand = 'x'", 2, &["[servers.NAME]"]);
}

#[test]
fn a_fleets_settings_are_checked() {
    assert_refused("\n[store]", 2, &["names no database", "SQLite"]);
    assert_refused("[store]\nurl = 'mysql://db/x'", 2, &["not a PostgreSQL URL"]);
    assert_refused("[fleet]\nadvertise = 'http://10.0.0.2:8750/mcp'", 2, &["only a scheme"]);
}

#[test]
fn the_consoles_client_needs_a_provider_and_its_secret_a_client() {
    assert_refused("[console]\nclient_id = 'web'", 2, &["no provider", "[auth.oidc]"]);
    assert_refused("[console]\nclient_secret = 'x'", 2, &["belongs to no client"]);
    assert_refused("[console]\noperators = ' '", 2, &["it is empty"]);
    assert_refused("[console]\noperator = 'ops'", 2, &["`operators`"]);
}

#[test]
fn what_is_not_enforced_is_refused() {
    let mixed = Machine::new(&[]).try_load("g.toml", "[mcp_servers.a]\ncommand = 'x'\n[policy]");
    assert_says(mixed.unwrap_err(), &["`mcp_servers`"]);
}

#[test]
fn a_wrong_value_says_what_is_right() {
    for (setting, fix) in [
        ("```toml", "remove the ```"),
        ("lenient\u{a0}= true", "no-break space"),
        ("servers.a = { url = 'http://a', headers.A = 'b\u{a0}c' }", "no-break space"),
        ("listen = 8750", "127.0.0.1:8750"),
        ("listen = '${NOWHERE}'", "NOWHERE is not set"),
        ("public_url = 'mcp.example.com'", "https://"),
        ("public_url = 'https://u:p@example.com'", "password"),
        ("allowed_origins = ['*']", "in full"),
        ("allowed_origins = ['https://a.example/app']", "no path"),
        ("lenient = 'yes'", "true or false"),
        ("import = 'a.json'", "a list"),
        ("limits.nesting = 257", "1 to 256"),
        ("limits.list_items = 0", "from 1"),
        ("limits.message_size = '16 apples'", "16MiB"),
        ("limits.message_size = -1", "16MiB"),
        ("servers.a = {}", "no `command` and no `url`"),
        ("servers.a = { command = 'x', url = 'http://a' }", "both"),
        ("servers.a = { command = '' }", "name the program"),
        ("servers.a = { command = 'npx -y @a/b' }", "`args`"),
        ("servers.a = { command = 'x', timeout = 30 }", "unit"),
        ("servers.a = { command = 'x', timeout = '0s' }", "unit"),
        ("servers.a = { command = 'x', max_time = '9999999years' }", "up to a year"),
        ("servers.a = { command = 'x', asks = ['forms'] }", "\"form\", \"url\""),
        ("servers.a = { command = 'x', prefix = 'a b' }", "letters"),
        ("servers.a = { url = 'http://a', env = {} }", "no effect"),
        ("servers.a = { url = 'ws://a' }", "https://"),
        ("servers.a = { url = 'http://a', headers.A = \"b\\r\\nC: d\" }", "line break"),
        ("servers.a.command = \"C:\\Users\\x\"", "single quotes"),
    ] {
        assert_refused(setting, 1, &[fix]);
    }
    assert_refused("[servers.db]\ncommand = 'x'\n[servers.db]", 3, &["duplicate", "db]", "rename"]);
}

#[test]
fn a_table_at_fault_is_shown_with_its_section() {
    let file = "[servers.a]\ncommand = 'x'\nurl = 'http://a'";
    let error = Machine::new(&[]).try_load("a.toml", file).unwrap_err();
    assert!(error.to_string().contains("1 | [servers.a]"), "{error}");
}

#[test]
fn no_message_repeats_a_secret() {
    let machine = Machine::new(&[("KEY", "hunter2")]);
    for (name, content) in [
        ("a.toml", "[servers.a]\ncommand = 'x'\nenv = { KEY = hunter2 }"),
        ("a.toml", "[servers.a]\ncommand = 'x'\nenv = { KEY = \"hunter2 }"),
        ("a.toml", "[servers.a]\ncommand = 'x'\nenv = 'KEY=hunter2' # or hunter2"),
        ("a.toml", "[servers.a]\ncommand = 'x'\nenv = { 'KEY=hunter2' = '' }"),
        ("a.toml", "[servers.a]\ncommand = 'x --key hunter2'"),
        ("a.toml", "[servers.a]\nurl = 'htp://hunter2@a/${KEY}'"),
        ("a.toml", "[servers.a]\nurl = 'http://a'\nheaders = { 'Key: hunter2' = '' }"),
        ("a.toml", "servers.a = { token = 'hunter2' }"),
        ("a.toml", "hunter2"),
        ("a.json", r#"{"mcpServers": {"a": {"env": {"KEY": "hunter2" "B": "é"}}}}"#),
        ("a.json", r#"{"mcpServers": {"a": {"env": {"KEY": hunter2}}}}"#),
        ("a.json", r#"{"mcpServers": {"a": {"args": ["hunter2\q"]}}}"#),
        ("a.json", r#"{"mcpServers": {"a": {"command": "x", "args": "hunter2"}}}"#),
        ("config.toml", "[mcp_servers.a]\nurl = 'http://a'\nbearer_token_env_var = 'hunter2'"),
        ("config.toml", "[mcp_servers.a]\nurl = 'http://a'\nbearer_token = 'hunter2'"),
    ] {
        let shown = match machine.try_load(name, content) {
            Ok(config) => reason(&config, "a").to_owned(),
            Err(error) => format!("{error} {error:?}"),
        };
        assert!(shown.contains(name) && !shown.contains("hunter"), "{shown}");
    }
}

#[test]
fn a_file_that_is_no_configuration_says_why() {
    let machine = Machine::new(&[]);
    let load = |name| Config::load_with(&machine.path(name), &machine.environment).unwrap_err();
    assert_says(load("gone.toml"), &["gone.toml", "does not exist"]);
    assert_says(load("project"), &["is a directory"]);

    let refuse = |content: &[u8]| machine.try_load("mcp.json", content).unwrap_err();
    for text in ["\u{feff}{}", "{}"] {
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_says(refuse(&utf16), &["UTF-16", "save it as UTF-8"]);
    }
    assert_says(refuse(b" \r\n"), &["is empty"]);
    assert_says(refuse(br#"{"theme": "dark"}"#), &["has no servers", "mcpServers"]);
    assert_says(refuse(b"[]"), &["not a JSON object"]);
    assert_says(refuse(br#"{"mcpServers": []}"#), &["expected a table"]);
    assert_says(refuse(br#"{"a": "C:\Users"}"#), &["mcp.json:1:", "backslash"]);
    assert_says(refuse(&b"[".repeat(100_000)), &["nesting"]);
    assert_says(&machine.load("trunkline.toml", "").warnings[0], &["is empty", "[servers.NAME]"]);
}

#[test]
fn a_file_with_any_part_missing_loads_or_is_explained() {
    let machine = Machine::new(&[]);
    for (name, content) in [
        (
            "a.json",
            "{\"servers\": {\r\n\"é\": {\"command\": \"${A:-日本}\\u00e9\", /* ü */\n\"args\": [1]}}}\n",
        ),
        ("a.toml", "[servers.'é']\r\ncommand = \"${A:-日本}\\u00e9\" # ü\nenv = { A = 1 }\n"),
    ] {
        for (at, character) in content.char_indices() {
            let (before, after) = (&content[..at], &content[at + character.len_utf8()..]);
            for damaged in [before.to_owned(), format!("{before}{after}")] {
                match machine.try_load(name, &damaged) {
                    Ok(config) => assert_eq!(config.servers.len() + config.warnings.len(), 1),
                    Err(error) => assert_says(error, &[name, "help:"]),
                }
            }
        }
    }
}
