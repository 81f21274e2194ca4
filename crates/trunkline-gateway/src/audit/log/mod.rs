//! Reads what every process has written, while they go on writing.

mod entries;
mod lines;
mod record;
mod verify;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use trunkline::{Error, Outcome, Result};

pub use entries::Entry;
pub use verify::{Damage, Problem, Verification};

use super::files::{DIRECTORY, EXTENSION};
use crate::State;

/// The audit log of a state directory, for reading. Reading blocks the thread.
#[derive(Debug, Clone)]
pub struct Log {
    state: State,
    archives: Vec<PathBuf>,
}

/// One file of a chain.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    first: u64,
    path: PathBuf,
}

impl Log {
    /// The log in `audit/`.
    pub fn of(state: &State) -> Self {
        Self { state: state.clone(), archives: Vec::new() }
    }

    /// Also reads a directory that older files were moved to.
    #[must_use]
    pub fn with_archive(mut self, directory: impl Into<PathBuf>) -> Self {
        self.archives.push(directory.into());
        self
    }

    /// The files of each chain, in order. One with a name that we never give is a chain of its own.
    fn chains(&self) -> Result<BTreeMap<String, Vec<Part>>> {
        let own = self.state.dir().join(DIRECTORY);
        let mut chains = BTreeMap::<_, Vec<_>>::new();
        for directory in self.archives.iter().chain([&own]) {
            let listing = match directory.read_dir() {
                Err(error) if error.kind() == ErrorKind::NotFound && *directory == own => continue,
                listing => listing.map_err(|error| unreadable(directory, &error))?,
            };
            for file in listing {
                let path = file.map_err(|error| unreadable(directory, &error))?.path();
                if path.extension().is_some_and(|it| it == EXTENSION) {
                    let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    let named =
                        stem.split_once('.').and_then(|(id, n)| Some((id, n.parse().ok()?)));
                    let (id, first) = named.unwrap_or((&stem, 1));
                    chains.entry(id.to_owned()).or_default().push(Part { first, path });
                }
            }
        }
        for parts in chains.values_mut() {
            parts.sort_by_key(|part| part.first);
            // A file that was copied to an archive counts once.
            parts.reverse();
            parts.dedup_by(|a, b| a.path.file_name() == b.path.file_name());
            parts.reverse();
        }
        Ok(chains)
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(Outcome::Denied, format!("can't read the audit log at {path:?}: {error}"))
        .with_detail("help", "check the path, and run this as the user that the gateway runs as")
}
