//! `cargo xtask lint`: the check of the layers, and the linters of the source that isn't Rust.

use std::process::Command;

use anyhow::Result;

use crate::install::{self, NODE_LINTERS, PYTHON_LINTERS, PYTHON_PEERS};
use crate::workspace::{source, target};
use crate::{layers, process};

pub(crate) fn run() -> Result<()> {
    layers::run()?;
    install::peers()?; // the scripts are checked against the peers' own types
    python()?;
    typescript()?;
    process::run(
        Command::new("shellcheck").args([".ci/run", "crates/xtask/fuzz/instrument"].map(source)),
    )
}

fn python() -> Result<()> {
    PYTHON_LINTERS.install()?;
    let dir = source("interop/python");
    for args in [&["format", "--no-cache", "--diff"][..], &["check", "--no-cache"]] {
        process::run(PYTHON_LINTERS.command("ruff").args(args).current_dir(&dir))?;
    }
    let mut mypy = PYTHON_LINTERS.command("mypy");
    mypy.env("MYPY_CACHE_DIR", target("mypy")).current_dir(dir);
    process::run(mypy.args([".", "--python-executable"]).arg(PYTHON_PEERS.program("python")))
}

fn typescript() -> Result<()> {
    NODE_LINTERS.install()?;
    let linter = |name| -> Result<Command> {
        let mut linter = NODE_LINTERS.command(name);
        linter.env("PATH", install::search_path()?);
        Ok(linter)
    };
    let (config, assets) =
        (source("interop/typescript"), source("crates/trunkline-console/assets"));
    for dir in [&config, &assets] {
        let check = ["ci", "--error-on-warnings", "--config-path"];
        process::run(linter("biome")?.args(check).arg(&config).current_dir(dir))?;
    }
    process::run(linter("tsc")?.current_dir(install::typescript_dir()))?;
    let options = ["--allowJs", "--checkJs", "--noEmit", "--strict", "--target", "es2023"];
    process::run(linter("tsc")?.args(options).args(["console.js", "fields.js"]).current_dir(assets))
}
