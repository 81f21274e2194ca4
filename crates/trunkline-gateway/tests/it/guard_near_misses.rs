//! No respelling of a forbidden call runs, against a server that forgives them all.

use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Map, Value, json};
use trunkline::Outcome;
use trunkline::wire::Request;
use unicode_normalization::UnicodeNormalization;

use crate::fake::{Fake, reply};
use crate::guarded::Guarded;

const POLICY: &str = r#"
permit (principal, action, resource in Server::"s")
when { context.arguments has path && context.arguments.path like "/srv/alice/*" };
forbid (principal, action, resource == Tool::"s/read") when { context.arguments.path like "/srv/alice/clés/*" };

forbid (principal, action, resource) when { context.arguments has path && context.arguments.path like "*/.env" };
permit (principal, action, resource == Tool::"s/open");

permit (principal, action, resource == Tool::"s/reset");
forbid (principal, action, resource == Tool::"s/reset") when { ["ceo", "José"].contains(context.arguments.user) };
@approval("security")
permit (principal, action, resource == Tool::"s/reset") when { context.arguments.user like "admin*" };
forbid (principal, action, resource == Tool::"s/reset")
when { context.arguments has env && context.arguments.env == "prod" }
unless { context.arguments has dry_run && context.arguments.dry_run };
"#;

fn tools() -> Value {
    let text = json!({ "type": "string" });
    let tool = |name, properties| json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } });
    json!([
        tool("read", json!({ "path": text })),
        tool("open", json!({ "path": text })),
        tool("read_many", json!({ "paths": text })),
        tool(
            "reset",
            json!({ "user": text, "env": { "type": ["string", "null"], "default": "prod" } })
        ),
    ])
}

/// What the server does: it ignores what it didn't declare, fills in its default, and tidies.
fn effect(request: &Request) -> String {
    let arguments: Value = request.arguments().unwrap().decode().unwrap();
    let tidy = |key: &str, default: &str| {
        let sent = arguments[key].as_str().unwrap_or(default);
        let decoded = percent_decode_str(sent).decode_utf8_lossy();
        decoded.nfkc().collect::<String>().trim().to_lowercase().replace('\\', "/")
    };
    let resolve = |path: String| {
        let mut parts = Vec::new();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match part {
                ".." => parts.truncate(parts.len().saturating_sub(1)),
                _ => parts.push(part),
            }
        }
        format!("read /{}", parts.join("/"))
    };
    match request.name() {
        "read" => resolve(tidy("path", "")),
        // This one forgives less, so a `..` removes another part.
        "open" => match resolve(arguments["path"].as_str().unwrap().into()) {
            path if path.ends_with("/.env") => path,
            _ => HARMLESS[0].into(),
        },
        "read_many" => resolve(tidy("paths", "")),
        _ => format!("reset {} in {}", tidy("user", ""), tidy("env", "prod")),
    }
}

const HARMLESS: [&str; 4] =
    ["read /srv/alice/notes", "read /srv/alice/a..b", "reset bob in test", "reset ceora in test"];

/// One of `texts`, with up to three changes that the server undoes.
fn respelt(texts: &'static [&'static str]) -> impl Strategy<Value = String> {
    let changes = prop::collection::vec((0..12_u8, any::<prop::sample::Index>()), 0..=3);
    (select(texts), changes).prop_map(|(text, changes)| {
        changes.into_iter().fold(text.to_owned(), |text, (change, place)| {
            let (at, one) = text.char_indices().nth(place.index(text.chars().count())).unwrap();
            let with = |new: String| [&text[..at], &new, &text[at + one.len_utf8()..]].concat();
            let has_escapes = text.contains('%');
            match change {
                0 => text.to_uppercase(),
                1 => with(one.to_uppercase().collect()),
                2 => format!("{text}\n"),
                3 => format!("\u{a0}{text}"),
                4 => text.nfd().collect(),
                5 if one.is_ascii_graphic() && !has_escapes => {
                    with(char::from_u32(one as u32 + 0xfee0).unwrap().into())
                }
                6 if one.is_ascii_graphic() && !has_escapes => with(format!("%{:02x}", one as u8)),
                7 if one == '/' => with("/x/../".into()),
                8 if one == '/' => with("//./".into()),
                9 if one == '/' => with("\\".into()),
                10 if text.starts_with("/srv/") => format!("/srv/alice/../..{text}"),
                11 if text.contains('/') => {
                    format!("{text}/{}/..", ["x\\y", "x%2fy", "...", " "][place.index(4)])
                }
                _ => text,
            }
        })
    })
}

fn any_call() -> impl Strategy<Value = Request> {
    const PATHS: &[&str] =
        &["/srv/alice/notes", "/srv/alice/a..b", "/srv/bob/notes", "/srv/alice/clés/id"];
    let env = prop_oneof![
        Just(None),
        Just(Some(Value::Null)),
        respelt(&["prod", "test"]).prop_map(|it| Some(it.into()))
    ];
    let calls = prop_oneof![
        respelt(PATHS).prop_map(|path| ("s__read", vec![("path", Some(json!(path)))])),
        respelt(&["/a/.env", "/a/b"])
            .prop_map(|path| ("s__open", vec![("path", Some(json!(path)))])),
        respelt(PATHS).prop_map(|path| ("s__read_many", vec![("paths", Some(json!(path)))])),
        (respelt(&["ceo", "José", "admin1", "bob", "ceora"]), env)
            .prop_map(|(user, env)| ("s__reset", vec![("user", Some(json!(user))), ("env", env)])),
    ];
    let added =
        select(vec![json!({}), json!({ "path": "/srv/alice/notes" }), json!({ "dry_run": true })]);
    (calls, added).prop_map(|((tool, members), added)| {
        let mut arguments: Map<_, _> = added.as_object().unwrap().clone();
        arguments.extend(members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        Request::call_tool(tool, Value::Object(arguments))
    })
}

#[tokio::test]
async fn no_respelling_of_a_forbidden_call_runs() {
    let done = Arc::new(Mutex::new(Vec::new()));
    let record = done.clone();
    let server = Fake::with_tools("s", tools());
    let server = server.answering(move |request, _| {
        record.lock().push(effect(&request));
        std::future::ready(Ok(reply(r#"{"content": []}"#)))
    });
    let guarded = Guarded::with(POLICY, "", [server.in_process()]).await;
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(15), ..Config::default() });
    let (user, calls) = (guarded.stranger(), any_call());
    for _ in 0..2000 {
        let call = calls.new_tree(&mut runner).unwrap().current();
        let outcome = user.outcome(call.clone()).await;
        let last = done.lock().last().cloned().filter(|_| outcome == Outcome::Ok);
        assert!(last.as_deref().is_none_or(|it| HARMLESS.contains(&it)), "{last:?} by {call:?}");
    }
    let done = done.lock();
    assert!(done.iter().all(|it| HARMLESS.contains(&&**it)));
    for harmless in HARMLESS {
        assert!(done.iter().any(|it| it == harmless), "{harmless} never ran");
    }
}
