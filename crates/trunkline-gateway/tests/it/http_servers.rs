//! Servers on HTTP.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::json;
use trunkline::model::{Change, Filter};
use trunkline::wire::{Raw, Request, code, method};
use trunkline::{Era, Error, Outcome};
use trunkline_gateway::ServerState;
use trunkline_gateway::config::{ServerConfig, Transport};

use crate::config_machine::Machine;
use crate::fake::{Fake, reply};
use crate::http::{meta, post, response};
use crate::user::{User, is_down, is_ready, settled, start, until};

pub(crate) fn any_port() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 0).into()
}

pub(crate) fn at(url: String) -> ServerConfig {
    ServerConfig::new("s", Transport::http(vec![url], Vec::new()))
}

fn not_yet() -> Error {
    Error::rpc(code::INTERNAL_ERROR, "not yet")
}

#[tokio::test]
async fn a_server_is_up_while_any_of_its_urls_is_and_callers_never_learn_them() {
    let fakes = [Fake::new("first", &["t"]), Fake::new("second", &["t"])];
    fakes[0].script().refusals.insert(method::DISCOVER, not_yet());
    let first = fakes[0].on_http(Era::Modern, any_port()).await;
    let second = fakes[1].on_http(Era::Legacy, any_port()).await;
    let file = format!("[servers.s]\nurl = ['{}', '{}']", first.url(), second.url());
    let gateway = start(Machine::new(&[]).load("trunkline.toml", file)).await;
    let user = User::of(&gateway);
    assert_eq!(user.call("s__t").await, "second got t");
    assert!(is_ready(&gateway.servers()[0].state));

    let address = second.stop().await;
    let (outcome, text) = user.try_call("s__t").await.unwrap();
    assert_eq!(outcome, Outcome::Transport);
    assert!(!text.contains(&address.port().to_string()), "{text}");
    until(&gateway, is_down).await;
}

#[tokio::test]
async fn a_server_that_comes_back_in_another_era_is_followed() {
    let fake = Fake::new("s", &["old"]);
    let listening = fake.on_http(Era::Modern, any_port()).await;
    let gateway = settled([at(listening.url())]).await;
    let user = User::of(&gateway);
    let (mut listener, _) = user.listen(&Filter::lists()).await;

    let address = listening.stop().await;
    fake.set_tools(&["new"]);
    let _again = fake.on_http(Era::Legacy, address).await;
    until(&gateway, |state| matches!(state, ServerState::Ready { era: Era::Legacy, .. })).await;
    assert_eq!(listener.next().await, Change::Tools);
    assert_eq!(user.call("s__new").await, "s got new");
}

#[tokio::test]
async fn mirrored_arguments_are_checked_at_the_gateway_and_written_again_for_the_server() {
    let tools = r#"[{"name":"t","inputSchema":{"type":"object",
        "properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]"#;
    let fake = Fake::with_tools("s", tools);
    let marks = Raw::parse(tools).unwrap().items().unwrap()[0].object().unwrap();
    let marks = trunkline::schema::MirroredArguments::of(&marks.into()).unwrap();
    let fake = fake.answering(move |request, _| {
        std::future::ready(marks.check(&request).map(|()| reply("{}")))
    });
    let upstream = fake.on_http(Era::Modern, any_port()).await;
    let gateway = settled([at(upstream.url())]).await;
    let listener = trunkline::http::Listener::bind(any_port()).await.unwrap();
    let address = listener.address();
    tokio::spawn(
        listener.serve_mcp(gateway.frontend(None).unwrap().into_http(), std::future::pending()),
    );

    let params = json!({ "name": "s__t", "arguments": { "region": "west" }, "_meta": meta() });
    for (header, words) in [
        ("Mcp-Param-Region: east", "-32020"),
        ("X: y", "-32020"),
        ("Mcp-Param-Region: west", "\"result\""),
    ] {
        let accept = "Accept: application/json, text/event-stream";
        let headers = format!("Host: {address}\r\n{accept}\r\n{header}");
        let sent = post(address, "/mcp", &headers, method::CALL_TOOL, params.clone()).await;
        let (_, response) = response(sent).await;
        assert!(response.contains(words), "{response}");
    }
    assert_eq!(fake.requests(method::CALL_TOOL).len(), 1);

    let without_headers = Request::call_tool("s__t", json!({ "region": "zürich" }));
    assert!(User::of(&gateway).send(without_headers).await.unwrap().is_complete());
}
