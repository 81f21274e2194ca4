//! The checks of a pasted HTTP request.

use super::*;

fn valid_request() -> String {
    let mut body = call(1, "add");
    body["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    format!(
        "POST /mcp HTTP/1.1\nContent-Type: application/json\nAccept: application/json, text/event-stream\n\
         MCP-Protocol-Version: 2026-07-28\nMcp-Method: tools/call\nMcp-Name: add\n\n{body:#}\n"
    )
}

/// The five answers, and the outcome.
fn answers(file: &str) -> String {
    let words = entries(file).into_iter().filter_map(|entry| match entry {
        TimelineEntry::Check(check) => Some(check.status.to_string()),
        TimelineEntry::Call(call) => Some(call.outcome.to_string()),
        _ => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_request_is_the_same_however_it_was_pasted() {
    let pastes = [
        valid_request(),
        format!("\u{feff}\r\n{}", valid_request().replace('\n', "\r\n")),
        format!("```http\n{}```\n", valid_request()),
        valid_request().replace("Mcp-Name", "Content-Length: 3\nmcp-name"),
        valid_request().replace("\n\n", "\n").replace(" HTTP/1.1", ""),
        valid_request().replace("Mcp-Name: add", "Mcp-Name: =?base64?YWRk?="),
        format!("This is what I send:\n\n{}", valid_request()),
        format!(
            "@url = http://localhost\n{}",
            valid_request().replace("/mcp HTTP/1.1", "{{url}}/mcp")
        ),
        valid_request().replace("Mcp-Name", "# the tool\nMcp-Name"),
        valid_request().replace("  ", "\u{a0}\u{a0}"),
        format!("{}###\n{}\nHTTP/1.1 502 Bad Gateway\n", valid_request(), valid_request()),
    ];
    for paste in pastes {
        assert_eq!(answers(&paste), "pass pass pass pass pass ok", "{paste}");
    }
}

#[test]
fn each_fault_fails_its_own_question() {
    let cases = [
        ("Version: 2026-07-28", "Version: 2025-11-25", "fail pass pass pass pass protocol"),
        ("2026-07-28", "2027-01-01", "fail pass pass pass pass protocol"),
        ("Mcp-Name: add", "Mcp-Name: sub", "pass fail pass pass pass protocol"),
        ("Mcp-Method: tools/call\n", "", "pass fail pass pass pass protocol"),
        ("\"id\": 1", "\"id\": null", "pass pass fail pass pass protocol"),
        ("\"id\": 1,", "", "pass pass fail pass pass protocol"),
        ("\"id\": 1,", "\"id\": 1,,", "pass skip fail skip pass protocol"),
        ("Type: application/json", "Type: text/plain", "pass pass fail pass pass protocol"),
        (", text/event-stream", "", "pass pass warn pass pass ok"),
        ("clientCapabilities", "clientInfo", "pass pass pass fail pass protocol"),
        ("Mcp-Name", "Mcp-Session-Id: 7\nMcp-Name", "pass pass pass pass warn ok"),
        ("tools/call", "ping", "pass pass pass pass fail protocol"),
        ("POST", "GET", "pass skip pass skip fail protocol"),
    ];
    for (right, wrong, expected) in cases {
        assert_eq!(answers(&valid_request().replace(right, wrong)), expected, "{wrong}");
    }
}

#[test]
fn a_request_of_an_older_revision_is_judged_by_that_one() {
    let older = valid_request().replace("2026-07-28", "2025-11-25").replace("_meta", "other");
    assert_eq!(answers(&older), "warn skip pass skip skip ok");
}

#[test]
fn a_response_below_it_decides_the_outcome() {
    let failed = tool_result(1, "Timed out", true);
    let responses = [
        ("HTTP/1.1 401 Unauthorized\nWWW-Authenticate: Bearer\n".to_owned(), "auth"),
        ("HTTP/2 502\n\n<html>\n</html>".to_owned(), "http"),
        (format!("HTTP/1.1 100 Continue\n\nHTTP/1.1 200 OK\n\n{failed:#}"), "tool_failed"),
        (
            format!("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n5a\n{failed}\n0\n"),
            "tool_failed",
        ),
        (
            format!(
                "HTTP/1.1 200 OK\nContent-Type: text/event-stream\n\n: hi\n\nevent: message\ndata: {failed}\n"
            ),
            "tool_failed",
        ),
    ];
    for (response, outcome) in responses {
        for gap in ["", "\n\n"] {
            let file = format!("{}{gap}{response}", valid_request().trim_end());
            for margin in ["", "    ", "> "] {
                let file: String = file.lines().map(|line| format!("{margin}{line}\n")).collect();
                assert_eq!(answers(&file), format!("pass pass pass pass pass {outcome}"), "{file}");
            }
        }
    }
}

#[test]
fn a_body_that_was_left_out_of_the_paste_is_not_called_malformed() {
    let verbose = "* Connected\n> POST /mcp HTTP/1.1\n> Content-Length: 90\n>\n< HTTP/1.1 200 OK\n";
    let refusal = Explanation::new(verbose.as_bytes()).unwrap_err();
    assert!(refusal.to_string().contains("paste the body"), "{refusal}");
}

#[test]
fn a_log_that_mentions_a_request_is_no_paste() {
    let messages = [call(1, "add"), tool_result(1, "42", false)];
    let recorded = trace(|link| {
        send(link, Side::Client, &messages[0]);
        send(link, Side::Server, &messages[1]);
    });
    assert_eq!(answers(&format!("POST /mcp\n{recorded}")), "ok");
    assert_eq!(answers(&format!("starting\nPOST /mcp\n{}", lines(&messages))), "ok");
}
