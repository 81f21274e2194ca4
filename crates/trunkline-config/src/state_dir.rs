//! The directory for what the gateway keeps between runs.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use tempfile::NamedTempFile;

use crate::Environment;

/// The state directory as an absolute path: `explicit`, else `TRUNKLINE_STATE`, else the
/// platform's. If it is missing it is created, for its owner only.
pub fn state_dir(explicit: Option<&Path>) -> io::Result<PathBuf> {
    state_dir_with(explicit, &Environment::process())
}

/// Like [`state_dir`], with `TRUNKLINE_STATE`, `~` and relative paths read against `environment`.
pub fn state_dir_with(explicit: Option<&Path>, environment: &Environment) -> io::Result<PathBuf> {
    const HELP: &str = "name another with --state or TRUNKLINE_STATE";
    let directory = locate(explicit, environment).ok_or_else(|| {
        io::Error::other(format!("there is no home to keep the state directory in; {HELP}"))
    })?;

    create_private_dir(&directory).map_err(|error| {
        let message = format!("can't create the state directory {directory:?}: {error}; {HELP}");
        io::Error::new(error.kind(), message)
    })?;
    Ok(directory)
}

/// Where the state directory is, whether or not it exists.
pub(crate) fn locate(explicit: Option<&Path>, environment: &Environment) -> Option<PathBuf> {
    let variable = environment.var_os("TRUNKLINE_STATE").filter(|path| !path.is_empty());
    if let Some(path) = explicit.or(variable.map(Path::new)) {
        return environment.resolve(&environment.current_dir, path);
    }
    let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
    Some(platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("trunkline"))
}

/// Creates a directory for its owner only. An existing one keeps its permissions, as it may be
/// shared.
pub(crate) fn create_private_dir(directory: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)
}

/// Writes `text` to a temporary file, and through to the disk.
pub(crate) fn write_synced(mut file: NamedTempFile, text: &str) -> io::Result<NamedTempFile> {
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all().map(|()| file)
}
