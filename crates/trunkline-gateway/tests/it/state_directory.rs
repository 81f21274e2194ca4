//! The files that opening a state directory creates.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;
use trunkline_gateway::State;
use trunkline_gateway::config::Config;

const FILE: &str = "store.sqlite";

#[tokio::test]
async fn every_file_is_for_its_owner_only() {
    let dir = TempDir::new().unwrap();
    let _state = State::open(dir.path(), &Config::default()).await.unwrap();
    let mut names = Vec::new();
    for entry in fs::read_dir(dir.path()).unwrap().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{entry:?}");
        names.push(entry.file_name());
    }
    names.sort();
    let [owner, index, log] = ["owner", "shm", "wal"].map(|suffix| format!("{FILE}-{suffix}"));
    assert_eq!(names, ["denylist", "secret", FILE, &owner, &index, &log]);
}
