//! The gateway in front of servers of both eras, and of servers that misbehave.

use serde_json::json;

use crate::support::{Home, Script, assert_has, call, eventually, http, names, request};

#[test]
fn each_link_has_its_own_era() {
    let home = Home::with_servers(&[
        ("new", "trunkline sample demo --era modern"),
        ("old", "trunkline sample demo --era legacy"),
    ]);
    let (gateway, url) = home.listen("trunkline serve");
    gateway.says("ready, modern (2026-07-28), 2 tools");
    gateway.says("ready, legacy (2025-11-25), 2 tools");

    for era in ["modern", "legacy"] {
        for server in ["new", "old"] {
            for target in [format!("--url {url}"), "-- trunkline serve --stdio".into()] {
                let sum = home
                    .run(&format!("trunkline call {server}__add a=19 b=23 --era {era} {target}"));
                assert_eq!(sum.exits(0).stdout, "The sum is 42\n", "{era} client, {server} server");
            }
        }
    }
}

#[test]
fn what_a_server_prints_beside_its_messages_is_skipped_and_logged_once() {
    let home = Home::new();
    let noisy = r#"printf '\357\273\277Welcome!\r\n\r\nVersion 1\n'
        reply() { printf '\357\273\277{"jsonrpc":"2.0","id":%s,"result":%s}\r\nDone.\r\n' "$id" "$1"; }"#;
    Script::replying(&json!({ "content": [{ "type": "text", "text": "heard" }] }))
        .after(noisy)
        .save(&home, "server");
    home.configure(&[("noisy", "sh server")]);

    let mut gateway = home.start("trunkline serve --stdio");
    for _ in 0..2 {
        assert_eq!(
            gateway.exchange(&call("noisy__work", json!({})))["result"]["content"][0]["text"],
            "heard"
        );
    }
    let finished = gateway.finish().exits(0);
    assert_eq!(finished.stdout.lines().count(), 2);
    assert_has!(finished.stderr, "\"noisy\"", "Welcome!");
    assert_eq!(finished.stderr.matches("skipped").count(), 1, "{}", finished.stderr);
}

#[test]
fn a_server_that_is_missing_hangs_or_dies_costs_only_itself() {
    let home = Home::new();
    home.write("dying", "echo 'GITHUB_TOKEN is not set' >&2; exit 7");
    home.configure(&[
        ("missing", "./absent"),
        ("hanging", "sleep 600"),
        ("dying", "sh dying"),
        ("demo", "trunkline sample demo"),
        ("workshops", "trunkline sample workshops"),
    ]);
    let (gateway, url) = home.listen("trunkline serve");

    let listed = http::post(&url, &request("tools/list", json!({})));
    let mut tools = names(&listed.body["result"]["tools"]);
    tools.sort_unstable();
    assert_eq!(
        tools,
        ["demo__add", "demo__echo", "workshops__read_workshop", "workshops__search_workshops"]
    );
    let discovered = http::post(&url, &request("server/discover", json!({})));
    assert_has!(discovered.body["result"]["instructions"], "missing", "dying");

    let report = gateway.says("Claude Desktop");
    assert_has!(
        report,
        "missing    down",
        "hanging    starting",
        "dying      down",
        "demo       ready"
    );
    assert_has!(report, "absent", "not found", "sh dying", "status 7", "GITHUB_TOKEN is not set");
    assert_eq!(http::get(&url.replace("/mcp", "/healthz")).status, 200);
    assert_eq!(http::get(&url.replace("/mcp", "/readyz")).status, 503);
}

#[test]
fn a_server_is_tried_again_and_each_change_is_logged() {
    let home = Script::new("echo 'out of memory' >&2; rm repaired; exit 3")
        .after("[ -e repaired ] || exit 1")
        .in_new_home();
    home.configure(&[("flaky", "sh server")]);
    let (gateway, url) = home.listen("trunkline serve");
    assert_has!(gateway.says("Claude Desktop"), "flaky  down");

    home.write("repaired", "");
    gateway.says("server \"flaky\" is up again");
    home.run(&format!("trunkline call flaky__work --json --url {url}"))
        .outcome("outcome_unknown", 4);
    // The failed call logs the loss too, before or after this warning.
    gateway.says("warning: server \"flaky\"");
    assert_has!(gateway.says("out of memory"), "status 3");
    home.run(&format!("trunkline call flaky__work --json --url {url}")).outcome("transport", 4);
}

#[test]
fn a_slow_server_is_reported_when_it_arrives() {
    let home = Script::new(":").after("until [ -e go ]; do sleep 0.05; done").in_new_home();
    home.configure(&[("slow", "sh server")]);
    let gateway = home.start("trunkline serve --stdio");
    gateway.says("slow  starting");
    home.write("go", "");
    gateway.says("server \"slow\" is ready, modern (2026-07-28), 1 tool\n");
}

#[test]
fn line_breaks_in_arguments_never_make_a_second_call() {
    let home = Script::replying(&json!({ "content": [] })).in_new_home();
    home.configure(&[("only", "sh server")]);
    let (_gateway, url) = home.listen("trunkline serve");

    let inner = call("other", json!({}));
    for ending in ["\n", "\r", "\r\n"] {
        let outer = call("only__work", json!({ "note": "HERE" })).to_string();
        let body = outer.replace("\"HERE\"", &format!("{ending}{inner}{ending}"));
        assert_eq!(http::post_as(&url, "tools/call", Some("only__work"), &body).status, 200);
    }

    let calls = home.received("server", "tools/call");
    assert_eq!(calls.len(), 3);
    for received in calls {
        assert_eq!(
            (&received["params"]["name"], &received["params"]["arguments"]["note"]),
            (&json!("work"), &inner)
        );
    }
    assert!(!home.read("server.received").contains('\r'));
}

#[test]
fn the_gateway_skips_its_own_entry() {
    let home = Home::with_servers(&[
        ("demo", "trunkline sample demo"),
        ("itself", "trunkline serve --stdio"),
    ]);
    let gateway = home.start("trunkline serve --stdio");
    gateway.says("itself  skipped: it starts this gateway itself");
    gateway.finish().exits(0);
}

#[test]
fn a_gateway_hidden_in_a_script_refuses_to_start() {
    let home = Home::new();
    // The count keeps a gateway that failed to refuse from multiplying without end.
    let launch = "[ ${DEPTH:-0} -lt 2 ] && DEPTH=$((${DEPTH:-0} + 1)) trunkline serve --stdio --config link.json";
    home.write("wrapper", format!("{launch}; echo $? >status; exit 1"));
    home.write(
        "servers.json",
        json!({ "mcpServers": { "wrapped": { "command": "sh", "args": ["wrapper"] } } }),
    );
    home.run("ln -s servers.json link.json").exits(0);

    let gateway = home.start("trunkline serve --stdio --config servers.json");
    assert_has!(
        gateway.says("remove or disable the entry"),
        "\"wrapped\"",
        "servers.json\" started this one"
    );
    eventually(|| (home.read("status") == "2\n").then_some(()).ok_or("exit status 2".into()));
    gateway.finish().exits(0);
}

#[test]
fn two_gateways_cannot_start_each_other() {
    let home = Home::new();
    let launch =
        "[ ${DEPTH:-0} -lt 4 ] && DEPTH=$((${DEPTH:-0} + 1)) trunkline serve --stdio --config $1";
    home.write("wrapper", format!("{launch} 2>>$1.log"));
    for (file, other) in [("a.json", "b.json"), ("b.json", "a.json")] {
        home.write(
            file,
            json!({ "mcpServers": { "other": { "command": "sh", "args": ["wrapper", other] } } }),
        );
    }
    home.run("trunkline list --config a.json").exits(0);
    assert_has!(home.read("a.json.log"), "a.json\" started this one");
    assert!(!home.read("a.json.log").contains("Serving"));
}

#[test]
fn a_gateway_may_serve_a_gateway_with_another_file() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    home.write("wrapper", "exec trunkline serve --stdio");
    home.write(
        "outer.json",
        json!({ "mcpServers": { "inner": { "command": "sh", "args": ["wrapper"] } } }),
    );
    let sum = home.run("trunkline call inner__demo__add a=19 b=23 --config outer.json");
    assert_eq!(sum.exits(0).stdout, "The sum is 42\n");
}
