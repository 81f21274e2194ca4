//! While a handler runs: progress, logging and cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use serde_json::json;
use tokio::sync::{Mutex, mpsc};
use trunkline::model::Level;
use trunkline::wire::Request;
use trunkline::{Context, State};

use super::{Running, server};

fn work() -> Request {
    Request::call_tool("work", json!({}))
}

#[tokio::test]
async fn progress_is_sent_only_when_asked_for_and_only_as_numbers() {
    let report = async |cx: Context| {
        cx.progress(f64::NAN, None, None).await;
        cx.progress(1.0, Some(f64::INFINITY), None).await;
        cx.progress(1.5, Some(2.0), Some("Nearly")).await;
    };
    let running = Running::from(server().tool("work", "", report));
    assert_eq!(running.exchange(work()).await.0.len(), 0);
    let mut request = work();
    request.want_progress();
    assert_eq!(
        running.exchange(request).await.0,
        [json!({ "progress": 1.0 }), json!({ "progress": 1.5, "total": 2.0, "message": "Nearly" })]
    );
}

#[tokio::test]
async fn log_messages_are_sent_from_the_level_asked_for() {
    let log = async |cx: Context| {
        cx.log(Level::Info, "started").await;
        cx.log(Level::Warning, json!({ "free": 3 })).await;
        cx.log(Level::Error, "full").await;
    };
    let running = Running::from(server().tool("work", "", log));
    assert_eq!(running.exchange(work()).await.0.len(), 0);
    let mut request = work();
    request.set_log_level(Level::Warning);
    assert_eq!(
        running.exchange(request).await.0,
        [
            json!({ "level": "warning", "data": { "free": 3 } }),
            json!({ "level": "error", "data": "full" }),
        ]
    );
}

#[tokio::test]
async fn a_handler_waits_for_a_client_that_reads_slowly() {
    const LINES: usize = 5000;
    let sent = Arc::new(AtomicUsize::new(0));
    let chatter = async |cx: Context, sent: State<Arc<AtomicUsize>>| {
        for _ in 0..LINES {
            cx.log(Level::Info, sent.fetch_add(1, Ordering::Relaxed)).await;
        }
    };
    let running = Running::from(server().state(sent.clone()).tool("work", "", chatter));
    let mut request = work();
    request.set_log_level(Level::Info);
    running.start(request.clone()).next().await;
    assert!(sent.load(Ordering::Relaxed) < LINES / 2);
    assert_eq!(running.exchange(request).await.0.len(), LINES);
}

#[tokio::test]
async fn giving_up_drops_the_handler_and_tells_its_tasks() {
    let (lock, (told, mut hearing)) = (Arc::new(Mutex::new(())), mpsc::channel(1));
    let hold = async |cx: Context, lock: State<Arc<Mutex<()>>>, told: State<mpsc::Sender<bool>>| {
        let _held = lock.lock().await;
        tokio::spawn(async move {
            cx.cancelled().await;
            told.send(cx.is_cancelled()).await
        });
        std::future::pending::<()>().await;
    };
    let running = Running::from(server().state(lock.clone()).state(told).tool("work", "", hold));
    let mut call = running.start(work());
    assert!(call.next().now_or_never().is_none());
    tokio::task::yield_now().await;
    assert!(lock.try_lock().is_err() && hearing.is_empty());
    drop(call);
    assert!(lock.try_lock().is_ok());
    assert_eq!(hearing.recv().await, Some(true));
}
