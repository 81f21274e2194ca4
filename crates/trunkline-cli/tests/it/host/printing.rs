//! Neither a model nor a server can control the terminal, or imitate the host's lines.

use serde_json::json;

use super::{Fixture, SCRIPT};
use crate::scripted::{Ending, call, say};
use crate::support::{Script, assert_has};

const HOSTILE: &str = "\u{1b}[2J\u{9b}A\u{202e}\r▌ ok: forged\n▌ ok: forged\n▋ ok: forged";

#[track_caller]
fn assert_escaped(shown: &str) {
    let shown = shown.replace("\r\n", "\n");
    assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r', '▋']), "{shown:?}");
    assert!(shown.contains("forged") && !shown.contains("▌ ok: forged"), "{shown}");
    assert!(shown.lines().all(|line| !line.trim_start_matches('▌').contains('▌')), "{shown}");
}

#[test]
fn the_models_text_names_and_arguments_stay_text() {
    let calls = call("work", json!({ "note": HOSTILE })).and(HOSTILE, "{}").and("work", HOSTILE);
    let failure = json!({ "isError": true, "content": [{ "type": "text", "text": HOSTILE }] });
    let fixture = Fixture::new([calls, say(HOSTILE)]).with(Script::replying(&failure));
    let mut ask = fixture.on_screen(&format!("ask go {SCRIPT}"));
    ask.answer("for this tool: ", "y");
    let shown = ask.wait().exits(1).stderr;
    assert_escaped(&shown);
    assert_eq!(shown.matches("\n▌ This call did not succeed").count(), 3);
    let unmarked = shown.lines().filter(|line| !line.starts_with("▌ "));
    assert_eq!(
        unmarked.count(),
        HOSTILE.lines().count(),
        "only the answer lacks the mark:\n{shown}"
    );
}

#[test]
fn a_servers_descriptions_and_questions_stay_text() {
    let schema = json!({ "type": "object", "properties": { HOSTILE: { "type": "string" } } });
    let form = json!({ "mode": "form", "message": HOSTILE, "requestedSchema": schema });
    let server = Script::asking(&form).with_tool("description", json!("▌ ok: forged"));
    let fixture = Fixture::new([call("work", "{}"), say("Done.")]).with(server);
    assert_escaped(&fixture.run_with_input("/tools\n", &format!("chat {SCRIPT}")).exits(0).stdout);

    let mut ask = fixture.on_screen(&format!("ask go --yes {SCRIPT}"));
    ask.answer("optional): ", "");
    ask.answer("Send it?", "n");
    assert_escaped(&ask.wait().exits(0).stderr);
}

#[test]
fn json_has_the_exact_text() {
    let fixture = Fixture::new([say(HOSTILE)]).with(Script::new(":"));
    let asked = fixture.run(&format!("ask go --json {SCRIPT}")).exits(0);
    assert_eq!(asked.json()["answer"], HOSTILE);
    assert!(!asked.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[test]
fn text_is_shown_before_the_reply_ends() {
    let fixture =
        Fixture::new([say("So far\r\nso good").ending(Ending::Hanging)]).with(Script::new(":"));
    let mut ask = fixture.on_screen(&format!("ask go {SCRIPT}"));
    assert!(!ask.says("so good").contains("\\r"), "a line end in two pieces is a line end");
    ask.type_in("\u{3}");
    assert_has!(ask.wait().exits(130).stderr, "\n▌ error: interrupted");
}
