//! The sealed `requestState`: who can continue a call, and who can't.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use trunkline::wire::{Raw, Request};
use trunkline::{Ask, Context, Limits, Sealer, Server, ToolResult};

use super::{Running, answering, retry, server, text};

const OLD: &str = "an old secret of thirty-two bytes";
const NEW: &str = "the new secret of thirty-two bytes";

async fn pay(cx: Context) -> ToolResult<String> {
    let account = cx.once("account", async { ToolResult::Ok("confidential".to_owned()) }).await?;
    cx.ask_with("page", Ask::url("Pay", "https://example.com")).await?;
    Ok(account)
}

fn shop(secrets: &[&str]) -> Server {
    let server = server().tool("pay", "", pay).tool("refund", "", pay).prompt("pay", "", pay);
    server.tool("plain", "", async || "ran").sealer(Sealer::new(secrets).unwrap())
}

fn paying(arguments: &str) -> Request {
    answering(Request::call_tool("pay", Raw::parse(arguments).unwrap()))
}

fn paid(request: &Request, asked: &Value) -> Request {
    retry(request, asked, json!({ "page": { "action": "accept" } }))
}

async fn assert_refused(running: &Running, request: Request, reason: &str) {
    let error = running.refusal(request).await;
    assert_eq!(error.code(), Some(-32602));
    assert!(error.message().contains(reason), "{error}");
}

#[tokio::test]
async fn any_instance_that_knows_the_secret_continues() {
    let request = paying("{}");
    let asked = Running::from(shop(&[OLD])).send(request.clone()).await;
    for secrets in [&[OLD][..], &[NEW, OLD]] {
        let done = Running::from(shop(secrets)).send(paid(&request, &asked)).await;
        assert_eq!(text(&done), "confidential");
    }
    assert_refused(&shop(&[NEW]).into(), paid(&request, &asked), "Invalid requestState").await;
}

#[tokio::test]
async fn the_client_can_neither_read_nor_alter_it() {
    let (running, request) = (Running::from(shop(&[NEW])), paying("{}"));
    let asked = running.send(request.clone()).await;
    let token = asked["requestState"].as_str().unwrap();
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("confidential"));

    let flipped = (0..bytes.len()).map(|index| {
        let mut bytes = bytes.clone();
        bytes[index] ^= 1;
        json!(BASE64_URL_SAFE_NO_PAD.encode(bytes))
    });
    for state in
        flipped.chain([json!(""), json!(token[..40]), json!(format!("{token}A")), json!(7)])
    {
        let retry = paid(&request, &json!({ "requestState": state }));
        assert_refused(&running, retry, "Invalid requestState").await;
    }
}

#[tokio::test]
async fn it_belongs_to_one_caller() {
    let (running, request) = (Running::from(shop(&[NEW])), paying("{}"));
    let asked = running.as_user("ada").send(request.clone()).await;
    assert_refused(&running.as_user("bob"), paid(&request, &asked), "another request or caller")
        .await;
    assert_eq!(text(&running.as_user("ada").send(paid(&request, &asked)).await), "confidential");
}

#[tokio::test]
async fn it_belongs_to_one_request_however_that_is_spelled() {
    let (running, arguments) = (Running::from(shop(&[NEW])), json!({ "to": "ada", "sum": 5 }));
    let asked = running.send(paying(&arguments.to_string())).await;
    let respelled = paid(&paying(r#"{ "sum": 5, "to": "\u0061da" }"#), &asked);
    assert_eq!(text(&running.send(respelled).await), "confidential");
    for other in [
        paying(r#"{"to":"ada","sum":500}"#),
        answering(Request::call_tool("refund", &arguments)),
        answering(Request::call_tool("plain", &arguments)),
        answering(Request::get_prompt("pay", &arguments)),
    ] {
        assert_refused(&running, paid(&other, &asked), "another request or caller").await;
    }
}

#[tokio::test]
async fn it_expires() {
    let mut limits = Limits::default();
    limits.state_lifetime = Duration::ZERO;
    let (running, request) = (Running::from(shop(&[NEW]).limits(limits)), paying("{}"));
    let asked = running.send(request.clone()).await;
    assert_refused(&running, paid(&request, &asked), "it has expired").await;
}

#[test]
fn a_weak_or_missing_secret_is_refused() {
    assert!(Sealer::new(["short"]).unwrap_err().message().contains("32 bytes"));
    assert!(Sealer::new([NEW; 0]).is_err());
}
