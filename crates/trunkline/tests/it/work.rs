//! Jobs that leave the serving thread.

use std::sync::mpsc::channel;
use std::thread;

use futures_util::future::join_all;
use tokio::sync::oneshot;
use trunkline::work::{self, LARGE};

fn count(steps: &usize) -> (bool, thread::ThreadId) {
    ((0..*steps).all(|_| work::spend(1).is_ok()), thread::current().id())
}

#[tokio::test]
async fn only_a_small_and_quick_job_stays_on_this_thread() {
    for (bytes, steps, stays) in [(LARGE - 1, 100, true), (LARGE, 100, false), (0, 500_000, false)]
    {
        let ((is_whole, thread), _) = work::compute("ann", bytes, steps, count).await;
        assert!(is_whole);
        assert_eq!(thread == thread::current().id(), stays, "{bytes} bytes, {steps} steps");
    }
    assert!(work::spend(usize::MAX).is_ok());
}

#[tokio::test]
async fn a_job_ends_with_its_caller() {
    let ((started, has_started), (ended, has_ended)) = (oneshot::channel(), oneshot::channel());
    let endless = work::offload("ann", move || {
        started.send(()).unwrap();
        while work::spend(1).is_ok() {}
        ended.send(()).unwrap();
    });
    tokio::select! {
        () = endless => panic!("it ended while it was awaited"),
        started = has_started => started.unwrap(),
    }
    has_ended.await.unwrap();
}

#[tokio::test]
async fn one_owners_jobs_hold_up_nobody_else() {
    let (releases, jobs): (Vec<_>, Vec<_>) = (0..20)
        .map(|_| channel::<()>())
        .map(|(release, wait)| (release, work::offload("ann", move || wait.recv().is_err())))
        .unzip();
    let (anns, ()) = tokio::join!(biased; join_all(jobs), work::offload("bob", || drop(releases)));
    assert_eq!(anns, [true; 20]);
}

#[tokio::test]
async fn many_owners_long_jobs_hold_up_no_short_one() {
    let owners = Vec::from_iter((0..20).map(|number| format!("user{number}")));
    let endless = |_: &()| while work::spend(1).is_ok() {};
    let long = join_all(owners.iter().map(|owner| work::compute(owner, LARGE, (), endless)));
    tokio::select! {
        biased;
        _ = long => panic!("they ended while they were awaited"),
        ((is_whole, _), _) = work::compute("bob", 0, 500_000, count) => assert!(is_whole),
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_job_runs_at_a_lower_priority_and_leaves_other_threads_theirs() {
    let niceness = || rustix::process::getpriority_process(None).unwrap();
    let own = niceness();
    assert_eq!(work::offload("ann", niceness).await, (own + 10).min(19));
    assert_eq!((niceness(), tokio::task::spawn_blocking(niceness).await.unwrap()), (own, own));
}
