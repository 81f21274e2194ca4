//! An edit of the policy, or a revoked pin, holds for a request that is waiting for its turn.

use std::pin::pin;
use std::sync::mpsc;
use std::time::Duration;

use futures_util::poll;
use serde_json::json;
use tokio::sync::oneshot;
use trunkline::endpoint::Principal;
use trunkline::wire::{Request, method};
use trunkline::{Outcome, work};
use trunkline_gateway::admin::PinList;

use crate::guarded::{Guarded, calls, desk};
use crate::user::{advance_clock, request};

const ALL: &str = "permit (principal, action, resource);";
/// Mending, deciding, and writing the intent.
const JOBS: usize = 3;

/// Queues a job of sam's. It says when it starts, and lasts until the sender is dropped.
async fn occupy() -> (oneshot::Receiver<()>, mpsc::Sender<()>) {
    let ((start, started), (release, released)) = (oneshot::channel(), mpsc::channel());
    tokio::spawn(work::offload("sam", move || (start.send(()), released.recv())));
    tokio::task::yield_now().await;
    (started, release)
}

/// Sends sam's large request, lets so many of its `jobs` run, and makes a `change` before the next.
async fn send_across(
    guarded: &Guarded,
    request: Request,
    jobs: usize,
    change: impl Future,
) -> Outcome {
    let sam = guarded.stranger();
    let (started, mut release) = occupy().await;
    started.await.unwrap();
    let mut outcome = pin!(sam.send(request));
    for job in 0..=jobs {
        // Another's call takes long enough for this one to queue its next job.
        let helper = guarded.helper();
        tokio::select! {
            biased;
            outcome = &mut outcome => panic!("{outcome:?} after {job} jobs"),
            _ = helper.try_call("desk__reset") => assert!(poll!(&mut outcome).is_pending()),
        }
        tokio::task::yield_now().await;
        if job < jobs {
            let started;
            (started, release) = occupy().await;
            started.await.unwrap();
        }
    }
    change.await;
    drop(release);
    outcome.await.map_or_else(|error| error.outcome(), |reply| reply.outcome())
}

/// Returns when it is in force, which hana sees by losing her tools.
async fn edit(guarded: &Guarded, rules: &str) {
    let marked = format!(r#"{rules} forbid (principal == User::"hana", action, resource);"#);
    std::fs::write(guarded.policy_file(), marked).unwrap();
    while !guarded.helper().tools().await.is_empty() {
        advance_clock(Duration::from_millis(100)).await;
        tokio::task::spawn_blocking(|| ()).await.unwrap();
    }
}

fn large_search() -> Request {
    Request::call_tool("desk__search", json!({ "padding": "x".repeat(work::LARGE) }))
}

#[tokio::test]
async fn a_waiting_call_is_decided_by_the_edited_policy() {
    let forbid = format!(
        "{ALL} forbid (principal, action, resource) when {{ context.arguments has padding }};"
    );
    for jobs in 0..JOBS {
        for (rules, runs) in [(&*forbid, false), (&format!("@confirm {ALL}"), false), (ALL, true)] {
            let desk = desk();
            let guarded = Guarded::with(ALL, "", [desk.in_process()]).await;
            let outcome = send_across(&guarded, large_search(), jobs, edit(&guarded, rules)).await;
            assert_eq!(
                (outcome == Outcome::Ok, calls(&desk)),
                (runs, runs.into()),
                "{jobs} {rules}"
            );
        }
    }
}

#[tokio::test]
async fn a_waiting_completion_is_refused_once_its_prompt_or_template_is_hidden() {
    let prompt = json!({ "type": "ref/prompt", "name": "desk__triage" });
    let template = json!({ "type": "ref/resource", "uri": "trunkline://desk/kb://articles/{id}" });
    for reference in [prompt, template] {
        for (rules, runs) in [("", false), (ALL, true)] {
            let desk = desk();
            let guarded = Guarded::with(ALL, "", [desk.in_process()]).await;
            let params = json!({ "ref": reference, "padding": "x".repeat(work::LARGE) });
            send_across(&guarded, request(method::COMPLETE, params), 1, edit(&guarded, rules))
                .await;
            assert_eq!(desk.requests(method::COMPLETE).len(), usize::from(runs), "{reference}");
        }
    }
}

#[tokio::test]
async fn a_waiting_call_is_denied_once_its_pin_is_revoked() {
    for jobs in 0..JOBS {
        let desk = desk();
        let guarded = Guarded::with(ALL, "[trust]\nmode = 'first-use'", [desk.in_process()]).await;
        guarded.helper().tools().await;
        let revoke = async {
            let pins = PinList::of(&guarded.gateway).await.unwrap();
            let search = Vec::from_iter(pins.items().iter().filter(|it| it.name == "search"));
            pins.revoke(&search, &Principal::local()).await.unwrap();
        };
        assert_eq!(send_across(&guarded, large_search(), jobs, revoke).await, Outcome::Denied);
        assert_eq!(calls(&desk), 0);
    }
}
