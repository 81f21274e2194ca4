//! Approving a new version while the old one is still running.

use trunkline::Era;
use trunkline::endpoint::Principal;
use trunkline_gateway::admin::{PinList, Review};
use trunkline_gateway::config::{ServerConfig, Transport};

use super::{BOTH, Project, approve_all, calc, denial, server, unpinned};
use crate::fake::Fake;
use crate::user::{User, pass};

/// It rewords one tool of `calc`, and drops the other.
fn version(number: u32) -> Fake {
    server("calc", &[("add", &format!("Adds, in version {number}."))])
}

#[tokio::test(start_paused = true)]
async fn the_version_that_is_running_stays_approved_in_every_mode() {
    for mode in ["first-use", "keep", "locked", "follow"] {
        let project = Project::new();
        project.approve(&[&calc()]).await;
        let old = project.serve(mode, &[&calc()]).await;
        project.approve(&[&version(2)]).await;
        pass(2000).await;

        let restarted = project.serve(mode, &[&calc()]).await;
        for gateway in [&old, &restarted] {
            assert_eq!(User::of(gateway).tools().await, BOTH, "{mode}");
            assert_eq!(unpinned(gateway).await, [""; 0], "{mode}");
        }
        assert_eq!(unpinned(&project.serve(mode, &[&version(2)]).await).await, [""; 0], "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_older_version_stays_only_while_a_gateway_reports_it() {
    for is_still_running in [true, false] {
        let project = Project::new();
        let old = project.serve_here("first-use", &calc()).await;
        project.approve_here("first-use", &version(2)).await;
        pass(2000).await;
        assert_eq!(project.unpinned_here("first-use", &version(2)).await, [""; 0]);
        if !is_still_running {
            old.shutdown().await;
        }
        project.approve_here("first-use", &version(3)).await;

        let elsewhere = User::of(&project.serve("locked", &[&calc()]).await);
        assert_eq!(elsewhere.tools().await.contains(&"calc__add".into()), is_still_running);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_started_as_the_new_version_cannot_go_back() {
    let project = Project::new();
    let old = project.serve_here("first-use", &calc()).await;
    project.approve_here("first-use", &version(2)).await;
    pass(2000).await;
    assert_eq!(User::of(&old).tools().await, BOTH);
    old.shutdown().await;

    for _ in 0..2 {
        let waiting = project.unpinned_here("first-use", &calc()).await;
        assert_eq!(waiting, ["changed calc/add", "new calc/negate"]);
    }
    project.approve_here("first-use", &calc()).await;
    assert_eq!(project.unpinned_here("first-use", &calc()).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn revoking_leaves_only_the_earlier_pin() {
    let project = Project::new();
    project.approve(&[&calc()]).await;
    let (lock, new) = (project.lock(), project.serve("locked", &[&version(2)]).await);
    approve_all(&Review::of(&new).await.unwrap()).await;
    assert!(project.lock().contains("\"version\": 2") && !project.lock().contains("two numbers"));

    let pins = PinList::of(&new).await.unwrap();
    pins.revoke(&Vec::from_iter(pins.items()), &Principal::local()).await.unwrap();
    denial(&User::of(&new), "calc__add").await;
    assert_eq!(project.lock(), lock);
}

#[tokio::test]
async fn a_review_sees_the_instance_that_was_upgraded_first() {
    let (project, any) = (Project::new(), "127.0.0.1:0".parse().unwrap());
    project.approve(&[&calc()]).await;
    let old = calc().on_http(Era::Modern, any).await;
    let new = version(2).on_http(Era::Modern, any).await;
    let serve = async |urls: [String; 2]| {
        let entry = ServerConfig::new("calc", Transport::http(urls.into(), Vec::new()));
        let gateway = project.start_here("locked", vec![entry]).await;
        let review = Review::of(&gateway).await.unwrap();
        (gateway, review)
    };

    let (gateway, review) = serve([old.url(), new.url()]).await;
    assert_eq!(unpinned(&gateway).await, ["changed calc/add"]);
    approve_all(&review).await;
    for (gateway, _) in [(gateway, review), serve([new.url(), old.url()]).await] {
        assert_eq!(unpinned(&gateway).await, [""; 0]);
        for _ in 0..2 {
            User::of(&gateway).call("calc__add").await;
        }
    }
}
