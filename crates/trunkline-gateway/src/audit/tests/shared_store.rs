//! Audit logs of several state directories, against the checkpoints in the store.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use trunkline::wire::Object;
use trunkline_config::AuditConfig;

use crate::audit::{Audit, Damage, Log};
use crate::state::State;
use crate::store::tests::TestDatabase;

/// Writes a chain of two records, and returns its file.
async fn write_chain(state: &State) -> PathBuf {
    let files = || fs::read_dir(state.dir().join("audit")).into_iter().flatten();
    let before: Vec<_> = files().map(|it| it.unwrap().path()).collect();
    let audit = Audit::open(state, &AuditConfig::default()).await.unwrap();
    audit.event("first", Object::new()).await;
    audit.event("second", Object::new()).await;
    audit.close().await;
    files().map(|it| it.unwrap().path()).find(|it| !before.contains(it)).unwrap()
}

/// The damage, and how many chains weren't checked.
async fn verify(state: &State, logs: &[&Path]) -> (Vec<Damage>, usize) {
    let report = Log::at(logs).verify(state).await.unwrap();
    (report.problems.iter().map(|it| it.damage).collect(), report.elsewhere.len())
}

#[tokio::test]
async fn a_log_answers_for_its_own_chains_and_for_no_others() {
    let (database, second) = (TestDatabase::new().await, TempDir::new().unwrap());
    let own = State::open(database.dir.path(), &database.config()).await.unwrap();
    fs::copy(own.dir().join("secret"), second.path().join("secret")).unwrap();
    let other = State::open(second.path(), &database.config()).await.unwrap();
    let files = [write_chain(&own).await, write_chain(&own).await];
    write_chain(&other).await;
    // On SQLite the other has a store of its own.
    let others = usize::from(database.postgres.is_some());

    let audit = own.dir().join("audit");
    assert_eq!(verify(&own, &[own.dir()]).await, (vec![], others));
    assert_eq!(verify(&own, &[&audit, other.dir()]).await, (vec![], 0));
    assert_eq!(verify(&own, &[&files[0]]).await, (vec![], others + 1));
    let report = Log::at([other.dir()]).verify(&own).await.unwrap();
    let directory = own.dir().canonicalize().unwrap().display().to_string();
    let origins: Vec<_> = report.elsewhere.iter().map(|it| &it.origin.directory).collect();
    assert_eq!(origins, [&directory; 2]);

    let copy = TempDir::new().unwrap();
    fs::copy(&files[0], copy.path().join(files[0].file_name().unwrap())).unwrap();
    assert_eq!(verify(&own, &[copy.path()]).await, (vec![Damage::MissingChain], others));

    let whole = fs::read_to_string(&files[1]).unwrap();
    fs::write(&files[1], whole.split_inclusive('\n').next().unwrap()).unwrap();
    assert_eq!(verify(&own, &[own.dir()]).await, (vec![Damage::TailCut], others));

    let lost = (vec![Damage::MissingChain; 2], others);
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(verify(&own, &[&audit]).await, lost);
    fs::remove_dir(&audit).unwrap();
    assert_eq!(verify(&own, &[own.dir()]).await, lost);
}

#[tokio::test]
async fn a_checkpoint_that_an_outage_held_up_is_stored_after_it() {
    let database = TestDatabase::new().await;
    let state = State::open(database.dir.path(), &database.config()).await.unwrap();
    let audit = Audit::open(&state, &AuditConfig::default()).await.unwrap();
    database.set_working(false).await;
    audit.event("meanwhile", Object::new()).await;
    audit.close().await;
    database.set_working(true).await;
    while state.store().chains().await.unwrap().is_empty() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
