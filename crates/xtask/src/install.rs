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

/// The official SDKs' clients, each a [`script`] that takes a job file.
pub(crate) const SDK_CLIENTS: [(&str, &str); 2] =
    [("typescript", "client.ts"), ("python", "client.py")];

/// The public servers. Those on version 1 of the Python SDK can't share an environment with the rest.
pub(crate) const SERVERS: [Pins; 5] =
    [NODE_PEERS, PYTHON_PEERS, Pins("servers.npm"), Pins("servers.pip"), Pins("servers-sdk1.pip")];

const NODE_BIN: &str = "node_modules/.bin";

/// The name of a file in `interop/pins/`, whose extension selects the installer. Each line is an
/// option for the installer, or a package with its exact version.
#[derive(Clone, Copy)]
pub(crate) struct Pins<'a>(pub(crate) &'a str);

impl Pins<'_> {
    pub(crate) fn install(self) -> Result<()> {
        let pins = read(source("interop/pins").join(self.0))?;
        install_once(&self.dir(), &pins, || run(self.installer()?.args(pins.lines())))
            .with_context(|| format!("installing interop/pins/{}", self.0))
    }

    /// Prepares the empty directory, and returns the command that installs packages into it.
    fn installer(self) -> Result<Command> {
        let dir = self.dir();
        let mut installer;
        if self.0.ends_with(".npm") {
            installer = Command::new("npm");
            installer.args(["install", "--no-audit", "--no-fund", "--loglevel=error"]);
            installer.arg("--prefix").arg(dir);
        } else if self.0.ends_with(".pip") {
            run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
            installer = self.command("pip");
            installer.args(["install", "--quiet", "--disable-pip-version-check"]);
        } else {
            installer = Command::new("micromamba");
            installer.args(["create", "--quiet", "--yes", "--override-channels"]);
            installer.args(["--channel", "conda-forge", "--prefix"]).arg(dir);
        }
        Ok(installer)
    }

    pub(crate) fn dir(self) -> PathBuf {
        target("installed").join(self.0)
    }

    pub(crate) fn program(self, name: &str) -> PathBuf {
        self.dir().join(if self.0.ends_with(".npm") { NODE_BIN } else { "bin" }).join(name)
    }

    pub(crate) fn command(self, name: &str) -> Command {
        Command::new(self.program(name))
    }
}

/// Empties `dir` and installs into it, unless the last install there had the same `recipe`.
fn install_once(dir: &Path, recipe: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
    fs::create_dir_all(target("installed"))?;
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
    install_once(&target("installed/weights"), &read(&script)?, || {
        run(CONVERTER.command("python").arg(&script).arg(weights()))
    })
}

pub(crate) fn weights() -> PathBuf {
    target("installed/weights/model.gguf")
}

/// Installs the official SDKs, the public servers and the conformance suite.
pub(crate) fn peers() -> Result<()> {
    NODE_PEERS.install()?;
    PYTHON_PEERS.install()?;
    let scripts = typescript_dir();
    empty_dir(&scripts)?;
    for entry in fs::read_dir(source("interop/typescript"))? {
        let entry = entry?;
        fs::copy(entry.path(), scripts.join(entry.file_name()))?;
    }
    Ok(())
}

/// The copy of `interop/typescript/`. Node and tsc look for packages in a script's ancestors.
pub(crate) fn typescript_dir() -> PathBuf {
    NODE_PEERS.dir().join("typescript")
}

/// Runs a script of `interop/typescript/` or `interop/python/` on the pinned interpreter.
pub(crate) fn script(name: &str) -> Command {
    let (mut interpreter, dir) = match name.ends_with(".py") {
        true => (PYTHON_PEERS.command("python"), source("interop/python")),
        false => (NODE_PEERS.command("node"), typescript_dir()),
    };
    interpreter.arg(dir.join(name));
    interpreter
}

/// A `PATH` on which the pinned Node comes before the system's.
pub(crate) fn search_path() -> Result<OsString> {
    let system = env::var_os("PATH").unwrap_or_default();
    let node = NODE_PEERS.dir().join(NODE_BIN);
    Ok(env::join_paths([node].into_iter().chain(env::split_paths(&system)))?)
}
