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

pub(crate) const NODE_PEERS: Pins = Pins("peers.npm");
pub(crate) const PYTHON_PEERS: Pins = Pins("peers.pip");
pub(crate) const AGENTS: Pins = Pins("agents.npm");
pub(crate) const APPS: Pins = Pins("apps.npm");
pub(crate) const LLAMA: Pins = Pins("llama.conda");
const CONVERTER: Pins = Pins("model.pip");
pub(crate) const NODE_LINTERS: Pins = Pins("linters.npm");
pub(crate) const PYTHON_LINTERS: Pins = Pins("linters.pip");

/// The public servers. Those on version 1 of the Python SDK can't share an environment with the rest.
pub(crate) const SERVERS: [Pins; 5] =
    [NODE_PEERS, PYTHON_PEERS, Pins("servers.npm"), Pins("servers.pip"), Pins("servers-sdk1.pip")];

/// The name of a file in `interop/pins/`, whose extension selects the installer. Each line is an
/// option for the installer, or a package with its exact version.
#[derive(Clone, Copy)]
pub(crate) struct Pins<'a>(pub(crate) &'a str);

impl Pins<'_> {
    pub(crate) fn install(self) -> Result<()> {
        let pins = read(source("interop/pins").join(self.0))?;
        install_once(&self.dir()?, &pins, || run(self.installer()?.args(pins.lines())))
            .with_context(|| format!("installing interop/pins/{}", self.0))
    }

    /// Prepares the empty directory, and returns the command that installs packages into it.
    fn installer(self) -> Result<Command> {
        let dir = self.dir()?;
        let mut installer;
        if self.0.ends_with(".npm") {
            installer = Command::new("npm");
            installer.args(["install", "--no-audit", "--no-fund", "--loglevel=error"]);
            installer.arg("--prefix").arg(dir);
        } else if self.0.ends_with(".pip") {
            run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
            installer = Command::new(self.program("pip")?);
            installer.args(["install", "--quiet", "--disable-pip-version-check"]);
        } else {
            installer = Command::new("micromamba");
            installer.args(["create", "--quiet", "--yes", "--override-channels"]);
            installer.args(["--channel", "conda-forge", "--prefix"]).arg(dir);
        }
        Ok(installer)
    }

    pub(crate) fn dir(self) -> Result<PathBuf> {
        Ok(target("installed")?.join(self.0))
    }

    pub(crate) fn program(self, name: &str) -> Result<PathBuf> {
        Ok(self.bin_dir()?.join(name))
    }

    fn bin_dir(self) -> Result<PathBuf> {
        Ok(self.dir()?.join(if self.0.ends_with(".npm") { "node_modules/.bin" } else { "bin" }))
    }
}

/// Empties `dir` and installs into it, unless the last install there had the same `recipe`.
fn install_once(dir: &Path, recipe: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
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
    install()?;
    Ok(fs::write(stamp, recipe)?)
}

/// Installs llama.cpp, and a small model at [`weights`].
pub(crate) fn local_model() -> Result<()> {
    LLAMA.install()?;
    CONVERTER.install()?;
    let script = source("interop/python/local_model.py");
    install_once(&target("installed/weights")?, &read(&script)?, || {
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

/// Runs a script of `interop/typescript/` on the pinned Node.
pub(crate) fn script(name: &str) -> Result<Command> {
    let mut node = Command::new(NODE_PEERS.program("node")?);
    node.arg(typescript_dir()?.join(name));
    Ok(node)
}

/// A `PATH` on which the pinned Node comes before the system's.
pub(crate) fn search_path() -> Result<OsString> {
    let system = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([NODE_PEERS.bin_dir()?].into_iter().chain(env::split_paths(&system)))?)
}
