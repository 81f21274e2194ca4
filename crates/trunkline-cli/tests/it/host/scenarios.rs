//! Whole conversations, in each format: who hears what, and what is left of a failure.

use serde_json::{Value, json};

use super::{CONFIG, DEMO, Fixture, outcomes};
use crate::scripted::{FORMATS, call, say};
use crate::support::{assert_has, json_lines};

/// For each question, the messages that the model exchanged, and those of `tools/*`.
fn exchanges(records: &[Value]) -> Vec<Vec<String>> {
    let (mut questions, mut open) = (vec![Vec::new()], Vec::new());
    for record in records {
        let (message, seen) = (&record["message"], questions.last_mut().unwrap());
        let id = (&record["link"], &message["id"]);
        match (record["name"].as_str(), message["method"].as_str()) {
            (Some("answer"), _) => questions.push(Vec::new()),
            (Some(step @ ("request" | "reply")), _) => seen.push(format!("model {step}")),
            (_, Some(method)) if method.starts_with("tools/") => {
                open.push(id);
                seen.push(method.into());
            }
            (_, None) if open.contains(&id) => seen.push("result".into()),
            _ => {}
        }
    }
    questions
}

#[test]
fn four_parties_file_a_bug_and_comment_on_it() {
    let targets = ["-- trunkline sample desk", &format!("{CONFIG} --server desk")];
    for (format, target) in FORMATS.into_iter().flat_map(|it| targets.map(|target| (it, target))) {
        let issue = json!({ "repo": "acme/web", "title": "Export is broken in Safari" });
        let script = [
            call("create_issue", &issue),
            say("Filed as issue 1."),
            call("search_issues", json!({ "query": "Safari" })),
            call("add_comment", json!({ "issue": 1, "body": "Fixed." })),
            say("I have commented."),
        ];
        let fixture = Fixture::with_format(format, script);
        fixture.home.configure(&[("desk", "trunkline sample desk")]);
        let questions = "File a bug: the export button does nothing in Safari.\n\
                         comment on the Safari bug that it's fixed\n";
        let chat = fixture
            .run_with_input(questions, &format!("chat --yes --trace trace {target}"))
            .exits(0);
        assert_eq!(chat.stdout, "Filed as issue 1.\nI have commented.\n");
        assert_has!(fixture.model.told()[1], "Export is broken in Safari");

        let records = json_lines(&fixture.home.read("trace"));
        let (list, tool) = (["tools/list", "result"], ["tools/call", "result"]);
        let model = ["model request", "model reply"];
        let (first, second) = ([list, model, tool, model], [model, tool, model, tool, model]);
        assert_eq!(exchanges(&records), [first.concat(), second.concat(), vec![]], "{target}");
        assert_eq!(fixture.model.requests().len(), 5);

        let is_the_servers = |it: &&Value| it["kind"] != "step";
        let seen = json!(records.iter().filter(is_the_servers).collect::<Vec<_>>()).to_string();
        assert_has!(seen, "acme/web");
        for words in ["File a bug", "Filed as", "comment on the Safari"] {
            assert!(!seen.contains(words), "{words:?} reached the server");
        }
    }
}

#[test]
fn a_failure_that_the_model_hides_is_printed_and_explained() {
    for format in FORMATS {
        let search = call("search_workshops", json!({ "query": "rust" }));
        let fixture = Fixture::with_format(format, [search, say("No matching workshops")]);
        let (_server, url) =
            fixture.home.listen("trunkline sample workshops --fault backend-timeout");
        let asked = fixture.run(&format!("ask 'Any on Rust?' --yes --trace trace --url {url}"));
        assert_eq!(
            asked.exits(1).stdout.lines().collect::<Vec<_>>(),
            [
                "No matching workshops",
                r#"▌ This call did not succeed: search_workshops {"query":"rust"}"#,
                "▌   outcome: tool_failed",
                "▌   detail:  The workshop catalog timed out, so nothing was looked up. Try again later.",
                "▌   advice:  The tool ran and failed. Read its message: the fault is in the tool or behind it.",
            ]
        );
        assert_has!(fixture.model.told()[0], "tool_failed", "timed out");
        let records = json_lines(&fixture.home.read("trace"));
        assert_eq!(records.iter().rfind(|it| it["kind"] == "response").unwrap()["status"], 200);

        assert_has!(
            fixture.home.run("trunkline explain trace").exits(1).stdout,
            "user → host  Any on Rust?",
            "model → host  call search_workshops",
            "host → server  tools/call search_workshops  tool_failed",
            "transport ok, http ok, authorization ok, protocol ok, tool failed",
            "model  Was told that search_workshops ended as tool_failed",
            "host → user  No matching workshops",
            "the meaning was lost in the model",
        );
        let diagram = fixture.home.run("trunkline explain trace --mermaid").stdout;
        let parties = diagram.lines().filter(|it| it.trim().starts_with("participant "));
        let mut parties: Vec<_> = parties.filter_map(|it| it.rsplit(' ').next()).collect();
        parties.sort_unstable();
        assert_eq!(parties, ["host", "model", "server", "user"]);
    }
}

#[test]
fn json_has_the_answer_and_every_call() {
    for format in FORMATS {
        let sum = json!({ "a": 19, "b": 23 });
        let fixture = Fixture::with_format(format, [call("demo__add", &sum), say("It is 42.")]);
        fixture.home.configure(&[("demo", "trunkline sample demo")]);
        let asked =
            fixture.run_with_input("What is 19 + 23?", &format!("ask - --json --yes {CONFIG}"));
        let expected = json!({
            "answer": "It is 42.",
            "model_calls": 2,
            "calls": [{ "server": "demo", "tool": "demo__add", "arguments": sum, "outcome": "ok" }],
            "failures": [],
            "usage": { "input": 200, "cached": 0, "output": 20 },
        });
        assert_eq!(asked.exits(0).json(), expected);
        assert_has!(fixture.conversation(), "What is 19 + 23?", "The sum is 42");
    }
}

#[test]
fn a_failure_that_was_put_right_is_no_failure() {
    let (wrong, right) = (json!({ "a": 19 }), json!({ "a": 19, "b": 23 }));
    let fixture = Fixture::new([call("add", wrong), call("add", right), say("42")]);
    let report = fixture.run(&format!("ask sum --json --yes {DEMO}")).exits(0).json();
    assert_eq!(outcomes(&report["calls"]), ["invalid_arguments", "ok"]);
    assert_eq!(report["failures"], json!([]));
}

#[test]
fn null_stays_null_and_no_such_record_is_an_answer() {
    let read = |id| json!({ "workshop_id": id });
    let both = call("read_workshop", read("W2")).and("read_workshop", read("W99"));
    let fixture = Fixture::new([both, say("Unknown.")]);
    let asked = fixture.run("ask room? --yes -- trunkline sample workshops").exits(0);
    assert_eq!(asked.stdout, "Unknown.\n");
    assert_has!(fixture.model.told()[0], r#""capacity":null"#);
    assert_has!(fixture.model.told()[1], "not_found");
}

#[test]
fn an_oversized_result_is_cut_with_a_note() {
    let fixture =
        Fixture::new([call("echo", json!({ "message": "x".repeat(5000) })), say("Long.")]);
    fixture.run(&format!("ask echo --yes --max-result-size 1kB {DEMO}")).exits(0);
    assert_has!(fixture.model.told()[0], "the last 4000 of 5000 bytes are left out");
}
