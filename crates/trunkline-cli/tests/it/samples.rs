//! `trunkline sample`, as clients of each revision meet it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Home, assert_has, call, http, initialize, names, request};

#[test]
fn one_line_in_gives_one_line_out() {
    let home = Home::new();
    let mut demo = home.start("trunkline sample demo");
    demo.type_in(
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"add","arguments":{"a":19,"b":23},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#,
    );
    let finished = demo.finish().exits(0);

    assert_eq!(finished.stdout.lines().count(), 1);
    let reply = finished.json();
    assert_eq!(reply["id"], 1);
    assert_eq!(reply["result"]["content"][0]["text"], "The sum is 42");
    assert_eq!(reply["result"]["structuredContent"]["sum"].as_f64(), Some(42.0));
    assert_eq!(home.path("").read_dir().unwrap().count(), 0, "it needs no state");
}

#[test]
fn older_clients_get_their_own_revision_directly_and_through_the_gateway() {
    let clients = [
        ("2025-06-18", json!({ "elicitation": { "form": {}, "url": {} } })),
        ("2025-11-25", json!({ "roots": { "listChanged": true }, "elicitation": {} })),
        ("2024-11-05", json!({})),
        ("2025-03-26", json!({})),
    ];
    let routes = [
        ("trunkline sample demo", "add"),
        ("trunkline serve --stdio --server demo", "add"),
        ("trunkline serve --stdio", "demo__add"),
    ];
    let rpc = |id, method, params| json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    for ((version, capabilities), (line, add)) in
        clients.iter().flat_map(|it| routes.map(|route| (it, route)))
    {
        let home = Home::new();
        let mut server = home.start(line);
        let opened = server.exchange(&initialize(version, capabilities.clone()));
        assert_eq!(
            (&opened["id"], &opened["result"]["protocolVersion"]),
            (&json!(0), &json!(version))
        );
        assert_has!(opened["result"]["instructions"], "add");

        server.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        let listed =
            server.exchange(&rpc(1, "tools/list", json!({ "_meta": { "progressToken": 0 } })));
        assert!(names(&listed["result"]["tools"]).contains(&add), "{line}: {listed}");
        let params = json!({ "name": add, "arguments": { "a": 19, "b": 23 } });
        let sum = server.exchange(&rpc(2, "tools/call", params));
        assert_eq!(sum["result"]["content"][0]["text"], "The sum is 42", "{line}, {version}");
        server.finish().exits(0);
    }
}

#[test]
fn an_http_request_needs_nothing_before_it() {
    let home = Home::new();
    for (line, path) in [("trunkline sample desk", ""), ("trunkline serve", "/desk")] {
        let (server, url) = home.listen(line);
        let url = url + path;
        let search = call("search_kb", json!({ "query": "VPN certificate" }));

        let found = http::post(&url, &search);
        assert_eq!(found.status, 200, "{found:?}");
        assert_has!(found.body["result"]["content"][0]["text"], "VPN");
        assert!(!found.head.contains("mcp-session-id"));

        let refused =
            http::post_as(&url, "tools/call", Some("reset_password"), &search.to_string());
        assert_eq!((refused.status, &refused.body["error"]["code"]), (400, &json!(-32020)));

        let refused = http::post(&url, &as_in_tutorials(search));
        assert_eq!((refused.status, &refused.body["error"]["code"]), (400, &json!(-32602)));
        assert_has!(refused.body["error"]["message"], "protocolVersion", "clientCapabilities");

        server.signal(Signal::TERM);
        server.wait().exits(0);
    }
}

#[test]
fn a_lenient_gateway_fills_in_what_a_request_left_out() {
    let home = Home::with_servers(&[("desk", "trunkline sample desk")]);
    home.write("trunkline.toml", format!("lenient = true\n{}", home.read("trunkline.toml")));
    let (_gateway, url) = home.listen("trunkline serve");

    let search = as_in_tutorials(call("search_kb", json!({ "query": "VPN certificate" })));
    let found = http::post(&format!("{url}/desk"), &search);
    assert_has!(found.body["result"]["content"][0]["text"], "VPN");
}

fn as_in_tutorials(mut request: Value) -> Value {
    request["params"]["_meta"] =
        json!({ "io.modelcontextprotocol/clientInfo": { "name": "curl", "version": "1" } });
    request
}

#[test]
fn a_sample_can_keep_to_one_era() {
    let home = Home::new();
    for (served, other) in [("modern", "legacy"), ("legacy", "modern")] {
        let list = |era| {
            home.run(&format!(
                "trunkline list --json --era {era} -- trunkline sample demo --era {served}"
            ))
        };
        assert_eq!(list(served).exits(0).json(), list("auto").exits(0).json());
        list(other).outcome("protocol", 3);
    }
}

#[test]
fn extra_tools_come_in_one_page() {
    let home = Home::new();
    let mut demo = home.start("trunkline sample demo --extra-tools 500");
    let listed = demo.exchange(&request("tools/list", json!({})));
    assert_eq!(names(&listed["result"]["tools"]).len(), 502);
}

/// Descriptor 1 is where a `println!` in a handler or a library would write.
#[cfg(target_os = "linux")]
#[test]
fn what_a_server_prints_by_mistake_goes_to_standard_error() {
    let home = Home::new();
    for line in ["trunkline sample demo", "trunkline serve --stdio --server demo"] {
        let mut server = home.start(line);
        let add = call("add", json!({ "a": 19, "b": 23 }));
        let before = server.exchange(&add);
        std::fs::write(format!("/proc/{}/fd/1", server.id()), "a stray line\n").unwrap();

        assert_eq!(server.exchange(&add), before);
        assert_has!(server.finish().exits(0).stderr, "a stray line");
    }
}
