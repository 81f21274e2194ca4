//! Instances of one server that share only a secret and a database, with the client choosing among them.

use serde_json::{Value, json};
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::http::Address;
use trunkline::model::Capabilities;
use trunkline::wire::{Object, Request};
use trunkline::{Answer, AskKind, Outcome, Sealer};

use crate::hop::{Hop, MODERN, gateway};
use crate::principals::signing_in;

async fn connect(hop: &Hop, user: &str) -> Connection {
    Connector::new(Address::new(&hop.url()).unwrap().bearer(user).unwrap()).connect().await.unwrap()
}

#[tokio::test]
async fn each_round_of_a_call_can_go_to_another_instance() {
    let (state, sealer) = (tempfile::tempdir().unwrap(), Sealer::random().unwrap());
    let mut instances = Vec::new();
    for _ in 0..3 {
        let desk = trunkline_samples::desk(state.path()).unwrap().sealer(sealer.clone());
        let instance = Hop::http(desk.into_frontend().unwrap().into_http(), MODERN).await;
        instances.push(instance);
    }
    // Each instance has a gateway of its own, which calls it `desk`.
    let (mut fronts, mut gateways) = (Vec::new(), Vec::new());
    for instance in &instances {
        gateways.push(gateway(&instance.entry("desk"), &state).await);
        fronts.push(
            Hop::http(signing_in(gateways.last().unwrap().frontend(Some("desk")).unwrap()), MODERN)
                .await,
        );
    }
    let send = async |instance: usize, user: &str, request: &Request| {
        connect(&fronts[instance], user)
            .await
            .call(request.clone(), Caller::new(Principal::local()))
            .await
    };

    let diagnosis =
        send(0, "ann", &Request::call_tool("start_diagnosis", json!({"host": "vpn-1"}))).await;
    let handle: Value = diagnosis.unwrap().get("structuredContent").unwrap().decode().unwrap();
    let mut request = Request::call_tool("run_remediation", json!({"handle": handle["handle"]}));
    request.set_capabilities(Capabilities::answering(&[AskKind::Form]));
    let asked = send(1, "ann", &request).await.unwrap();
    let (key, _) = asked.asks().unwrap().remove(0);
    let sealed = asked.text("requestState").unwrap();
    request
        .params_mut()
        .insert("inputResponses", Object::new().with(key, Answer::form(json!({"approve": true}))));

    request.params_mut().insert("requestState", format!("{}AAAA", &sealed[..sealed.len() - 4]));
    assert_eq!(send(2, "ann", &request).await.unwrap_err().code(), Some(-32602));
    request.params_mut().insert("requestState", &*sealed);
    assert_eq!(send(2, "bob", &request).await.unwrap_err().code(), Some(-32602));
    let (first, second) =
        (send(2, "ann", &request).await.unwrap(), send(0, "ann", &request).await.unwrap());
    assert_eq!(first.outcome(), Outcome::Ok);
    assert!(json!(second).to_string().contains("already"), "{second:?}");

    for (index, hop) in instances.iter().chain(&fronts).enumerate() {
        hop.save(&format!("instances-{index}"));
    }
}
