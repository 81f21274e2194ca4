//! Spans over OTLP, and the trace context that servers are sent.

use std::net::TcpListener;

use opentelemetry_proto::tonic::trace::v1::span::SpanKind::{Client, Server};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::collector::Collector;
use super::{DEMO, open, post, read};
use crate::support::{Home, Process, assert_has, call, eventually, initialize, request};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "00f067aa0ba902b7";
const SECRET: &str = "an-argument";

fn parent(flags: &str) -> String {
    format!("00-{TRACE}-{CALLER}-{flags}")
}

/// A home whose server `demo` is of this era, and keeps what it reads.
fn home(era: &str) -> Home {
    let server = format!("sh -c 'tee -a demo.received | {DEMO} --era {era}'");
    Home::with_servers(&[("demo", &server)])
}

/// The `_meta` of each call that the server has read, once there are so many.
fn received(home: &Home, count: usize) -> Vec<Value> {
    let calls = eventually(|| {
        Some(home.received("demo", "tools/call"))
            .filter(|it| it.len() == count)
            .ok_or("calls".into())
    });
    calls.iter().map(|call| call["params"]["_meta"].clone()).collect()
}

/// The command line of a gateway that exports promptly.
fn exporting(url: &str, variables: &str) -> String {
    format!(
        "env OTEL_EXPORTER_OTLP_ENDPOINT={url} OTEL_BSP_SCHEDULE_DELAY=20 {variables} trunkline serve"
    )
}

fn echo(era: &str, context: &Value) -> Value {
    let mut request = call("demo__echo", json!({ "message": SECRET }));
    let meta = request["params"]["_meta"].as_object_mut().unwrap();
    meta.retain(|_, _| era == "modern");
    meta.extend(context.as_object().unwrap().clone());
    request
}

fn echo_on_stdio(gateway: &mut Process, era: &str, context: &Value) {
    if era == "legacy" {
        gateway.exchange(&initialize("2025-11-25", json!({})));
    }
    assert_eq!(gateway.exchange(&echo(era, context))["result"]["content"][0]["text"], SECRET);
}

#[test]
fn the_callers_trace_goes_on_into_the_server_in_every_pair_of_eras() {
    for (client_era, server_era) in
        ["modern", "legacy"].into_iter().flat_map(|it| [(it, "modern"), (it, "legacy")])
    {
        let (home, collector) = (home(server_era), Collector::start());
        let mut gateway = home.start(&(exporting(&collector.url, "") + " --stdio"));
        let context = json!({ "traceparent": parent("01"), "tracestate": "a=1", "baggage": "b=2" });
        echo_on_stdio(&mut gateway, client_era, &context);

        let server = collector.span("tools/call demo__echo", Server);
        let client = collector.span("tools/call echo", Client);
        assert_eq!([&server.trace, &server.parent], [TRACE, CALLER]);
        assert_eq!([&client.trace, &client.parent], [TRACE, &server.id]);
        let meta = &received(&home, 1)[0];
        assert_eq!(meta["traceparent"], format!("00-{TRACE}-{}-01", client.id));
        assert_eq!([&meta["tracestate"], &meta["baggage"]], ["a=1", "b=2"]);
        for (key, value) in [
            ("service.name", "trunkline"),
            ("mcp.method.name", "tools/call"),
            ("gen_ai.operation.name", "execute_tool"),
            ("gen_ai.tool.name", "echo"),
            ("trunkline.server", "demo"),
            ("trunkline.outcome", "ok"),
        ] {
            assert_eq!(client.attributes[key], value);
        }
        assert!(!client.has_failed && !server.has_failed);
        assert_has!(server.request, "post /v1/traces ", "content-type: application/x-protobuf");
        assert!(!(server.request + &client.request).contains(SECRET));
    }
}

#[test]
fn the_http_header_is_the_parent_unless_meta_has_one() {
    let (home, collector) = (home("modern"), Collector::start());
    let (_gateway, url) = home.listen(&exporting(&collector.url, ""));
    let other = "1".repeat(32);
    let headers = format!("traceparent: 00-{other}-{CALLER}-01\r\ntracestate: h=1\r\n");
    read(post(&url, &headers, &echo("modern", &json!({ "traceparent": parent("01") }))));
    read(post(&url, &headers, &echo("modern", &json!({}))));
    let opened = read(open("POST", &url, "", &initialize("2025-11-25", json!({})).to_string()));
    let session = opened.lines().find(|line| line.starts_with("mcp-session-id")).unwrap();
    let headers = format!("{session}\r\n{headers}");
    read(open("POST", &url, &headers, &echo("legacy", &json!({})).to_string()));

    let expected = [(TRACE, Value::Null), (&other, json!("h=1")), (&other, json!("h=1"))];
    for (meta, (trace, state)) in received(&home, 3).iter().zip(expected) {
        assert_has!(meta["traceparent"], trace);
        assert_eq!(meta["tracestate"], state);
    }
}

#[test]
fn a_malformed_parent_starts_a_new_trace() {
    let (home, collector) = (home("modern"), Collector::start());
    let mut gateway = home.start(&(exporting(&collector.url, "") + " --stdio"));
    let parents = [
        json!(7),
        json!(""),
        json!("00-1-2-01"),
        json!(parent("01-more")),
        json!(parent("+1")),
        json!(parent("é")),
        json!(parent("01").to_uppercase()),
        json!(format!("ff-{TRACE}-{CALLER}-01")),
        json!(format!("00-{TRACE}-0000000000000000-01")),
    ];
    for parent in &parents {
        echo_on_stdio(
            &mut gateway,
            "modern",
            &json!({ "traceparent": parent, "tracestate": "a=1" }),
        );
    }
    let roots =
        collector.receives(2 * parents.len()).into_iter().filter(|span| span.kind == Server);
    for (root, meta) in roots.zip(received(&home, parents.len())) {
        assert!(root.parent.is_empty() && root.trace != TRACE, "{root:?}");
        assert_has!(meta["traceparent"], root.trace);
        assert_eq!(meta.get("tracestate"), None);
    }
}

#[test]
fn with_export_off_the_callers_context_passes_unchanged() {
    let collector = Collector::start();
    for (era, off) in [
        ("modern", "OTEL_EXPORTER_OTLP_ENDPOINT="),
        ("legacy", "OTEL_SDK_DISABLED=true"),
        ("modern", "OTEL_TRACES_EXPORTER=none"),
    ] {
        let home = home(era);
        let mut gateway = home.start(&(exporting(&collector.url, off) + " --stdio"));
        echo_on_stdio(
            &mut gateway,
            era,
            &json!({ "traceparent": parent("01"), "tracestate": "a=1" }),
        );
        let meta = &received(&home, 1)[0];
        assert_eq!([&meta["traceparent"], &meta["tracestate"]], [&parent("01"), "a=1"]);
        gateway.finish().exits(0);
    }
    assert!(collector.spans().is_empty());
}

#[test]
fn a_failure_is_named_without_a_callers_words_and_a_refusal_has_no_client_span() {
    let (home, collector) = (home("modern"), Collector::start());
    let mut gateway = home.start(&(exporting(&collector.url, "") + " --stdio"));
    gateway.exchange(&call("demo__add", json!({ "a": 1e308, "b": 1e308 })));
    gateway.exchange(&call("demo__echo", json!({ "message": [SECRET] })));
    gateway.exchange(&call(SECRET, json!({})));
    gateway.exchange(&request(SECRET, json!({})));

    collector.span("(other)", Server);
    let failed = collector.span("tools/call add", Client);
    assert!(failed.has_failed && failed.attributes["error.type"] == "tool_error", "{failed:?}");
    let refused = collector.span("tools/call demo__echo", Server);
    assert!(refused.has_failed && refused.attributes["error.type"] == "invalid_arguments");
    let unknown = collector.span("tools/call", Server);
    assert!(!unknown.has_failed && unknown.attributes["trunkline.outcome"] == "unknown_tool");
    assert_eq!(collector.spans().len(), 5);
    assert!(collector.spans().iter().all(|span| !span.request.contains(SECRET)));
}

#[test]
fn the_standard_variables_hold_and_the_last_spans_go_at_shutdown() {
    let (home, collector) = (home("modern"), Collector::start());
    let variables = format!(
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={}/own OTEL_EXPORTER_OTLP_HEADERS=x-key=a%20b \
         OTEL_SERVICE_NAME=edge OTEL_RESOURCE_ATTRIBUTES=zone=north OTEL_BSP_SCHEDULE_DELAY=600000 \
         OTEL_TRACES_SAMPLER=parentbased_always_off",
        collector.url
    );
    let mut gateway = home.start(&(exporting(&collector.url, &variables) + " --stdio"));
    for context in
        [json!({}), json!({ "traceparent": parent("00") }), json!({ "traceparent": parent("01") })]
    {
        echo_on_stdio(&mut gateway, "modern", &context);
    }
    let sent = received(&home, 3);
    let flags: Vec<_> =
        sent.iter().map(|meta| &meta["traceparent"].as_str().unwrap()[53..]).collect();
    assert_eq!(flags, ["00", "00", "01"]);
    gateway.finish().exits(0);

    let span = collector.span("tools/call echo", Client);
    assert_eq!(collector.spans().len(), 2);
    assert_has!(span.request, "post /own ", "x-key: a b\r\n");
    assert_eq!([&span.attributes["service.name"], &span.attributes["zone"]], ["edge", "north"]);
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_calls_nor_the_shutdown() {
    let (home, silent) = (home("modern"), TcpListener::bind("127.0.0.1:0").unwrap());
    let variables = "OTEL_EXPORTER_OTLP_TIMEOUT=600000 OTEL_BSP_MAX_QUEUE_SIZE=4";
    let (gateway, url) =
        home.listen(&exporting(&format!("http://{}", silent.local_addr().unwrap()), variables));
    for _ in 0..20 {
        assert_has!(read(post(&url, "", &echo("modern", &json!({})))), SECRET);
    }
    gateway.signal(Signal::TERM);
    gateway.wait().exits(0);
}

#[test]
fn a_collector_that_refuses_is_reported_once() {
    let (home, collector) = (home("modern"), Collector::answering("401 Unauthorized"));
    let mut gateway = home.start(&(exporting(&collector.url, "") + " --stdio"));
    for calls in 1..=3 {
        echo_on_stdio(&mut gateway, "modern", &json!({}));
        collector.receives(2 * calls);
    }
    let log = gateway.finish().exits(0).stderr;
    assert_eq!(
        log.matches("the collector isn't taking spans: it answered 401").count(),
        1,
        "{log}"
    );
}

#[test]
fn a_variable_that_cannot_be_used_is_named_with_the_next_step() {
    let (home, collector) = (home("modern"), Collector::start());
    for (setting, value, help) in [
        ("PROTOCOL", "grpc", "set it to http/protobuf"),
        ("TRACES_PROTOCOL", "http/json", "set it to http/protobuf"),
        ("ENDPOINT", "user:hunter2@127.0.0.1", "such as http://"),
        ("TIMEOUT", "10s", "milliseconds"),
        ("CERTIFICATE", "missing.pem", "a PEM file"),
        ("CERTIFICATE", "trunkline.toml", "a PEM file"),
        ("CLIENT_CERTIFICATE", "client.pem", "OTEL_EXPORTER_OTLP_HEADERS"),
    ] {
        let variable = format!("OTEL_EXPORTER_OTLP_{setting}");
        let line = exporting(&collector.url, &format!("{variable}={value}")) + " --stdio";
        let said = home.run(&line).exits(2).stderr;
        assert_has!(said, format!("can't use {variable}"), help);
        assert!(!said.contains("hunter2"), "{said}");
    }
}
