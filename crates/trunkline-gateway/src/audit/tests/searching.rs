//! Reading the log from its end gives what reading it from its start does.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};

use super::{Fixture, call, refuse};
use crate::audit::{CallDetails, Follower, Log, Search};

const AMPLE: Duration = Duration::from_secs(600);

/// Three chains of several files, with long records, calls that end late, and one that never does.
async fn busy_log() -> Fixture {
    let fixture = Fixture::new().await;
    let mut audits = Vec::new();
    for file_size in [3_000, 50_000, 1 << 20] {
        audits.push(fixture.open(|config| config.file_size = file_size).await);
    }
    let people = ["ada", "bo \"b\""].map(|name| Principal::new(name, []));
    let long = Raw::from_iter((0..8).map(|_| "x".repeat(900)));
    let (mut open, mut seed) = (Vec::new(), 7_usize);
    for number in 0..400 {
        seed = seed * 75 % 65_537;
        let (audit, name) = (&audits[seed % 3], format!("tool{number}"));
        let arguments = seed.is_multiple_of(11).then_some(&long);
        let details =
            CallDetails { principal: Some(&people[seed / 3 % 2]), arguments, ..call(&name) };
        match seed / 6 % 8 {
            0 => audit.refusal(&details, Outcome::Denied, "no").await,
            1 => open.push(audit.intent(&details).await.unwrap()),
            2 => audit.event("noise", Object::new()).await,
            3 if open.len() > 5 => open.remove(0).finish(Outcome::ToolFailed),
            _ => audit.intent(&details).await.unwrap().finish(Outcome::Ok),
        }
    }
    std::mem::forget(open.remove(0));
    drop(open);
    for audit in &audits {
        audit.close().await;
    }
    fixture
}

fn every_page(log: &Log, mut search: Search) -> Vec<Value> {
    let mut calls = Vec::new();
    loop {
        let found = log.search(&search, Some).unwrap();
        assert!(found.calls.len() <= search.limit);
        calls.extend(found.calls.iter().map(|it| serde_json::to_value(&it.fields).unwrap()));
        assert!(calls.len() < 1000, "the pages go round in a circle");
        let Some(rest) = found.rest else { return calls };
        search.before = Some(rest.to_string().parse().unwrap());
    }
}

fn newest_first(fixture: &Fixture) -> Vec<Value> {
    fixture.entries().into_iter().filter(|it| it.get("event").is_none()).rev().collect()
}

#[tokio::test]
async fn pages_of_any_size_and_timeout_add_up_to_the_whole_log() {
    let fixture = busy_log().await;
    let (log, all) = (Log::of(&fixture.state), newest_first(&fixture));
    assert!(fixture.files().len() > 10 && all.len() > 250);
    for (limit, timeout) in [(1000, AMPLE), (7, AMPLE), (50, Duration::ZERO)] {
        assert_eq!(every_page(&log, Search::new(limit, timeout)), all, "{limit} at a time");
    }
    for outcome in [Outcome::ToolFailed, Outcome::Denied, Outcome::OutcomeUnknown] {
        let mut search = Search::new(3, AMPLE);
        search.outcome = Some(outcome);
        let expected = all.iter().filter(|it| it["outcome"] == outcome.as_str());
        let expected: Vec<_> = expected.cloned().collect();
        assert!(!expected.is_empty());
        assert_eq!(every_page(&log, search), expected);
    }
    let mut search = Search::new(20, AMPLE);
    search.principal = Some("bo \"b\"".into());
    let expected: Vec<_> = all.iter().filter(|it| it["principal"] != "ada").cloned().collect();
    assert_eq!(every_page(&log, search), expected);
}

#[test]
fn pages_show_each_call_once_though_clocks_stepped_back() {
    let (directory, mut seed) = (tempfile::tempdir().unwrap(), 7_u64);
    for chain in ["a-o", "b-o", "old", "old-steady"] {
        let (mut first, mut second) = (1, 1000);
        for seq in 1..=60 {
            seed = seed * 75 % 65_537;
            let steps_back = seed.is_multiple_of(9) && chain != "old-steady";
            second = if steps_back { second - seed % 40 } else { second + seed % 5 };
            first = if steps_back && chain.ends_with("-o") { seq } else { first };
            let time = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(second));
            let mut record = json!({"v": 1, "chain": chain, "seq": seq, "time": time.to_string(),
                "type": "refusal", "outcome": "denied"});
            if seq % 3 == 0 {
                (record["type"], record["intent"]) = ("outcome".into(), 0.into());
            }
            let path = directory.path().join(format!("{chain}.{first}.jsonl"));
            let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
            writeln!(file, "{record}").unwrap();
        }
    }
    let log = Log::at([directory.path()]);
    let all = every_page(&log, Search::new(1000, AMPLE));
    assert_eq!(all.len(), 160);
    for limit in [1, 7] {
        assert!(every_page(&log, Search::new(limit, AMPLE)) == all, "{limit} at a time");
    }
}

#[tokio::test]
async fn each_call_is_found_by_its_chain_and_number_and_nothing_else_is() {
    let fixture = busy_log().await;
    let log = Log::of(&fixture.state);
    for entry in fixture.entries() {
        let chain = entry["chain"].as_str().unwrap();
        let found = log.call(chain, entry["seq"].as_u64().unwrap()).unwrap();
        let found = found.map(|it| serde_json::to_value(it.fields).unwrap());
        assert_eq!(found.as_ref(), entry.get("event").is_none().then_some(&entry));
        assert!(log.call(chain, u64::MAX).unwrap().or(log.call(chain, 0).unwrap()).is_none());
    }
    assert!(log.call("../store", 1).unwrap().is_none());
}

#[tokio::test]
async fn damaged_and_torn_lines_hide_no_other_call() {
    let fixture = Fixture::with_refusals(40, |_| {}).await;
    let (all, file) = (newest_first(&fixture), &fixture.files()[0]);
    let text = std::fs::read_to_string(file).unwrap();
    let (first, second) = text.split_at(text.match_indices('\n').nth(19).unwrap().0 + 1);
    let mut file = std::fs::File::create(file).unwrap();
    let rubbish = "?".repeat(3 << 20);
    write!(file, "\n{first}{rubbish}\n\n{second}{}", &second[..90]).unwrap();
    assert_eq!(every_page(&Log::of(&fixture.state), Search::new(6, AMPLE)), all);
}

#[tokio::test]
async fn a_follower_reports_each_finished_call_once() {
    let fixture = busy_log().await;
    let mut follower = Follower::new(Log::of(&fixture.state));
    let mut count = || {
        let mut count = 0;
        follower.catch_up(UNIX_EPOCH, |ending| count += ending.count).unwrap();
        count
    };
    assert_eq!(
        count(),
        newest_first(&fixture).len() as u64 - 1,
        "all but the one that never ended"
    );
    assert_eq!(count(), 0);
    refuse(&fixture.open(|_| {}).await, 3).await;
    assert_eq!(count(), 3);
}
