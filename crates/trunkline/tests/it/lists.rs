//! Lists whose pages don't end as they should, and lists that a server doesn't declare.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::List;
use trunkline::wire::{Object, Request};
use trunkline::{Era, Limits, Result};

use crate::peer::Peer;

/// Connects to a server that gives each list request the members that `answer` returns, if any.
async fn connect(
    era: Era,
    capabilities: Value,
    configure: impl FnOnce(Connector) -> Connector,
    mut answer: impl AsyncFnMut(List, Option<&str>) -> Option<Value> + 'static,
) -> Connection {
    let (mut server, target) = Peer::server();
    tokio::task::spawn_local(async move {
        while let Some(line) = server.line().await {
            let request: Value = serde_json::from_str(&line).unwrap();
            let mut response = match request["method"].as_str().unwrap() {
                "server/discover" | "initialize" => json!({"result": {
                    "supportedVersions": ["2026-07-28"],
                    "protocolVersion": "2025-11-25",
                    "capabilities": capabilities,
                }}),
                method => match List::of_method(method) {
                    Some(list) => answer(list, request["params"]["cursor"].as_str()).await.into(),
                    None => Value::Null,
                },
            };
            if response.is_object() {
                response["id"] = request["id"].clone();
                server.send(response).await;
            }
        }
    });
    configure(Connector::new(target).era(era)).connect().await.unwrap()
}

/// Each letter is an item.
fn page(list: List, names: &str, cursor: impl Into<Value>) -> Option<Value> {
    let items: Vec<_> = names.chars().map(|name| json!({list.identifier(): name})).collect();
    Some(json!({"result": {list.key(): items, "nextCursor": cursor.into()}}))
}

fn error(code: i64) -> Option<Value> {
    Some(json!({"error": {"code": code, "message": "No"}}))
}

async fn names(connection: &Connection, list: List) -> Result<String> {
    let listing = connection.list(list, &Caller::new(Principal::local())).await?;
    let items = listing.items.iter().map(|item| item.object().unwrap());
    Ok(items.map(|item| item.text(list.identifier()).unwrap().into_owned()).collect())
}

fn everything() -> Value {
    json!({"tools": {}, "prompts": {}, "resources": {}})
}

fn finding(connector: Connector) -> Connector {
    connector.find_undeclared_lists(true)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_list_is_whole_however_its_pages_end() {
    type Pages = fn(List, Option<&str>) -> Option<Value>;
    let servers: [Pages; 8] = [
        |list, _| page(list, "abc", Value::Null),
        |list, _| page(list, "abc", ""),
        |list, _| page(list, "abc", "same"),
        |list, at| page(list, "abc", format!("{}+", at.unwrap_or_default())),
        |list, at| if at.is_none() { page(list, "abc", "") } else { error(-32602) },
        |list, at| if at == Some("2") { page(list, "c", "") } else { page(list, "ab", "2") },
        |list, at| if at.is_none() { page(list, "ab", "2") } else { page(list, "bc", "2") },
        |list, at| match at {
            Some("2") => page(list, "b", "3"),
            Some("3") => page(list, "c", "1"),
            _ => page(list, "a", "2"),
        },
    ];
    for (index, pages) in servers.into_iter().enumerate() {
        for era in [Era::Modern, Era::Legacy] {
            let answer = async move |list, at: Option<&str>| pages(list, at);
            let connection = connect(era, everything(), |it| it, answer).await;
            for list in List::ALL {
                assert_eq!(names(&connection, list).await.unwrap(), "abc", "{index}, {era:?}");
            }
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_empty_cursor_leads_to_a_page_only_in_the_modern_era() {
    for (era, listed) in [(Era::Modern, "ab"), (Era::Legacy, "a")] {
        let answer = async |list, at: Option<&str>| match at {
            None => page(list, "a", ""),
            Some(_) => page(list, "b", Value::Null),
        };
        let connection = connect(era, everything(), |it| it, answer).await;
        assert_eq!(names(&connection, List::Tools).await.unwrap(), listed);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_list_that_would_never_end_or_lacks_a_page_fails() {
    let mut limits = Limits::default();
    (limits.list_pages, limits.list_items) = (5, 20);
    for (size, fails_at, fault) in [(0, 99, "list_pages"), (9, 99, "list_items"), (1, 3, "No")] {
        let (mut letters, mut count) = ('a'.., 0);
        let answer = async move |list, _: Option<&str>| {
            count += 1;
            let names: String = letters.by_ref().take(size).collect();
            if count == fails_at { error(-32603) } else { page(list, &names, count.to_string()) }
        };
        let connection = connect(Era::Modern, everything(), |it| it.limits(limits), answer).await;
        let error = names(&connection, List::Tools).await.unwrap_err();
        assert!(error.message().contains(fault), "{error}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn lists_that_are_served_and_not_declared_are_found_and_declared() {
    for capabilities in [json!({}), Value::Null, json!({"tools": true, "prompts": null})] {
        for era in [Era::Modern, Era::Legacy] {
            let answer = async |list, _: Option<&str>| match list {
                List::Tools | List::Resources => page(list, "a", Value::Null),
                List::Prompts => page(list, "", Value::Null),
                List::Templates => error(-32603),
            };
            let connection = connect(era, capabilities.clone(), finding, answer).await;
            let offered = List::ALL.map(|list| connection.discovery().offers(list));
            assert_eq!(offered, [true, false, true, true]);
            let discover = Request::new("server/discover", Object::new());
            let said = connection.call(discover, Caller::new(Principal::local())).await.unwrap();
            assert_eq!(said.get("capabilities"), connection.discovery().get("capabilities"));
            for (list, listed) in List::ALL.into_iter().zip(["a", "", "a", ""]) {
                assert_eq!(names(&connection, list).await.unwrap(), listed);
            }
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_error_or_silence_for_an_undeclared_list_costs_little_and_fails_nothing() {
    for (refusal, longest) in [(error(-32601), 0), (error(-32603), 0), (None, 300)] {
        let answer = async move |list, _: Option<&str>| match list {
            List::Tools => page(list, "a", Value::Null),
            _ => refusal.clone(),
        };
        let started = Instant::now();
        let connection = connect(Era::Legacy, json!({"tools": {}}), finding, answer).await;
        assert!(started.elapsed() <= Duration::from_millis(longest));
        assert!(!connection.discovery().offers(List::Prompts));
        assert_eq!(names(&connection, List::Prompts).await.unwrap(), "");
        assert_eq!(names(&connection, List::Tools).await.unwrap(), "a");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_server_that_is_busy_with_an_undeclared_list_is_waited_for() {
    let answer = async |list, _: Option<&str>| {
        if list == List::Prompts {
            sleep(Duration::from_secs(2)).await;
        }
        page(list, "a", Value::Null)
    };
    let connection = connect(Era::Legacy, json!({"tools": {}}), finding, answer).await;
    assert!(connection.discovery().offers(List::Prompts));
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_that_exits_when_asked_for_a_list_is_started_again() {
    let script = r#"while read -r line; do
        id=${line#*\"id\":}
        case $line in
            *notifications/*) continue;;
            *initialize*) result='{"protocolVersion":"2025-06-18"}';;
            *tools/list*) result='{"tools":[{"name":"a"}]}';;
            *) exit 1;;
        esac
        echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$result}"
    done"#;
    let program = trunkline::Program::new("sh").args(["-c", script]);
    let connection = finding(Connector::new(program)).connect().await.unwrap();
    assert!(connection.discovery().offers(List::Tools));
    assert_eq!(names(&connection, List::Tools).await.unwrap(), "a");
    connection.close().await;
}
