//! The lock file, a trace, an OAuth credential and the journal of `init`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::login;
use crate::support::{Home, assert_has};

/// Renames a file that the release named after the hash of `old`, as it would have for `new`.
fn rename_hashed(home: &Home, pattern: &str, digits: usize, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| {
        let hash: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
        pattern.replace('*', &hash[..digits])
    });
    fs::rename(home.path(&old), home.path(&new)).unwrap();
    new
}

/// A lock that wasn't read would be written anew, so the server changes before it is first seen.
#[track_caller]
fn assert_pins_hold(home: &Home, config: &str) {
    let statuses = |exit| {
        let line = format!("trunkline trust status --json --config {config} --state state");
        let mut report = home.run(&line).exits(exit).json();
        let items = report["items"].as_array_mut().unwrap().iter_mut();
        items.map(|item| item["status"].take()).collect::<Vec<_>>()
    };
    home.replace_in("answers", "by its title", "by any word");
    assert_eq!(statuses(1), ["pinned", "pinned", "pinned", "pinned", "pinned", "changed"]);
    home.replace_in("answers", "by any word", "by its title");
    assert_eq!(statuses(0), ["pinned"; 6]);
}

#[test]
fn the_pins_hold_and_a_changed_tool_is_withheld() {
    let home = Home::released(&["gateway"]);
    home.configure(&[("notes", "sh server.sh")]);
    assert_pins_hold(&home, "trunkline.toml");
    let call = |tool| home.run(&format!("trunkline call {tool} --json --config trunkline.toml"));
    call("notes__count").outcome("ok", 0);
    home.replace_in("answers", "Counts the notes", "Counts all notes");
    call("notes__count").outcome("denied", 5);
}

/// Here two of the pinned texts are a credential's value, which the release wrote as it was.
#[test]
fn a_pin_that_has_a_credential_in_it_holds() {
    let home = Home::released(&["gateway"]);
    for file in ["answers", "trunkline.lock"] {
        home.replace_in(file, "notes://", "notes://ada:0123456789abcdef@");
    }
    home.configure(&[("notes", "sh server.sh")]);
    let keys = "env = { API_KEY = '0123456789abcdef', TOKEN = 'Ça ne revient pas.' }";
    home.add_settings(keys);
    assert_pins_hold(&home, "trunkline.toml");
}

#[test]
fn the_lock_of_a_clients_own_file_is_found() {
    let home = Home::released(&["gateway", "client"]);
    fs::remove_file(home.path("trunkline.lock")).unwrap();
    let file = home.path("mcp.json").display().to_string();
    rename_hashed(&home, "state/locks/*.lock", 16, "/home/ada/mcp.json", &file);
    assert_pins_hold(&home, "mcp.json");
}

#[test]
fn a_trace_is_explained_served_and_sent_again() {
    let home = Home::released(&["gateway"]);
    let report = home.run("trunkline explain calls.jsonl --json").exits(1).json();
    let calls = report["calls"].as_array().unwrap();
    assert_eq!((calls.len(), &report["skipped"]), (13, &json!(0)));
    let finds = calls.iter().filter(|call| call["name"] == "find");
    let outcomes: Vec<&Value> = finds.map(|call| &call["outcome"]).collect();
    assert_eq!(outcomes, ["ok", "ok", "tool_failed", "tool_failed"]);

    let replayed = |title| {
        home.run(&format!(
            "trunkline call find title={title} limit=1 -- trunkline replay calls.jsonl"
        ))
    };
    assert_eq!(replayed("plans").exits(0).stdout, "Done.\n");
    assert_has!(replayed("lost").exits(1).stderr, "There is no index.");
    let resent = home.run("trunkline replay calls.jsonl --call-all --json -- sh server.sh");
    assert_eq!(resent.exits(0).json()["same"], 6);
}

#[test]
fn a_login_is_used_and_renewed() {
    let is_expired = Arc::new(AtomicBool::new(false));
    let expiry = is_expired.clone();
    let origin = login::serve(move |origin, head, body| {
        let renewal = ["=refresh-of-person", "client_id=registered", "=secret-of-client"];
        if head.starts_with("post /token") && renewal.iter().all(|part| body.contains(part)) {
            (200, json!({ "access_token": "token-of-renewal" }))
        } else if head.contains("token-of-person") && expiry.load(SeqCst) {
            (401, json!({}))
        } else {
            login::answer(origin, head, body)
        }
    });
    let then = "http://127.0.0.1:8976";
    let moved_home = || {
        let home = Home::released(&["login"]);
        let [old, new] = [then, &origin].map(|origin| format!("12:user default{origin}/mcp"));
        let credential = rename_hashed(&home, "state/oauth/*.json", 32, &old, &new);
        for file in [&credential, "trunkline.toml"] {
            home.replace_in(file, then, &origin);
        }
        home
    };
    // The release kept one login for a URL, whether it was named by that or by an entry.
    for target in ["wiki__whoami --config trunkline.toml", &format!("whoami --url {origin}/mcp")] {
        let home = moved_home();
        for (has_expired, answer) in [(false, "a person\n"), (true, "a renewal\n")] {
            is_expired.store(has_expired, SeqCst);
            let called = home.run(&format!("trunkline call {target} --state state"));
            assert_eq!(called.exits(0).stdout, answer);
        }
    }
}

#[test]
fn init_is_undone() {
    let home = Home::released(&["init"]);
    let backup = |name| home.read(&format!(".local/state/trunkline/init/{name}"));
    let (cursor, codex) = (backup("vXJ9MW-mcp.json"), backup("rQf8b6-config.toml"));
    assert_has!(cursor, "// Mine", "key-of-ada");
    // The clients' files keep their text, since the journal has a hash of it.
    let journal = ".local/state/trunkline/init/journal.json";
    home.replace_in(journal, "/home/ada/", &home.path("").display().to_string());

    let report = home.run("trunkline init --undo --json --state .local/state/trunkline");
    let report = report.exits(0).json();
    assert_eq!([0, 1].map(|index| &report["clients"][index]["status"]), ["restored"; 2]);
    assert_eq!([home.read(".cursor/mcp.json"), home.read(".codex/config.toml")], [cursor, codex]);
    assert!(!home.path("trunkline.toml").exists());
}
