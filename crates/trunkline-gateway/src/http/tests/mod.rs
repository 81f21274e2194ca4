//! What callers get while the store is down. These are unit tests to share the store's fixture.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::gateway::Gateway;
use crate::state::State;
use crate::store::tests::TestDatabase;

#[tokio::test]
async fn a_token_that_the_store_cannot_check_is_not_called_bad() {
    let database = TestDatabase::new().await;
    let mut config = database.config();
    config.auth.tokens = true;
    config.set_listen("127.0.0.1:0".parse().unwrap());
    let state = State::open(database.dir.path(), &config).await.unwrap();
    let bound = Gateway::start(config, &state).await.unwrap().bind().await.unwrap();
    let address = bound.address();
    tokio::spawn(bound.serve(std::future::pending()));
    let (_, token) = state.store().create_token("ada", &[], None).await.unwrap();
    database.set_working(false).await;

    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    let (mut stream, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 503"), "{response}");
    assert!(response.contains("the store can't be used"), "{response}");
}
