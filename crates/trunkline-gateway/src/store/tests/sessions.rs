//! Sign-ins to the console.

use std::time::Duration;

use super::approvals::SAM;
use super::{HOUR, TestDatabase};

#[tokio::test]
async fn a_session_is_known_to_every_process_until_it_is_closed_or_expires() {
    let database = TestDatabase::new().await;
    let (one, other) = (database.open().await, database.open().await);
    let key = one.open_session(&SAM, b"a proof", HOUR).await.unwrap();
    assert_eq!(other.session(&key).await.unwrap().unwrap(), b"a proof");
    for wrong in ["", "\0", &key[1..], &key.to_uppercase()] {
        assert_eq!(other.session(wrong).await.unwrap(), None);
    }
    other.close_session(&key).await.unwrap();
    assert_eq!(one.session(&key).await.unwrap(), None);

    let expired = one.open_session(&SAM, b"a proof", Duration::ZERO).await.unwrap();
    assert_eq!(one.session(&expired).await.unwrap(), None);
}
