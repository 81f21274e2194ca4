//! Only the entries that move leave a client's file.

use std::fs;

use serde_json::json;

use super::{CODEX, CURSOR, OWN, client, demo};
use crate::support::{BINARY, Home, assert_has};

/// The file after `init`, with COMMAND and ARGS for those of the gateway. `--undo` must restore it.
fn edited(file: &str, text: &str) -> (String, String) {
    let home = Home::new();
    home.write(file, text);
    home.init();
    let args = format!(r#"["serve", "--stdio", "--config", {}]"#, json!(home.path(OWN)));
    let after = home.read(file).replace(&args, "ARGS").replace(&args.replace(", ", ","), "ARGS");
    let program = json!(fs::canonicalize(BINARY).unwrap()).to_string();
    let texts = (after.replace(&program, "COMMAND"), home.read(OWN));
    home.undo();
    assert_eq!(home.read(file), text);
    texts
}

#[test]
fn json_keeps_its_comments_layout_line_ends_and_mark() {
    let before = "\u{feff}// Mine
{
\t\"big\": 12345678901234567890123.10,
\t\"mcpServers\": {
\t\t// \"old\": {\"command\": \"x\"},
\t\t\"a\": {
\t\t\t\"command\": \"one\" // the beta
\t\t},
\t\t\"off\": {\"command\": \"two\", \"disabled\": true} /* for now */ ,
\t\t\"b\": {\"command\": \"three\"}
\t\t// The end
\t},
}";
    let after = "\u{feff}// Mine
{
\t\"big\": 12345678901234567890123.10,
\t\"mcpServers\": {
\t\t// \"old\": {\"command\": \"x\"},
\t\t\"off\": {\"command\": \"two\", \"disabled\": true} /* for now */ ,
\t\t// The end
\t\t\"trunkline\": {
\t\t\t\"command\": COMMAND,
\t\t\t\"args\": ARGS
\t\t}
\t},
}";
    for end in ["\n", "\r\n"] {
        let (file, own) = edited(CURSOR, &before.replace('\n', end));
        assert_eq!(file, after.replace('\n', end));
        assert_has!(own, "[servers.a]\n# the beta\ncommand = \"one\"\n");
    }
}

#[test]
fn one_line_stays_one_line_and_a_repeated_name_goes_whole() {
    let before = r#"{"mcpServers":{"a":{"command":"old"},"a":{"command":"new"},},"x":1}"#;
    let (file, own) = edited(CURSOR, before);
    assert_eq!(file, r#"{"mcpServers":{"trunkline":{"command":COMMAND,"args":ARGS},},"x":1}"#);
    assert_has!(own, r#"command = "new""#);
}

#[test]
fn toml_keeps_its_comments_layout_line_ends_and_mark() {
    let before = "\u{feff}model   = 'big' # mine

[mcp_servers.\"my.a\"]
command = 'one' # the beta
args = [
  '#1',
]

# About profiles
[profiles.x]
y = 1

[mcp_servers.\"my.a\".env]
KEY = 'v'

[mcp_servers]
b.command = 'two'
off = { command = 'three', enabled = false }
c = { command = 'four' }";
    let after = "\u{feff}model   = 'big' # mine

# About profiles
[profiles.x]
y = 1

[mcp_servers]
off = { command = 'three', enabled = false }

[mcp_servers.trunkline]
command = COMMAND
args = ARGS
required = true
";
    for end in ["\n", "\r\n"] {
        let (file, own) = edited(CODEX, &before.replace('\n', end));
        assert_eq!(file, after.replace('\n', end));
        let table = "# the beta\ncommand = \"one\"\nargs = [\"#1\"]\nenv = { KEY = \"v\" }\n";
        assert_has!(own, format!("[servers.\"my.a\"]\n{table}"));
    }
}

#[test]
fn links_and_permissions_stay_and_copies_are_private() {
    let home = Home::new();
    home.write_servers("dotfiles/cursor", json!({ "a": demo() }));
    let own = "trunkline.toml";
    home.write(own, "# Mine\n");
    home.run("sh -c 'mkdir .cursor; ln -s ../dotfiles/cursor .cursor/mcp.json; chmod 664 dotfiles/* *.toml'").exits(0);
    let report = home.init();
    assert_eq!(home.server_names("dotfiles/cursor"), ["trunkline"]);
    let backup = client(&report, "Cursor")["backup"].as_str().unwrap();
    assert_eq!(home.server_names(backup), ["a"]);
    assert_eq!([CURSOR, own, backup].map(|file| home.mode(file)), [0o664, 0o600, 0o600]);

    home.undo();
    assert!(home.path(CURSOR).is_symlink() && !home.path(backup).exists());
    assert_eq!((home.mode(CURSOR), &*home.read(own)), (0o664, "# Mine\n"));
}

#[test]
fn a_file_that_cannot_be_edited_is_left_and_stops_no_other() {
    let cases = [
        (CODEX, "mcp_servers = { a = { command = 'x' } }", "[mcp_servers.NAME]", 1),
        (".claude.json", "{\"mcpServers\": {\"a\": s3cret", "invalid JSON", 1),
        (
            ".claude.json",
            r#"{"mcpServers": {"trunkline": {"url": "https://example.com"}}}"#,
            "something else",
            0,
        ),
        (".gemini/settings.json", r#"{"mcp": {"allowed": ["a"]}}"#, "`mcp.allowed`", 0),
    ];
    for (file, text, said, status) in cases {
        let home = Home::new();
        home.write(file, text);
        home.write_servers(CURSOR, json!({ "b": demo() }));
        let printed = home.run("trunkline init --yes").exits(status).stdout;
        assert_has!(printed, said);
        assert!(!printed.contains("s3cret") && !home.read(OWN).contains("servers.a"));
        assert_eq!(
            (&*home.read(file), home.server_names(CURSOR)),
            (text, vec!["trunkline".into()])
        );
    }
}
