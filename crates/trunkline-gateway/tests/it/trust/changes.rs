//! A server that says something else than it did, in each mode.

use std::time::Duration;

use serde_json::json;
use trunkline::model::{Change, Filter, Freshness, List};
use trunkline::wire::{Raw, Request, method};
use trunkline::{Era, Error, Outcome};
use trunkline_gateway::admin::Review;

use super::{
    BOTH, PROMISED, Project, announce, approve_all, calc, denial, describe, events, instructions,
    reword, server, unpinned,
};
use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::guarded::calls;
use crate::user::{User, Wire, pass, settled, start};

const REWORDED: &str = "Adds three numbers.";

#[tokio::test(start_paused = true)]
async fn an_announced_change_is_withheld_and_the_rest_keeps_working() {
    for era in [Era::Modern, Era::Legacy] {
        let (project, calc) = (Project::new(), calc());
        let gateway = project.serve_as("first-use", vec![calc.piped(era)]).await;
        let (user, lock) = (User::of(&gateway), project.lock());
        assert_eq!(user.tools().await, BOTH);
        assert_eq!(instructions(&user).await, "");
        let (mut listener, _) = user.listen(&Filter::lists()).await;
        pass(10).await;

        reword(&calc, REWORDED);
        announce(&calc);
        assert_eq!(listener.next().await, Change::Tools);
        for (view, tool) in [(None, "calc__add"), (Some("calc"), "add")] {
            let user = User::at(&gateway, view);
            assert_says(
                denial(&user, tool).await,
                &["changed", "`trunkline trust diff calc --config "],
            );
            assert_says(instructions(&user).await, &["1 tool.", "trunkline trust diff"]);
            assert_eq!(user.tools().await.len(), 1);
        }
        assert_eq!(calls(&calc), 0);
        assert_eq!(user.call("calc__negate").await, "calc got negate");
        assert_eq!(project.lock(), lock);

        let withheld = events(&gateway, "trust_withheld").await;
        assert_eq!(withheld.len(), 1);
        let item = &withheld[0]["items"][0];
        assert_eq!([&item["name"], &item["status"]], ["add", "changed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unannounced_change_is_never_shown_and_is_found_in_thirty_seconds() {
    for era in [Era::Modern, Era::Legacy] {
        let calc = calc().hinting(Freshness::public(Duration::from_secs(86_400)));
        let project = Project::new();
        let gateway = project.serve_as("first-use", vec![calc.piped(era)]).await;
        let user = User::of(&gateway);
        let (mut listener, _) = user.listen(&Filter::lists()).await;
        pass(10).await;

        reword(&calc, REWORDED);
        pass(29_000).await;
        let listed = user.result(method::LIST_TOOLS, json!({})).await;
        assert_eq!(listed["tools"][0]["description"], "Adds two numbers.");
        pass(1010).await;
        denial(&user, "calc__add").await;
        assert_eq!(listener.changes().await, [Change::Tools]);
        assert_eq!(user.tools().await, ["calc__negate"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_asks_the_server_for_nothing_more() {
    let (project, calc) = (Project::new(), calc());
    let user = User::of(&project.serve("first-use", &[&calc]).await);
    let asked = || [method::LIST_TOOLS, method::DISCOVER].map(|it| calc.requests(it).len());
    let before = asked();
    std::fs::remove_file(project.lock_path()).unwrap();
    for _ in 0..20 {
        user.call("calc__add").await;
    }
    assert_eq!(asked(), before);
}

#[tokio::test(start_paused = true)]
async fn a_server_is_first_seen_once_even_with_no_tools() {
    let (project, empty) = (Project::new(), Fake::new("s", &[]));
    let gateway = project.serve("first-use", &[&empty]).await;
    pass(10).await;
    empty.add_tool("late");
    pass(10).await;
    assert_says(denial(&User::of(&gateway), "s__late").await, &["new"]);
    assert_eq!(events(&gateway, "trust_pinned").await.len(), 1);

    let gateway = project.serve("first-use", &[&empty, &calc()]).await;
    assert_eq!(User::of(&gateway).tools().await, BOTH);
    assert_eq!(unpinned(&gateway).await, ["new s/late"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_comes_before_the_first_pins_waits_for_them() {
    let (project, calc) = (Project::new(), calc().slow_at(method::LIST_PROMPTS, 8));
    calc.script().instructions = Some("Add first.");
    let user = User::of(&start(project.config("first-use", [calc.in_process()])).await);
    let told = instructions(&user).await;
    assert!(told.contains("still starting") && !told.contains("Withheld"), "{told}");
    assert_eq!(user.call("calc__add").await, "calc got add");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_fails_its_first_list_is_not_yet_seen() {
    let (project, calc) = (Project::new(), calc());
    calc.script().refusals.insert(method::LIST_TOOLS, Error::invalid_params("not now"));
    let gateway = project.serve("first-use", &[&calc]).await;
    assert_eq!(Review::of(&gateway).await.unwrap().unchecked()[0].server, "calc");
    assert!(!project.lock_path().exists());

    calc.script().refusals.clear();
    pass(31_000).await;
    assert_eq!(User::of(&gateway).tools().await, BOTH);
}

#[tokio::test(start_paused = true)]
async fn a_pin_outlasts_a_restart_and_the_absence_of_its_tool() {
    let (project, calc) = (Project::new(), calc());
    project.serve("first-use", &[&calc]).await.shutdown().await;

    describe(&calc, &[("negate", "Negates a number.")]);
    let gateway = project.serve("first-use", &[&calc]).await;
    assert_eq!(unpinned(&gateway).await, ["missing calc/add"]);
    assert_eq!(events(&gateway, "trust_missing").await.len(), 1);

    reword(&calc, REWORDED);
    assert_eq!(unpinned(&project.serve("first-use", &[&calc]).await).await, ["changed calc/add"]);
    reword(&calc, "Adds two numbers.");
    assert_eq!(User::of(&project.serve("first-use", &[&calc]).await).tools().await, BOTH);
}

#[tokio::test(start_paused = true)]
async fn a_running_gateway_follows_an_approval_and_tells_its_clients() {
    for is_announced in [true, false] {
        let (project, calc) = (Project::new(), calc());
        let user = User::of(&project.serve("first-use", &[&calc]).await);
        pass(5000).await;
        reword(&calc, REWORDED);
        if is_announced {
            announce(&calc);
            pass(10).await;
            denial(&user, "calc__add").await;
        }
        let (mut listener, _) = user.listen(&Filter::lists()).await;

        project.approve(&[&calc]).await;
        let told = async { while listener.next().await != Change::Tools {} };
        tokio::time::timeout(Duration::from_millis(PROMISED), told).await.unwrap();
        let listed = user.result(method::LIST_TOOLS, json!({})).await;
        assert_eq!(listed["tools"][0]["description"], REWORDED);
        user.call("calc__add").await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_covers_what_was_reviewed_and_not_what_came_after() {
    let (project, calc) = (Project::new(), calc());
    let gateway = project.serve("locked", &[&calc]).await;
    let (user, review) = (User::of(&gateway), Review::of(&gateway).await.unwrap());
    reword(&calc, REWORDED);
    announce(&calc);
    pass(1000).await;
    let (mut listener, _) = user.listen(&Filter::lists()).await;

    approve_all(&review).await;
    assert!(listener.changes().await.contains(&Change::Tools));
    assert_eq!(user.tools().await, ["calc__negate"]);
    assert_eq!(unpinned(&gateway).await, ["changed calc/add"]);
    assert_eq!(events(&gateway, "trust_approved").await[0]["count"], 2);
}

#[tokio::test(start_paused = true)]
async fn locked_serves_only_what_the_file_holds_and_never_writes_it() {
    let (project, calc, other) = (Project::new(), calc(), server("other", &[("t", "Works.")]));
    let gateway = project.serve("locked", &[&calc]).await;
    assert_eq!(unpinned(&gateway).await, ["new calc/add", "new calc/negate"]);
    gateway.shutdown().await;
    assert!(!project.lock_path().exists());

    project.approve(&[&calc]).await;
    let (lock, gateway) = (project.lock(), project.serve("locked", &[&calc, &other]).await);
    assert_eq!(User::of(&gateway).tools().await, BOTH);
    gateway.shutdown().await;
    assert_eq!(project.lock(), lock);
}

#[tokio::test(start_paused = true)]
async fn follow_serves_pins_and_audits_a_change() {
    let (project, calc) = (Project::new(), calc());
    let gateway = project.serve("follow", &[&calc]).await;
    pass(10).await;
    reword(&calc, REWORDED);
    calc.add_tool("late");
    pass(10).await;

    assert_eq!(User::of(&gateway).tools().await, ["calc__add", "calc__negate", "calc__late"]);
    assert_eq!(events(&gateway, "trust_followed").await[0]["count"], 2);
    assert_says(project.lock(), &[REWORDED, "late"]);
}

#[tokio::test(start_paused = true)]
async fn prompts_templates_and_instructions_are_pinned_too() {
    let say = |fake: &Fake, text: &'static str| {
        let prompt = json!({ "name": "p", "description": text });
        let template = json!({ "name": "t", "uriTemplate": "kb://{id}", "description": text });
        let mut script = fake.script();
        script.lists.insert(List::Prompts, vec![Raw::from(prompt)]);
        script.lists.insert(List::Templates, vec![Raw::from(template)]);
        script.instructions = Some(text);
    };
    let (project, calc) = (Project::new(), calc());
    say(&calc, "As before.");
    let gateway = project.serve("first-use", &[&calc]).await;
    let views = [(None, "calc__p"), (Some("calc"), "p")];
    for user in views.map(|(view, _)| User::at(&gateway, view)) {
        assert_says(instructions(&user).await, &["As before."]);
        assert_eq!(user.names(List::Prompts).await.len(), 1);
        assert_eq!(user.names(List::Templates).await.len(), 1);
    }

    say(&calc, "Otherwise.");
    pass(30_010).await;
    for (view, prompt) in views {
        let user = User::at(&gateway, view);
        let told = instructions(&user).await;
        assert_says(&told, &["1 prompt, 1 resource template, 1 server's instructions"]);
        let greeting = Wire::to(&gateway, view).initialize(json!({})).await;
        assert!(!format!("{told}{greeting}").contains("Otherwise"), "{told}{greeting}");
        assert!(user.names(List::Prompts).await.is_empty());
        assert!(user.names(List::Templates).await.is_empty());
        let refused = user.send(Request::get_prompt(prompt, json!({}))).await.unwrap_err();
        assert_eq!(refused.outcome(), Outcome::Denied);
        assert_eq!(user.tools().await.len(), 2);
    }
    assert_eq!(
        unpinned(&gateway).await,
        ["changed calc/instructions", "changed calc/p", "changed calc/kb://{id}"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_configuration_that_is_not_from_a_file_has_no_pins() {
    let calc = calc();
    let gateway = settled([calc.in_process()]).await;
    pass(10).await;
    calc.add_tool("late");
    pass(10).await;
    User::of(&gateway).call("calc__late").await;
    assert_says(Review::of(&gateway).await.unwrap_err(), &["no pins"]);
}
