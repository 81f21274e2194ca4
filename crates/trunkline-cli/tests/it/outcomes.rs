//! Each outcome has its exit status, and names the layer that failed.

use rustix::process::Signal;
use serde_json::json;
use trunkline::Outcome;

use crate::support::{Home, Script, assert_has, http};

#[test]
fn three_failures_that_look_alike_are_told_apart() {
    let home = Home::new();
    let targets = [
        "-- trunkline sample workshops",
        "-- trunkline sample workshops --era legacy",
        "--config trunkline.toml --server workshops",
        "--era legacy -- trunkline serve --stdio --server workshops",
    ];
    home.configure(&[("workshops", "trunkline sample workshops")]);
    for target in targets {
        let call = |line| home.run(&format!("trunkline call --json {line} {target}"));

        let missing = call("find_workshop workshop_id=W1").outcome("unknown_tool", 3);
        assert_has!(missing["advice"], "repair the connection or the registration");

        let wrong =
            call(r#"read_workshop --args '{"workshop_id": 1}'"#).outcome("invalid_arguments", 1);
        assert_has!(wrong["error"], "workshop_id");
        assert_has!(wrong["advice"], "Correct the named field");

        let absent = call("read_workshop workshop_id=W99").outcome("ok", 0);
        assert_eq!(absent["result"]["structuredContent"]["status"], "not_found");
    }
}

#[test]
fn a_tool_that_failed_keeps_its_result() {
    let line = "trunkline call search_workshops query=rust --json -- trunkline sample workshops --fault backend-timeout";
    let report = Home::new().run(line).outcome("tool_failed", 1);
    assert_has!(report["error"], "timed out");
    assert_eq!(report["result"]["isError"], true);
}

#[test]
fn a_bare_value_is_no_result() {
    let home = Script::new(r#"reply '{"degrees":3}'"#).in_new_home();
    home.configure(&[("a", "sh server")]);
    for call in ["work -- sh server", "a__work --config trunkline.toml"] {
        let report = home.run(&format!("trunkline call --json {call}")).outcome("protocol", 3);
        assert_has!(report["error"], "no `content`");
        assert_eq!(report["data"]["degrees"], 3);
    }
}

#[test]
fn a_failed_call_shows_the_end_of_its_servers_stderr() {
    let home = Home::new();
    let failing = r#"seq -f 'frame %g.' 100 >&2; echo "KeyError: $KEY" >&2
        reply '{"content":[{"type":"text","text":"Error executing tool"}],"isError":true}'"#;
    Script::new(failing).save(&home, "server");
    Script::new(":").after("echo bystander >&2").save(&home, "other");
    home.write(
        "trunkline.toml",
        "[servers.failing]\ncommand = 'sh'\nargs = ['server']\nenv = { KEY = 's3cret-value' }\n\
         [servers.other]\ncommand = 'sh'\nargs = ['other']\nprefix = 'fail'",
    );
    for call in ["work -- sh server", "failing__work --config trunkline.toml"] {
        let said = home.run(&format!("trunkline call {call}")).exits(1).stderr;
        assert_has!(said, "Error executing tool", "stderr:", "frame 100.", "KeyError");
        for absent in ["frame 1.", "s3cret", "bystander"] {
            assert!(!said.contains(absent), "{said}");
        }
        let report = home.run(&format!("trunkline call --json {call}")).outcome("tool_failed", 1);
        assert_has!(report["details"]["stderr"], "KeyError");
    }

    Script::new(r#"echo chatter >&2; reply '{"content":[]}'"#).save(&home, "server");
    assert_eq!(home.run("trunkline call work -- sh server").exits(0).stderr, "");
}

#[test]
fn a_servers_stderr_has_no_secret_whichever_command_quotes_it() {
    let home = Home::new();
    let leak = r#"echo "one $2 $API_KEY pg://ada:leak-3@db password=leak-4" >&2"#;
    home.write("dying", format!("{leak}; exit 1"));
    let failing = r#"reply '{"content":[],"isError":true}'"#;
    Script::new(&format!("{}; {failing}", leak.replace("$2", "leak-1"))).save(&home, "failing");
    let entry =
        "[servers.a]\ncommand = 'sh'\nargs = ['dying', '--pass', 'leak-1']\ninherit_env = true";
    home.write("trunkline.toml", entry);
    for (line, status) in [
        ("call work -- sh dying --pass leak-1", 4),
        ("call work -- sh failing --pass leak-1", 1),
        ("doctor -- sh dying --pass leak-1", 1),
        ("doctor --config trunkline.toml", 1),
        ("list --config trunkline.toml", 0),
    ] {
        let run = home.run(&format!("env API_KEY=leak-2 trunkline {line}")).exits(status);
        let said = run.stdout + &run.stderr;
        assert_has!(said, "one *** ${API_KEY} pg://ada:[redacted]@db password=[redacted]");
        assert!(!said.contains("leak-"), "{line}: {said}");
    }
}

#[test]
fn a_refusal_that_is_sent_as_a_failed_tool_is_recognised() {
    let cases = [
        ("work n=x", "Input validation error: expected number", "invalid_arguments", 1),
        ("work", "1 validation error for workArguments", "invalid_arguments", 1),
        ("work n=1", "Validation of the order failed", "tool_failed", 1),
        ("work n=x", "The disk is full", "tool_failed", 1),
        ("wrok", "MCP error -32602: Tool wrok not found", "unknown_tool", 3),
        ("unlisted", "File not found", "tool_failed", 1),
    ];
    let schema =
        json!({ "type": "object", "properties": { "n": { "type": "number" } }, "required": ["n"] });
    for (call, text, outcome, status) in cases {
        let result = json!({ "content": [{ "type": "text", "text": text }], "isError": true });
        let home = Script::replying(&result).with_tool("inputSchema", schema.clone()).in_new_home();
        let report = home
            .run(&format!("trunkline call {call} --json -- sh server"))
            .outcome(outcome, status);
        assert_eq!(report["error"], text);
    }
}

#[test]
fn a_near_miss_gets_the_tools_name() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    for (name, help) in
        [("add", Some("demo__add")), ("demo__ehco", Some("demo__echo")), ("subtract", None)]
    {
        let report = home
            .run(&format!("trunkline call {name} --json --config trunkline.toml"))
            .outcome("unknown_tool", 3);
        assert_eq!(
            report["details"]["help"],
            json!(help.map(|it| format!("did you mean {it:?}?")))
        );
    }
}

#[test]
fn no_failure_is_retried() {
    let failures = [
        (r#"refuse '{"code":-32602,"message":"Unknown tool: work"}'"#, "unknown_tool", 3),
        (r#"refuse '{"code":-32602,"message":"Invalid arguments"}'"#, "invalid_arguments", 1),
        (r#"refuse '{"code":-32603,"message":"Broken"}'"#, "protocol", 3),
        (r#"reply '{"content":[],"isError":true}'"#, "tool_failed", 1),
        (
            r#"reply '{"content":[],"isError":true,"_meta":{"trunkline/outcome":"denied"}}'"#,
            "denied",
            5,
        ),
        ("exit 9", "outcome_unknown", 4),
    ];
    for (on_call, outcome, status) in failures {
        for target in ["-- sh server", "--config trunkline.toml --server only"] {
            let home = Home::with_servers(&[("only", "sh server")]);
            Script::new(on_call).save(&home, "server");
            home.run(&format!("trunkline call work --json {target}")).outcome(outcome, status);
            assert_eq!(home.received("server", "tools/call").len(), 1, "{on_call} {target}");
        }
    }
}

#[test]
fn a_json_rpc_error_keeps_its_code_and_data() {
    let home =
        Script::new(r#"refuse '{"code":7,"message":"Jammed","data":{"tray":2}}'"#).in_new_home();
    let report = home.run("trunkline call work --json -- sh server").outcome("protocol", 3);
    let advice = Outcome::Protocol.advice();
    assert_eq!(
        home.run("trunkline call work -- sh server").exits(3).stderr,
        format!("error: Jammed\n  outcome: protocol (JSON-RPC error 7)\n  advice:  {advice}\n")
    );
    assert_eq!(
        report,
        json!({ "outcome": "protocol", "error": "Jammed", "advice": advice, "code": 7, "data": { "tray": 2 } })
    );
}

#[test]
fn a_server_that_cannot_start_is_a_failure_of_transport() {
    let home = Home::new();
    home.write("server", "echo 'GITHUB_TOKEN is not set' >&2; exit 7");
    for command in ["list", "call work", "read a:b", "prompt hello"] {
        let report =
            home.run(&format!("trunkline {command} --json -- ./absent")).outcome("transport", 4);
        assert_has!(report["error"], "./absent", "not found");
    }

    let failed = home.run("trunkline list -- sh server").exits(4);
    assert_eq!(failed.stdout, "");
    let advice = Outcome::Transport.advice();
    assert_has!(
        failed.stderr,
        "error: ",
        "status 7",
        "sh server",
        "GITHUB_TOKEN is not set",
        "outcome: transport",
        advice
    );
}

#[test]
fn a_server_that_stays_silent_may_have_run_the_call() {
    let home = Script::new(":").in_new_home();
    home.write(
        "trunkline.toml",
        "[servers.only]\ncommand = 'sh'\nargs = ['server']\ntimeout = '1h'",
    );
    for target in ["-- sh server", "--config trunkline.toml --server only"] {
        let line = format!("trunkline call work --json --timeout 2s {target}");
        assert_has!(home.run(&line).outcome("outcome_unknown", 4)["error"], "2s");
    }
}

#[test]
fn an_http_error_is_told_from_a_missing_credential() {
    for (status, outcome, exit) in [("502 Bad Gateway", "http", 4), ("401 Unauthorized", "auth", 5)]
    {
        let (url, _heads) = http::refusing(status);
        let report = Home::new()
            .run(&format!("trunkline call add --json --url {url}"))
            .outcome(outcome, exit);
        assert_eq!(report["http_status"].to_string(), status[..3]);
    }
}

#[test]
fn a_server_that_wants_a_credential_leads_to_the_flag() {
    let (home, (url, _heads)) = (Home::new(), http::refusing("401 Unauthorized"));
    for command in ["trunkline list", "env TRUNKLINE_TOKEN=stale trunkline call add"] {
        let line = format!("{command} --url {url}");
        assert_has!(home.run(&line).exits(5).stderr, "--token", "TRUNKLINE_TOKEN");
        assert_has!(home.run(&format!("{line} --json")).outcome("auth", 5)["advice"], "--token");
    }
}

#[test]
fn an_interrupted_call_is_cancelled_at_the_server() {
    for route in ["stdio", "config", "modern", "legacy"] {
        let home = Script::new(":").in_new_home();
        home.configure(&[("only", "sh server")]);
        let gateway = matches!(route, "modern" | "legacy").then(|| home.listen("trunkline serve"));
        let target = match &gateway {
            Some((_, url)) => format!("--era {route} --url {url}/only"),
            None if route == "config" => "--config trunkline.toml --server only".into(),
            None => "-- sh server".into(),
        };
        let call = home.start(&format!("trunkline call work --json {target}"));
        let id = home.receives("server", "tools/call")["id"].take();

        call.signal(Signal::INT);
        call.wait().outcome("cancelled", 130);
        assert_eq!(
            home.receives("server", "notifications/cancelled")["params"]["requestId"],
            id,
            "{route}"
        );
    }
}
