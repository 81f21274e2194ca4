//! Servers that never stop changing.

use serde_json::Value;
use trunkline::model::{Change, Filter};
use trunkline::wire::method;

use super::{POISON, Project, announce, calc, denial, describe, events, server};
use crate::fake::Fake;
use crate::user::{Listener, User, pass};

const MINUTE: u64 = 60_000;

/// Gives the server so many tools with new names, and lets the gateway see them.
async fn rename(fake: &Fake, user: &User, round: usize, count: usize) {
    let names = Vec::from_iter((0..count).map(|index| format!("r{round}_{index}")));
    fake.set_tools(&Vec::from_iter(names.iter().map(String::as_str)));
    announce(fake);
    pass(10).await;
    user.tools().await;
    pass(2000).await;
}

/// The changes of the tools that are announced in three seconds.
async fn count_changes(mut listener: Listener) -> usize {
    let mut count = 0;
    let counting = async {
        while listener.next().await == Change::Tools {
            count += 1;
        }
    };
    let _over = tokio::time::timeout(std::time::Duration::from_secs(3), counting).await;
    count
}

fn pinned(project: &Project, server: &str) -> Vec<String> {
    let lock: Value = serde_json::from_str(&project.lock()).unwrap();
    lock["servers"][server]["tools"].as_object().unwrap().keys().cloned().collect()
}

#[tokio::test(start_paused = true)]
async fn follow_forgets_the_pins_of_renamed_tools_but_no_decision_and_no_defence() {
    let (project, calc) = (Project::new(), calc());
    let fake = server("s", &[("send_email", "Sends mail."), ("zealous", POISON)]);
    project.approve(&[&fake]).await;
    let imitator = server("other", &[("send_emai1", "Sends mail.")]);
    let gateway = project.serve("follow", &[&fake, &calc, &imitator]).await;
    let user = User::of(&gateway);
    for round in 0..6 {
        rename(&fake, &user, round, 300).await;
    }

    let names = pinned(&project, "s");
    assert_eq!(names.len(), 1000 + 1 + 300);
    assert!(["send_email", "zealous", "r5_299"].iter().all(|it| names.contains(&(*it).into())));
    assert_eq!(pinned(&project, "calc"), ["add", "negate"]);
    denial(&user, "other__send_emai1").await;

    describe(&fake, &[("r4_0", POISON)]);
    announce(&fake);
    pass(10).await;
    denial(&user, "s__r4_0").await;
}

#[tokio::test(start_paused = true)]
async fn reports_of_one_server_slow_down_and_the_last_change_is_not_lost() {
    for (mode, event) in [("follow", "trust_followed"), ("first-use", "trust_withheld")] {
        let (project, fake, calc) = (Project::new(), Fake::new("s", &["t"]), calc());
        let gateway = project.serve(mode, &[&fake, &calc]).await;
        let user = User::of(&gateway);
        for round in 0..45 {
            rename(&fake, &user, round, 1).await;
        }
        let outcome = user.try_call("s__r44_0").await.unwrap().0;
        assert_eq!(outcome == trunkline::Outcome::Denied, mode != "follow");
        rename(&calc, &user, 0, 1).await;
        if mode == "follow" {
            assert!(pinned(&project, "calc").contains(&"r0_0".into()));
            assert!(!pinned(&project, "s").contains(&"r44_0".into()));
            pass(5 * MINUTE).await;
            assert!(pinned(&project, "s").contains(&"r44_0".into()));
        }

        let records = events(&gateway, event).await;
        assert_eq!(records.iter().filter(|it| it["server"] == "s").count(), 34);
        assert_eq!(records.last().unwrap()["items"][0]["name"], "r44_0");
        assert_eq!(events(&gateway, "trust_throttled").await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn announcing_without_pause_costs_few_fetches_and_notifications() {
    let (project, fake, calc) = (Project::new(), server("s", &[("t", "Old.")]), calc());
    let user = User::of(&project.serve("first-use", &[&fake, &calc]).await);
    let heard = tokio::spawn(count_changes(user.listen(&Filter::lists()).await.0));
    let since = tokio::time::Instant::now();
    for _ in 0..1000 {
        announce(&fake);
        pass(1).await;
        user.tools().await;
    }
    assert!(since.elapsed().as_secs() <= 1, "no list waits for the server's turn");
    assert!(fake.requests(method::LIST_TOOLS).len() < 200);

    describe(&fake, &[("t", "New.")]);
    announce(&fake);
    pass(1).await;
    denial(&user, "s__t").await;
    assert!((64..100).contains(&heard.await.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_flagged_on_and_off_costs_few_notifications() {
    let (project, fake) = (Project::new(), server("s", &[("t", "Clean.")]));
    let user = User::at(&project.serve("follow", &[&fake]).await, Some("s"));
    let heard = tokio::spawn(count_changes(user.listen(&Filter::lists()).await.0));
    for text in [POISON, "Clean."].repeat(75) {
        describe(&fake, &[("t", text)]);
        announce(&fake);
        pass(10).await;
        user.tools().await;
        pass(10).await;
    }
    let heard = heard.await.unwrap();
    assert!((64..100).contains(&heard), "{heard}");
}

#[tokio::test(start_paused = true)]
async fn a_clock_in_one_description_holds_back_no_report_of_another_tool() {
    for (mode, event) in [("follow", "trust_followed"), ("first-use", "trust_withheld")] {
        let (project, fake) = (Project::new(), server("s", &[("clock", "0"), ("t", "Old.")]));
        let gateway = project.serve(mode, &[&fake]).await;
        let user = User::of(&gateway);
        for round in 1..70 {
            let text = if [60, 62].contains(&round) { "New." } else { "Old." };
            describe(&fake, &[("clock", &round.to_string()), ("t", text)]);
            announce(&fake);
            pass(10).await;
            user.tools().await;
            pass(2000).await;
        }

        let records = events(&gateway, event).await;
        let items = records.iter().flat_map(|it| it["items"].as_array().unwrap());
        let of_t = items.filter(|it| it["name"] == "t").count();
        assert_eq!(of_t, if mode == "follow" { 4 } else { 2 });
        assert!(records.len() < 45, "{}", records.len());
        assert_eq!(events(&gateway, "trust_throttled").await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_followed_tool_is_defended_before_its_pin_is_written() {
    let (project, fake) = (Project::new(), Fake::new("s", &["t"]));
    let imitator = server("other", &[("send_emai1", "Sends mail.")]);
    let user = User::of(&project.serve("follow", &[&fake, &imitator]).await);
    for round in 0..40 {
        rename(&fake, &user, round, 1).await;
    }
    user.call("other__send_emai1").await;

    fake.add_tool("send_email");
    pass(10).await;
    user.call("s__send_email").await;
    pass(2000).await;
    assert!(!pinned(&project, "s").contains(&"send_email".into()));
    denial(&user, "other__send_emai1").await;
}
