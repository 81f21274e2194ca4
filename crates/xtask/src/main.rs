//! The entry point of `cargo xtask`. The tasks are in the library, which is built on Linux only.

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    let result = xtask::run();
    #[cfg(not(target_os = "linux"))]
    let result: anyhow::Result<_> = Err(anyhow::anyhow!("`cargo xtask` runs on Linux only"));
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
