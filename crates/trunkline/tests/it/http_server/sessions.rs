//! Clients of the older revisions.

use futures_util::FutureExt;
use trunkline::endpoint::BoxFuture;
use trunkline::http::{Intercepted, Interceptor, Verdict};
use trunkline::wire::Message;
use trunkline::{Era, Sealer, Tool};

use super::*;

const NEWEST: &str = "2025-11-25";

pub(super) fn initialize(version: &str) -> Post {
    let client = json!({ "name": "test", "version": "1" });
    let capabilities = json!({ "elicitation": {} });
    let params =
        json!({ "protocolVersion": version, "capabilities": capabilities, "clientInfo": client });
    Post::bare(json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params }))
}

/// The headers of every message after `initialize`.
struct Session(Post);

impl Session {
    async fn open(service: &Service, version: &str) -> Self {
        let opening = initialize(version).header("authorization", "Bearer token-of-ada");
        let reply = opening.send(service).await;
        let mut post = opening.header("mcp-session-id", reply.header("mcp-session-id").unwrap());
        assert_eq!(reply.json().await["result"]["protocolVersion"], version);
        if version >= "2025-06-18" {
            post = post.header("mcp-protocol-version", version);
        }
        let session = Self(post);
        let initialized = session.post(json!({ "method": "notifications/initialized" }));
        assert_eq!(initialized.send(service).await.status, 202);
        session
    }

    fn post(&self, message: Value) -> Post {
        self.0.clone().edit(|body| *body = message).edit(|body| body["jsonrpc"] = json!("2.0"))
    }

    fn call(&self, tool: &str, text: &str) -> Post {
        let params = json!({ "name": tool, "arguments": { "text": text } });
        self.post(json!({ "id": 1, "method": "tools/call", "params": params }))
    }

    fn get(&self) -> Post {
        self.0.clone().method(Method::GET)
    }
}

#[tokio::test]
async fn each_older_revision_opens_a_session_and_calls() {
    let service = service();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", NEWEST] {
        let session = Session::open(&service, version).await;
        assert_eq!(session.call("echo", version).send(&service).await.text().await, version);
    }
}

#[tokio::test]
async fn an_offer_of_any_other_version_is_answered_with_the_newest_older_one() {
    for offered in [VERSION, "1999-01-01"] {
        for post in
            [initialize(offered), initialize(offered).header("mcp-protocol-version", offered)]
        {
            let body = post.send(&service()).await.json().await;
            assert_eq!(body["result"]["protocolVersion"], NEWEST, "{body}");
        }
    }
}

#[tokio::test]
async fn a_missing_session_is_400_and_an_unknown_one_404() {
    let service = service();
    let session = Session::open(&service, NEWEST).await;
    let notification = session.post(json!({ "method": "notifications/initialized" }));
    for post in [session.call("echo", ""), notification, session.get()] {
        let reply = post.clone().without("mcp-session-id").send(&service).await;
        assert_names(&reply.error(400, -32600).await, &["Mcp-Session-Id", "initialize"]);
        post.header("mcp-session-id", "made-up").send(&service).await.error(404, -32600).await;
    }
}

#[tokio::test]
async fn a_session_cannot_be_deleted() {
    let service = service();
    let session = Session::open(&service, NEWEST).await;
    let reply = session.get().method(Method::DELETE).send(&service).await;
    assert_eq!((reply.status, reply.header("allow")), (405, Some("GET, POST")));
    assert_eq!(session.call("echo", "on").send(&service).await.text().await, "on");
}

#[tokio::test]
async fn an_endpoints_errors_come_under_200_and_unreadable_messages_under_400() {
    let service = service();
    let session = Session::open(&service, NEWEST).await;
    for (post, code) in [
        (session.post(json!({ "id": 1, "method": "no/such" })), -32601),
        (session.call("absent", ""), -32602),
        (session.post(json!({ "id": 1, "method": "tools/call" })), -32602),
    ] {
        post.send(&service).await.error(200, code).await;
    }
    session.0.send_text(&service, "{").await.error(400, -32700).await;
    session.0.send_text(&service, "{}").await.error(400, -32600).await;
}

#[tokio::test]
async fn a_session_does_not_let_headers_say_other_than_the_body() {
    let service = service();
    let call = Session::open(&service, NEWEST).await.call("whoami", "");
    call.clone().header("mcp-name", "echo").send(&service).await.error(400, -32020).await;
    call.clone().header("mcp-method", "tools/list").send(&service).await.error(400, -32020).await;
    for version in [VERSION, "nonsense"] {
        let reply = call.clone().header("mcp-protocol-version", version).send(&service).await;
        assert_eq!(reply.status, 400);
    }
}

#[tokio::test]
async fn another_instance_adopts_a_session_but_only_for_its_principal() {
    let instance = |secret: &str| {
        let sealer = Sealer::new([secret.repeat(32)]).unwrap();
        serve(server(&Gate::new()).sealer(sealer)).authenticator(by_token)
    };
    let (first, second, stranger) = (instance("a"), instance("a"), instance("b"));
    let session = Session::open(&first, NEWEST).await;
    let whoami = session.call("whoami", "");
    assert_eq!(whoami.send(&second).await.text().await, "ada");
    assert_eq!(whoami.send(&stranger).await.status, 404);

    for post in [whoami, session.get()] {
        for instance in [&first, &second, &instance("a")] {
            let as_bob = post.clone().header("authorization", "Bearer token-of-bob");
            assert_eq!(as_bob.send(instance).await.status, 404);
            assert_eq!(post.clone().without("authorization").send(instance).await.status, 401);
        }
    }
}

#[tokio::test]
async fn a_batch_is_answered_with_a_batch() {
    let service = service();
    let session = Session::open(&service, "2025-03-26").await;
    let second = session.call("echo", "two").edit(|body| body["id"] = json!(2));
    let batch = json!([session.call("echo", "one").body, second.body]);
    let body = session.0.send_text(&service, &batch.to_string()).await.json().await;
    let texts: Vec<_> = body.as_array().unwrap().iter().map(text_of).collect();
    assert_eq!(texts, ["one", "two"]);
}

#[tokio::test]
async fn large_results_of_a_batch_come_in_parts_on_an_event_stream() {
    let large = || async { "x".repeat(3 << 20) };
    let service = serve(server(&Gate::new()).tool("large", "3 MiB", large));
    let session = Session::open(&service, "2025-03-26").await;
    let batch = [1, 2, 3].map(|id| session.call("large", "").edit(|it| it["id"] = json!(id)).body);
    let mut reply = session.0.send_text(&service, &json!(batch).to_string()).await;
    for length in [2, 1] {
        assert_eq!(reply.event().await.unwrap().as_array().unwrap().len(), length);
    }
}

#[tokio::test]
async fn an_ask_goes_down_the_calls_stream_and_its_answer_is_taken_even_while_draining() {
    let service = service();
    let session = Session::open(&service, NEWEST).await;
    let mut call = session.call("ask", "").send(&service).await;
    let ask = call.event().await.unwrap();
    assert_eq!(ask["method"], "elicitation/create");

    service.drain().await;
    let result = json!({ "action": "accept", "content": { "text": "hello" } });
    let answer = session.post(json!({ "id": ask["id"], "result": result }));
    assert_eq!(answer.send(&service).await.status, 202);
    assert_eq!(text_of(&call.event().await.unwrap()), "hello");
    assert_eq!(call.event().await, None);
}

#[tokio::test]
async fn get_streams_changes_until_the_service_drains() {
    let server = server(&Gate::new());
    let (offerings, service) = (server.offerings(), serve(server));
    let mut stream = Session::open(&service, NEWEST).await.get().send(&service).await;
    offerings.add_tool(Tool::new("new", "Repeats"), echo).unwrap();
    assert_eq!(stream.event().await.unwrap()["method"], "notifications/tools/list_changed");
    service.drain().await;
    assert_eq!(stream.event().await, None);
}

#[tokio::test]
async fn a_disconnect_is_not_a_cancellation_and_draining_waits_for_the_call() {
    let gate = Gate::new();
    let service = serve(server(&gate));
    let session = Session::open(&service, NEWEST).await;

    let waiting = session.call("wait", "").spawn(&service);
    assert_eq!(gate.next().await, "started");
    waiting.abort();
    assert!(waiting.await.is_err());
    let streaming = session.call("wait", "").edit(|body| body["id"] = json!(2)).with_progress();
    drop(streaming.send(&service).await);
    assert_eq!(gate.next().await, "started");

    for _ in 0..2 {
        assert_eq!(service.drain().now_or_never(), None);
        gate.release();
        assert_eq!(gate.next().await, "finished");
    }
    assert_eq!(service.drain().now_or_never(), Some(()));
}

#[tokio::test]
async fn calls_that_outlive_their_clients_are_limited_and_can_be_cancelled() {
    let (gate, limits) = (Gate::new(), limits(|it| it.concurrent_calls = 1));
    let service = serve(server(&gate).limits(limits));
    let session = Session::open(&service, NEWEST).await;
    for id in [1, 2] {
        let call = session.call("wait", "").edit(|body| body["id"] = json!(id));
        drop(call.with_progress().send(&service).await);
        assert_eq!(gate.next().await, "started");
    }
    assert_eq!(gate.next().await, "dropped");

    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(session.post(cancel).send(&service).await.status, 202);
    assert_eq!(gate.next().await, "dropped");
}

#[tokio::test]
async fn a_client_that_vanishes_during_an_ask_leaves_nothing_running() {
    let service = service();
    let session = Session::open(&service, NEWEST).await;
    let mut call = session.call("ask", "").send(&service).await;
    call.event().await.unwrap();
    drop(call);
    assert_eq!(service.drain().now_or_never(), Some(()));
}

#[tokio::test]
async fn a_cancellation_ends_its_own_sessions_call_with_no_response() {
    let gate = Gate::new();
    let service = serve(server(&gate));
    let (mine, other) =
        (Session::open(&service, NEWEST).await, Session::open(&service, NEWEST).await);
    let calls = [mine.call("wait", "mine"), other.call("wait", "other")];
    let [cancelled, untouched] = calls.map(|call| call.spawn(&service));
    assert_eq!([gate.next().await, gate.next().await], ["started"; 2]);

    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(mine.post(cancel).send(&service).await.status, 202);
    assert_eq!(cancelled.await.unwrap().event().await, None);
    assert_eq!(gate.next().await, "dropped");
    gate.release();
    assert_eq!(untouched.await.unwrap().text().await, "other");
}

#[tokio::test]
async fn a_server_of_one_era_refuses_the_other_as_a_real_one_would() {
    let of = |era| server(&Gate::new()).into_frontend().unwrap().era(era).into_http();

    let legacy = of(Era::Legacy);
    let probe = Post::request("server/discover", json!({})).send(&legacy).await;
    assert_names(&probe.error(400, -32600).await, &["initialize"]);
    let session = Session::open(&legacy, NEWEST).await;
    assert_eq!(session.call("echo", "old").send(&legacy).await.text().await, "old");

    let modern = of(Era::Modern);
    assert_names(
        &initialize(NEWEST).send(&modern).await.error(400, -32022).await,
        &[NEWEST, VERSION],
    );
    assert_eq!(session.get().send(&modern).await.status, 405);
    assert_eq!(session.call("echo", "").send(&modern).await.status, 400);
    assert_eq!(Post::call("echo", "new").send(&modern).await.text().await, "new");
}

/// Refuses a request in a session with that session's id, and runs modern ones while draining.
struct RefuseSessions;

impl Interceptor for RefuseSessions {
    fn intercept<'a>(&'a self, request: &'a Intercepted<'a>) -> BoxFuture<'a, Verdict> {
        let is_call = matches!(request.message, Some(Ok(Message::Request(..))));
        Box::pin(std::future::ready(match request.session_id() {
            Some(id) if is_call => Verdict::Unavailable(id.into()),
            _ if request.is_legacy() => Verdict::Continue,
            _ => Verdict::Run,
        }))
    }
}

#[tokio::test]
async fn an_interceptor_sees_a_genuine_session_id_and_decides_what_runs() {
    let service = service().authenticator(by_token).session_prefix("here");
    let service = service.interceptor(Arc::new(RefuseSessions));
    let session = Session::open(&service, NEWEST).await;
    let call = session.call("echo", "hi");
    let reply = call.send(&service).await;
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    let refusal = reply.json().await;
    assert_eq!(refusal["id"], 1);
    assert!(refusal["error"]["message"].as_str().unwrap().starts_with("here."));
    assert_eq!(
        call.header("authorization", "Bearer token-of-bob").send(&service).await.status,
        404
    );

    service.drain().await;
    assert_eq!(session.get().send(&service).await.status, 503);
    let modern = Post::call("echo", "hi").header("authorization", "Bearer token-of-ada");
    assert_eq!(modern.send(&service).await.text().await, "hi");
}
