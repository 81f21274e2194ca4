//! A pinned server is listed before it has started.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use trunkline::model::{Change, Filter, Freshness, List};
use trunkline::wire::method;
use trunkline::{Era, Outcome};
use trunkline_gateway::config::ServerConfig;
use trunkline_gateway::{Gateway, ServerState};

use super::{BOTH, Project, calc, denial, describe, instructions, reword, server};
use crate::fake::Fake;
use crate::guarded::calls;
use crate::user::{User, pass};

fn slow(fake: Fake) -> Fake {
    fake.slow_at(method::DISCOVER, 8)
}

async fn run_once(project: &Project, servers: Vec<ServerConfig>) {
    let gateway = project.start_here("first-use", servers).await;
    gateway.settled().await;
    gateway.shutdown().await;
}

/// The first list, and the seconds that it took.
async fn first_list(user: &User) -> (Vec<String>, u64) {
    let since = Instant::now();
    (user.tools().await, since.elapsed().as_secs())
}

fn is_all_starting(gateway: &Gateway) -> bool {
    gateway.servers().iter().all(|server| matches!(server.state, ServerState::Starting))
}

#[tokio::test(start_paused = true)]
async fn ten_pinned_servers_are_listed_before_any_has_started_and_calls_wait() {
    let project = Project::new();
    let fakes = Vec::from_iter(
        (0..10).map(|n| slow(server(&format!("s{n}"), &[("z", "Z."), ("a", "A.")]))),
    );
    fakes[0].script().instructions = Some("Call z first.");
    fakes[0].script().lists.insert(List::Prompts, vec![json!({ "name": "p" }).into()]);
    let entries = || fakes.iter().map(Fake::in_process).collect();
    run_once(&project, entries()).await;

    let gateway = project.start_here("first-use", entries()).await;
    let (user, since) = (User::of(&gateway), Instant::now());
    let told = instructions(&user).await;
    assert!(told.ends_with("Call z first.") && !told.contains("starting"), "{told}");
    let listed = user.result(method::LIST_TOOLS, json!({})).await;
    assert_eq!(listed["tools"].as_array().unwrap().len(), 20);
    assert_eq!(user.names(List::Prompts).await, ["s0__p"]);
    assert_eq!(User::at(&gateway, Some("s9")).tools().await, ["z", "a"]);
    assert!(is_all_starting(&gateway) && since.elapsed().is_zero());

    assert_eq!(user.call("s9__a").await, "s9 got a");
    gateway.settled().await;
    assert_eq!(user.result(method::LIST_TOOLS, json!({})).await["tools"], listed["tools"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_is_checked_against_the_live_list() {
    let (project, calc) = (Project::new(), slow(calc()));
    run_once(&project, vec![calc.in_process()]).await;
    describe(&calc, &[("add", "Adds three numbers.")]);

    let user = User::of(&project.start_here("first-use", vec![calc.in_process()]).await);
    assert_eq!(first_list(&user).await, (BOTH.map(String::from).into(), 0));
    let (_, gone) = tokio::join!(denial(&user, "calc__add"), user.try_call("calc__negate"));
    assert_eq!(gone.unwrap_err().outcome(), Outcome::UnknownTool);
    assert_eq!(calls(&calc), 0);
}

#[tokio::test(start_paused = true)]
async fn only_what_it_last_listed_is_listed_and_only_if_that_is_pinned() {
    let (project, calc) = (Project::new(), slow(calc()));
    run_once(&project, vec![calc.in_process()]).await;
    describe(&calc, &[("add", "Adds two numbers."), ("new", "Is new.")]);
    run_once(&project, vec![calc.in_process()]).await;

    let user = User::of(&project.start_here("first-use", vec![calc.in_process()]).await);
    assert_eq!(first_list(&user).await, (vec!["calc__add".into()], 0));
    assert!(instructions(&user).await.contains("1 tool"));
}

#[tokio::test(start_paused = true)]
async fn it_is_waited_for_under_another_entry_or_other_pins() {
    let (project, calc) = (Project::new(), slow(calc()));
    run_once(&project, vec![calc.in_process()]).await;
    let seconds = async |entry| {
        let gateway = project.start_here("first-use", vec![entry]).await;
        let (tools, seconds) = first_list(&User::of(&gateway)).await;
        assert_eq!(tools, BOTH);
        gateway.shutdown().await;
        seconds
    };
    let mut edited = calc.in_process();
    edited.asks.clear();
    assert_eq!(seconds(edited).await, 8);
    assert_eq!(seconds(calc.in_process()).await, 0);

    reword(&calc, "Adds three numbers.");
    project.approve(&[&calc]).await;
    assert_eq!(seconds(calc.in_process()).await, 8);
    std::fs::remove_file(project.lock_path()).unwrap();
    assert_eq!(seconds(calc.in_process()).await, 8);
}

#[tokio::test(start_paused = true)]
async fn a_private_list_is_remembered_for_nobody_else() {
    let calc = slow(calc()).hinting(Freshness::private(Duration::from_secs(60)));
    let project = Project::new();
    run_once(&project, vec![calc.in_process()]).await;

    let user = User::of(&project.start_here("first-use", vec![calc.in_process()]).await);
    assert_eq!(first_list(&user).await.1, 0);
    assert_eq!(first_list(&user.named("ann")).await.1, 8);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_then_fails_leaves_the_list() {
    let (project, calc) = (Project::new(), slow(calc()));
    run_once(&project, vec![calc.piped(Era::Modern)]).await;

    let user = User::of(&project.start_here("first-use", vec![calc.piped(Era::Modern)]).await);
    let (mut listener, _) = user.listen(&Filter::lists()).await;
    assert_eq!(user.tools().await, BOTH);
    calc.set_up(false);
    assert_eq!(listener.next().await, Change::Tools);
    assert_eq!(user.tools().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hung_last_time_is_not_waited_for_as_long_again() {
    let (project, hung) = (Project::new(), server("hung", &[]).slow_at(method::DISCOVER, 1000));
    for wait in [25, 5] {
        let gateway = project.start_here("first-use", vec![hung.in_process()]).await;
        assert_eq!(first_list(&User::of(&gateway)).await.1, wait);
        pass(1000).await;
        gateway.shutdown().await;
    }
}
