//! The lock file: its text, and what happens when it is edited, damaged or shared.

use std::fs;

use futures_util::future::join_all;
use trunkline_gateway::config::TrustMode;
use trunkline_gateway::{Gateway, State};

use super::{PROMISED, Project, calc, denial, events, reword, server, unpinned};
use crate::config_machine::{Machine, assert_says};
use crate::fake::Fake;
use crate::user::{User, pass};

const LOCK: &str = r#"{
  "version": 1,
  "servers": {
    "s": {
      "tools": {
        "t": {
          "definition": {
            "description": "Café\u00a0au lait.\n",
            "inputSchema": {
              "maxProperties": 18446744073709551616,
              "type": "object"
            },
            "name": "t"
          }
        }
      }
    }
  }
}
"#;
const TOOL: &str = r#"{"name": "t", "description": "Caf\u00e9\u00a0au lait.\n",
    "inputSchema": {"type": "object", "maxProperties": 18446744073709551616}}"#;

fn offering(tool: &str) -> Fake {
    Fake::with_tools("s", format!("[{tool}]"))
}

async fn refusal(project: &Project, mode: &str) -> String {
    let config = project.config(mode, [calc().in_process()]);
    let state = State::open(&project.0.path("home"), &config).await.unwrap();
    format!("{:#}", Gateway::start(config, &state).await.map(drop).unwrap_err())
}

#[tokio::test(start_paused = true)]
async fn it_is_sorted_and_readable_and_spelling_is_no_change() {
    let project = Project::new();
    project.serve("first-use", &[&offering(TOOL)]).await.shutdown().await;
    assert_eq!(project.lock(), LOCK);

    let respelt = r#"{"inputSchema":{"maxProperties":18446744073709551616,"type":"object"},
        "description":"Café\u00A0au\u0020lait.\u000a","name":"t"}"#;
    let gateway = project.serve("first-use", &[&offering(respelt)]).await;
    assert!(unpinned(&gateway).await.is_empty());

    let edits = [
        ("551616", "551617"),
        ("\\u00a0", " "),
        (r#""name""#, r#""_meta": {}, "name""#),
        (r#""name""#, r#""annotations": {"readOnlyHint": true}, "name""#),
        (r#""name""#, r#""description": "Another.", "name""#),
    ];
    for (old, new) in edits {
        let gateway = project.serve("first-use", &[&offering(&TOOL.replace(old, new))]).await;
        assert!(User::of(&gateway).tools().await.is_empty(), "{new}");
    }
    assert_eq!(project.lock(), LOCK);
}

#[tokio::test(start_paused = true)]
async fn whatever_is_approved_is_read_back_as_itself() {
    let deep = format!("{}{}", "[".repeat(300), "]".repeat(300));
    let hidden = r#""a\u200bb\u202ec\udb40\udc41d\u001b[2J\u009b""#;
    for value in [hidden, r#""\ud800""#, r#"{"\ud800": 1}"#, r#"{"a": 1, "a": 2}"#, "1e999", &deep]
    {
        let project = Project::new();
        let fake = offering(&format!(r#"{{"name": "t", "inputSchema": {{}}, "x": {value}}}"#));
        project.approve(&[&fake]).await;
        assert!(
            project.lock().chars().all(|it| "\n\u{fffd}".contains(it) || (' '..='~').contains(&it))
        );
        let gateway = project.serve("locked", &[&fake]).await;
        assert!(unpinned(&gateway).await.is_empty(), "{value}");
        assert_says(project.lock(), &["\"x\""]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_read_as_editors_save_it_and_left_so() {
    let saved = [format!("\u{feff}{LOCK}"), LOCK.replace('\n', "\r\n"), LOCK.replace("  ", "\t")];
    for text in saved {
        let project = Project::new();
        project.0.write("trunkline.lock", &text);
        let gateway = project.serve("first-use", &[&offering(TOOL)]).await;
        assert_eq!(User::of(&gateway).tools().await, ["s__t"]);
        gateway.shutdown().await;
        assert_eq!(project.lock(), text);
    }
}

#[tokio::test]
async fn a_damaged_or_newer_one_stops_the_start_and_is_left_alone() {
    let conflict = "<<<<<<< HEAD\n=======\n>>>>>>> theirs\n  \"servers\"";
    let cases = [
        (String::new(), "empty"),
        (LOCK[..60].into(), "line 5"),
        (LOCK.replace("  \"servers\"", conflict), "line 3 starts a merge conflict"),
        (LOCK.replace("\"version\": 1", "\"version\": 3"), "version 3, which is newer"),
        (LOCK.replace("\"version\": 1,", ""), "lacks \"version\""),
        (LOCK.replace("\"tools\"", "\"tool\""), "unknown key \"tool\""),
        (LOCK.replace("\"s\": {", "\"s\": {}, \"s\": {"), "\"s\" twice"),
    ];
    for (text, cause) in cases {
        let project = Project::new();
        project.0.write("trunkline.lock", &text);
        for mode in ["first-use", "locked", "follow"] {
            assert_says(refusal(&project, mode).await, &["trunkline.lock", cause]);
        }
        assert_eq!(project.lock(), text);
    }
}

#[tokio::test]
async fn one_that_cant_be_written_stops_only_a_start_that_would_pin() {
    let project = Project::new();
    let path = project.0.write("trunkline.lock", LOCK);
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();

    assert_says(refusal(&project, "first-use").await, &["trunkline.lock", "can't be written"]);
    let gateway = project.serve("first-use", &[&offering(TOOL)]).await;
    assert_eq!(User::of(&gateway).tools().await, ["s__t"]);
    assert_eq!(project.lock(), LOCK);
}

#[tokio::test(start_paused = true)]
async fn damage_while_running_leaves_the_last_good_pins() {
    let (project, calc) = (Project::new(), calc());
    let gateway = project.serve("first-use", &[&calc]).await;
    let user = User::of(&gateway);
    reword(&calc, "Adds three numbers.");

    for text in [Some("{"), None, Some(r#"{"version": 7}"#)] {
        match text {
            Some(text) => drop(project.0.write("trunkline.lock", text)),
            None => fs::remove_file(project.lock_path()).unwrap(),
        }
        pass(31_000).await;
        denial(&user, "calc__add").await;
        user.call("calc__negate").await;
        assert_eq!(fs::read_to_string(project.lock_path()).ok().as_deref(), text);
    }
    project.0.write("trunkline.lock", r#"{"version": 1, "servers": {}}"#);
    pass(PROMISED).await;
    assert!(user.tools().await.is_empty(), "taking a server out doesn't make it new");
    let failures = format!("{:?}", events(&gateway, "trust_lock_failed").await);
    assert_says(failures, &["is damaged", "is gone", "version 7"]);
}

#[tokio::test]
async fn writers_that_share_it_lose_nothing() {
    let project = Project::new();
    let fakes: Vec<_> = (0..8).map(|it| server(&format!("s{it}"), &[("t", "Works.")])).collect();
    let (first_used, approved) = fakes.split_at(4);
    let pin = async |fake: &Fake| project.serve("first-use", &[fake]).await.shutdown().await;
    let approve = async |fake: &Fake| project.approve(&[fake]).await;
    tokio::join!(join_all(first_used.iter().map(&pin)), join_all(approved.iter().map(&approve)));

    let gateway = project.serve("locked", &Vec::from_iter(&fakes)).await;
    assert_eq!(User::of(&gateway).tools().await.len(), 8);
}

#[test]
fn the_section_names_a_mode_and_a_file() {
    let machine = Machine::new(&[]);
    let trust = machine.load("a/gateway.toml", "").trust.unwrap();
    assert_eq!(trust.mode, TrustMode::FirstUse);
    assert_eq!(trust.lock, Some(machine.path("a/trunkline.lock")));
    let trust = machine.load("a/gateway.toml", "[trust]\nlock = 'b.lock'").trust.unwrap();
    assert_eq!(trust.lock, Some(machine.path("a/b.lock")));

    let refused = |text| machine.try_load("a/trunkline.toml", text).unwrap_err();
    assert_says(refused("[trust]\nmode = 'off'"), &["first-use", "locked", "follow"]);
    machine.write("a/other.toml", "[trust]\nmode = 'locked'");
    assert_says(refused("import = ['other.toml']"), &["[trust]", "would not be enforced"]);
}
