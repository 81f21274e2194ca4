//! Reads what every process has written, while they go on writing.

mod entries;
mod follower;
mod lines;
mod lookahead;
mod record;
mod reverse_lines;
mod search;
mod seek;
mod verify;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use trunkline::{Error, Result};

pub use entries::LogEntry;
pub use follower::{FinishedCall, Follower};
pub use search::{Cursor, Search, SearchResults};
pub use verify::{Damage, Problem, UncheckedChain, Verification};

use self::seek::OrderedFiles;
use super::files::{DIRECTORY, EXTENSION};
use crate::state::State;
use crate::store::refusal;

/// The audit logs of one state directory or several, for reading. Reading blocks the thread.
#[derive(Debug, Clone)]
pub struct Log {
    paths: Vec<PathBuf>,
    ordered: Arc<OrderedFiles>,
}

/// One file of a chain.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LogFile {
    /// The number of its first record.
    first: u64,
    path: PathBuf,
}

impl Log {
    /// The log in `audit/`.
    pub fn of(state: &State) -> Self {
        Self::at([state.dir()])
    }

    /// These logs as one. Each is a state directory, a directory of log files, or one such file.
    /// If two have a file of the same name, as an archive and its log may, the later one wins.
    pub fn at(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ordered: Arc::default() }
    }

    /// Its size in bytes. Polling this is a cheap way to notice new records.
    pub fn size(&self) -> Result<u64> {
        let files = self.chains()?.into_values().flatten();
        Ok(files.filter_map(|file| file.path.metadata().ok()).map(|file| file.len()).sum())
    }

    /// The files of each chain, in order. A file with a foreign name counts as a chain of its own.
    fn chains(&self) -> Result<BTreeMap<String, Vec<LogFile>>> {
        let mut chains = BTreeMap::<_, Vec<_>>::new();
        for given in &self.paths {
            for path in files_at(given).map_err(|error| unreadable(given, &error))? {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let named = stem.split_once('.').and_then(|(id, n)| Some((id, n.parse().ok()?)));
                let (id, first) = named.unwrap_or((&stem, 1));
                chains.entry(id.to_owned()).or_default().push(LogFile { first, path });
            }
        }
        for files in chains.values_mut() {
            files.sort_by_key(|file| file.first);
            // A file that was copied to an archive counts once.
            files.reverse();
            files.dedup_by(|a, b| a.path.file_name() == b.path.file_name());
            files.reverse();
        }
        Ok(chains)
    }
}

/// An upper bound on the time of a chain's last record, from the file's metadata alone.
fn latest_possible(files: &[LogFile]) -> SystemTime {
    /// The resolution of modification times on the coarsest file systems.
    const MTIME_RESOLUTION: Duration = Duration::from_secs(2);
    let written = files.last().and_then(|file| file.path.metadata().ok()?.modified().ok());
    written.and_then(|time| time.checked_add(MTIME_RESOLUTION)).unwrap_or_else(SystemTime::now)
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    let is_log = |path: &Path| path.extension().is_some_and(|it| it == EXTENSION);
    if !path.metadata()?.is_dir() {
        let other = || io::Error::other(format!("it is no directory, and no .{EXTENSION} file"));
        return is_log(path).then(|| vec![path.into()]).ok_or_else(other);
    }
    let listing = match path.join(DIRECTORY).read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => path.read_dir()?,
        listing => listing?,
    };
    let mut files = listing.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| is_log(file));
    Ok(files)
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    let help = "check the path, and run this as the user that the gateway runs as";
    refusal(format!("can't read the audit log at {path:?}: {error}"), help)
}
