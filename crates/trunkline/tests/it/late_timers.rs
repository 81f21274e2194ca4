//! Timeouts in a process that was stopped. A jump of the paused clock stands for the stop.

use std::future::pending;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, advance, sleep};
use trunkline::client::Connector;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::time::timeout;
use trunkline::wire::{Object, Request};
use trunkline::{Era, Outcome};

use crate::peer::Peer;

const LIMIT: Duration = Duration::from_secs(30);
const STOP: Duration = Duration::from_secs(60);

/// Answers the next request a moment after a stop.
async fn answer_after_a_stop(server: &mut Peer, result: Value) {
    let request = server.next().await;
    advance(STOP).await;
    sleep(Duration::from_millis(100)).await;
    server.answer(&request, result).await;
}

#[tokio::test(start_paused = true)]
async fn the_handshake_and_a_large_answer_are_read_after_a_stop_and_silence_still_times_out() {
    for era in [Era::Modern, Era::Legacy] {
        let (mut server, target) = Peer::server();
        let connector =
            Connector::new(target).era(era).startup_timeout(LIMIT).timeout(LIMIT).max_time(STOP);
        let hello = json!({
            "supportedVersions": ["2026-07-28"], "protocolVersion": "2025-11-25", "capabilities": {},
        });
        let (connection, ()) =
            tokio::join!(connector.connect(), answer_after_a_stop(&mut server, hello));
        let connection = connection.unwrap();
        if era == Era::Legacy {
            server.expect("notifications/initialized").await;
        }
        let call = || {
            let request = Request::call_tool("work", Object::new());
            connection.call(request, Caller::new(Principal::local()))
        };
        let result = json!({"content": [{"type": "text", "text": "x".repeat(1 << 20)}]});
        tokio::join!(call(), answer_after_a_stop(&mut server, result)).0.unwrap();

        let started = Instant::now();
        assert_eq!(call().await.unwrap_err().outcome(), Outcome::OutcomeUnknown);
        assert_eq!(started.elapsed(), LIMIT);
    }
}

#[tokio::test(start_paused = true)]
async fn the_grace_is_short_and_a_thread_that_is_always_late_still_times_out() {
    let started = Instant::now();
    tokio::join!(timeout(LIMIT, pending::<()>()), advance(STOP)).0.unwrap_err();
    assert_eq!(started.elapsed(), STOP + Duration::from_secs(5));

    let stalls = async {
        for _ in 0..100 {
            advance(Duration::from_millis(700)).await;
        }
    };
    tokio::select! {
        biased;
        _ = timeout(LIMIT, pending::<()>()) => {}
        () = stalls => panic!("it never timed out"),
    }
}
