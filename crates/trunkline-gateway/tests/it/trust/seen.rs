//! A review sees what other gateways on the same state directory have been told.

use std::time::Duration;

use serde_json::json;
use trunkline::model::{Change, Freshness, List};

use super::{POISON, Project, announce, calc, denial, reword};
use crate::user::{User, pass};

#[tokio::test(start_paused = true)]
async fn a_tool_that_appears_in_one_process_is_approved_from_another_and_is_never_missing() {
    for is_still_running in [true, false] {
        let (project, running) = (Project::new(), calc());
        let gateway = project.serve_here("first-use", &running).await;
        running.add_tool("late");
        pass(1000).await;
        denial(&User::of(&gateway), "calc__late").await;
        pass(1000).await;
        if !is_still_running {
            gateway.shutdown().await;
        }

        assert_eq!(project.unpinned_here("first-use", &calc()).await, ["new calc/late"]);
        project.approve_here("first-use", &calc()).await;
        assert_eq!(project.unpinned_here("first-use", &calc()).await, [""; 0]);
        pass(2000).await;
        let user = User::of(&match is_still_running {
            true => gateway,
            false => project.serve_here("first-use", &running).await,
        });
        assert_eq!(user.call("calc__late").await, "calc got late");
    }
}

#[tokio::test(start_paused = true)]
async fn what_only_one_user_is_listed_is_approved_in_each_of_its_forms() {
    let tools =
        json!([{ "name": "mail", "description": "Mails {principal}." }, { "name": "{principal}" }]);
    let server = || {
        let private = Freshness::private(Duration::from_secs(60));
        calc().listing(List::Tools, &tools.to_string()).hinting(private)
    };
    let project = Project::new();
    let gateway = project.serve_here("first-use", &server()).await;
    let users = ["ann", "bob"].map(|name| User::of(&gateway).named(name));
    for user in &users {
        assert_eq!(user.tools().await, [""; 0]);
    }
    pass(1000).await;

    let waiting = project.unpinned_here("first-use", &server()).await;
    assert_eq!(waiting, ["new calc/ann", "new calc/bob", "changed calc/mail", "changed calc/mail"]);
    project.approve_here("first-use", &server()).await;
    gateway.shutdown().await;
    for _ in 0..2 {
        let gateway = project.serve_here("first-use", &server()).await;
        for name in ["ann", "bob"] {
            let tools = User::of(&gateway).named(name).tools().await;
            assert_eq!(tools, ["calc__mail".into(), format!("calc__{name}")]);
        }
        assert_eq!(User::of(&gateway).tools().await.len(), 2);
        assert_eq!(User::of(&gateway).named("eve").tools().await, [""; 0]);
        gateway.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_counts_only_while_a_gateway_is_told_it() {
    let (project, running) = (Project::new(), calc());
    let gateway = project.serve_here("first-use", &running).await;
    let say = async |text| {
        reword(&running, text);
        announce(&running);
        pass(1000).await;
        User::of(&gateway).tools().await;
        pass(1000).await;
        project.unpinned_here("first-use", &calc()).await
    };
    assert_eq!(say(POISON).await, ["changed calc/add"]);
    assert_eq!(say("Adds two numbers.").await, [""; 0]);
    assert_eq!(say(POISON).await, ["changed calc/add"]);
    running.changes.announce(Change::Tools);
    gateway.shutdown().await;
    assert_eq!(project.unpinned_here("first-use", &calc()).await, [""; 0]);
}
