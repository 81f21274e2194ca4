//! `explain` prints as it reads, and exits with 1 on a fault.

use serde_json::{Value, json};

use crate::support::{Home, assert_has, call};

fn tool_result(text: &str, is_error: bool) -> Value {
    let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
    json!({"jsonrpc": "2.0", "id": 1, "result": result})
}

#[test]
fn the_exit_status_says_whether_a_fault_was_found() {
    let home = Home::new();
    for (is_error, status, outcome) in [(false, 0, "ok"), (true, 1, "tool_failed")] {
        home.write(
            "log",
            format!("hello\n{}\n{}\n", call("add", json!({})), tool_result("\x1b[2J", is_error)),
        );
        let report = home.run("trunkline explain log --json").exits(status).json();
        let told = &report["calls"][0];
        assert_eq!(
            json!([
                told["method"],
                told["name"],
                told["outcome"],
                told["detail"],
                report["skipped"]
            ]),
            json!(["tools/call", "add", outcome, "\x1b[2J", 1])
        );
        for flag in ["", "--json", "--mermaid"] {
            assert!(
                !home
                    .run(&format!("trunkline explain log {flag}"))
                    .exits(status)
                    .stdout
                    .contains('\x1b')
            );
        }
        assert_has!(home.run("trunkline explain log").stdout, "Skipped 1 line", "advice:");
    }
    home.write("notes", "hello\n");
    for (line, hint) in [
        ("notes --json", "no MCP message"),
        ("absent", "absent"),
        ("log --json --mermaid", "cannot be used"),
    ] {
        let refused = home.run(&format!("trunkline explain {line}")).exits(2);
        assert_has!(refused.stderr, hint);
        assert_eq!(refused.stdout, "");
    }
}

#[test]
fn a_call_is_printed_while_the_input_is_still_open() {
    let home = Home::new();
    let mut explain = home.start("sh -c 'trunkline explain - --json >&2'");
    explain.send(&call("add", json!({})));
    explain.send(&tool_result("The sum is 42", false));
    explain.says("The sum is 42");
    explain.finish().exits(0);
}

#[test]
fn a_newer_trace_is_refused_after_what_could_be_read() {
    let home = Home::new();
    home.write(
        "log",
        format!("{}\n{}\n", call("add", json!({})), json!({"trace": 2, "link": "a"})),
    );
    let refused = home.run("trunkline explain log --json").exits(2);
    assert_has!(refused.stderr, "line 2 is of trace format 2");
    assert_eq!(refused.json()["calls"][0]["outcome"], "outcome_unknown");
}

#[test]
fn the_tutorials_request_lacks_both_fields_of_meta() {
    let home = Home::new();
    let mut body = call("search_kb", json!({"query": "VPN"}));
    body["params"]["_meta"] = json!({"io.modelcontextprotocol/clientInfo": {"name": "curl"}});
    let head = "POST /mcp HTTP/1.1\nAuthorization: Bearer s3cret\nContent-Type: application/json\n\
                MCP-Protocol-Version: 2026-07-28\nMcp-Method: tools/call\nMcp-Name: search_kb";
    home.write("request", format!("{head}\n\n{body:#}"));
    let text = home.run("trunkline explain request").exits(1).stdout;
    assert_has!(text, "pass  Do Mcp-Method and Mcp-Name", "fail  Is the required _meta there?");
    assert!(!text.contains("s3cret"));
    let report = home.run("trunkline explain request --json").exits(1).json();
    assert_eq!(report["calls"][0]["outcome"], "protocol");
    assert_has!(report["calls"][0]["detail"], "protocolVersion", "clientCapabilities");
}

#[test]
fn a_hosts_steps_show_four_parties_and_what_the_model_was_told() {
    let step = |name: &str, data| json!({"kind": "step", "name": name, "data": data});
    let message = |message| json!({"kind": "message", "message": message});
    let asks = json!({"calls": [{"id": "c", "tool": "search", "arguments": {}}]});
    let told = json!({"id": "c", "tool": "search", "outcome": "tool_failed", "text": "Timed out"});
    let records = [
        ("user", "host", "client", step("prompt", json!({"text": "Any workshops?"}))),
        (
            "host",
            "model",
            "client",
            step("request", json!({"model": "m", "tools": 2, "messages": 1})),
        ),
        ("host", "model", "server", step("reply", asks)),
        ("host", "workshops", "client", message(call("search", json!({})))),
        ("host", "workshops", "server", message(tool_result("Timed out", true))),
        ("host", "model", "client", step("result", told)),
        ("user", "host", "server", step("answer", json!({"text": "No matching workshops"}))),
    ];
    let lines = records.map(|(client, server, from, mut record)| {
        let common = json!({"trace": 1, "time": "2026-08-01T10:00:00Z", "link": server, "client": client, "server": server, "from": from});
        record.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        record.to_string()
    });
    let home = Home::new();
    home.write("trace", lines.join("\n"));
    assert_has!(
        home.run("trunkline explain trace").exits(1).stdout,
        "10:00:00.000  model → host  call search {}",
        "protocol ok, tool failed",
        "model  Was told that search ended as tool_failed: Timed out",
        "host → user  No matching workshops",
        "the meaning was lost in the model",
    );
    let diagram = home.run("trunkline explain trace --mermaid").exits(1).stdout;
    let parties = diagram.lines().filter_map(|it| it.trim().strip_prefix("participant "));
    assert_eq!(
        parties.collect::<Vec<_>>(),
        ["p0 as user", "p1 as host", "p2 as model", "p3 as workshops"]
    );
    assert_has!(
        diagram,
        "sequenceDiagram\n",
        "p1->>p3: tools/call search",
        "Note over p2: Was told"
    );
    let report = home.run("trunkline explain trace --json").exits(1).json();
    assert_eq!(report["events"][3]["party"], "model");
}

#[test]
fn a_log_and_a_paste_are_redacted_as_a_trace_is() {
    let home = Home::new();
    let request = call("login", json!({ "user": "robert", "password": "hunter2" }));
    let answer = tool_result("can't reach pg://ada:hunter3@db", true);
    home.write("log", format!("{request}\n{answer}\n"));
    home.write(
        "paste",
        format!("POST /mcp HTTP/1.1\nHost: a\n\n{request}\nHTTP/1.1 200 OK\n\n{answer}\n"),
    );
    for file in ["log", "paste"] {
        let report = home.run(&format!("trunkline explain {file}")).exits(1).stdout;
        assert!(report.contains("robert") && !report.contains("hunter"), "{report}");
    }
}
