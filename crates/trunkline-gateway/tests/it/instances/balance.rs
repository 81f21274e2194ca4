//! How calls are spread over instances that are healthy.

use trunkline::Era;

use super::{Health, answerers, asked, begin, three, total};

#[tokio::test]
async fn calls_in_a_row_take_turns_whatever_else_is_asked_between_them() {
    let (_instances, _gateway, user) = three(Era::Modern).await;
    assert_eq!(answerers(&user, 6).await, "aabbcc");

    let mut names = Vec::new();
    for _ in 0..3 {
        for _ in 0..2 {
            user.result("server/discover", serde_json::json!({})).await;
        }
        names.push(user.call("t").await);
    }
    names.sort();
    assert_eq!(names, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_call_its_ask_and_the_retry_land_on_three_instances_of_a_modern_server() {
    let (instances, _gateway, user) = three(Era::Modern).await;
    let before: Vec<_> = instances.iter().map(|it| it.calls() + 1).collect();

    user.call("t").await;
    let retry = asked(&user).await;
    assert_eq!(user.told(retry).await.0, trunkline::Outcome::Ok);
    assert_eq!(instances.iter().map(|it| it.calls()).collect::<Vec<_>>(), before);
}

#[tokio::test]
async fn an_instance_that_is_still_busy_is_passed_over() {
    let (instances, _gateway, user) = three(Era::Modern).await;
    instances[0].set(Health::Stuck);
    let before = instances[0].calls();
    let _stuck = loop {
        let call = begin(&user, &instances).await;
        if instances[0].calls() > before {
            break call;
        }
        call.await.unwrap().unwrap();
    };

    let before = total(&instances);
    assert_eq!(answerers(&user, 6).await, "bbbccc");
    assert_eq!(total(&instances), before + 6);
}
