//! Servers that fail or deny `server/discover`.

use trunkline::{Era, Error, Outcome};

use super::detail;
use super::mock::{Mock, discovery};

#[tokio::test]
async fn a_failure_that_only_the_probe_gets_leads_to_initialize() {
    for status in [401, 403, 500, 501, 502, 503] {
        for is_json_rpc in [false, true] {
            let mut mock = Mock::start().await;
            let (client, ()) = tokio::join!(mock.builder().connect(), async {
                loop {
                    let request = mock.next().await;
                    match request.body["method"].as_str() {
                        Some("server/discover") if is_json_rpc => {
                            request.error(status, -32603, "Missing handler").await;
                        }
                        Some("server/discover") => request.status(status).await,
                        Some("initialize") => {
                            request.result(super::mock::initialize_result("2025-06-18")).await;
                        }
                        Some(_) => request.status(202).await,
                        None => break request.status(405).await,
                    }
                }
            });
            assert_eq!(client.unwrap().connection().era(), Era::Legacy, "{status}");
        }
    }
}

#[tokio::test]
async fn a_connection_that_is_dropped_at_the_probe_leads_to_initialize() {
    let mut mock = Mock::start().await;
    let (client, ()) = tokio::join!(mock.builder().connect(), async {
        drop(mock.expect("server/discover").await);
        drop(mock.expect("server/discover").await);
        mock.handshake("first").await.status(405).await;
    });
    assert_eq!(client.unwrap().connection().era(), Era::Legacy);
}

#[tokio::test]
async fn a_modern_server_that_was_just_coming_back_is_modern() {
    let mut mock = Mock::start().await;
    let (client, ()) = tokio::join!(mock.builder().connect(), async {
        mock.expect("server/discover").await.status(502).await;
        mock.expect("initialize").await.result(super::mock::initialize_result("2025-11-25")).await;
        mock.expect("server/discover").await.result(discovery()).await;
    });
    assert_eq!(client.unwrap().connection().era(), Era::Modern);
}

async fn failure(probe: u16, initialize: u16, code: Option<i64>) -> Error {
    let mut mock = Mock::start().await;
    let connecting = mock.builder().connect();
    let server = async {
        mock.expect("server/discover").await.status(probe).await;
        match (mock.expect("initialize").await, code) {
            (request, Some(code)) => request.error(initialize, code, "No licence").await,
            (request, None) => request.status(initialize).await,
        }
        loop {
            mock.expect_line("GET /mcp").await.status(405).await;
        }
    };
    tokio::select! {
        client = connecting => client.unwrap_err(),
        () = server => unreachable!(),
    }
}

#[tokio::test]
async fn when_both_openings_fail_the_more_telling_failure_is_reported() {
    for (probe, initialize, code, told) in [
        (401, 401, None, 401),
        (500, 401, None, 401),
        (403, 401, None, 401),
        (401, 500, None, 401),
        (403, 404, None, 403),
        (502, 502, None, 502),
        (500, 404, None, 500),
        (500, 200, Some(-32601), 500),
        (500, 429, None, 429),
    ] {
        let error = failure(probe, initialize, code).await;
        assert_eq!(error.http_status(), Some(told), "{probe}, {initialize}: {error:?}");
    }
    let error = failure(500, 200, Some(-32000)).await;
    assert_eq!(error.message(), "No licence");
    assert!(detail(&error, "probe").contains("500"));
}

#[tokio::test]
async fn a_status_that_no_other_opening_could_pass_ends_the_attempt() {
    for status in [407, 429] {
        let mut mock = Mock::start().await;
        let (client, ()) = tokio::join!(mock.builder().connect(), async {
            mock.next().await.status(status).await
        });
        let error = client.unwrap_err();
        assert_eq!((error.outcome(), error.http_status()), (Outcome::Http, Some(status)));
        assert!(mock.is_quiet());
    }
}
