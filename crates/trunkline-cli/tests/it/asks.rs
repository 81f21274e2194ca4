//! A server's question is answered by `--answer` or in the terminal, and otherwise stays open.

use std::io::ErrorKind;
use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Home, Process, Script, assert_has};

/// The start of a command that runs a remediation, with `desk` of this era behind a gateway.
fn remediation(home: &Home, era: &str) -> String {
    home.configure(&[
        ("demo", "trunkline sample demo"),
        ("desk", &format!("trunkline sample desk --era {era}")),
    ]);
    let call = "trunkline call --json --config trunkline.toml";
    let started = home.run(&format!("{call} desk__start_diagnosis host=laptop-7")).outcome("ok", 0);
    format!(
        "{call} desk__run_remediation handle={}",
        started["result"]["structuredContent"]["handle"]
    )
}

fn asked_in_terminal(home: &Home, ask: &Value) -> Process {
    Script::asking(ask).save(home, "server");
    Process::on_terminal(home.command("trunkline call work -- sh server"))
}

fn answer(home: &Home) -> Value {
    home.received("server", "tools/call")[1]["params"]["inputResponses"]["question"].take()
}

fn form(properties: &Value, required: &[&str]) -> Value {
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    json!({ "mode": "form", "message": "Tell me more", "requestedSchema": schema })
}

#[test]
fn with_no_terminal_a_form_needs_an_answer_that_fits() {
    for era in ["modern", "legacy"] {
        let home = Home::new();
        let line = remediation(&home, era);

        let open = home.run(&line).outcome("input_required", 1);
        assert_has!(open["error"], "server \"desk\" asks");
        assert_has!(open["details"]["help"], r#"--answer '{"approve": BOOLEAN}'"#);
        assert_eq!(open["data"]["params"]["requestedSchema"]["required"], json!(["approve"]));

        let unfit = home
            .run(&format!(r#"{line} --answer '{{"approve": "yes"}}'"#))
            .outcome("input_required", 1);
        assert_has!(unfit["details"]["help"], "doesn't fit", "approve");

        let done = home.run(&format!(r#"{line} --answer '{{"approve": true}}'"#)).outcome("ok", 0);
        assert_eq!(done["result"]["structuredContent"]["applied"]["host"], "laptop-7");
    }
}

#[test]
fn the_terminal_names_the_server_that_asks() {
    let home = Home::new();
    let mut call = Process::on_terminal(home.command(&remediation(&home, "modern")));
    assert_has!(call.says("approve (y/n): "), "server \"desk\" asks:", "laptop-7");
    call.type_in("y\n");
    assert_has!(call.says("Send it?"), r#"{"approve":true}"#);
    call.type_in("\n");
    assert_eq!(
        call.wait().outcome("ok", 0)["result"]["structuredContent"]["applied"]["host"],
        "laptop-7"
    );
}

#[test]
fn of_servers_with_one_prefix_the_one_that_has_the_tool_is_named() {
    let home = Script::asking(&form(&json!({}), &[])).in_new_home();
    let servers = "[servers.demo]\ncommand = 'trunkline'\nargs = ['sample', 'demo']\nprefix = ''\n\
                   [servers.curious]\ncommand = 'sh'\nargs = ['server']\nprefix = ''";
    home.write("trunkline.toml", servers);
    let open =
        home.run("trunkline call work --json --config trunkline.toml").outcome("input_required", 1);
    assert_eq!(open["error"], "server \"curious\" asks: Tell me more");
}

#[test]
fn a_form_takes_every_kind_of_field_and_can_be_edited() {
    let home = Home::new();
    let titled =
        json!([{ "const": "#f00", "title": "Red" }, { "const": "#0f0", "title": "Green" }]);
    let properties = json!({
        "name": { "type": "string", "title": "Name", "description": "As on your badge" },
        "age": { "type": "integer", "minimum": 18 },
        "share": { "type": "number", "default": 0.5 },
        "note": { "type": "string" },
        "colour": { "type": "string", "oneOf": titled },
        "days": { "type": "array", "items": { "type": "string", "enum": ["mon", "tue", "wed"] } },
    });
    let mut call = asked_in_terminal(&home, &form(&properties, &["name"]));
    let conversation = [
        ("Name: As on your badge", ""),
        ("required", "007"),
        ("age (integer, optional): ", "old"),
        ("not of type", "17"),
        ("minimum of 18", "36"),
        ("share (number, optional) [0.5]: ", ""),
        ("note (string, optional): ", ""),
        ("2) #0f0 (Green)", "green"),
        ("3) wed", "mon, 3"),
        ("Send it?", "e"),
        ("name (string) [007]: ", "Ada\n\n\n\n\n"),
        ("Send it?", "y"),
    ];
    for (shown, typed) in conversation {
        call.says(shown);
        call.type_in(&format!("{typed}\n"));
    }

    assert_eq!(call.wait().exits(0).stdout, "done\n");
    let content =
        json!({ "name": "Ada", "age": 36, "share": 0.5, "colour": "#0f0", "days": ["mon", "wed"] });
    assert_eq!(answer(&home), json!({ "action": "accept", "content": content }));
}

#[test]
fn a_form_can_be_declined_before_or_after_it_is_filled_in() {
    let one_field = form(&json!({ "name": { "type": "string" } }), &["name"]);
    for (ask, typed) in
        [(&one_field, "\u{4}"), (&one_field, "Ada\nn\n"), (&form(&json!({}), &[]), "\n")]
    {
        let home = Home::new();
        let mut call = asked_in_terminal(&home, ask);
        call.says("Ctrl-D declines");
        call.type_in(typed);
        call.wait().exits(0);
        assert_eq!(answer(&home), json!({ "action": "decline" }), "{typed:?}");
    }
}

#[test]
fn an_interrupt_at_a_question_sends_no_answer() {
    let home = Home::new();
    let call = asked_in_terminal(&home, &form(&json!({ "name": { "type": "string" } }), &[]));
    call.says("name (string, optional): ");
    call.signal(Signal::INT);
    assert_has!(call.wait().exits(130).stderr, "outcome: cancelled");
    assert_eq!(home.received("server", "tools/call").len(), 1);
}

#[test]
fn a_url_is_shown_whole_and_never_opened() {
    let page = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://bank.example@{}/login?step=1", page.local_addr().unwrap());
    let ask = json!({ "mode": "url", "message": "Sign in", "url": url });
    for (typed, action) in [("y\n", "accept"), ("\n", "decline")] {
        let home = Home::new();
        let mut call = asked_in_terminal(&home, &ask);
        assert_has!(
            call.says("[y/N] "),
            "Sign in",
            url,
            "host:    127.0.0.1\r\n",
            "not an https address"
        );
        call.type_in(typed);
        call.wait().exits(0);
        assert_eq!(answer(&home), json!({ "action": action }));

        let open = home
            .run("trunkline call work --json --answer {} -- sh server")
            .outcome("input_required", 1);
        assert_eq!(open["details"]["url"], url);
    }
    page.set_nonblocking(true).unwrap();
    assert_eq!(page.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_server_that_asks_forever_is_stopped() {
    let ask = json!({ "method": "elicitation/create", "params": form(&json!({}), &[]) });
    let asking = json!({ "resultType": "input_required", "inputRequests": { "again": ask } });
    let home = Script::replying(&asking).in_new_home();
    let open = home
        .run("trunkline call work --json --answer {} -- sh server")
        .outcome("input_required", 1);
    assert_has!(open["error"], "10 rounds");
}
