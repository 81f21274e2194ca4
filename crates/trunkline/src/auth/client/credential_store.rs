//! Stores credentials: one file for each account and server, with an entry for each issuer.
//!
//! A file is replaced whole, so reading needs no lock. Changing it takes a lock, which keeps two
//! processes from using the same refresh token.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use antidote::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::auth_error;
use super::credential::Credential;
use crate::{Error, Result};

const VERSION: u64 = 1;
/// Longer than the request that another process may be making.
const LOCK_TIMEOUT: Duration = Duration::from_secs(40);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub(super) struct CredentialStore {
    pub(super) directory: Option<PathBuf>,
    /// Holds the files if there is no directory.
    memory: Arc<Mutex<HashMap<String, CredentialFile>>>,
}

/// The credentials of one account for one server, the latest first.
#[derive(Clone)]
pub(super) enum CredentialFile {
    Memory { lock: Arc<tokio::sync::Mutex<()>>, credentials: Arc<Mutex<Vec<Credential>>> },
    Disk { path: PathBuf, account: String, server: String },
}

/// Contents that nobody else can change until this is saved or dropped.
pub(super) struct Locked<'a> {
    pub(super) file: &'a CredentialFile,
    pub(super) stored: Stored,
    guard: Box<dyn Send + Sync>,
}

/// A file's contents.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stored {
    version: u64,
    account: String,
    server: String,
    pub(super) credentials: Vec<Credential>,
    #[serde(default)]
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
    /// This account inherited them at this time, when no other was known to want them.
    Inherited(String, SystemTime),
    Off,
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

impl CredentialStore {
    /// The accounts that have a readable file for `server`.
    pub(super) async fn accounts(&self, server: &str) -> Result<Vec<String>> {
        let Some(directory) = self.directory.as_ref().filter(|it| it.exists()) else {
            return Ok(Vec::new());
        };
        let failed = |error| inaccessible(directory, &error);
        let mut files = tokio::fs::read_dir(directory).await.map_err(failed)?;
        let mut accounts = Vec::new();
        while let Some(path) = files.next_entry().await.map_err(failed)?.map(|file| file.path()) {
            if path.extension().is_some_and(|extension| extension == "json")
                && let Ok(bytes) = tokio::fs::read(&path).await
                && let Ok(contents) = serde_json::from_slice::<Stored>(&bytes)
                && contents.server == server
            {
                accounts.push(contents.account);
            }
        }
        Ok(accounts)
    }

    pub(super) fn file(&self, account: &str, server: &str) -> CredentialFile {
        let digest = Sha256::digest(format!("{}:{account}{server}", account.len()));
        let name: String = digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        if let Some(directory) = &self.directory {
            let path = directory.join(name + ".json");
            return CredentialFile::Disk { path, account: account.into(), server: server.into() };
        }
        let empty = || CredentialFile::Memory { lock: Arc::default(), credentials: Arc::default() };
        self.memory.lock().entry(name).or_insert_with(empty).clone()
    }
}

impl CredentialFile {
    pub(super) async fn read(&self) -> Result<Stored> {
        let unshared =
            |credentials| Ok(Stored { credentials, sharing: Sharing::Off, ..Stored::default() });
        let path = match self {
            Self::Memory { credentials, .. } => return unshared(credentials.lock().clone()),
            Self::Disk { path, .. } => path,
        };
        // On this thread: the file is small or absent, and servers that start together would each
        // take a thread, whose memory outlasts it.
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return unshared(Vec::new()),
            bytes => bytes.map_err(|error| inaccessible(path, &error))?,
        };
        // The parser's own message could quote a token.
        let help = "delete the file, and log in again";
        let damaged = |_| auth_error(format!("the credentials in {path:?} are damaged"), help);
        match serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.version {
            VERSION => serde_json::from_slice(&bytes).map_err(damaged),
            other => Err(auth_error(
                format!(
                    "the credentials in {path:?} have version {other}, and this build reads {VERSION}"
                ),
                "upgrade, or delete the file and log in again",
            )),
        }
    }

    pub(super) async fn lock(&self) -> Result<Locked<'_>> {
        let guard: Box<dyn Send + Sync> = match self {
            Self::Memory { lock, .. } => Box::new(lock.clone().lock_owned().await),
            Self::Disk { path, .. } => Box::new(lock_file(&path.with_extension("lock")).await?),
        };
        Ok(Locked { file: self, stored: self.read().await?, guard })
    }
}

impl Locked<'_> {
    pub(super) async fn save(self) -> Result<()> {
        let Self { file, stored, guard } = self;
        let (path, account, server) = match file.clone() {
            CredentialFile::Memory { credentials, .. } => {
                *credentials.lock() = stored.credentials;
                return Ok(());
            }
            CredentialFile::Disk { path, account, server } => (path, account, server),
        };
        let contents = Stored { version: VERSION, account, server, ..stored };
        let writing = tokio::task::spawn_blocking(move || {
            let _held_until_written = guard;
            replace(&path, &contents).map_err(|error| inaccessible(&path, &error))
        });
        writing.await.map_err(|_| Error::transport("storing the credential was interrupted"))?
    }
}

async fn lock_file(path: &Path) -> Result<File> {
    let locking = async {
        let file = open_private(path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => sleep(LOCK_POLL_INTERVAL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    };
    let locked = timeout(LOCK_TIMEOUT, locking).await.map_err(|_| {
        let seconds = LOCK_TIMEOUT.as_secs();
        let message = format!("another process has held {path:?} for {seconds} seconds");
        auth_error(message, "end or resume that process")
    })?;
    locked.map_err(|error| inaccessible(path, &error))
}

fn replace(path: &Path, contents: &Stored) -> io::Result<()> {
    let remove = |path| match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    };
    let temporary = path.with_extension("new");
    remove(temporary.as_path())?;
    if contents.credentials.is_empty() {
        return remove(path);
    }
    let mut file = open_private(&temporary)?;
    file.write_all(&serde_json::to_vec_pretty(contents)?)?;
    file.sync_all()?;
    fs::rename(&temporary, path)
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
    auth_error(
        format!("the credentials in {path:?} can't be used: {error}"),
        "check who owns the directory, and that its disk has room",
    )
}
