//! `/metrics`.

use std::net::TcpListener;

use serde_json::json;

use super::{DEMO, open, post, read};
use crate::support::{Home, Process, Script, assert_has, call, eventually, http, request};

const ON: &str = "[metrics]\nlisten = \"127.0.0.1:0\"\n";

fn configure(home: &Home, servers: &[(&str, &str)], more: &str) {
    home.configure(servers);
    home.add_settings(more);
}

fn page_of(gateway: &Process) -> String {
    gateway.says("Metrics are at ");
    gateway.says("/metrics")
}

/// The gateway, its URL and that of its metrics.
fn serve(home: &Home, servers: &[(&str, &str)]) -> (Process, String, String) {
    configure(home, servers, ON);
    let (gateway, url) = home.listen("trunkline serve");
    let page = page_of(&gateway);
    (gateway, url, page)
}

fn scrape(page: &str) -> String {
    http::get(page).body.as_str().unwrap().to_owned()
}

/// Waits until the page has each of these lines, after `trunkline_`.
#[track_caller]
fn shows(page: &str, lines: &[&str]) -> String {
    eventually(|| {
        let text = scrape(page);
        match lines.iter().find(|line| !text.contains(&format!("\ntrunkline_{line}\n"))) {
            Some(line) => Err(format!("{line} in:\n{text}")),
            None => Ok(text),
        }
    })
}

fn calls(server: &str, method: &str, tool: &str, outcome: &str, count: usize) -> String {
    format!(
        r#"calls_total{{server="{server}",method="{method}",tool="{tool}",outcome="{outcome}"}} {count}"#
    )
}

#[test]
fn calls_are_counted_by_server_tool_and_outcome() {
    let home = Home::new();
    let (_gateway, url, page) = serve(&home, &[("demo", DEMO), ("gone", "false")]);
    for (a, b) in [(json!(1), 2.0), (json!(3), 4.0), (json!(1e308), 1e308), (json!("one"), 2.0)] {
        read(post(&url, "", &call("demo__add", json!({ "a": a, "b": b }))));
    }
    read(post(&format!("{url}/demo"), "", &call("add", json!({ "a": 1, "b": 2 }))));
    read(post(&url, "", &request("tools/list", json!({}))));
    let text = shows(
        &page,
        &[
            &calls("demo", "tools/call", "add", "ok", 3),
            &calls("demo", "tools/call", "add", "tool_failed", 1),
            &calls("demo", "tools/call", "add", "invalid_arguments", 1),
            &calls("", "tools/list", "", "ok", 1),
            r#"call_duration_seconds_count{server="demo",method="tools/call"} 5"#,
            r#"http_requests_total{status="200"} 6"#,
            r#"server_up{server="demo"} 1"#,
            r#"server_up{server="gone"} 0"#,
            r#"server_instances_up{server="gone"} 0"#,
            r#"server_instances{server="gone"} 1"#,
            concat!(r#"build_info{version=""#, env!("CARGO_PKG_VERSION"), r#""} 1"#),
        ],
    );
    assert_has!(text, "# TYPE trunkline_calls_total counter\n");
    assert_has!(http::get(&page).head, "content-type: text/plain; version=0.0.4");
    if cfg!(target_os = "linux") {
        assert_has!(text, "\nprocess_resident_memory_bytes ", "\nprocess_cpu_seconds_total ");
        assert_has!(text, "\nprocess_open_fds ", "\nprocess_max_fds ");
    }
}

#[test]
fn nothing_that_a_caller_makes_up_becomes_a_label() {
    let home = Home::new();
    let (_gateway, url, page) = serve(&home, &[("demo", DEMO)]);
    for number in 0..3 {
        let name = format!("invented{number}");
        for url in [url.clone(), format!("{url}/demo"), format!("{url}/{name}")] {
            read(post(&url, "", &call(&name, json!({}))));
            read(post(&url, "", &request("prompts/get", json!({ "name": name }))));
            read(post(
                &url,
                "",
                &request("resources/read", json!({ "uri": format!("x://{name}") })),
            ));
            read(post(&url, "", &request(&name, json!({}))));
        }
    }
    let unknown = calls("", "tools/call", "", "unknown_tool", 6);
    let text = shows(&page, &[&unknown, &calls("demo", "(other)", "", "protocol", 3)]);
    assert!(!text.contains("invented"), "{text}");
}

#[test]
fn a_servers_names_are_escaped_and_bounded_in_length_and_number() {
    let home = Home::new();
    let (quoted, long) = ("a\"} 1\\", "x".repeat(129));
    for (script, name) in [("quoted", quoted), ("long", &long)] {
        Script::replying(&json!({ "content": [] }))
            .with_tool("name", name.into())
            .save(&home, script);
    }
    let many = format!("{DEMO} --extra-tools 1003");
    let (_gateway, url, page) =
        serve(&home, &[("many", &many), ("quoted", "sh quoted"), ("long", "sh long")]);
    read(post(&format!("{url}/quoted"), "", &call(quoted, json!({}))));
    read(post(&format!("{url}/long"), "", &call(&long, json!({}))));
    for number in (1..=1003).chain([1]) {
        read(post(&url, "", &call(&format!("many__report_{number:04}"), json!({ "query": "" }))));
    }
    let text = shows(
        &page,
        &[
            &calls("quoted", "tools/call", r#"a\"} 1\\"#, "ok", 1),
            &calls("long", "tools/call", "(other)", "ok", 1),
            &calls("many", "tools/call", "report_0001", "ok", 2),
            &calls("many", "tools/call", "(other)", "ok", 3),
        ],
    );
    assert_eq!(text.matches("report_").count(), 1000);
}

#[test]
fn what_is_open_shows_until_its_client_goes_and_a_dropped_call_is_cancelled() {
    let home = Home::new();
    Script::new(":").save(&home, "silent");
    let (_gateway, url, page) = serve(&home, &[("slow", "sh silent")]);
    let listen =
        request("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    let streams = [post(&url, "", &call("slow__work", json!({}))), post(&url, "", &listen)];
    shows(&page, &[r#"calls_in_flight{server="slow"} 1"#, "subscriptions 1"]);
    drop(streams);
    let cancelled = calls("slow", "tools/call", "work", "cancelled", 1);
    shows(&page, &[r#"calls_in_flight{server="slow"} 0"#, "subscriptions 0", &cancelled]);
}

#[test]
fn a_refusal_before_the_guard_is_counted_and_a_health_check_is_not() {
    let home = Home::new();
    configure(&home, &[("demo", DEMO)], &format!("{ON}[auth]\ntokens = true\n"));
    let (gateway, url) = home.listen("trunkline serve");
    assert_eq!(http::post(&url, &call("demo__echo", json!({}))).status, 401);
    assert_eq!(http::get(&url.replace("/mcp", "/healthz")).status, 200);
    let counts =
        [r#"http_requests_total{status="401"} 1"#, r#"http_requests_total{status="200"} 0"#];
    shows(&page_of(&gateway), &counts);
}

#[test]
fn a_scraper_may_use_any_host_name_and_a_web_page_none() {
    let home = Home::new();
    let (_gateway, url, page) = serve(&home, &[("demo", DEMO)]);
    for (headers, status) in [
        ("Host: gateway-1:9750\r\nUser-Agent: Prometheus/2.42.0\r\n", "200"),
        ("User-Agent: Mozilla/5.0\r\nAccept-Language: en\r\nSec-Fetch-Site: none\r\n", "200"),
        ("Origin: https://page.example\r\n", "403"),
        ("Sec-Fetch-Site: cross-site\r\n", "403"),
        ("Host: page.example:9750\r\nUser-Agent: Mozilla/5.0\r\n", "403"),
        ("Host: page.example:9750\r\nUser-Agent: Prometheus/2.42.0\r\nAccept-Language:\r\n", "403"),
    ] {
        assert_eq!(&read(open("GET", &page, headers, ""))[9..12], status, "{headers}");
    }
    assert_eq!(http::get(&url.replace("/mcp", "/metrics")).status, 404);
    assert_eq!(http::get(&page.replace("/metrics", "/mcp")).status, 404);
}

#[test]
fn a_gateway_on_stdio_has_metrics_too() {
    let home = Home::new();
    configure(&home, &[("demo", DEMO)], ON);
    let mut gateway = home.start("trunkline serve --stdio");
    gateway.exchange(&call("demo__echo", json!({ "message": "hi" })));
    shows(&page_of(&gateway), &[&calls("demo", "tools/call", "echo", "ok", 1)]);
}

#[test]
fn a_port_that_is_taken_stops_a_gateway_on_http_but_not_one_on_stdio() {
    let (home, taken) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    configure(&home, &[("demo", DEMO)], &format!("[metrics]\nlisten = \"{address}\"\n"));
    let cause = format!("[metrics]: can't listen on {address}");
    assert_has!(home.run("trunkline serve --listen 127.0.0.1:0").exits(2).stderr, cause);
    assert_has!(home.run("trunkline serve --stdio").exits(0).stderr, cause);
}
