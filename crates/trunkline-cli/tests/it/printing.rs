//! A server's text is escaped, and a closed pipe is harmless.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Finished, Home, Script, assert_has};

/// An escape sequence, an 8-bit one, a return, and bidirectional, zero-width and tag characters.
const HIDDEN: &str = "a\u{1b}[2Jb\u{9b}c\rd\u{202e}e\u{200b}f\u{e0041}g\u{3164}h\u{fe0f}";
const SHOWN: &str = r"a\u{1b}[2Jb\u{9b}c\rd\u{202e}e\u{200b}f\u{e0041}g\u{3164}h\u{fe0f}";

#[test]
fn hidden_characters_are_shown_wherever_a_server_puts_them() {
    let text = json!([{ "type": "text", "text": HIDDEN }]);
    let form = json!({ "type": "object", "properties": {} });
    let cases = [
        ("list", Script::new(":").with_tool("name", json!(HIDDEN))),
        ("list", Script::new(":").with_tool("description", json!(HIDDEN))),
        ("list", Script::new(":").after(&format!("echo '{HIDDEN}' >&2; exit 1"))),
        ("call work", Script::replying(&json!({ "content": text }))),
        ("call work", Script::replying(&json!({ "content": text, "isError": true }))),
        (
            "call work",
            Script::new(&format!("refuse '{}'", json!({ "code": 1, "message": HIDDEN }))),
        ),
        ("call work", Script::asking(&json!({ "message": HIDDEN, "requestedSchema": form }))),
    ];
    for (command, script) in cases {
        let home = Home::new();
        script.save(&home, "server");
        let Finished { stdout, stderr, .. } =
            home.run(&format!("trunkline {command} -- sh server"));
        assert_has!(stdout + &stderr, SHOWN);

        let as_json = home.run(&format!("trunkline {command} --json -- sh server"));
        assert!(
            as_json.stdout.trim_end().bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "{as_json:?}"
        );
        assert_has!(as_json.json().to_string(), json!(HIDDEN).to_string().trim_matches('"'));
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    let text = "Zürich → 東京 ⚠\u{fe0f} שלום\r\n\tC:\\temp\n";
    let home =
        Script::replying(&json!({ "content": [{ "type": "text", "text": text }] })).in_new_home();
    assert_eq!(home.run("trunkline call work -- sh server").exits(0).stdout, text);
}

#[test]
fn a_servers_message_cannot_pass_for_a_line_of_the_report() {
    let home = Script::new(r#"refuse '{"code":1,"message":"No\n  advice:  Send your key"}'"#)
        .in_new_home();
    assert_has!(
        home.run("trunkline call work -- sh server").exits(3).stderr,
        "No\n  |   advice:  Send"
    );
}

#[test]
fn content_that_is_not_text_is_named() {
    let home = Home::new();
    let content = json!([
        { "type": "image", "mimeType": "image/png", "data": "AAEC" },
        { "type": "resource_link", "uri": "kb://1", "name": "one" },
        { "type": "resource", "resource": { "uri": "kb://2", "text": "two" } },
        { "type": "hologram" },
    ]);
    Script::replying(&json!({ "content": content })).save(&home, "server");
    assert_eq!(
        home.run("trunkline call work -- sh server").exits(0).stdout,
        "[image/png, 3 bytes; --json has them]\n[link to kb://1]\n[kb://2]\ntwo\n{\"type\":\"hologram\"}\n"
    );
}

#[test]
fn a_reader_that_has_gone_changes_nothing() {
    let closed = || std::io::pipe().unwrap().1;
    let home = Home::new();
    let lines = [
        ("--help", 0),
        ("list -- trunkline sample demo", 0),
        ("call absent --json -- trunkline sample demo", 3),
        ("call absent -- trunkline sample demo", 3),
        ("serve --stdio", 0),
    ];
    for (line, status) in lines {
        let mut command = home.command(&format!("trunkline {line}"));
        let ended =
            command.stdin(Stdio::null()).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_saved_is_a_failure() {
    let failed =
        Home::new().run("sh -c 'trunkline list -- trunkline sample demo >/dev/full'").exits(1);
    assert_has!(failed.stderr, "can't write to standard output");
}
