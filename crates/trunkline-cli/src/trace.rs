//! Opens the file that `--trace` names.

use std::path::Path;

use trunkline::trace::Tracer;

use crate::failure::Failure;

/// `serves_stdio` says that standard input and output belong to a client.
pub(crate) fn open(path: &Path, serves_stdio: bool) -> Result<Tracer, Failure> {
    if serves_stdio && is_a_standard_stream(path) {
        return Err(Failure::usage(
            format!("a trace in {path:?} would land among the client's messages"),
            "give --trace a file of its own, or /dev/stderr",
        ));
    }
    Ok(trunkline_inspect::trace::append_to(path)?)
}

#[cfg(unix)]
fn is_a_standard_stream(path: &Path) -> bool {
    use std::io::{self, IsTerminal};
    use std::os::unix::fs::MetadataExt;

    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is = |other: &str| identity(path).is_some() && identity(path) == identity(other.as_ref());
    // On a terminal the three streams are one, and no client reads it.
    let is_harmless = is("/dev/null") || (path == "/dev/stderr" && io::stderr().is_terminal());
    (is("/dev/stdout") || is("/dev/stdin")) && !is_harmless
}

/// Windows has no path for a pipe that a process was given.
#[cfg(not(unix))]
fn is_a_standard_stream(_path: &Path) -> bool {
    false
}
