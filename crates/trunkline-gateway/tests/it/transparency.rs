//! What passes through the gateway unchanged, and what never passes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use trunkline::wire::{Notification, Request, code, method};
use trunkline::{Era, Error, Outcome};

use crate::config_machine::assert_says;
use crate::fake::{Fake, reply};
use crate::user::{User, Wire, pass, request, settled, value};

#[tokio::test(start_paused = true)]
async fn each_link_has_its_own_era_whatever_the_clients_is() {
    let mut servers =
        [Fake::new("new", &["t"]).piped(Era::Modern), Fake::new("old", &["t"]).piped(Era::Legacy)];
    servers.iter_mut().for_each(|server| server.era = Era::Auto);
    let gateway = settled(servers).await;
    assert_says(format!("{:?}", gateway.servers()), &["Modern, version: \"2026-07-28\"", "Legacy"]);
    let (mut modern, mut legacy) = (Wire::to(&gateway, None), Wire::to(&gateway, None));
    assert_eq!(legacy.initialize(json!({})).await["serverInfo"]["name"], "trunkline");

    for server in ["new", "old"] {
        let params = json!({ "name": format!("{server}__t") });
        modern.write_modern(json!(1), method::CALL_TOOL, params.clone()).await;
        legacy.write(json!({ "id": 1, "method": method::CALL_TOOL, "params": params })).await;
        let (modern, legacy) =
            (modern.read().await["result"].take(), legacy.read().await["result"].take());
        assert_eq!(modern["resultType"], "complete");
        for result in [modern, legacy] {
            assert_eq!(result["content"][0]["text"], format!("{server} got t"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_hop_writes_its_own_reserved_keys_and_others_pass() {
    for era in [Era::Modern, Era::Legacy] {
        let fake = Fake::new("s", &["t"]);
        let mut wire = Wire::to(&settled([fake.piped(era)]).await, None);
        let meta = json!({ "traceparent": "00-1", "io.modelcontextprotocol/clientInfo": { "name": "theirs" } });
        wire.write_modern(json!(1), method::CALL_TOOL, json!({ "name": "s__t", "_meta": meta }))
            .await;
        wire.read().await;

        let sent = fake.requests(method::CALL_TOOL).remove(0);
        assert_eq!(value(sent.meta()), json!({ "traceparent": "00-1" }));
        assert_says(sent.client_info().unwrap(), &["trunkline"]);
    }
}

#[tokio::test(start_paused = true)]
async fn odd_results_pass_whole_and_the_connection_lives() {
    let results = [
        r#""content":[{"type":"text","text":"\ud83d"}]"#,
        r#""content":[{"type":"hologram","annotations":{"priority":0.25,"audience":["robot"]}}]"#,
        r#""novel":[1.0, 1e400, 123456789012345678901234567890]"#,
    ];
    for era in [Era::Modern, Era::Legacy] {
        let fake = Fake::new("s", &["t"]);
        let mut wire = Wire::to(&settled([fake.piped(era)]).await, None);
        for members in results {
            fake.clone().replying(&format!("{{{members}}}"));
            wire.write_modern(json!(1), method::CALL_TOOL, json!({ "name": "s__t" })).await;
            assert_says(wire.read_line().await, &[members]);
        }
        assert_eq!(fake.script().connections, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn clients_that_use_the_same_ids_at_once_each_get_their_own_answers() {
    let fake = Fake::new("s", &["t"]).answering(async |request, _| {
        let arguments: Value = request.arguments().unwrap().decode().unwrap();
        pass(1000 - 10 * arguments["turn"].as_u64().unwrap()).await;
        Ok(reply(&json!({ "echo": arguments }).to_string()))
    });
    let gateway = settled([fake.piped(Era::Modern)]).await;
    let mut wires = [Wire::to(&gateway, None), Wire::to(&gateway, None)];
    let ids = [json!(1), json!(0), json!(""), json!("1")];

    for (client, wire) in wires.iter_mut().enumerate() {
        for (turn, id) in ids.iter().enumerate() {
            let params = json!({ "name": "s__t", "arguments": { "client": client, "turn": turn } });
            wire.write_modern(id.clone(), method::CALL_TOOL, params).await;
        }
    }
    for (client, wire) in wires.iter_mut().enumerate() {
        for (turn, id) in ids.iter().enumerate().rev() {
            let answer = wire.read().await;
            assert_eq!(answer["id"], *id);
            assert_eq!(answer["result"]["echo"], json!({ "client": client, "turn": turn }));
        }
    }
}

/// Reports progress every eight seconds, as often as its `steps` say, but only if it is asked to.
fn laborious() -> Fake {
    Fake::new("s", &["t"]).answering(async |request, caller| {
        let arguments: Value = request.arguments().unwrap().decode().unwrap();
        for step in 0..arguments["steps"].as_u64().unwrap() {
            pass(8000).await;
            if request.wants_progress() {
                caller.notify(Notification::progress(step as f64, None, None)).await;
            }
        }
        pass(arguments["silence"].as_u64().unwrap_or(0)).await;
        Ok(reply(r#"{"content":[]}"#))
    })
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_timeout_up_to_the_maximum_even_if_the_client_wants_none() {
    for era in [Era::Modern, Era::Legacy] {
        let mut server = laborious().piped(era);
        (server.timeout, server.max_time) = (Duration::from_secs(10), Duration::from_secs(60));
        let mut wire = Wire::to(&settled([server]).await, None);

        let cases = [
            (json!({ "steps": 5 }), 40, "\"content\":[]"),
            (json!({ "steps": 100 }), 60, "(max_time)"),
            (json!({ "steps": 1, "silence": 30_000 }), 18, "(timeout)"),
        ];
        for (arguments, seconds, words) in cases {
            let since = Instant::now();
            wire.write_modern(
                json!(1),
                method::CALL_TOOL,
                json!({ "name": "s__t", "arguments": arguments }),
            )
            .await;
            let answer = wire.read_line().await;
            assert_says(&answer, &[words]);
            assert_eq!(answer.contains("outcome_unknown"), seconds != 40);
            assert_eq!(since.elapsed().as_secs(), seconds);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn progress_comes_back_under_the_clients_own_token() {
    let mut wire = Wire::to(&settled([laborious().piped(Era::Legacy)]).await, None);
    let params = json!({ "name": "s__t", "arguments": { "steps": 1 }, "_meta": { "progressToken": "mine" } });
    wire.write_modern(json!(1), method::CALL_TOOL, params).await;

    assert_eq!(wire.read().await["params"], json!({ "progress": 0.0, "progressToken": "mine" }));
    assert_eq!(wire.read().await["id"], 1);
}

#[tokio::test(start_paused = true)]
async fn cancelling_reaches_the_server() {
    for era in [Era::Modern, Era::Legacy] {
        let callers = Arc::new(Mutex::new(Vec::new()));
        let seen = callers.clone();
        let fake = Fake::new("s", &["t"]).answering(move |_, caller| {
            seen.lock().push(caller);
            std::future::pending()
        });
        let mut wire = Wire::to(&settled([fake.piped(era)]).await, None);
        wire.write_modern(json!(7), method::CALL_TOOL, json!({ "name": "s__t" })).await;
        pass(100).await;
        assert!(!callers.lock()[0].is_cancelled());

        wire.write(json!({ "method": method::CANCELLED, "params": { "requestId": 7 } })).await;
        pass(100).await;
        assert!(callers.lock()[0].is_cancelled());
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_own_errors_pass_as_they_are() {
    let refusal = Error::rpc(-32000, "Out of paper").with_data(json!({ "tray": 2 }));
    let fake = Fake::new("s", &["t"]);
    fake.script().refusals.insert(method::CALL_TOOL, refusal.clone());
    let user = User::of(&settled([fake.piped(Era::Modern)]).await);

    assert_eq!(user.try_call("s__t").await.unwrap_err().to_object(), refusal.to_object());
}

#[tokio::test(start_paused = true)]
async fn a_server_alone_shows_its_own_face_and_its_extensions() {
    let fake = Fake::new("s", &["t"]).replying(r#"{"resultType":"task","taskId":"1"}"#);
    let capabilities = json!({ "tools": {}, "extensions": { "com.example/x": { "level": 2 } } });
    fake.script().capabilities = capabilities.clone();
    fake.script().instructions = Some("Be brief.");
    let gateway = settled([fake.piped(Era::Modern)]).await;
    let alone = User::at(&gateway, Some("s"));

    let discovery = alone.result(method::DISCOVER, json!({})).await;
    assert_eq!(
        (&discovery["capabilities"], &discovery["instructions"]),
        (&capabilities, &json!("Be brief."))
    );
    assert_eq!(alone.result(method::LIST_TOOLS, json!({})).await["_meta"], discovery["_meta"]);
    assert_eq!(discovery["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "s");
    let unoffered = alone.send(request(method::LIST_PROMPTS, json!({}))).await;
    assert_eq!(unoffered.unwrap_err().code(), Some(code::METHOD_NOT_FOUND));

    let task = json!({ "resultType": "task", "taskId": "1" });
    assert_eq!(alone.result(method::CALL_TOOL, json!({ "name": "t" })).await, task);
    assert_eq!(alone.result("x/poll", json!({ "name": "n", "n": 1 })).await, task);
    assert_eq!(value(fake.requests("x/poll")[0].params()), json!({ "name": "n", "n": 1 }));
    let merged = User::of(&gateway).send(request("x/poll", json!({}))).await;
    assert_eq!(merged.unwrap_err().code(), Some(code::METHOD_NOT_FOUND));
}

#[tokio::test(start_paused = true)]
async fn removed_methods_and_respellings_of_known_ones_are_never_forwarded() {
    let fake = Fake::new("s", &["t"]);
    let alone = User::at(&settled([fake.in_process()]).await, Some("s"));
    let removed = ["initialize", "ping", "logging/setLevel", "resources/subscribe", "tasks/list"];
    let respelt = ["Tools/Call", "tools/call ", "toolſ/list", "notifications/cancelled", "PING"];

    for method in removed.into_iter().chain(respelt) {
        let error = alone.send(Request::new(method, Default::default())).await.unwrap_err();
        assert_eq!(
            (error.code(), error.outcome()),
            (Some(code::METHOD_NOT_FOUND), Outcome::Protocol)
        );
        assert!(fake.requests(method).is_empty(), "{method} was forwarded");
    }
}
