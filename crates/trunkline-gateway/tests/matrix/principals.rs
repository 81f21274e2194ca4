//! Several people behind one gateway, and a legacy server whose asks don't say whom they are for.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Barrier;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::http::{Address, Rejection, Service, bearer_token};
use trunkline::model::Capabilities;
use trunkline::wire::{Reply, Request};
use trunkline::{Answer, Args, AskKind, Client, Context, Frontend, Outcome, Server, ToolResult};

use crate::hop::{Hop, MODERN, NEWEST_LEGACY, Transport, gateway};

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

async fn greet(cx: Context, Args(claimed): Args<Name>) -> ToolResult<String> {
    let Name { name } = cx.ask("name", &claimed.name).await?;
    Ok(name)
}

async fn legacy_server(transport: Transport) -> Hop {
    let server = Server::new("test", "1").tool("greet", "Asks", greet).tool(
        "nothing",
        "Returns",
        || async {},
    );
    Hop::new(server.into_frontend().unwrap(), NEWEST_LEGACY, transport).await
}

/// A caller's token is their name.
pub(crate) fn signing_in(frontend: Frontend) -> Service {
    frontend.into_http().authenticator(|request: &http::request::Parts| {
        let name = bearer_token(request).ok_or_else(|| Rejection::unauthorized("Who?"))?;
        Ok(Principal::new(name, []))
    })
}

#[tokio::test]
async fn each_ask_reaches_only_the_person_whose_call_made_it() {
    for transport in [Transport::Stdio, Transport::Http] {
        let back = legacy_server(transport).await;
        let state = tempfile::tempdir().unwrap();
        let gateway = gateway(&back.entry("s"), &state).await;
        let front = Hop::http(signing_in(gateway.frontend(None).unwrap()), MODERN).await;
        let people = ["ann", "bob", "cy"];
        let all_asked = Arc::new(Barrier::new(people.len()));
        let calls = people.map(|name| {
            let (all_asked, address) = (all_asked.clone(), Address::new(&front.url()).unwrap());
            let client = Client::builder(address.bearer(name).unwrap()).on_ask(
                &[AskKind::Form],
                move |ask| {
                    let all_asked = all_asked.clone();
                    async move {
                        all_asked.wait().await;
                        Ok(Answer::form(
                            json!({"name": format!("{name} was asked {}", ask.message())}),
                        ))
                    }
                },
            );
            async move { client.connect().await?.call("s__greet", json!({"name": name})).await }
        });
        for (name, output) in people.into_iter().zip(futures_util::future::join_all(calls).await) {
            assert_eq!(output.unwrap().text(), format!("{name} was asked {name}"));
        }
        assert_eq!(back.count("initialize"), people.len());
        gateway.shutdown().await;
        back.save(&format!("principals-{transport:?}"));
    }
}

#[tokio::test]
async fn at_the_cap_the_longest_idle_session_gives_way_and_a_busy_one_does_not() {
    let back = legacy_server(Transport::Stdio).await;
    let state = tempfile::tempdir().unwrap();
    let gateway =
        gateway(&format!("[limits]\nlegacy_sessions = 2\n{}", back.entry("s")), &state).await;
    let endpoint = gateway.endpoint(Some("s")).unwrap();
    let call = async |name: &str, tool: &str| -> Reply {
        let mut request = Request::call_tool(tool, json!({"name": name}));
        request.set_capabilities(Capabilities::answering(&[AskKind::Form]));
        endpoint.call(request, Caller::new(Principal::new(name, []))).await.unwrap()
    };
    for (name, sessions_opened) in
        [("ann", 1), ("bob", 2), ("ann", 2), ("cy", 3), ("ann", 3), ("bob", 4)]
    {
        assert_eq!(call(name, "nothing").await.outcome(), Outcome::Ok);
        assert_eq!(back.count("initialize"), sessions_opened, "after {name}");
    }
    assert!(call("ann", "greet").await.needs_input() && call("bob", "greet").await.needs_input());
    let refused = call("cy", "nothing").await;
    assert_eq!(refused.outcome(), Outcome::Denied);
    assert!(json!(refused).to_string().contains("legacy_sessions"));
    gateway.shutdown().await;
}
