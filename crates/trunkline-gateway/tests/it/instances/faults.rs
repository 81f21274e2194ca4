//! Instances that stop, refuse, fail and come back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use http::StatusCode;
use tokio::time::sleep;
use trunkline::wire::{Request, method};
use trunkline::{Era, Outcome};

use super::{Health, TIMEOUT, answerers, begin, three, total, until_all_answer};
use crate::config_machine::assert_says;
use crate::user::{advance_clock, is_down, until};

#[tokio::test]
async fn an_instance_that_is_gone_or_refuses_fails_no_call_and_is_readmitted() {
    let (mut instances, _gateway, user) = three(Era::Modern).await;
    let before = total(&instances);
    instances[0].stop().await;
    assert_eq!(answerers(&user, 4).await, "bbcc");
    instances[1].set(Health::Overloaded);
    assert_eq!(answerers(&user, 4).await, "cccc");
    assert_eq!(total(&instances), before + 8);

    instances[0].start().await;
    instances[1].set(Health::Well);
    until_all_answer(&user).await;
}

#[tokio::test]
async fn a_proxys_error_sends_a_read_on_and_never_a_call() {
    use StatusCode as Status;
    for status in [Status::BAD_GATEWAY, Status::SERVICE_UNAVAILABLE, Status::GATEWAY_TIMEOUT] {
        let (instances, _gateway, user) = three(Era::Modern).await;
        instances[0].set(Health::Proxied(status));
        let (before, mut outcomes) = (total(&instances), Vec::new());
        for _ in 0..3 {
            outcomes.push(user.try_call("t").await.unwrap().0);
        }
        outcomes.retain(|outcome| *outcome != Outcome::Ok);
        assert_eq!(outcomes, [Outcome::Http]);
        assert_eq!(total(&instances), before + 3);

        for _ in 0..3 {
            user.send(Request::read_resource("file:///x")).await.unwrap();
        }
        assert!(!instances[0].fake.requests(method::READ_RESOURCE).is_empty());
    }
}

#[tokio::test]
async fn an_instance_whose_calls_keep_timing_out_is_left_out_for_a_while() {
    let (instances, _gateway, user) = three(Era::Modern).await;
    instances[0].set(Health::Stuck);
    let (before, mut made, mut stuck) = (total(&instances), 0, 0);
    while stuck < 3 {
        let had = instances[0].calls();
        let call = begin(&user, &instances).await;
        made += 1;
        let expected = if instances[0].calls() > had {
            stuck += 1;
            advance_clock(TIMEOUT).await;
            Outcome::OutcomeUnknown
        } else {
            Outcome::Ok
        };
        assert_eq!(call.await.unwrap().unwrap().0, expected);
    }
    assert_eq!(total(&instances), before + made);

    instances[0].set(Health::Well);
    assert_eq!(answerers(&user, 6).await, "bbbccc");
    advance_clock(Duration::from_secs(10)).await;
    until_all_answer(&user).await;
}

#[tokio::test]
async fn calls_that_fail_everywhere_do_not_leave_the_server_without_an_instance() {
    let (instances, _gateway, user) = three(Era::Modern).await;
    instances.iter().for_each(|it| it.set(Health::Proxied(StatusCode::GATEWAY_TIMEOUT)));
    for _ in 0..12 {
        assert_eq!(user.try_call("t").await.unwrap().0, Outcome::Http);
    }
    instances.iter().for_each(|it| it.set(Health::Well));
    assert_eq!(user.try_call("t").await.unwrap().0, Outcome::Ok);
}

#[tokio::test]
async fn a_call_waits_a_moment_when_every_instance_is_down() {
    for era in [Era::Modern, Era::Legacy] {
        let (mut instances, gateway, user) = three(era).await;
        join_all(instances.iter_mut().map(|it| it.stop())).await;
        let restart = async {
            until(&gateway, is_down).await;
            sleep(Duration::from_millis(400)).await;
            instances[2].start().await;
        };
        assert_eq!(tokio::join!(user.call("t"), restart).0, "c");
    }
}

#[tokio::test]
async fn a_caller_is_told_when_every_instance_goes_on_refusing() {
    let (instances, _gateway, user) = three(Era::Modern).await;
    instances.iter().for_each(|it| it.set(Health::Overloaded));
    let before = total(&instances);
    let (outcome, text) = user.try_call("t").await.unwrap();
    assert_eq!(outcome, Outcome::Transport);
    assert_says(text, &["\"s\"", "stopping or overloaded", "didn't run"]);
    assert_eq!(total(&instances), before);
}

#[tokio::test]
async fn a_rolling_restart_under_load_fails_no_call_and_runs_none_twice() {
    for era in [Era::Modern, Era::Legacy] {
        let (mut instances, _gateway, user) = three(era).await;
        let (before, is_over) = (total(&instances), AtomicBool::new(false));
        let load = join_all((0..6).map(async |number| {
            let (user, mut made) = (user.named(&format!("user {number}")), 0);
            while !is_over.load(Ordering::Relaxed) {
                user.call("t").await;
                made += 1;
            }
            made
        }));
        let restarts = async {
            for instance in &mut instances {
                sleep(Duration::from_millis(100)).await;
                instance.stop().await;
                instance.start().await;
            }
            is_over.store(true, Ordering::Relaxed);
        };
        let (made, ()) = tokio::join!(load, restarts);
        assert_eq!(total(&instances), before + made.iter().sum::<usize>());
    }
}
