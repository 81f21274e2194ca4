//! Paths in the checkout and its target directory, and helpers for files and Cargo.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

/// A path in the checkout.
pub(crate) fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A path in the target directory, which is wherever Cargo put this program, or else its default.
pub(crate) fn target(path: &str) -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    program.ancestors().nth(2).map_or_else(|| source("target"), Path::to_owned).join(path)
}

/// The Cargo that started this program, at the root of the checkout.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(source(""));
    // `cargo run` sets these to describe xtask. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// The debug build of `trunkline`, with these arguments.
pub(crate) fn trunkline(args: &[&str]) -> Command {
    let mut trunkline = Command::new(target("debug/trunkline"));
    trunkline.args(args);
    trunkline
}

/// Builds the debug binaries. With the tests, dependencies get the features of `cargo test`, and
/// aren't built twice.
pub(crate) fn build() -> Result<()> {
    crate::process::run(cargo().args(["build", "--workspace", "--all-targets"]))
}

/// Makes `dir` an empty directory, so that nothing from an earlier run can pass for a result.
pub(crate) fn empty_dir(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("removing {}", dir.display()))?;
    }
    fs::create_dir_all(dir).with_context(|| format!("creating {}", dir.display()))
}

/// The text of a file, or an error that names it.
pub(crate) fn read(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let bytes = fs::read(path).with_context(|| format!("reading {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether the command line's filters select `name`. No filter selects everything.
pub(crate) fn selected(name: &str, filters: &[&str]) -> bool {
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}

/// The first fenced code block of a page of the manual that contains `text`.
pub(crate) fn code_block(page: &str, text: &str) -> Result<String> {
    let markdown = read(source(page))?;
    let block = markdown.split("```").skip(1).step_by(2).find(|block| block.contains(text));
    let code = block.and_then(|it| it.split_once('\n'));
    Ok(code.with_context(|| format!("{page} has no code block with {text}"))?.1.into())
}
