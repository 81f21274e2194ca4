//! What `chat` adds to `ask`: an editor, commands, and going on after Ctrl-C.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::Value;

use super::{CONFIG, DEMO, Fixture, SCRIPT, working_server};
use crate::scripted::{call, say};
use crate::support::{Process, Script, assert_has};

/// The editor asks for bracketed paste once the terminal is in its raw mode.
const EDITING: &str = "\u{1b}[?2004h";
const DONE_EDITING: &str = "\u{1b}[?2004l";
const LEFT: &str = "\u{1b}[D";
const UP: &str = "\u{1b}[A";

#[track_caller]
fn quit(mut chat: Process) -> String {
    chat.says(EDITING);
    chat.type_in("\u{4}");
    chat.wait().exits(0).stderr
}

#[test]
fn a_line_can_be_edited_and_comes_back_in_the_next_chat() {
    let fixture = Fixture::new([say("One."), say("Two."), say("Three.")]);
    let mut chat = fixture.on_screen(&format!("chat --state state {DEMO}"));
    chat.answer(EDITING, &format!("helo{LEFT}l"));
    chat.answer(EDITING, " off the record");
    assert_has!(
        quit(chat),
        "tokens: 100 in (0 cached), 10 out; this chat: 100 in, 10 out",
        "tokens: 100 in (0 cached), 10 out; this chat: 200 in, 20 out",
    );
    assert_has!(fixture.conversation(), "hello", "One.", "off the record");
    let history = fixture.home.path("state/chat-history").metadata().unwrap();
    assert_eq!(history.permissions().mode() & 0o777, 0o600);

    let mut chat = fixture.on_screen(&format!("chat --state state {DEMO}"));
    chat.answer(EDITING, &format!("{UP} again"));
    quit(chat);
    assert_has!(fixture.conversation(), "hello again");
}

#[test]
fn ctrl_c_cancels_the_running_call_and_the_chat_goes_on() {
    let fixture = Fixture::new([call("work", "{}"), say("Never mind.")]).with(Script::new(":"));
    let mut chat = fixture.on_screen(&format!("chat --yes --trace trace {SCRIPT}"));
    chat.answer(EDITING, "go");
    let running = fixture.home.receives("server", "tools/call");
    chat.type_in("\u{3}");
    let cancelled = fixture.home.receives("server", "notifications/cancelled");
    assert_eq!(cancelled["params"]["requestId"], running["id"]);
    assert_has!(chat.answer(EDITING, "and now?"), "outcome: cancelled");
    assert_has!(quit(chat), "Never mind.");
    assert_has!(fixture.model.told()[0], "cancelled");
    assert_has!(fixture.home.run("trunkline explain trace").stdout, "work ended as cancelled");
}

#[test]
fn ctrl_c_at_a_question_or_in_a_line_loses_no_later_line() {
    let fixture = Fixture::new([call("work", "{}"), say("Never mind.")]).with(working_server());
    let mut chat = fixture.on_screen(&format!("chat {SCRIPT}"));
    chat.answer(EDITING, "go");
    chat.says("for this tool: ");
    chat.type_in("\u{3}");
    chat.says(EDITING);
    chat.type_in("half a thought\u{3}");
    chat.answer(EDITING, "next");
    quit(chat);
    let conversation = fixture.conversation();
    assert!(conversation.contains("next") && !conversation.contains("half"), "{conversation}");
    assert_eq!(fixture.calls_received(), 0);
    assert!(
        fixture.model.told()[0].contains("before it was sent") && !conversation.contains("partly")
    );
}

#[test]
fn always_lasts_for_the_chat() {
    let script = [call("work", "{}"), say("Once."), call("work", "{}"), say("Twice.")];
    let fixture = Fixture::new(script).with(working_server());
    let mut chat = fixture.on_screen(&format!("chat {SCRIPT}"));
    chat.answer(EDITING, "go");
    chat.answer("for this tool: ", "a");
    chat.answer(EDITING, "again");
    quit(chat);
    assert_eq!(fixture.calls_received(), 2);
}

#[test]
fn a_signal_ends_the_chat_and_the_editors_modes() {
    let fixture = Fixture::new([]);
    let chat = fixture.on_screen(&format!("chat {DEMO}"));
    chat.says(EDITING);
    chat.signal(Signal::TERM);
    assert_has!(chat.wait().exits(130).stderr, DONE_EDITING);
}

#[test]
fn commands_list_what_there_is_without_the_model() {
    let fixture = Fixture::new([]);
    let lines = "/tools\n/prompts\n/resources\n/help\n\n/quit\nnever read\n";
    let listed = fixture.run_with_input(lines, &format!("chat --tools add {DEMO}")).exits(0).stdout;
    assert_has!(
        listed,
        "add a=NUMBER b=NUMBER",
        "/greet name=STRING",
        "demo://greeting",
        "/attach"
    );
    assert!(!listed.contains("echo") && fixture.model.requests().is_empty(), "{listed}");
}

#[test]
fn a_servers_prompt_is_a_command_that_asks_for_what_is_missing() {
    let fixture = Fixture::new([say("Hi, Ada."), say("Hi, Bo.")]);
    fixture.home.configure(&[("demo", "trunkline sample demo")]);
    let mut chat = fixture.on_screen(&format!("chat {CONFIG}"));
    chat.answer(EDITING, "/demo__greet name='Ada King'");
    chat.answer(EDITING, "/demo__greet");
    assert_has!(chat.answer("name: ", "Bo"), "Whom to greet");
    quit(chat);
    assert_has!(fixture.conversation(), "greeting for Ada King.", "Hi, Ada.", "greeting for Bo.");
}

#[test]
fn an_attachment_goes_with_the_next_question_and_clear_forgets_it() {
    let fixture = Fixture::new([say("One."), say("Two."), say("Three.")]);
    let lines = "/attach demo://greeting\nWhat is it?\n/clear\nAnd now?\n";
    let chat = fixture.run_with_input(lines, &format!("chat --json {DEMO}")).exits(0);
    let answer = |line| serde_json::from_str::<Value>(line).unwrap()["answer"].take();
    assert_eq!(Vec::from_iter(chat.stdout.lines().map(answer)), ["One.", "Two."]);
    assert_has!(fixture.model.requests()[0].to_string(), "Hello from Trunkline!", "What is it?");
    assert!(!fixture.conversation().contains("Hello from"));

    fixture.run(&format!("ask what --attach demo://greeting {DEMO}")).exits(0);
    assert_has!(fixture.conversation(), "Hello from Trunkline!");
}

#[test]
fn a_wrong_command_is_an_error_and_the_chat_goes_on() {
    let fixture = Fixture::new([say("A directory.")]);
    let lines = "/tols\n/tools all\n/attach\n/attach demo://no\n/greet\n/greet name='\n /etc is?\n";
    let chat = fixture.run_with_input(lines, &format!("chat {DEMO}")).exits(1);
    assert_has!(
        chat.stderr,
        "\"tols\"",
        "no arguments",
        "needs a URI",
        "demo://no",
        "name=VALUE",
        "quote"
    );
    assert_eq!(chat.stdout, "A directory.\n");
}
