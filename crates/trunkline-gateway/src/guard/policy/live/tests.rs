use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::sleep;

use super::{Edit, LivePolicy};

const ALL: &str = "permit (principal, action, resource);";
const PROMISED: Duration = Duration::from_secs(2);

fn write(folder: &TempDir, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    path
}

fn assert_says(text: impl Display, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.to_string().contains(part)), "{text}");
}

#[tokio::test(start_paused = true)]
async fn an_edit_takes_effect_and_a_broken_one_leaves_the_last_good_policy() {
    let folder = TempDir::new().unwrap();
    let file = write(&folder, "p.cedar", "\n@confrim permit (principal, action, resource);");
    assert_says(LivePolicy::start(&file).unwrap_err(), &["p.cedar:2"]);
    write(&folder, "p.cedar", ALL);
    let live = LivePolicy::start(&file).unwrap();
    let edits = live.edits.subscribe();

    fs::rename(write(&folder, "p.cedar~", ALL.repeat(2)), &file).unwrap();
    sleep(PROMISED).await;
    assert_eq!(*edits.borrow(), Edit::Loaded { digest: live.current().digest().into() });
    write(&folder, "p.cedar", "\n\npermit (");
    sleep(PROMISED).await;
    assert_says(format!("{:?}", *edits.borrow()), &["Broken", "p.cedar:3"]);
    fs::remove_file(&file).unwrap();
    sleep(PROMISED).await;
    assert_says(format!("{:?}", *edits.borrow()), &["Broken", "can't be read"]);
    assert_eq!(live.current().rule_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_still_being_written_is_not_taken() {
    let folder = TempDir::new().unwrap();
    let live = LivePolicy::start(&write(&folder, "p", ALL.repeat(2))).unwrap();
    let edits = live.edits.subscribe();
    for written in ["", ALL, &ALL.repeat(3)] {
        write(&folder, "p", written);
        sleep(Duration::from_millis(900)).await;
        assert!(!edits.has_changed().unwrap());
    }
    sleep(PROMISED / 2).await;
    assert_eq!(live.current().rule_count(), 3);
}
