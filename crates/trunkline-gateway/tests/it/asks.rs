//! Asks through the gateway: who may make them, and the state that goes with them.

use std::time::Duration;

use serde_json::json;
use trunkline::model::{Capabilities, List};
use trunkline::wire::{Object, Raw, Reply, Request, code, method};
use trunkline::{Ask, AskKind, Era, Outcome};

use crate::config_machine::assert_says;
use crate::fake::{Fake, reply};
use crate::user::{EVERY_ASK, User, Wire, configure, request, settled, start, value};

fn form() -> Ask {
    Ask::form("Sure?", json!({ "type": "object", "properties": {} }))
}

/// Asks once, and then reports the state and the answers that it got back.
fn asking(name: &str, ask: Ask) -> Fake {
    let fake = Fake::new(name, &["t", "u"]).listing(List::Prompts, r#"[{"name":"t"}]"#);
    fake.answering(move |request, _| {
        let answer = match request.is_retry() {
            false => Reply::input_required([("q", ask.clone())], Some("their state")),
            true => {
                let action = value(&request.answers().unwrap())["q"]["action"].take();
                let seen = json!([request.state().unwrap(), action]);
                reply(
                    &json!({ "content": [], "contents": [], "messages": [], "seen": seen })
                        .to_string(),
                )
            }
        };
        std::future::ready(Ok(answer))
    })
}

fn retry(request: Request, asked: &Reply) -> Request {
    crate::user::retry(request, asked, Object::new().with("action", "accept").into())
}

fn able(user: &User) -> User {
    user.declaring(Capabilities::answering(&EVERY_ASK))
}

fn call(tool: &str) -> Request {
    Request::call_tool(tool, json!({}))
}

#[tokio::test(start_paused = true)]
async fn calls_gets_and_reads_are_relayed_under_the_gateways_own_seal() {
    for era in [Era::Modern, Era::Legacy] {
        let gateway = settled([asking("s", form()).piped(era)]).await;
        for (view, name, uri) in
            [(None, "s__t", "trunkline://s/kb://1"), (Some("s"), "t", "kb://1")]
        {
            let user = able(&User::at(&gateway, view));
            for first in
                [call(name), Request::get_prompt(name, json!({})), Request::read_resource(uri)]
            {
                let asked = user.send(first.clone()).await.unwrap();
                assert_eq!(asked.asks().unwrap()[0].1.message(), "Sure?");
                assert_ne!(asked.text("requestState").unwrap(), "their state");

                let done = user.send(retry(first, &asked)).await.unwrap();
                assert_eq!(value(&done)["seen"], json!(["their state", "accept"]));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn state_that_is_altered_or_belongs_elsewhere_never_reaches_the_server() {
    let (fake, other) = (asking("s", form()), asking("other", form()));
    let user = able(&User::of(&settled([fake.in_process(), other.in_process()]).await));
    let alice = user.named("alice");
    let asked = alice.send(call("s__t")).await.unwrap();
    let with_state = |state: &str| {
        let mut request = retry(call("s__t"), &asked);
        request.params_mut().insert("requestState", state);
        request
    };

    let attempts = [
        (user.named("bob"), retry(call("s__t"), &asked)),
        (alice.clone(), retry(call("s__u"), &asked)),
        (alice.clone(), retry(call("other__t"), &asked)),
        (alice.clone(), retry(Request::call_tool("s__t", json!({ "all": true })), &asked)),
        (alice.clone(), with_state(&format!("{}AAAA", asked.text("requestState").unwrap()))),
        (alice.clone(), with_state("their state")),
    ];
    for (user, request) in attempts {
        let error = user.send(request).await.unwrap_err();
        assert_eq!(error.code(), Some(code::INVALID_PARAMS));
        assert_says(error, &["requestState"]);
    }
    assert_eq!(fake.requests(method::CALL_TOOL).len() + other.requests(method::CALL_TOOL).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn expired_state_is_refused() {
    let mut config = configure([asking("s", form()).in_process()]);
    config.limits.state_lifetime = Duration::ZERO;
    let user = able(&User::of(&start(config).await));

    let asked = user.send(call("s__t")).await.unwrap();
    assert_says(user.send(retry(call("s__t"), &asked)).await.unwrap_err(), &["expired"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_asks_forever_stops_at_the_limit() {
    let fake = Fake::new("s", &["t"])
        .answering(async |_, _| Ok(Reply::input_required([("q", form())], Some("x"))));
    let mut config = configure([fake.in_process()]);
    config.limits.ask_rounds = 2;
    let user = able(&User::of(&start(config).await));

    let first = user.send(call("s__t")).await.unwrap();
    let second = user.send(retry(call("s__t"), &first)).await.unwrap();
    let stopped = user.send(retry(call("s__t"), &second)).await.unwrap();
    assert_eq!((stopped.is_complete(), stopped.outcome()), (true, Outcome::InputRequired));
    assert_says(format!("{stopped:?}"), &["ask_rounds"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_is_offered_the_callers_capabilities_within_its_setting() {
    let declared = json!({
        "elicitation": { "form": {} },
        "sampling": {},
        "extensions": { "io.modelcontextprotocol/ui": {}, "io.modelcontextprotocol/tasks": {} },
    });
    let capabilities = Capabilities::from(Raw::from(&declared).object().unwrap());
    let (fake, shared) = (Fake::new("s", &["t"]), Fake::new("shared", &["t"]));
    let mut servers = [fake.in_process(), shared.in_process()];
    servers[0].asks = vec![AskKind::Form, AskKind::Roots];
    servers[1].shared = true;
    let gateway = settled(servers).await;
    for (view, tool) in [(Some("s"), "t"), (None, "s__t"), (None, "shared__t")] {
        User::at(&gateway, view).declaring(capabilities.clone()).call(tool).await;
    }

    let sent = |fake: &Fake, method, index: usize| {
        value(&fake.requests(method)[index].capabilities().to_object())
    };
    let apps =
        json!({ "io.modelcontextprotocol/ui": { "mimeTypes": ["text/html;profile=mcp-app"] } });
    let exactly_asks = json!({ "elicitation": { "form": {} }, "roots": {}, "extensions": apps });
    assert_eq!(sent(&fake, method::DISCOVER, 0), exactly_asks);
    assert_eq!(sent(&fake, method::LIST_TOOLS, 0), exactly_asks);
    assert_eq!(sent(&shared, method::LIST_TOOLS, 0), json!({ "extensions": apps }));

    let (forms, without_tasks) =
        (json!({ "form": {} }), json!({ "io.modelcontextprotocol/ui": {} }));
    let alone = json!({ "elicitation": forms, "extensions": declared["extensions"] });
    assert_eq!(sent(&fake, method::CALL_TOOL, 0), alone);
    assert_eq!(
        sent(&fake, method::CALL_TOOL, 1),
        json!({ "elicitation": forms, "extensions": without_tasks })
    );
    assert_eq!(sent(&shared, method::CALL_TOOL, 0), json!({ "extensions": without_tasks }));
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_was_not_offered_is_refused_and_the_error_says_whose_doing_that_is() {
    let (sampler, former) = (asking("sampler", Ask::sampling("Hi", 5)), asking("former", form()));
    let user = User::of(&settled([sampler.in_process(), former.in_process()]).await);

    let withheld = able(&user).send(call("sampler__t")).await.unwrap_err();
    assert_eq!(withheld.code(), Some(code::MISSING_CAPABILITY));
    assert_eq!(withheld.data().unwrap().json(), r#"{"requiredCapabilities":{"sampling":{}}}"#);
    assert_says(withheld, &["\"sampler\"", "sampling", "`asks`"]);

    let undeclared = user.send(call("former__t")).await.unwrap_err();
    assert_eq!(undeclared.code(), Some(code::MISSING_CAPABILITY));
    assert_says(undeclared, &["a client that declares"]);
}

#[tokio::test(start_paused = true)]
async fn an_ask_inside_an_extensions_result_is_held_to_the_setting_too() {
    let task = r#"{"status":"input_required","inputRequests":{"q":{"method":"roots/list"}}}"#;
    let gateway = settled([Fake::new("s", &[]).replying(task).in_process()]).await;

    let refused = able(&User::at(&gateway, Some("s"))).send(request("tasks/get", json!({}))).await;
    assert_eq!(refused.unwrap_err().code(), Some(code::MISSING_CAPABILITY));
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_answers_a_server_of_either_era() {
    for era in [Era::Modern, Era::Legacy] {
        let mut wire = Wire::to(&settled([asking("s", form()).piped(era)]).await, None);
        wire.initialize(json!({ "elicitation": {} })).await;
        wire.write(json!({ "id": 1, "method": "tools/call", "params": { "name": "s__t" } })).await;

        let ask = wire.read().await;
        assert_eq!(ask["method"], method::ELICIT);
        wire.write(json!({ "id": ask["id"], "result": { "action": "decline" } })).await;
        assert_eq!(wire.read().await["result"]["seen"], json!(["their state", "decline"]));
    }
}
