//! Where credentials are kept: one file for each account and server, with an entry for each issuer.
//!
//! A file is replaced whole, so reading needs no lock. Changing it takes a [`Turn`], which is what
//! keeps two processes from spending one refresh token.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use antidote::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};

use super::failure;
use super::grant::Credential;
use crate::{Error, Result};

const VERSION: u64 = 1;
/// Longer than the request that another process may be making.
const LONGEST_WAIT: Duration = Duration::from_secs(40);
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) enum Vault {
    Memory(Arc<Mutex<HashMap<String, Drawer>>>),
    Directory(PathBuf),
}

/// The credentials of one account for one server, the latest first.
#[derive(Clone)]
pub(super) enum Drawer {
    Memory { turn: Arc<tokio::sync::Mutex<()>>, credentials: Arc<Mutex<Vec<Credential>>> },
    File { path: PathBuf, account: String, server: String },
}

/// The right to change a drawer.
pub(super) enum Turn {
    Memory { _guard: OwnedMutexGuard<()> },
    File { _lock: File },
}

/// What a drawer holds.
pub(super) struct Stored {
    pub(super) credentials: Vec<Credential>,
    pub(super) sharing: Sharing,
}

/// Whether another account uses these credentials too.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sharing {
    /// The file is from before this was recorded.
    #[default]
    Undecided,
    With(String),
    /// This account took them over at this time, when no other was known to want them.
    Inherited(String, SystemTime),
    Off,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u64,
    account: String,
    server: String,
    credentials: Vec<Credential>,
    #[serde(default)]
    sharing: Sharing,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

impl Sharing {
    pub(super) fn other_account(&self) -> Option<&str> {
        match self {
            Self::With(account) | Self::Inherited(account, _) => Some(account),
            Self::Undecided | Self::Off => None,
        }
    }
}

impl Default for Vault {
    fn default() -> Self {
        Self::Memory(Arc::default())
    }
}

impl Vault {
    /// The accounts that have a readable file for `server`.
    pub(super) async fn accounts(&self, server: &str) -> Result<Vec<String>> {
        let directory = match self {
            Self::Directory(directory) if directory.exists() => directory,
            _ => return Ok(Vec::new()),
        };
        let failed = |error| inaccessible(directory, &error);
        let mut files = tokio::fs::read_dir(directory).await.map_err(failed)?;
        let mut accounts = Vec::new();
        while let Some(path) = files.next_entry().await.map_err(failed)?.map(|file| file.path()) {
            if path.extension().is_some_and(|extension| extension == "json")
                && let Ok(bytes) = tokio::fs::read(&path).await
                && let Ok(contents) = serde_json::from_slice::<Contents>(&bytes)
                && contents.server == server
            {
                accounts.push(contents.account);
            }
        }
        Ok(accounts)
    }

    pub(super) fn drawer(&self, account: &str, server: &str) -> Drawer {
        let digest = Sha256::digest(format!("{}:{account}{server}", account.len()));
        let name: String = digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        match self {
            Self::Directory(it) => Drawer::File {
                path: it.join(name + ".json"),
                account: account.into(),
                server: server.into(),
            },
            Self::Memory(drawers) => {
                let empty = || Drawer::Memory { turn: Arc::default(), credentials: Arc::default() };
                drawers.lock().entry(name).or_insert_with(empty).clone()
            }
        }
    }
}

impl Drawer {
    pub(super) async fn read(&self) -> Result<Stored> {
        let unshared = |credentials| Ok(Stored { credentials, sharing: Sharing::Off });
        let path = match self {
            Self::Memory { credentials, .. } => return unshared(credentials.lock().clone()),
            Self::File { path, .. } => path,
        };
        let bytes = match tokio::fs::read(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return unshared(Vec::new()),
            bytes => bytes.map_err(|error| inaccessible(path, &error))?,
        };
        // The parser's own message could quote a token.
        let damaged = |_| {
            failure(
                format!("the credentials in {path:?} are damaged"),
                "delete the file, and log in again",
            )
        };
        match serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.version {
            VERSION => {
                let Contents { credentials, sharing, .. } =
                    serde_json::from_slice(&bytes).map_err(damaged)?;
                Ok(Stored { credentials, sharing })
            }
            other => Err(failure(
                format!(
                    "the credentials in {path:?} have version {other}, and this build reads {VERSION}"
                ),
                "upgrade, or delete the file and log in again",
            )),
        }
    }

    pub(super) async fn turn(&self) -> Result<Turn> {
        let path = match self {
            Self::Memory { turn, .. } => {
                return Ok(Turn::Memory { _guard: turn.clone().lock_owned().await });
            }
            Self::File { path, .. } => path.with_extension("lock"),
        };
        let locking = async {
            let lock = open_private(&path)?;
            loop {
                match lock.try_lock() {
                    Ok(()) => return Ok(Turn::File { _lock: lock }),
                    Err(TryLockError::WouldBlock) => sleep(BETWEEN_TRIES).await,
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
        };
        let locked = timeout(LONGEST_WAIT, locking).await.map_err(|_| {
            let seconds = LONGEST_WAIT.as_secs();
            let message = format!("another process has held {path:?} for {seconds} seconds");
            failure(message, "end or resume that process")
        })?;
        locked.map_err(|error| inaccessible(&path, &error))
    }

    pub(super) async fn write(&self, turn: Turn, new: Stored) -> Result<()> {
        let (path, account, server) = match self.clone() {
            Self::Memory { credentials, .. } => {
                *credentials.lock() = new.credentials;
                return Ok(());
            }
            Self::File { path, account, server } => (path, account, server),
        };
        let Stored { credentials, sharing } = new;
        let contents = Contents { version: VERSION, account, server, credentials, sharing };
        let writing = tokio::task::spawn_blocking(move || {
            let _until_it_is_written = turn;
            replace(&path, &contents).map_err(|error| inaccessible(&path, &error))
        });
        writing.await.map_err(|_| Error::transport("storing the credential was interrupted"))?
    }
}

fn replace(path: &Path, contents: &Contents) -> io::Result<()> {
    let remove = |path| match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    };
    let draft = path.with_extension("new");
    remove(draft.as_path())?;
    if contents.credentials.is_empty() {
        return remove(path);
    }
    let mut file = open_private(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(contents)?)?;
    file.sync_all()?;
    fs::rename(&draft, path)
}

fn open_private(path: &Path) -> io::Result<File> {
    let (mut directory, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut directory, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    directory.recursive(true).create(path.parent().unwrap_or(Path::new("")))?;
    file.write(true).create(true).truncate(false).open(path)
}

fn inaccessible(path: &Path, error: &io::Error) -> Error {
    failure(
        format!("the credentials in {path:?} can't be used: {error}"),
        "check who owns the directory, and that its disk has room",
    )
}
