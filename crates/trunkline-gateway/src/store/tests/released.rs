//! A store that a release wrote, on either database. The binary's tests have the files.

use std::fs;
use std::path::Path;

use serde_json::Value;
use sqlx::{AssertSqlSafe, Executor};

use super::TestDatabase;
use crate::store::Decision;

#[tokio::test]
async fn a_released_store_opens_whole_and_is_written_to() {
    let database = TestDatabase::new().await;
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("../trunkline-cli/tests/released");
    let read = |name: &str| fs::read_to_string(files.join(name)).unwrap();
    let credentials = if database.postgres.is_some() {
        let dump = AssertSqlSafe(read("0.1.0/postgres/store.sql"));
        database.connect().await.execute(dump).await.unwrap();
        read("0.1.0/postgres/credentials.json")
    } else {
        let file = fs::read(files.join("0.1.0/gateway/state/store.sqlite")).unwrap();
        fs::write(database.dir.path().join("store.sqlite"), file).unwrap();
        read("0.1.0/gateway/credentials.json")
    };
    database.connect().await.execute(AssertSqlSafe(read("put_off_expiry.sql"))).await.unwrap();
    let credentials: Value = serde_json::from_str(&credentials).unwrap();
    let credential = |name: &str| credentials[name].as_str().unwrap();

    let store = database.open().await;
    let tokens = store.tokens().await.unwrap();
    let tokens: Vec<_> = tokens.iter().map(|it| (&*it.user, it.status.as_str())).collect();
    assert_eq!(tokens, [("ada", "active"), ("sam", "active"), ("bob", "revoked")]);
    assert!(store.principal_of(credential("bob")).await.unwrap().is_none());
    assert!(store.session(credential("session")).await.unwrap().is_some());
    let chains = store.chains().await.unwrap().into_iter();
    assert_eq!(chains.map(|chain| chain.checkpoint.unwrap().0).sum::<u64>(), 22);

    let requests = store.approvals().await.unwrap();
    let statuses: Vec<_> = requests.iter().map(|it| it.status().as_str()).collect();
    assert_eq!(statuses, ["pending", "approved", "denied", "used"]);
    assert_eq!(requests[2].notes[0].text, "Ask in person");
    let sam = store.principal_of(credential("sam")).await.unwrap().unwrap();
    let decided = store.decide_approval(&requests[0].id, &sam, Decision::APPROVE).await.unwrap();
    assert_eq!(decided.status().as_str(), "approved");
}
