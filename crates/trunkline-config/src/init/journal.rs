//! The journal of what `init` has changed, with a backup of each file, in `init/` in the state
//! directory.
//!
//! A change is recorded before it is made, so an interrupted one can be undone too.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::{Builder, NamedTempFile};

use super::{edit, location};
use crate::clients::Client;
use crate::state_dir::{create_private_dir, write_synced};
use crate::{ConfigError, load};

const VERSION: u64 = 1;
const DIRECTORY: &str = "init";
const FILE_NAME: &str = "journal.json";

#[derive(Serialize, Deserialize)]
pub(super) struct FileChange {
    /// `None` for `trunkline.toml`.
    pub(super) client: Option<Client>,
    pub(super) file: PathBuf,
    /// The name of the copy. `None` if there was no such file.
    backup: Option<PathBuf>,
    /// The SHA-256 of what was written.
    written: String,
    pub(super) moved: Vec<String>,
}

impl FileChange {
    pub(super) fn wrote(&self, text: &str) -> bool {
        self.written == digest(text)
    }
}

/// The open journal. It holds a lock, so only one process has it at a time.
pub(super) struct Journal {
    directory: PathBuf,
    /// The oldest first.
    pub(super) steps: Vec<FileChange>,
    /// The `trunkline.toml` that the clients were pointed at.
    pub(super) config: Option<PathBuf>,
    _lock: File,
}

impl Journal {
    pub(super) fn open(state: &Path) -> Result<Self, ConfigError> {
        let directory = state.join(DIRECTORY);
        let lock = location::create_own_dir(&directory).and_then(|()| {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options.create(true).append(true).read(true).open(directory.join("lock"))
        });
        let lock = lock.map_err(|error| unwritable(&directory, &error))?;
        lock.try_lock().map_err(|error| {
            let message = format!("another `trunkline init` seems to be running: {error}");
            ConfigError::in_file(&directory, &message, "let it finish")
        })?;

        let (config, steps) = read(&directory.join(FILE_NAME))?;
        Ok(Self { directory, steps, config, _lock: lock })
    }

    /// Changes a file from `before` to `after`, and returns the path of its backup.
    pub(super) fn change(
        &mut self,
        client: Option<Client>,
        file: &Path,
        (before, after): (Option<&str>, &str),
        moved: &[String],
    ) -> Result<Option<PathBuf>, ConfigError> {
        let copy = before.map(|text| self.copy(file, text)).transpose()?;
        let backup = copy.as_deref().and_then(Path::file_name).map(PathBuf::from);
        let (written, moved) = (digest(after), moved.into());
        self.steps.push(FileChange { client, file: file.into(), backup, written, moved });
        self.save()?;
        let readers =
            if client.is_some() { Permissions::Unchanged } else { Permissions::OwnerOnly };
        if let Err(error) = replace(file, before, after, readers) {
            self.steps.pop();
            self.save()?;
            return Err(error);
        }
        Ok(copy)
    }

    /// Saves `text` as a backup, under a new name that ends like `file`'s.
    pub(super) fn copy(&self, file: &Path, text: &str) -> Result<PathBuf, ConfigError> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let suffix = format!("-{}", name.trim_start_matches('.'));
        let write = || -> io::Result<_> {
            let copy = Builder::new().prefix("").suffix(&suffix).tempfile_in(&self.directory)?;
            Ok(write_synced(copy, text)?.keep()?.1)
        };
        write().map_err(|error| unwritable(&self.directory, &error))
    }

    pub(super) fn backup(&self, step: &FileChange) -> Option<PathBuf> {
        Some(self.directory.join(step.backup.as_ref()?.file_name()?))
    }

    /// Drops the steps for `file`. The copies may hold secrets, so they go too once nothing needs them.
    pub(super) fn forget(&mut self, file: &Path, with_backups: bool) -> Result<(), ConfigError> {
        let steps: Vec<_> = self.steps.extract_if(.., |step| step.file == file).collect();
        self.save()?;
        for backup in steps.iter().filter(|_| with_backups).filter_map(|step| self.backup(step)) {
            let _already_gone = fs::remove_file(backup);
        }
        Ok(())
    }

    fn save(&self) -> Result<(), ConfigError> {
        let path = self.directory.join(FILE_NAME);
        let save = || -> io::Result<()> {
            let config =
                serde_json::to_value(self.config.as_ref().filter(|_| !self.steps.is_empty()))?;
            let stored = json!({ "version": VERSION, "config": config, "steps": serde_json::to_value(&self.steps)? });
            temp_file(&path, &format!("{stored:#}\n"))?.persist(&path)?;
            Ok(())
        };
        save().map_err(|error| unwritable(&path, &error))
    }
}

/// The `trunkline.toml` that the clients use. It takes no lock, since a journal is replaced
/// atomically.
pub(crate) fn recorded_config(state: &Path) -> Result<Option<PathBuf>, ConfigError> {
    let (config, steps) = read(&state.join(DIRECTORY).join(FILE_NAME))?;
    match config {
        Some(path) if !path.exists() && steps.iter().any(|step| step.client.is_some()) => {
            let help = "put it back, or run `trunkline init --undo` to give them their servers";
            Err(ConfigError::in_file(&path, "the clients use this file, and it is gone", help))
        }
        config => Ok(config),
    }
}

fn read(path: &Path) -> Result<(Option<PathBuf>, Vec<FileChange>), ConfigError> {
    if !path.exists() {
        return Ok((None, Vec::new()));
    }
    let stored = edit::read(path)?.parse::<Value>().unwrap_or_default();
    if stored["version"].as_u64().is_some_and(|version| version != VERSION) {
        let message = "this has another format version";
        return Err(ConfigError::in_file(path, message, "run the Trunkline that wrote it"));
    }
    Deserialize::deserialize(json!([stored["config"], stored["steps"]])).map_err(|_| {
        let help = "restore it; or remove it, and use the copies beside it by hand";
        ConfigError::in_file(path, "this journal is damaged", help)
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Permissions {
    Unchanged,
    OwnerOnly,
}

/// Atomically replaces a file's text `before` with `after`. A link is written through.
pub(super) fn replace(
    path: &Path,
    before: Option<&str>,
    after: &str,
    readers: Permissions,
) -> Result<(), ConfigError> {
    let target = load::canonical(path);
    let write = || -> io::Result<()> {
        let temp_file = temp_file(&target, after)?;
        if let Ok(old) = target.metadata() {
            if old.permissions().readonly() {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
            }
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(temp_file.as_file(), Some(old.uid()), Some(old.gid()))?;
            }
            if readers == Permissions::Unchanged {
                temp_file.as_file().set_permissions(old.permissions())?;
            }
        }
        // Checked last, since a running client may rewrite its file at any time.
        if fs::read_to_string(&target).ok().as_deref() != before {
            return Err(io::Error::other("another program has just changed it"));
        }
        temp_file.persist(&target)?;
        Ok(())
    };
    write().map_err(|error| unwritable(path, &error))
}

/// A temporary file beside `path` with `text`, which only its owner can read.
fn temp_file(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    write_synced(NamedTempFile::new_in(directory)?, text)
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> ConfigError {
    let help = "check that you may write to it and to its folder, and run the command again";
    ConfigError::in_file(path, &format!("can't write this: {error}"), help)
}

fn digest(text: &str) -> String {
    STANDARD.encode(Sha256::digest(text))
}
