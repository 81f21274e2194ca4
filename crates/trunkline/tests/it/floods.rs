//! Peers on a stream that write without pause, or don't read.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::io::sink;
use tokio::runtime::Handle;
use tokio::time::sleep;
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{BoxFuture, Call, Caller, Changes, Endpoint, Event, Principal};
use trunkline::model::{Change, Filter};
use trunkline::wire::{Notification, Object, Raw, Reply, Request};
use trunkline::{Args, Era, Limits, Result, Server, work};

use crate::peer::{Peer, modern};

async fn legacy_server() -> (Peer, Connection) {
    let (mut server, target) = Peer::server();
    let connector = Connector::new(target).era(Era::Legacy).shared(true);
    let greeting = async {
        let hello = server.expect("initialize").await;
        server.answer(&hello, json!({"protocolVersion": "2025-11-25", "capabilities": {}})).await;
        server.expect("notifications/initialized").await;
    };
    let (connection, ()) = tokio::join!(connector.connect(), greeting);
    (server, connection.unwrap())
}

fn start_call(connection: &Connection) -> tokio::task::JoinHandle<bool> {
    let (connection, request) = (connection.clone(), Request::call_tool("work", Object::new()));
    tokio::spawn(
        async move { connection.call(request, Caller::new(Principal::local())).await.is_ok() },
    )
}

/// The lines that come before the stream falls silent.
async fn unread_lines(peer: &mut Peer) -> Vec<String> {
    let mut lines = Vec::new();
    while let Ok(Some(line)) = tokio::time::timeout(Duration::from_secs(5), peer.line()).await {
        lines.push(line);
    }
    lines
}

#[tokio::test(start_paused = true)]
async fn answers_for_a_server_that_never_reads_are_bounded_and_its_own_answers_still_arrive() {
    for (method, id_length, count) in [
        (json!("ping"), 900, 3000),
        (json!("roots/list"), 900, 3000),
        (json!("sampling/createMessage"), 600_000, 8),
        (json!("no/such"), 900, 3000),
        (json!(5), 900, 3000),
    ] {
        let (mut server, connection) = legacy_server().await;
        let call = start_call(&connection);
        let request = server.expect("tools/call").await;
        let tasks = Handle::current().metrics().num_alive_tasks();
        let line =
            json!({"jsonrpc": "2.0", "id": "x".repeat(id_length), "method": method}).to_string();
        for _ in 0..count {
            server.send_bytes(line.as_bytes()).await;
        }
        assert!(Handle::current().metrics().num_alive_tasks() <= tasks, "{method}");
        server.answer(&request, json!({"content": []})).await;
        assert!(call.await.unwrap(), "{method}");
        let kept = unread_lines(&mut server).await.concat().len();
        assert!((1_000_000..1_500_000).contains(&kept), "{method}: {kept}");
        assert_eq!(server.request("ping", json!({})).await["result"], json!({}));
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_unwritten_request_keeps_out_neither_answers_nor_its_cancellation() {
    let (mut server, connection) = legacy_server().await;
    let request = Request::call_tool("work", Object::new().with("text", "x".repeat(2 << 20)));
    let call = connection.call(request, Caller::new(Principal::local()));
    tokio::time::timeout(Duration::from_secs(5), call).await.unwrap_err();
    server.send(json!({"id": "p", "method": "ping"})).await;
    server.expect("tools/call").await;
    server.expect("notifications/cancelled").await;
    assert_eq!(server.next().await["id"], "p");
}

#[tokio::test(start_paused = true)]
async fn a_large_line_is_parsed_elsewhere_and_keeps_its_place() {
    let (mut server, _connection) = legacy_server().await;
    // The server's turn at the other threads is taken, so its large line has to wait.
    let (release, released) = std::sync::mpsc::channel::<()>();
    let mut turn = Box::pin(work::offload("the server", move || released.recv()));
    assert!((&mut turn).now_or_never().is_none());
    let padding = "x".repeat(work::LARGE);
    server.send(json!({"id": 1, "method": "ping", "params": {"padding": padding}})).await;
    server.send(json!({"id": 2, "method": "ping"})).await;
    for _ in 0..100 {
        tokio::task::yield_now().await;
    }
    assert!(server.line().now_or_never().is_none());
    drop(release);
    assert_eq!([server.next().await["id"].take(), server.next().await["id"].take()], [1, 2]);
}

#[tokio::test]
async fn blank_lines_junk_and_an_endless_line_leave_other_tasks_their_turns() {
    for piece in ["\n", " \r\n", "x", r#"{"jsonrpc":"2.0","method":"a"}"#] {
        let flood = match piece.starts_with('{') {
            true => format!("{piece}\n").repeat(2000),
            false => piece.repeat((4 << 20) / piece.len()),
        };
        let frontend = Server::new("test", "1").into_frontend().unwrap();
        let input = Cursor::new(flood);
        let serving = tokio::spawn(frontend.serve_streams(input, sink(), Principal::local()));
        let mut turns = 0;
        while !serving.is_finished() {
            turns += 1;
            tokio::task::yield_now().await;
        }
        assert!(turns > 3, "{piece:?}: {turns}");
    }
}

#[tokio::test(start_paused = true)]
async fn progress_for_callers_who_do_not_read_is_bounded_for_all_together() {
    let (mut server, target) = Peer::server();
    let connector = Connector::new(target).era(Era::Modern);
    let greeting = async {
        let hello = server.next().await;
        server
            .answer(&hello, json!({"supportedVersions": ["2026-07-28"], "capabilities": {}}))
            .await;
    };
    let connection = Arc::new(tokio::join!(connector.connect(), greeting).0.unwrap());
    let (mut calls, text) = (Vec::new(), "x".repeat(3 << 20));
    for _ in 0..12 {
        let request = Request::call_tool("work", Object::new());
        let mut call = Call::new(connection.clone(), request, Principal::new("ann", []));
        assert!(call.next().now_or_never().is_none());
        let request = server.next().await;
        let params = format!(r#"{{"progressToken":{},"message":"{text}"}}"#, request["id"]);
        let line =
            format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#);
        server.send_bytes(line.as_bytes()).await;
        server.answer(&request, json!({"content": []})).await;
        calls.push(call);
    }
    server.request("ping", json!({})).await;
    let mut kept = 0;
    for mut call in calls {
        match call.next().await {
            Event::Notification(_) => kept += 1,
            Event::Done(result) => assert!(result.is_ok()),
        }
    }
    assert_eq!(kept, 9, "one principal's share of 32 MiB");
}

struct Notifier(Notification);

impl Endpoint for Notifier {
    fn call(&self, _: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            caller.notify(self.0.clone()).await;
            Ok(Reply::default())
        })
    }
}

#[tokio::test]
async fn a_small_notification_is_queued_as_a_copy_and_a_large_one_as_it_is() {
    for (size, is_copied) in [(100, true), (5 << 20, false)] {
        let data = Raw::from("x".repeat(size));
        let sent = Notification::new("notifications/a", Object::new().with("data", data.clone()));
        let request = Request::call_tool("work", Object::new());
        let mut call = Call::new(Arc::new(Notifier(sent.clone())), request, Principal::local());
        let Event::Notification(queued) = call.next().await else { panic!("it ended") };
        assert!(queued == sent);
        let queued = queued.params().get("data").unwrap();
        assert_eq!(!std::ptr::eq(queued.json(), data.json()), is_copied);
    }
}

#[tokio::test]
async fn unread_changes_are_bounded_in_bytes_but_a_subscribed_uri_is_never_missed() {
    let changes = Changes::default();
    let mut watch = changes.watch(Filter::default().with_resource("a:"));
    for number in 0..1000 {
        changes.announce(Change::Resource(format!("a:/{number:8000}")));
    }
    changes.announce(Change::Resource("a:".into()));
    let unread: Vec<_> = std::iter::from_fn(|| watch.next().now_or_never()).collect();
    assert!((200..300).contains(&unread.len()), "{}", unread.len());
    assert_eq!(unread.last(), Some(&Change::Resource("a:".into())));
}

#[tokio::test(start_paused = true)]
async fn many_subscribers_are_woken_a_few_at_a_time_and_none_is_left_out() {
    let (changes, mut subscribers) = (Changes::default(), tokio::task::JoinSet::new());
    for _ in 0..1000 {
        let mut watch = changes.watch(Filter::default().with_resource("a:"));
        subscribers.spawn(async move { watch.next().await });
    }
    let idle = || tokio::time::sleep(Duration::from_millis(1));
    idle().await;
    changes.announce(Change::Resource("a:".into()));
    idle().await;
    let woken = std::iter::from_fn(|| subscribers.try_join_next()).count();
    assert!((1..200).contains(&woken), "{woken}");
    assert_eq!(woken + subscribers.join_all().await.len(), 1000);
}

fn slow_echo(change: impl FnOnce(&mut Limits)) -> Peer {
    let mut limits = Limits::default();
    change(&mut limits);
    let echo = |Args(value): Args<Value>| async move {
        sleep(Duration::from_secs(value["seconds"].as_u64().unwrap())).await;
        value.to_string()
    };
    Peer::client_of(Server::new("test", "1").tool("echo", "Echoes", echo).limits(limits))
}

fn echo(id: u64, seconds: u64, size: usize) -> Value {
    let arguments = json!({"seconds": seconds, "text": "x".repeat(size)});
    let params = modern(json!({"name": "echo", "arguments": arguments}));
    json!({"id": id, "method": "tools/call", "params": params})
}

#[tokio::test(start_paused = true)]
async fn running_and_waiting_calls_count_in_bytes_until_they_end() {
    let mut client = slow_echo(|it| (it.receive_memory, it.concurrent_calls) = (25_000, 2));
    for id in 1..=3 {
        client.send(echo(id, 60, 10_000)).await;
    }
    let refusal = client.next().await;
    assert_eq!(refusal["id"], 3);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("receive_memory"));
    client.send(echo(4, 1, 10)).await;
    for id in [1, 2, 4] {
        let answer = client.next().await;
        assert!(answer["id"] == id && answer["result"].is_object(), "{}", answer["error"]);
    }
    client.send(echo(5, 1, 20_000)).await;
    assert!(client.next().await["result"].is_object());
}

#[tokio::test(start_paused = true)]
async fn results_are_dropped_past_the_limit_and_past_twice_that_for_a_client_that_reads() {
    for (limit, pause, expected) in [(250_000, 0, 0), (250_000, 60, 3), (120_000, 0, 2)] {
        let mut client = slow_echo(|limits| limits.send_memory = limit);
        for id in 1..=6 {
            client.send(echo(id, if id == 1 { 1 } else { 10 }, 100_000)).await;
        }
        sleep(Duration::from_secs(pause)).await;
        let mut dropped = 0;
        for _ in 0..6 {
            dropped += usize::from(client.line().await.unwrap().contains("(send_memory)"));
        }
        assert_eq!(dropped, expected);
    }
}
