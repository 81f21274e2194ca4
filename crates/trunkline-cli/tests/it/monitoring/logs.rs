//! `--log-format json`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Home, Script, assert_has};

/// The level and message of each line, all of which must be entries.
fn entries(stderr: &str) -> Vec<(String, String)> {
    let entry = |line| {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        humantime::parse_rfc3339(entry["time"].as_str().unwrap()).unwrap();
        assert!(entry["fields"].is_object() && !line.contains(char::is_control), "{line}");
        (entry["level"].as_str().unwrap().into(), entry["message"].as_str().unwrap().into())
    };
    stderr.lines().map(entry).collect()
}

#[test]
fn every_line_is_an_entry_from_start_to_stop() {
    let home = Home::new();
    let noise = r#"printf 'from the child "\033[2J\n' >&2"#;
    Script::replying(&json!({})).after(noise).save(&home, "noisy");
    home.configure(&[("gone", "sh -c 'echo one >&2; echo two >&2'"), ("noisy", "sh noisy")]);
    let gateway = home
        .start("env TRUNKLINE_LOG=debug trunkline serve --log-format json --listen 127.0.0.1:0");
    gateway.says("claude mcp add");
    gateway.signal(Signal::TERM);

    let entries = entries(&gateway.wait().exits(0).stderr);
    for (level, text) in [
        ("info", "Listening on http://"),
        ("info", "claude mcp add"),
        ("debug", "from the child"),
        ("warn", "\"gone\""),
        ("info", "stopping"),
    ] {
        let fits = |(own, message): &(String, String)| own == level && message.contains(text);
        assert!(entries.iter().any(fits), "no {level} with {text:?} in {entries:#?}");
    }
}

#[test]
fn a_failure_to_start_is_one_entry() {
    let home = Home::new();
    home.write("trunkline.toml", "listen = 7 7");
    let said = home.run("env TRUNKLINE_LOG_FORMAT=json trunkline serve --stdio").exits(2).stderr;
    let [(level, message)] = &entries(&said)[..] else { panic!("{said}") };
    assert_eq!(level, "error");
    assert_has!(message, "trunkline.toml:1:10", "help:");
}

#[test]
fn the_flag_comes_before_the_variable_which_must_name_a_format() {
    let (home, serve) = (Home::new(), "env TRUNKLINE_LOG_FORMAT=xml trunkline serve --stdio");
    assert_has!(home.run(serve).exits(2).stderr, "TRUNKLINE_LOG_FORMAT", "use text or json");
    let said = home.run(&format!("{serve} --log-format text")).exits(0).stderr;
    assert!(said.starts_with("Serving "), "{said}");
}
