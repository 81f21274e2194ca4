//! Installs the pinned third-party programs of `interop/pins/` under `target/installed/`.
//!
//! Each pin file gets a directory of its own, which is installed again only when the file changes.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::run;
use crate::workspace::{empty_dir, read, source, target};

pub(crate) const NODE_PEERS: Pins = Pins::Npm("peers");
pub(crate) const PYTHON_PEERS: Pins = Pins::Pip("peers");
pub(crate) const AGENTS: Pins = Pins::Npm("agents");
pub(crate) const APPS: Pins = Pins::Npm("apps");
pub(crate) const LLAMA: Pins = Pins::Conda("llama");
const CONVERTER: Pins = Pins::Pip("model");
pub(crate) const NODE_LINTERS: Pins = Pins::Npm("linters");
pub(crate) const PYTHON_LINTERS: Pins = Pins::Pip("linters");

/// The public servers. Those on version 1 of the Python SDK can't share an environment with the rest.
pub(crate) const SERVERS: [Pins; 5] = [
    NODE_PEERS,
    PYTHON_PEERS,
    Pins::Npm("servers"),
    Pins::Pip("servers"),
    Pins::Pip("servers-sdk1"),
];

/// A file that lists one package and its exact version a line, after any options for the installer.
#[derive(Clone, Copy)]
pub(crate) enum Pins {
    Npm(&'static str),
    Pip(&'static str),
    Conda(&'static str),
}

impl Pins {
    pub(crate) fn install(self) -> Result<()> {
        let (name, dir) = (self.file_name(), self.dir()?);
        let pins = read(source("interop/pins").join(&name))?;
        fill_once(&dir, &pins, || run(self.installer()?.args(pins.lines())))
            .with_context(|| format!("installing interop/pins/{name}"))
    }

    /// Prepares the empty directory, and returns the command that installs packages into it.
    fn installer(self) -> Result<Command> {
        let dir = self.dir()?;
        let mut installer;
        match self {
            Self::Npm(_) => {
                installer = Command::new("npm");
                installer.args(["install", "--no-audit", "--no-fund", "--loglevel=error"]);
                installer.arg("--prefix").arg(dir);
            }
            Self::Pip(_) => {
                run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
                installer = Command::new(self.program("pip")?);
                installer.args(["install", "--quiet", "--disable-pip-version-check"]);
            }
            Self::Conda(_) => {
                installer = Command::new("micromamba");
                installer.args(["create", "--quiet", "--yes", "--override-channels"]);
                installer.args(["--channel", "conda-forge", "--prefix"]).arg(dir);
            }
        }
        Ok(installer)
    }

    pub(crate) fn dir(self) -> Result<PathBuf> {
        Ok(target("installed")?.join(self.file_name()))
    }

    pub(crate) fn program(self, name: &str) -> Result<PathBuf> {
        Ok(self.bin_dir()?.join(name))
    }

    fn bin_dir(self) -> Result<PathBuf> {
        Ok(self.dir()?.join(match self {
            Self::Npm(_) => "node_modules/.bin",
            Self::Pip(_) | Self::Conda(_) => "bin",
        }))
    }

    fn file_name(self) -> String {
        match self {
            Self::Npm(name) => format!("{name}.npm"),
            Self::Pip(name) => format!("{name}.pip"),
            Self::Conda(name) => format!("{name}.conda"),
        }
    }
}

/// The one of [`SERVERS`] that has this file name.
pub(crate) fn server_pins(file_name: &str) -> Result<Pins> {
    let found = SERVERS.into_iter().find(|pins| pins.file_name() == file_name);
    found.with_context(|| format!("no public servers are installed from {file_name}"))
}

/// Empties `dir` and fills it, unless it was last filled from the same `recipe`.
fn fill_once(dir: &Path, recipe: &str, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    fs::create_dir_all(target("installed")?)?;
    let lock = File::create(dir.with_added_extension("lock"))?;
    lock.lock()?;
    // The stamp is written last, so that an interrupted install is done again.
    let stamp = dir.join("pins");
    if read(&stamp).is_ok_and(|installed| installed == recipe) {
        return Ok(());
    }
    eprintln!("installing {}", dir.file_name().unwrap_or_default().display());
    empty_dir(dir)?;
    fill()?;
    Ok(fs::write(stamp, recipe)?)
}

/// Installs llama.cpp, and a small model at [`weights`].
pub(crate) fn local_model() -> Result<()> {
    LLAMA.install()?;
    CONVERTER.install()?;
    let script = source("interop/python/local_model.py");
    fill_once(&target("installed/weights")?, &read(&script)?, || {
        run(Command::new(CONVERTER.program("python")?).arg(&script).arg(weights()?))
    })
}

pub(crate) fn weights() -> Result<PathBuf> {
    target("installed/weights/model.gguf")
}

/// Installs the official SDKs, the public servers and the conformance suite.
pub(crate) fn peers() -> Result<()> {
    NODE_PEERS.install()?;
    PYTHON_PEERS.install()?;
    let scripts = typescript_dir()?;
    empty_dir(&scripts)?;
    for entry in fs::read_dir(source("interop/typescript"))? {
        let entry = entry?;
        fs::copy(entry.path(), scripts.join(entry.file_name()))?;
    }
    Ok(())
}

/// The copy of `interop/typescript/`. Node and tsc look for packages in a script's ancestors.
pub(crate) fn typescript_dir() -> Result<PathBuf> {
    Ok(NODE_PEERS.dir()?.join("typescript"))
}

/// A `PATH` on which the pinned Node comes before the system's.
pub(crate) fn search_path() -> Result<OsString> {
    let system = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([NODE_PEERS.bin_dir()?].into_iter().chain(env::split_paths(&system)))?)
}
