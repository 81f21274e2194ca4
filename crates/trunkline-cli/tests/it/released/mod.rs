//! What a released version stored still opens, whole. `tests/released/README.md` describes the files.

mod files;
mod state;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::Home;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/0.1.0").join(name)
}

impl Home {
    /// With a copy of these folders of fixtures.
    fn released(folders: &[&str]) -> Self {
        let home = Self::new();
        folders.iter().for_each(|folder| copy(&fixture(folder), &home.path("")));
        home
    }

    #[track_caller]
    fn replace_in(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{old:?} is not in {name}");
        self.write(name, text.replace(old, new));
    }
}

/// Git doesn't keep that a file was private.
fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        let mode = if entry.path().is_dir() {
            fs::create_dir_all(&target).unwrap();
            copy(&entry.path(), &target);
            0o700
        } else {
            fs::copy(entry.path(), &target).unwrap();
            0o600
        };
        fs::set_permissions(target, fs::Permissions::from_mode(mode)).unwrap();
    }
}
