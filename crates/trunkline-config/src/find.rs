//! Which file a command uses when none is named.

use std::path::{Path, PathBuf};

use crate::{ConfigError, Environment, init, state_dir};

const FILE_NAME: &str = "trunkline.toml";

/// The configuration to use when none is named: the file in `TRUNKLINE_CONFIG`, else
/// `./trunkline.toml`, else the one that `init` recorded, else `trunkline/trunkline.toml` in the
/// user's configuration directory.
///
/// `state` is the state directory, if the user named one. Nothing is created.
pub fn find(
    state: Option<&Path>,
    environment: &Environment,
) -> Result<Option<PathBuf>, ConfigError> {
    if let Some(path) = in_variable(environment) {
        if !exists(&path) {
            let message = "TRUNKLINE_CONFIG names this file, and it does not exist";
            return Err(ConfigError::in_file(&path, message, "correct the variable, or unset it"));
        }
        return Ok(Some(path));
    }
    if let Some(path) = in_current_dir(environment) {
        return Ok(Some(path));
    }
    let state = state_dir::locate(state, environment);
    let recorded = state.map(|state| init::recorded_config(&state)).transpose()?.flatten();
    Ok(recorded.or_else(|| in_user_dir(environment).filter(|path| exists(path))))
}

/// Every file that [`find`] chooses among.
pub(crate) fn candidates(state: &Path, environment: &Environment) -> Vec<PathBuf> {
    let recorded = init::recorded_config(state).ok().flatten();
    let all =
        [in_variable(environment), in_current_dir(environment), recorded, in_user_dir(environment)];
    all.into_iter().flatten().filter(|path| exists(path)).collect()
}

pub(crate) fn in_variable(environment: &Environment) -> Option<PathBuf> {
    environment.directory("TRUNKLINE_CONFIG")
}

pub(crate) fn in_current_dir(environment: &Environment) -> Option<PathBuf> {
    Some(environment.current_dir.join(FILE_NAME)).filter(|path| exists(path))
}

/// The user's own file, whether or not it exists.
pub(crate) fn in_user_dir(environment: &Environment) -> Option<PathBuf> {
    Some(environment.config_dir(std::env::consts::OS)?.join("trunkline").join(FILE_NAME))
}

/// A broken link counts, so that it is reported and not silently passed over.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
