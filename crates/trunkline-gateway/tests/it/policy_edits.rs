//! The `[policy]` section, and a policy that follows its file.

use std::fs;
use std::time::Duration;

use tokio::time::sleep;
use trunkline_gateway::config::{PolicyConfig, PolicyMode};
use trunkline_gateway::policy::{Edit, LivePolicy};

use crate::config_machine::{Machine, assert_says};

const ALL: &str = "permit (principal, action, resource);";
const PROMISED: Duration = Duration::from_secs(2);

#[test]
fn the_section_names_a_file_and_a_mode() {
    let machine = Machine::new(&[]);
    let config = machine.load("a/trunkline.toml", "[policy]\nfile = 'p.cedar'\nmode = 'log'");
    let PolicyConfig { file, mode, .. } = config.policy.unwrap();
    assert_eq!((file, mode), (machine.path("a/p.cedar"), PolicyMode::Log));
    assert_says(machine.try_load("trunkline.toml", "[policy]").unwrap_err(), &["names no file"]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_takes_effect_and_a_broken_one_leaves_the_last_good_policy() {
    let machine = Machine::new(&[]);
    let file = machine.write("p.cedar", "\n@confrim permit (principal, action, resource);");
    assert_says(LivePolicy::start(&PolicyConfig::new(&file)).unwrap_err(), &["p.cedar:2"]);
    machine.write("p.cedar", ALL);
    let live = LivePolicy::start(&PolicyConfig::new(&file)).unwrap();
    let edits = live.subscribe();

    fs::rename(machine.write("p.cedar~", ALL.repeat(2)), &file).unwrap();
    sleep(PROMISED).await;
    assert_eq!(*edits.borrow(), Edit::Loaded { digest: live.current().digest().into() });
    machine.write("p.cedar", "\n\npermit (");
    sleep(PROMISED).await;
    assert_says(format!("{:?}", *edits.borrow()), &["Broken", "p.cedar:3"]);
    fs::remove_file(&file).unwrap();
    sleep(PROMISED).await;
    assert_says(format!("{:?}", *edits.borrow()), &["Broken", "can't be read"]);
    assert_eq!(live.current().rule_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_still_being_written_is_not_taken() {
    let machine = Machine::new(&[]);
    let live = LivePolicy::start(&PolicyConfig::new(machine.write("p", ALL.repeat(2)))).unwrap();
    let edits = live.subscribe();
    for written in ["", ALL, &ALL.repeat(3)] {
        machine.write("p", written);
        sleep(Duration::from_millis(900)).await;
        assert!(!edits.has_changed().unwrap());
    }
    sleep(PROMISED / 2).await;
    assert_eq!(live.current().rule_count(), 3);
}
