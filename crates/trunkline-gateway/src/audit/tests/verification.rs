use std::fs;

use trunkline::Outcome;
use trunkline::wire::Object;

use super::{Fixture, call, refuse};
use crate::audit::{Damage, Log};

#[tokio::test]
async fn the_first_record_that_was_tampered_with_is_named() {
    type Change = fn(&mut Vec<String>);
    let cases: [(Change, &[(u64, Damage)]); 12] = [
        (|_| {}, &[]),
        (|it| it[2] = it[2].replace("tool3", "tool9"), &[(3, Damage::Edited)]),
        (|it| it.insert(1, "\n".into()), &[(2, Damage::Edited)]),
        (|it| drop(it.remove(0)), &[(1, Damage::Removed)]),
        (|it| drop(it.remove(2)), &[(3, Damage::Removed)]),
        (|it| it.swap(1, 3), &[(2, Damage::Moved)]),
        (|it| it.push(it[0].clone()), &[(6, Damage::Moved)]),
        (|it| it.truncate(3), &[(4, Damage::TailCut)]),
        (|it| it[1] = it[1].replace("\"v\":1", "\"v\":2"), &[(2, Damage::NewerFormat)]),
        (|it| it.push("{\"v\":1,\"chain\":\"torn by a cra".into()), &[]),
        (|it| it[4] = it[4].trim_end().into(), &[]),
        (|it| it.push(it[4].trim_end().replace("tool5", "forged")), &[(6, Damage::Edited)]),
    ];
    let fixture = Fixture::with_refusals(5, |it| it.file_size = 1 << 20).await;
    let file = fixture.files().remove(0);
    let original = fs::read_to_string(&file).unwrap();
    for (change, problems) in cases {
        let mut lines = original.split_inclusive('\n').map(String::from).collect();
        change(&mut lines);
        fs::write(&file, lines.concat()).unwrap();
        assert_eq!(fixture.problems().await, problems, "{}", lines.concat());
    }
}

#[tokio::test]
async fn a_change_to_any_byte_is_noticed() {
    let fixture = Fixture::with_refusals(1, |_| {}).await;
    let file = fixture.files().remove(0);
    let original = fs::read(&file).unwrap();
    for at in 0..original.len() {
        let mut changed = original.clone();
        changed[at] ^= 1;
        fs::write(&file, changed).unwrap();
        assert_eq!(fixture.problems().await.len(), 1, "byte {at}");
    }
}

#[tokio::test]
async fn rotated_files_are_one_chain_and_none_may_be_missing() {
    let fixture = Fixture::with_refusals(5, |it| it.file_size = 1).await;
    let files = fixture.files();
    assert_eq!((files.len(), fixture.problems().await), (5, vec![]));

    let archive = fixture.path("archive");
    fs::create_dir(&archive).unwrap();
    for (index, problem) in [
        (4, (5, Damage::TailCut)),
        (2, (3, Damage::MissingFile)),
        (0, (1, Damage::MissingFile)),
        (1, (1, Damage::MissingFile)),
        (3, (1, Damage::MissingChain)),
    ] {
        fs::rename(&files[index], archive.join(files[index].file_name().unwrap())).unwrap();
        assert_eq!(fixture.problems().await, [problem]);
        assert_eq!(fixture.verify_with_archive().await, (5, 0));
    }
}

#[tokio::test]
async fn an_outcome_is_found_however_far_behind_its_intent() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    std::mem::forget(audit.intent(&call("endless")).await.unwrap());
    let mut intents = Vec::new();
    for name in ["just near", "just far"] {
        intents.push(audit.intent(&call(name)).await.unwrap());
    }
    for _ in 2..1 << 14 {
        audit.event("noise", Object::new()).await;
    }
    intents.remove(0).finish(Outcome::Ok);
    refuse(&audit, 1).await;
    intents.remove(0).finish(Outcome::ToolFailed);
    audit.close().await;
    let entries = Log::of(&fixture.state).entries().unwrap().take(3);
    let outcomes: Vec<_> =
        entries.map(|it| it.unwrap().fields.text("outcome").unwrap().into_owned()).collect();
    assert_eq!(outcomes, ["outcome_unknown", "ok", "tool_failed"]);
}
