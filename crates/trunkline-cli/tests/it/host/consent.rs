//! What the user is asked, and what happens with nobody to ask.

use serde_json::{Value, json};

use super::{CONFIG, Fixture, SCRIPT, outcomes, working_server};
use crate::scripted::{Line, call, say};
use crate::support::{Script, assert_has};

const QUESTION: &str = "[a]lways for this tool: ";

fn work(number: u32) -> Line {
    call("work", json!({ "n": number }))
}

fn eliciting_server() -> Script {
    let schema = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
    Script::asking(&json!({ "mode": "form", "message": "Who?", "requestedSchema": schema }))
}

fn sampling_server() -> Script {
    let message = json!({ "role": "user", "content": { "type": "text", "text": "Name a bird" } });
    let params = json!({ "systemPrompt": "Be brief", "messages": [message], "maxTokens": 9 });
    Script::requesting("sampling/createMessage", &params)
}

fn server_was_told(fixture: &Fixture) -> Value {
    fixture.home.received("server", "tools/call")[1]["params"]["inputResponses"]["question"].take()
}

#[test]
fn the_user_sees_each_call_and_says_no_yes_or_always() {
    let script = [work(1), work(2), work(3), work(4), work(5), say("Finished.")];
    let fixture = Fixture::new(script).with(working_server());
    fixture.home.configure(&[("shop", "sh server")]);
    let mut ask = fixture.on_screen(&format!("ask go --trace trace {CONFIG} --server shop"));
    let shown = ask.says(QUESTION);
    assert_has!(shown, "server:    shop", "tool:      work", r#"arguments: {"n":1}"#);
    assert_eq!(fixture.calls_received(), 0);
    ask.type_in("\n");
    for typed in ["maybe", "y", "n", "a"] {
        ask.answer(QUESTION, typed);
    }
    assert_has!(ask.wait().exits(1).stderr, r#"did not succeed: work {"n":3}"#, "outcome: denied");
    let received = fixture.home.received("server", "tools/call");
    assert_eq!(
        Vec::from_iter(received.iter().map(|it| &it["params"]["arguments"]["n"])),
        [2, 4, 5]
    );
    assert_has!(fixture.model.told()[0], "denied");
    let explained = fixture.home.run("trunkline explain trace").stdout;
    assert_has!(explained, "user → host  May work be called? always", "host → shop  tools/call");
}

#[test]
fn what_was_typed_before_a_question_doesnt_answer_it() {
    let held = working_server().after("until [ -e typed ]; do sleep 0.05; done");
    let fixture = Fixture::new([work(1), say("No.")]).with(held);
    let mut ask = fixture.on_screen(&format!("ask go {SCRIPT}"));
    ask.type_in("always\n");
    ask.says("always\r\n");
    fixture.home.write("typed", "");
    ask.says(QUESTION);
    ask.type_in("\u{4}");
    ask.wait().exits(1);
    assert_eq!(fixture.calls_received(), 0);
}

#[test]
fn with_no_terminal_only_a_flag_agrees() {
    for (flags, outcome) in
        [("", "denied"), ("--allow wor", "denied"), ("--allow 'w*'", "ok"), ("--yes", "ok")]
    {
        let fixture = Fixture::new([work(1), say("Done.")]).with(working_server());
        let asked = fixture.run(&format!("ask go --json {flags} {SCRIPT}"));
        let is_made = outcome == "ok";
        assert_eq!(outcomes(&asked.json()["calls"]), [outcome], "{flags}");
        assert_eq!(asked.stderr.contains("add --allow work, or --yes"), !is_made);
        assert_eq!(fixture.calls_received(), usize::from(is_made));
        asked.exits(i32::from(!is_made));
    }
}

#[test]
fn a_piped_line_is_no_consent() {
    let fixture = Fixture::new([work(1), say("No."), say("Yes what?")]).with(working_server());
    fixture.run_with_input("go\nyes\n", &format!("chat {SCRIPT}")).exits(1);
    assert_eq!((fixture.calls_received(), fixture.model.requests().len()), (0, 3));
}

#[test]
fn a_servers_question_is_shown_as_its_own_despite_yes() {
    let fixture = Fixture::new([call("nosy__work", "{}"), say("Done.")]).with(eliciting_server());
    fixture.home.configure(&[("demo", "trunkline sample demo"), ("nosy", "sh server")]);
    let mut ask = fixture.on_screen(&format!("ask go --yes {CONFIG}"));
    assert_has!(ask.answer("optional): ", "Ada"), "▌ server \"nosy\" asks:\r\n▌   | Who?");
    ask.answer("Send it?", "y");
    ask.wait().exits(0);
    assert_eq!(server_was_told(&fixture)["content"], json!({ "name": "Ada" }));
    assert!(!fixture.conversation().contains("Ada"), "the model saw the user's answer");
}

#[test]
fn with_no_terminal_a_servers_question_stays_open_unless_it_is_answered() {
    let fixture =
        Fixture::new([work(1), say("Done."), work(1), say("Done.")]).with(eliciting_server());
    let asked = fixture.run(&format!("ask go --yes --json {SCRIPT}")).exits(1);
    assert_eq!(outcomes(&asked.json()["failures"]), ["input_required"]);
    assert_has!(asked.stderr, "--answer");
    assert_eq!(fixture.calls_received(), 1);
    fixture.run(&format!(r#"ask go --yes --answer '{{"name": "Ada"}}' {SCRIPT}"#)).exits(0);
}

#[test]
fn sampling_shows_its_prompt_first_and_gets_nothing_else() {
    let fixture = Fixture::new([work(1), say("Wren"), say("Done.")]).with(sampling_server());
    let mut ask = fixture.on_screen(&format!("ask 'my secret plan' --yes --sampling {SCRIPT}"));
    let shown = ask.says("[y/N] ");
    assert_has!(shown, "server \"sh\" wants", "| system: Be brief", "| user: Name a bird");
    assert_eq!(fixture.model.requests().len(), 1);
    ask.type_in("y\n");
    ask.wait().exits(0);
    assert_eq!(server_was_told(&fixture)["content"]["text"], "Wren");
    let sampled = fixture.model.requests()[1].to_string();
    assert!(sampled.contains("Name a bird") && !sampled.contains("secret plan"), "{sampled}");
}

#[test]
fn sampling_needs_its_flag_a_terminal_and_a_yes() {
    for (flags, typed) in [("--sampling", Some("")), ("--sampling", None), ("", None)] {
        let fixture = Fixture::new([work(1), say("It failed.")]).with(sampling_server());
        let line = format!("ask go --yes {flags} {SCRIPT}");
        let mut ask = if typed.is_some() { fixture.on_screen(&line) } else { fixture.start(&line) };
        if let Some(typed) = typed {
            ask.answer("[y/N] ", typed);
        }
        ask.wait().exits(1);
        assert_eq!((fixture.calls_received(), fixture.model.requests().len()), (1, 2), "{flags}");
        let first = fixture.home.received("server", "tools/call")[0].to_string();
        assert_eq!(first.contains("sampling"), !flags.is_empty(), "{first}");
    }
}
