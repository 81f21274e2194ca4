//! How principals share a server's `concurrent_calls`, and a server that is at a limit of its own.

use futures_util::future::join_all;
use trunkline::endpoint::Principal;
use trunkline::http::Listener;
use trunkline::wire::{Object, Request, method};
use trunkline::{Era, Limits, Outcome, Server};
use trunkline_gateway::config::{ServerConfig, Transport};

use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::log::LOG;
use crate::user::{User, pass, settled};

#[tokio::test(start_paused = true)]
async fn one_user_leaves_the_last_of_a_servers_calls_to_the_others() {
    for (principal, most) in [(Principal::new("ann", []), 14), (Principal::local(), 16)] {
        let slow = Fake::new("slow", &["t"]).slow_at(method::CALL_TOOL, 10);
        let mut limited = slow.piped(Era::Modern);
        limited.concurrent_calls = 16;
        let user = User::of(&settled([limited]).await).signed_in_as(principal);

        let others = async {
            pass(1000).await;
            assert_eq!(slow.requests(method::CALL_TOOL).len(), most);
            let (outcome, text) = user.try_call("slow__t").await.unwrap();
            assert_eq!(outcome, Outcome::Denied);
            if most < 16 {
                assert_says(text, &["its share", "16 calls", "\"slow\"", "concurrent_calls"]);
                assert_eq!(user.named("bob").call("slow__t").await, "slow got t");
            }
        };
        tokio::join!(join_all((0..20).map(|_| user.try_call("slow__t"))), others);
    }
}

#[tokio::test]
async fn a_server_with_no_memory_for_a_large_call_stays_in_use() {
    let log = &*LOG;
    let mut limits = Limits::default();
    limits.receive_memory = 150_000;
    let (server, mut has_started) = holding_server(limits);
    let service = server.tool("say", "Answers", || async { "hello" }).into_frontend().unwrap();
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
    let url = format!("http://{}/mcp", listener.address());
    tokio::spawn(listener.serve_mcp(service.into_http(), std::future::pending()));
    let entry = ServerConfig::new("brimful", Transport::http(vec![url], Vec::new()));
    let user = User::of(&settled([entry]).await);

    let large =
        || Request::call_tool("brimful__hold", Object::new().with("x", "x".repeat(100_000)));
    let others = async {
        has_started.recv().await;
        let (outcome, text) = user.told(large()).await;
        assert_eq!(outcome, Outcome::Denied);
        assert_says(text, &["\"brimful\"", "receive_memory"]);
        assert_eq!(user.call("brimful__say").await, "hello");
    };
    tokio::select! {
        result = user.send(large()) => panic!("it ended: {result:?}"),
        () = others => {}
    }
    assert!(!log.at(tracing::Level::WARN).contains("\"brimful\" is ejected"));
}

#[tokio::test]
async fn a_server_that_limits_the_gateway_to_its_share_stays_in_use() {
    let log = &*LOG;
    let mut limits = Limits::default();
    limits.concurrent_requests = 8;
    let (server, mut has_started) = holding_server(limits);
    let sign_in = |_: &http::request::Parts| Ok(Principal::new("gateway", []));
    let service = server.into_frontend().unwrap().into_http().authenticator(sign_in);
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
    let url = format!("http://{}/mcp", listener.address());
    tokio::spawn(listener.serve_mcp(service, std::future::pending()));
    let entry = ServerConfig::new("fair", Transport::http(vec![url], Vec::new()));
    let user = User::of(&settled([entry]).await);

    let others = async {
        for _ in 0..7 {
            has_started.recv().await;
        }
        let (outcome, text) = user.try_call("fair__hold").await.unwrap();
        assert_eq!(outcome, Outcome::Denied);
        assert_says(text, &["\"fair\"", "(concurrent_requests)"]);
    };
    tokio::select! {
        results = join_all((0..7).map(|_| user.try_call("fair__hold"))) => panic!("{results:?}"),
        () = others => {}
    }
    assert!(!log.at(tracing::Level::WARN).contains("\"fair\" is ejected"));
}

/// A server whose tool `hold` never answers, and a message for each call that reaches it.
fn holding_server(limits: Limits) -> (Server, tokio::sync::mpsc::UnboundedReceiver<()>) {
    let (started, has_started) = tokio::sync::mpsc::unbounded_channel();
    let hold = move || {
        started.send(()).unwrap();
        std::future::pending::<String>()
    };
    (Server::new("s", "1").tool("hold", "Waits", hold).limits(limits), has_started)
}
