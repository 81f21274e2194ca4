//! The state directory and the secrets.

use std::sync::Barrier;
use std::{fs, thread};

use trunkline_config::{Secrets, state_dir_with};

use crate::machine::*;

fn secrets(machine: &Machine) -> std::io::Result<Vec<String>> {
    let secrets = Secrets::load_with(&machine.path("home"), &machine.environment)?;
    assert!(secrets.iter().all(|secret| !format!("{secrets:?}").contains(secret)));
    Ok(secrets.iter().map(str::to_owned).collect())
}

#[test]
fn the_state_directory_is_chosen_and_created() {
    let machine = Machine::new(&[("TRUNKLINE_STATE", "~/a/b")]);
    let choose =
        |explicit: Option<&str>| state_dir_with(explicit.map(AsRef::as_ref), &machine.environment);
    assert_eq!(choose(Some("state")).unwrap(), machine.path("project/state"));
    assert_eq!(choose(None).unwrap(), machine.path("home/a/b"));
    assert!(machine.path("home/a/b").is_dir());

    machine.write("project/file", "");
    assert_says(choose(Some("file")).unwrap_err(), &["file", "--state"]);
}

#[cfg(unix)]
#[test]
fn state_is_for_its_owner_only() {
    use std::os::unix::fs::PermissionsExt;

    let machine = Machine::new(&[]);
    let state = state_dir_with(Some("state".as_ref()), &machine.environment).unwrap();
    Secrets::load_with(&state, &machine.environment).unwrap();
    let modes =
        [state.join("secret"), state].map(|path| path.metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777), [0o600, 0o700]);
}

#[test]
fn gateways_that_start_together_share_one_secret() {
    let machine = Machine::new(&[]);
    let barrier = Barrier::new(8);
    let start = || {
        barrier.wait();
        secrets(&machine).unwrap()
    };
    let loaded =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(start)).map(|t| t.join().unwrap()));

    let later = secrets(&machine).unwrap();
    assert!(loaded.iter().all(|secrets| *secrets == later) && later[0].len() >= 32);
    assert_eq!(fs::read_dir(machine.path("home")).unwrap().count(), 1);
    assert_ne!(secrets(&Machine::new(&[])).unwrap(), later);
}

#[test]
fn the_variable_rotates_secrets() {
    let [new, old] = ["n", "o"].map(|letter| letter.repeat(32));
    let machine = Machine::new(&[("TRUNKLINE_SECRET", &format!("{new}, {old}"))]);
    assert_eq!(secrets(&machine).unwrap(), [new.as_str(), &old]);
    assert!(!machine.path("home/secret").exists());

    for list in [String::new(), format!("{new},hunter2"), "x".repeat(31)] {
        let error = secrets(&Machine::new(&[("TRUNKLINE_SECRET", &list)])).unwrap_err().to_string();
        assert!(error.contains("32 characters") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_secret_that_cannot_be_read_is_kept() {
    let machine = Machine::new(&[]);
    for (content, why) in [
        ("", "damaged"),
        ("trunkline-secret 1\nshort", "damaged"),
        ("trunkline-secret 2\n…", "version"),
    ] {
        let path = machine.write("home/secret", content);
        assert_says(secrets(&machine).unwrap_err(), &[why]);
        assert_eq!(fs::read_to_string(path).unwrap(), content);
    }
}
