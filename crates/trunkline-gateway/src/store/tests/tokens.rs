//! Issued tokens.

use std::time::Duration;

use trunkline::Outcome;

use super::{HOUR, TestDatabase};
use crate::store::{TOKEN_PREFIX, TokenStatus};

#[tokio::test]
async fn a_token_names_its_user_and_groups_in_every_process_at_once() {
    let database = TestDatabase::new().await;
    let (command, gateway) = (database.open().await, database.open().await);
    let groups = ["it's, \"odd\"".to_owned(), "helpdesk".into(), "helpdesk".into()];
    let (record, token) = command.create_token("Ada Ł", &groups, Some(HOUR)).await.unwrap();
    let principal = gateway.principal_of(&token).await.unwrap().unwrap();
    assert_eq!(principal.name(), "Ada Ł");
    assert_eq!(principal.groups(), ["helpdesk", "it's, \"odd\""]);
    assert_eq!(gateway.tokens().await.unwrap(), [record]);
}

#[tokio::test]
async fn only_the_token_itself_is_accepted() {
    let (database, elsewhere) = (TestDatabase::new().await, TestDatabase::new().await);
    let store = database.open().await;
    let (record, token) = store.create_token("ada", &[], None).await.unwrap();
    let (_, foreign) = elsewhere.open().await.create_token("ada", &[], None).await.unwrap();
    assert!(store.principal_of(&token).await.unwrap().is_some());
    let (longer, upper) = (format!("{token}0"), token.to_uppercase());
    for bad in ["", TOKEN_PREFIX, &record.id, &token[..token.len() - 1], &longer, &upper, &foreign]
    {
        assert!(store.principal_of(bad).await.unwrap().is_none(), "{bad}");
    }
}

#[tokio::test]
async fn a_revocation_reaches_another_process_within_a_second() {
    let database = TestDatabase::new().await;
    let (command, gateway) = (database.open().await, database.open().await);
    let (record, token) = command.create_token("ada", &[], None).await.unwrap();
    for store in [&command, &gateway] {
        assert!(store.principal_of(&token).await.unwrap().is_some());
    }
    command.revoke_token(&record.id).await.unwrap();
    assert!(command.principal_of(&token).await.unwrap().is_none());
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(1)).await;
    tokio::time::resume();
    assert!(gateway.principal_of(&token).await.unwrap().is_none());
}

#[tokio::test]
async fn revoking_takes_an_id_a_user_or_a_token() {
    let (database, store) = TestDatabase::with_store().await;
    let mut issued = Vec::new();
    for user in ["ada", "ada", "bob", "bob", "bob"] {
        issued.push(store.create_token(user, &[], None).await.unwrap());
    }
    for (which, named) in
        [("ada", 2), (&issued[2].0.id, 1), (&issued[3].1, 1), ("%", 0), ("BOB", 0), ("bob\0", 0)]
    {
        assert_eq!(store.revoke_token(which).await.unwrap().len(), named, "{which}");
    }
    for (index, (_, token)) in issued.iter().enumerate() {
        assert_eq!(store.principal_of(token).await.unwrap().is_some(), index == 4);
    }
    assert_eq!(database.count("SELECT COUNT(*) FROM tokens").await, 5);
}

#[tokio::test]
async fn an_expired_token_is_refused() {
    let (_database, store) = TestDatabase::with_store().await;
    let (record, token) = store.create_token("ada", &[], Some(Duration::ZERO)).await.unwrap();
    assert_eq!(record.status, TokenStatus::Expired);
    assert!(store.principal_of(&token).await.unwrap().is_none());

    let (_, token) = store.create_token("ada", &[], Some(Duration::MAX)).await.unwrap();
    assert!(store.principal_of(&token).await.unwrap().is_some());
}

#[tokio::test]
async fn names_that_would_mislead_are_refused() {
    let (_database, store) = TestDatabase::with_store().await;
    let (_, token) = store.create_token("ada", &["local".into()], None).await.unwrap();
    let mut errors = vec![store.create_token("local", &[], None).await.unwrap_err()];
    for name in ["", " ada", "ada\n", "a\0b", "a\u{1b}[2Jb", "a\u{9b}b", &"a".repeat(257), &token] {
        errors.push(store.create_token(name, &[], None).await.unwrap_err());
        errors.push(store.create_token("ada", &[name.into()], None).await.unwrap_err());
    }
    for error in errors {
        assert_eq!(error.outcome(), Outcome::InvalidArguments);
        assert!(!format!("{error:#}").contains(&token));
    }
    assert_eq!(store.tokens().await.unwrap().len(), 1);
}
