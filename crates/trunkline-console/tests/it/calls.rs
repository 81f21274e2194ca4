//! The audit log, as a list, as one call, and as the last hour.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use serde_json::json;
use trunkline::endpoint::{Caller, Principal};
use trunkline::wire::Request;

use crate::browser::{Browser, Page};
use crate::fixture::{Fixture, GUARDED, TOKENS};

fn links(page: &Page) -> Vec<String> {
    let rests = page.attributes(r#"href="/console/calls/"#);
    rests.iter().map(|rest| format!("/console/calls/{rest}")).collect()
}

async fn only_call(browser: &mut Browser, filter: &str) -> Page {
    let links = links(&browser.get(&format!("/console/calls?{filter}")).await);
    assert_eq!(links.len(), 1, "{filter}");
    browser.get(&links[0]).await.is(200)
}

async fn call(fixture: &Fixture, name: &str, tool: &str, arguments: serde_json::Value) {
    let (endpoint, caller) = (fixture.gateway.endpoint(None).unwrap(), Principal::new(name, []));
    let _any_outcome =
        endpoint.call(Request::call_tool(tool, arguments), Caller::new(caller)).await;
}

#[tokio::test]
async fn a_call_is_found_by_each_filter_and_shows_where_it_stopped() {
    let fixture = Fixture::new(GUARDED).await;
    call(&fixture, "ada", "demo__add", json!({ "a": 1, "b": 2 })).await;
    call(&fixture, "bo", "demo__add", json!({ "a": 13, "b": 2 })).await;
    call(&fixture, "bo", "demo__add", json!({ "a": "x" })).await;
    call(&fixture, "bo", "demo__echo", json!({ "message": "password=hunter2hunter2" })).await;
    call(&fixture, "bo", "lab__work", json!({})).await;
    fixture.gateway.audit().close().await;

    let mut olga = fixture.operator().await;
    let page = only_call(&mut olga, "principal=ada").await.says("The rule anyone-adds permits it");
    page.says("Run passed").lacks("What to do");
    let page = only_call(&mut olga, "outcome=denied").await.says("Validate passed");
    page.says("Decide stopped Not that number")
        .says("Deciding ruleno-thirteen")
        .says("Run unreached")
        .says("repeating the call won't help");
    only_call(&mut olga, "outcome=invalid_arguments")
        .await
        .says("Validate stopped")
        .says("Decide unreached");
    for name in ["ECH", "demo__echo", "demo%2Fecho"] {
        let page = only_call(&mut olga, &format!("tool={name}")).await;
        page.says("Confirm or approve waiting").lacks("hunter2");
    }
    only_call(&mut olga, "server=lab").await.says("Route stopped the policy hides it");
    olga.get("/console/calls?outcome=fine").await.is(400);
    olga.get("/console/calls?before=soon").await.is(400);

    loop {
        let page = olga.get("/console").await;
        if !page.text().contains("still counting") {
            page.says("Calls 5 in the last hour").says("Failures 3 60.0% of calls");
            break;
        }
    }
}

#[tokio::test]
async fn others_see_only_their_own_and_cannot_tell_hidden_from_absent() {
    let fixture = Fixture::new(GUARDED).await;
    call(&fixture, "ada", "demo__add", json!({ "a": 1, "b": 2 })).await;
    let adas = links(&fixture.operator().await.get("/console/calls").await).remove(0);
    let mut bo = fixture.person("bo", &[]).await;
    assert!(links(&bo.get("/console/calls?principal=ada").await).is_empty());
    bo.get(&adas).await.is(404);

    call(&fixture, "bo", "lab__work", json!({})).await;
    call(&fixture, "bo", "nowhere__nothing", json!({})).await;
    let token = format!("Authorization: Bearer {}\r\n", fixture.token("bo", &[]).await);
    fixture.anonymous().send("POST", "/mcp/lab", &token, "").await.is(404);
    fixture.gateway.audit().close().await;
    let own = links(&bo.get("/console/calls").await.lacks(">lab<").lacks("work"));
    assert_eq!(own.len(), 2);
    for link in own {
        bo.get(&link)
            .await
            .says("found nothing by that name")
            .lacks(">lab<")
            .lacks("work")
            .lacks("policy");
    }
    assert!(links(&bo.get("/console/calls?server=lab").await).is_empty());
}

#[tokio::test]
async fn a_long_log_of_another_instance_is_paged_and_searched_to_its_start() {
    const RECORDS: u64 = 60_000;
    let elsewhere = tempfile::TempDir::new().unwrap();
    let (mut log, start) = (String::new(), SystemTime::now() - Duration::from_secs(7200));
    for seq in 1..=RECORDS {
        let time = humantime::format_rfc3339_micros(start + Duration::from_millis(seq));
        let outcome = if seq == 2 { "auth" } else { "denied" };
        let record =
            format!(r#""type":"refusal","name":"tool{seq}","outcome":"{outcome}","reason":"no""#);
        writeln!(log, r#"{{"v":1,"chain":"far","seq":{seq},"time":"{time}",{record}}}"#).unwrap();
    }
    std::fs::write(elsewhere.path().join("far.000000000001.jsonl"), log).unwrap();
    let fixture = Fixture::new(&format!("{TOKENS}logs = [{}]", json!(elsewhere.path()))).await;
    let mut olga = fixture.operator().await;

    let mut follow = async |mut path: String, wanted: usize| {
        let mut found = Vec::new();
        while found.len() < wanted {
            let page = olga.get(&path).await;
            found.extend(links(&page));
            let rest = page.attributes(r#"</span><a href=""#).into_iter().next();
            let Some(rest) = rest else { break };
            path = rest;
        }
        found
    };
    let latest: Vec<_> =
        (0..120).map(|it| format!("/console/calls/far/{}", RECORDS - it)).collect();
    assert_eq!(follow("/console/calls".into(), 120).await[..120], latest);
    assert_eq!(follow("/console/calls?outcome=auth".into(), 2).await, ["/console/calls/far/2"]);
}

#[tokio::test]
async fn a_server_that_is_down_shows_its_stderr_as_text() {
    let script = "echo '<i>no TOKEN</i>' >&2; exit 3";
    let fixture =
        Fixture::new(&format!("{TOKENS}[servers.bad]\ncommand = 'sh'\nargs = ['-c', {script:?}]"))
            .await;
    let mut olga = fixture.operator().await;
    olga.get("/console")
        .await
        .says("bad down")
        .says("status 3")
        .says("stderr<i>no TOKEN</i>")
        .lacks("<i>");
    olga.get("/console/catalog")
        .await
        .says("No full list from bad")
        .says("Add two numbers")
        .lacks("TOKEN");
}
