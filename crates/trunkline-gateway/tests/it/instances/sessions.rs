//! What a legacy server ties to one instance.

use trunkline::wire::code;
use trunkline::{Era, Outcome};

use super::{Health, NAMES, answerers, asked, three, total, until_all_answer};

fn place_of(name: &str) -> usize {
    NAMES.iter().position(|it| *it == name).unwrap()
}

#[tokio::test]
async fn users_are_spread_and_each_stays_where_their_session_is() {
    let (mut instances, _gateway, user) = three(Era::Legacy).await;
    let mut homes = Vec::new();
    for name in ["ann", "bob", "cy"] {
        let home = user.named(name).call("t").await;
        assert_eq!(answerers(&user.named(name), 4).await, home.repeat(4));
        homes.push(home);
    }
    let (ann, first) = (user.named("ann"), place_of(&homes[0]));
    homes.sort();
    assert_eq!(homes, NAMES);

    instances[first].stop().await;
    let second = ann.call("t").await;
    instances[first].start().await;
    until_all_answer(&user).await;
    assert_eq!(answerers(&ann, 4).await, second.repeat(4));
}

#[tokio::test]
async fn a_parked_call_is_resumed_where_it_waits_even_after_its_user_has_moved() {
    let (instances, _gateway, user) = three(Era::Legacy).await;
    let home = user.call("t").await;
    let retry = asked(&user).await;

    instances[place_of(&home)].set(Health::Overloaded);
    assert_ne!(user.call("t").await, home);
    instances[place_of(&home)].set(Health::Well);
    assert_eq!(user.told(retry).await, (Outcome::Ok, home));
}

#[tokio::test]
async fn the_retry_of_a_parked_call_goes_nowhere_else_when_its_instance_is_gone() {
    let (mut instances, _gateway, user) = three(Era::Legacy).await;
    let home = place_of(&user.call("t").await);
    let retry = asked(&user).await;
    instances[home].kill().await;
    user.call("t").await;

    let before = total(&instances);
    // Which it is depends on whether a probe has found the instance gone yet.
    match user.send(retry).await {
        Ok(reply) => assert_eq!(reply.outcome(), Outcome::OutcomeUnknown),
        Err(error) => assert_eq!(error.code(), Some(code::INVALID_PARAMS)),
    }
    assert_eq!(total(&instances), before);
}
