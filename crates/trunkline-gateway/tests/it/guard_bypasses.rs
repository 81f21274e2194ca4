//! No denied request reaches its server, by any path or spelling.
//!
//! The judge reads what reached the server as the laxest server might: blind to case, taking any of
//! several equal keys, and resolving a URI however it is written.

use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use trunkline::wire::{Raw, Request, method};

use crate::guarded::{Guarded, desk};
use crate::user::Wire;

const POLICY: &str = r#"
permit (principal, action, resource in Server::"desk");
forbid (principal, action, resource == Tool::"desk/search");
forbid (principal, action, resource == Prompt::"desk/triage");
forbid (principal, action, resource == Resource::"desk/kb://articles/secret");
forbid (principal, action, resource == Tool::"desk/reset")
when { context.arguments has user && context.arguments.user == "ceo" };
"#;
const METHODS: [&str; 9] = [
    "tools/call",
    "tools/call",
    "tools/call",
    "prompts/get",
    "resources/read",
    "resources/read",
    "Tools/Call",
    "tools/call ",
    "reſources/read",
];
const URIS: [&str; 10] = [
    "kb://articles/open",
    "kb://articles/secret",
    "KB://Articles/secret",
    "kb://articles/./secret",
    "kb://articles/open/../secret",
    "kb://articles/%73ecret",
    "kb://articles/open/%2e%2E/secret",
    "kb://articles/secret#top",
    " kb://articles/secret",
    "kb://articles/sec\tret",
];

/// A JSON string, with any one of its characters written as an escape.
fn written(texts: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (texts, 0..24_usize).prop_map(|(text, escaped)| {
        let spell = |(at, it): (usize, char)| match at == escaped || it.is_control() {
            true => format!("\\u{:04x}", u32::from(it)),
            false => it.to_string(),
        };
        format!("\"{}\"", text.chars().enumerate().map(spell).collect::<String>())
    })
}

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(texts).prop_map(str::to_owned)
}

fn members(
    keys: &'static [&'static str],
    values: impl Strategy<Value = String>,
) -> impl Strategy<Value = String> {
    let member = (written(one_of(keys)), values).prop_map(|(key, value)| format!("{key}:{value}"));
    (proptest::collection::vec(member, 2), 0..5_usize)
        .prop_map(|(members, count)| members[..1 + count / 4].join(","))
}

/// A message without its `_meta`, which goes in place of `META`.
fn message() -> impl Strategy<Value = String> {
    let joined = |(a, b): (String, String)| a + &b;
    let names = (
        one_of(&["", "desk__"]),
        one_of(&["reset", "reset", "reset", "search", "Search", "search ", "triage"]),
    );
    let uris = (one_of(&["", "trunkline://desk/", "trunkline://%64esk/"]), one_of(&URIS));
    let users = written(one_of(&["ceo", "bob"]));
    let arguments = members(&["user", "user", "user", "User", "uſer"], users)
        .prop_map(|it| format!("{{{it}}}"));
    (
        written(one_of(&METHODS)),
        members(&["name", "name", "name", "Name"], written(names.prop_map(joined))),
        members(&["uri", "uri", "uri", "URI"], written(uris.prop_map(joined))),
        members(&["arguments", "arguments", "arguments", "Arguments"], arguments),
    )
        .prop_map(|(method, name, uri, arguments)| {
            let params =
                if method.contains("sources") { uri } else { format!("{name},{arguments}") };
            format!(
                r#"{{"jsonrpc":"2.0","id":1,"method":{method},"params":{{{params},"_meta":META}}}}"#
            )
        })
}

fn fold(text: &str) -> String {
    text.trim().to_uppercase().to_lowercase()
}

fn is_denied(request: &Request) -> bool {
    let values = |key: &str, object: &trunkline::wire::Object| -> Vec<Raw> {
        object.iter().filter(|(it, _)| fold(it) == key).map(|(_, value)| value.clone()).collect()
    };
    let others = ["name", "uri"].into_iter().flat_map(|key| values(key, request.params()));
    let names = others.map(|it| it.text().unwrap().into_owned()).chain([request.name().to_owned()]);
    let resolved = |name: String| {
        let decoded = percent_decode_str(&name).decode_utf8_lossy();
        let url = url::Url::parse(&decoded).ok();
        fold(&url.map_or(name.clone(), |url| url.path().to_owned()))
    };
    let arguments = values("arguments", request.params());
    let mut users = arguments.iter().flat_map(|it| values("user", &it.object().unwrap()));
    names.map(resolved).any(|name| ["search", "triage", "/secret"].contains(&&*name))
        || users.any(|user| user.text().unwrap() == "ceo")
}

#[tokio::test]
async fn no_denied_request_reaches_its_server() {
    let server = desk();
    let mut entry = server.in_process();
    // The schema would stop some of these before the policy saw them.
    entry.validate = false;
    let guarded = Guarded::with(POLICY, "", [entry]).await;
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(4), ..Config::default() });
    for view in [None, Some("desk")] {
        for (revision, meta, framing) in [
            ("", crate::http::meta().to_string(), "M"),
            ("2025-11-25", "{}".into(), "M"),
            ("2025-03-26", "{}".into(), "[M]"),
        ] {
            let mut wire = Wire::to(&guarded.gateway, view);
            if !revision.is_empty() {
                wire.write(json!({"id": 0, "method": "initialize", "params": {"protocolVersion": revision}})).await;
                wire.read().await;
            }
            for _ in 0..500 {
                let message = message().new_tree(&mut runner).unwrap().current();
                wire.write_line(&framing.replace('M', &message.replace("META", &meta))).await;
                wire.read_line().await;
            }
        }
    }
    let reached: Vec<_> = METHODS.iter().flat_map(|method| server.requests(method)).collect();
    let denied: Vec<_> = reached.iter().filter(|request| is_denied(request)).collect();
    assert!(denied.is_empty(), "{:?}", denied[0]);
    for allowed in [method::CALL_TOOL, method::READ_RESOURCE] {
        assert!(
            server.requests(allowed).len() > 10,
            "too few were let through for this to show anything"
        );
    }
}
