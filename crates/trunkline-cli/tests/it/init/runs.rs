//! Asking, and runs that find nothing, come second or are cut short.

use serde_json::json;

use super::{CLAUDE, CURSOR, OWN, client, demo};
use crate::support::{Home, Process, assert_has};

fn with_cursor() -> Home {
    let home = Home::new();
    home.write_servers(CURSOR, json!({ "a": demo() }));
    home
}

fn asking(home: &Home) -> Process {
    let init = Process::on_terminal(home.command("trunkline init"));
    assert_has!(init.says("[y/N]"), "moves   a");
    init
}

#[test]
fn nothing_changes_without_a_yes() {
    let home = with_cursor();
    let refused = home.run("trunkline init --json").exits(2);
    assert_has!(refused.stderr, "moves   a", "--yes");
    assert_eq!(refused.stdout, "");
    let plan = home.run("trunkline init --dry-run --yes --json").exits(0).json();
    assert_eq!(client(&plan, "Cursor")["status"], "planned");

    let mut init = asking(&home);
    assert_has!(home.run("trunkline init --yes").exits(2).stderr, "another `trunkline init`");
    init.type_in("\n");
    init.wait().exits(5);
    assert!(home.server_names(CURSOR) == ["a"] && !home.path(OWN).exists());
}

#[test]
fn what_a_client_saves_during_the_question_is_not_lost() {
    let changes = [
        (json!({ "mcpServers": { "a": demo() }, "saved": 1 }), 0, "trunkline"),
        (json!({ "mcpServers": { "a": { "command": "newer" } }, "saved": 1 }), 1, "a"),
    ];
    for (saved, status, server) in changes {
        let home = with_cursor();
        let mut init = asking(&home);
        home.write(CURSOR, saved);
        init.type_in("y\n");
        init.wait().exits(status);
        assert_eq!(home.parsed(CURSOR)["saved"], 1);
        assert_eq!(home.server_names(CURSOR), [server]);
    }
}

#[test]
fn with_no_client_or_no_server_nothing_is_written() {
    let home = Home::new();
    assert_has!(home.run("trunkline init").exits(0).stdout, "Found no file");
    assert_has!(home.run("trunkline init --undo").exits(0).stdout, "nothing to undo");
    home.write(CLAUDE, "{}");
    assert_eq!(client(&home.init(), "Claude Code")["status"], "unchanged");
    assert!(home.read(CLAUDE) == "{}" && !home.path(OWN).exists());
}

#[test]
fn a_second_run_moves_only_what_is_new() {
    let home = with_cursor();
    home.run("trunkline init --yes --config gateway/servers.toml").exits(0);
    let texts = || [CURSOR, "gateway/servers.toml"].map(|file| home.read(file));
    let first = texts();
    assert_eq!(client(&home.init(), "Cursor")["status"], "unchanged");
    assert_eq!(texts(), first);
    assert_has!(home.run("trunkline init --yes --config other.toml").exits(2).stderr, "--undo");

    let mut file = home.parsed(CURSOR);
    file["mcpServers"]["b"] = demo();
    file["mcpServers"]["trunkline"]["env"] = json!({ "MINE": "1" });
    home.write(CURSOR, &file);
    assert_eq!(client(&home.init(), "Cursor")["moved"], json!(["b"]));
    assert_eq!(
        home.parsed(CURSOR)["mcpServers"],
        json!({ "trunkline": file["mcpServers"]["trunkline"] })
    );

    home.undo();
    assert_eq!(home.parsed(CURSOR)["mcpServers"], json!({ "a": demo(), "b": demo() }));
    assert!(!home.path("gateway/servers.toml").exists());
}

#[test]
fn a_run_that_stopped_before_a_write_can_be_finished_or_undone() {
    for is_finished in [true, false] {
        let home = with_cursor();
        let before = home.read(CURSOR);
        home.init();
        // The journal has the step, and the file doesn't.
        home.write(CURSOR, &before);
        if is_finished {
            home.init();
            assert_eq!(home.server_names(CURSOR), ["trunkline"]);
        }
        assert_eq!(client(&home.undo(), "Cursor")["status"], "restored");
        assert!(home.read(CURSOR) == before && !home.path(OWN).exists());
    }
}

#[test]
fn a_journal_that_cannot_be_read_is_refused() {
    let home = with_cursor();
    for (journal, said) in [(r#"{"version": 2}"#, "another format version"), ("{", "damaged")] {
        home.write("state/init/journal.json", journal);
        for flag in ["--yes", "--undo"] {
            assert_has!(
                home.run(&format!("trunkline init {flag} --state state")).exits(2).stderr,
                said
            );
        }
    }
    assert_eq!(home.server_names(CURSOR), ["a"]);
}

#[test]
fn the_gateways_entry_is_known_however_it_names_the_file() {
    let home = with_cursor();
    home.init();
    let script = format!("exec trunkline serve --stdio --config '{}'", home.path(OWN).display());
    for entry in [
        json!({ "command": "trunkline", "args": ["serve", "--stdio", format!("--config=~/{OWN}")] }),
        json!({ "command": "sh", "args": ["-c", script] }),
    ] {
        home.write_servers(CURSOR, json!({ "trunkline": entry }));
        assert_eq!(client(&home.init(), "Cursor")["status"], "unchanged");
        assert_has!(home.run(&format!("trunkline list --config {CURSOR}")).exits(0).stderr, OWN);
    }
}
