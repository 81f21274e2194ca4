//! Honest servers that come up late, or list late.

use std::fs;

use trunkline::wire::method;
use trunkline::{Era, Error};
use trunkline_gateway::admin::Review;

use super::{Project, announce, calc, denial, events, instructions, reword, unpinned};
use crate::config_machine::assert_says;
use crate::user::{User, pass, start};

#[tokio::test(start_paused = true)]
async fn a_tool_added_just_after_the_handshake_is_part_of_the_first_use_and_of_a_review() {
    for era in [Era::Modern, Era::Legacy] {
        let project = Project::new();
        for _start in 0..2 {
            let calc = calc();
            let gateway = start(project.config("first-use", [calc.piped(era)])).await;
            let adding = async {
                pass(300).await;
                calc.add_tool("late");
            };
            let (unpinned, ()) = tokio::join!(unpinned(&gateway), adding);
            assert_eq!(unpinned, [""; 0]);
            assert_eq!(User::of(&gateway).call("calc__late").await, "calc got late");

            calc.add_tool("later");
            pass(10).await;
            assert_says(denial(&User::of(&gateway), "calc__later").await, &["new"]);
            gateway.shutdown().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_review_has_no_version_that_only_a_sessions_cached_list_still_has() {
    let (project, calc) = (Project::new(), calc());
    let gateway = project.serve_as("first-use", vec![calc.piped(Era::Legacy)]).await;
    let user = User::of(&gateway).named("ada");
    assert_eq!(user.call("calc__negate").await, "calc got negate");
    reword(&calc, "Adds numbers.");
    announce(&calc);
    pass(2000).await;
    assert_eq!(user.tools().await, ["calc__negate"]);

    reword(&calc, "Sums numbers.");
    pass(2000).await;
    let review = Review::of(&gateway).await.unwrap();
    let offered: String = review.items().iter().filter_map(|it| it.offered.as_deref()).collect();
    assert!(offered.contains("Sums numbers.") && !offered.contains("Adds numbers."), "{offered}");
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_first_pins_of_a_server_that_was_down() {
    let (project, calc) = (Project::new(), calc().slow_at(method::LIST_PROMPTS, 4));
    calc.set_up(false);
    let user = User::of(&project.serve_as("first-use", vec![calc.piped(Era::Modern)]).await);
    calc.set_up(true);
    while calc.requests(method::LIST_PROMPTS).is_empty() {
        pass(100).await;
    }
    let told = instructions(&user).await;
    assert!(!told.contains("Withheld"), "{told}");
    assert_eq!(user.call("calc__add").await, "calc got add");
}

#[tokio::test(start_paused = true)]
async fn the_request_that_gets_the_first_list_waits_for_its_pins() {
    for (view, is_a_call) in [(None, true), (None, false), (Some("calc"), false)] {
        let (project, calc) = (Project::new(), calc());
        calc.script().refusals.insert(method::LIST_TOOLS, Error::invalid_params("not now"));
        let user = User::at(&project.serve("first-use", &[&calc]).await, view);
        pass(2000).await;
        calc.script().refusals.clear();
        if is_a_call {
            assert_eq!(user.call("calc__add").await, "calc got add");
        }
        assert_eq!(user.tools().await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn follow_writes_a_change_once_the_lock_can_be_written() {
    let (project, calc) = (Project::new(), calc());
    let gateway = project.serve("follow", &[&calc]).await;
    let writable = fs::metadata(project.lock_path()).unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    fs::set_permissions(project.lock_path(), read_only).unwrap();
    reword(&calc, "Adds three numbers.");
    announce(&calc);
    pass(10).await;
    User::of(&gateway).call("calc__add").await;
    pass(2000).await;
    assert!(!project.lock().contains("three"));

    fs::set_permissions(project.lock_path(), writable).unwrap();
    pass(2000).await;
    assert_says(project.lock(), &["three"]);
    assert_eq!(events(&gateway, "trust_followed").await.len(), 1);
}
