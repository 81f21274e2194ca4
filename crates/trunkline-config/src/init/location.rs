//! Chooses where `init` writes, so that no secret lands where it may be committed or shared.

use std::io;
use std::path::{Path, PathBuf};

use super::journal::recorded_config;
use crate::environment::{repository, same_file};
use crate::state_dir::create_private_dir;
use crate::{ConfigError, Environment, find};

/// The `trunkline.toml` to create or add to. `has_secrets` is whether an entry may hold a secret.
pub(super) fn config_path(
    named: Option<&Path>,
    state: &Path,
    has_secrets: bool,
    environment: &Environment,
) -> Result<PathBuf, ConfigError> {
    let here = &environment.current_dir;
    let named =
        named.map(|path| environment.resolve(here, path).unwrap_or_else(|| here.join(path)));
    match (named.or_else(|| find::in_variable(environment)), recorded_config(state)?) {
        (Some(named), Some(earlier)) if !same_file(&named, &earlier) => {
            let help =
                "leave out --config and TRUNKLINE_CONFIG, or run `trunkline init --undo` first";
            Err(ConfigError::in_file(&earlier, "the clients already use this file", help))
        }
        (named, earlier) => {
            let local = find::in_current_dir(environment);
            let local = local.filter(|path| !has_secrets && !is_in_checkout(path));
            let path = earlier.or(named).or(local).or_else(|| find::in_user_dir(environment));
            let message = "there is no home to keep trunkline.toml in";
            path.ok_or_else(|| ConfigError::in_file(here, message, "name a file with --config"))
        }
    }
}

/// Whether git may pick up this file, or the one that it links to.
pub(super) fn is_in_checkout(path: &Path) -> bool {
    let real = path.ancestors().find_map(|path| path.canonicalize().ok());
    real.is_some_and(|path| repository(&path).is_some())
}

/// Whether the file is in the user's folder for Trunkline, which [`create_own_dir`] hides from git.
pub(super) fn is_in_own_dir(path: &Path, environment: &Environment) -> bool {
    !path.is_symlink() && find::in_user_dir(environment).is_some_and(|own| own == path)
}

/// Creates a folder that only Trunkline uses. Some people keep their whole home in git.
pub(super) fn create_own_dir(directory: &Path) -> io::Result<()> {
    create_private_dir(directory)?;
    let ignore = directory.join(".gitignore");
    if is_in_checkout(directory) && !ignore.exists() {
        std::fs::write(ignore, "# These files may hold secrets.\n*\n")?;
    }
    Ok(())
}
