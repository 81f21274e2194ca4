//! `cargo xtask`: the checks and measurements that need programs from outside the workspace.
//!
//! They use namespaces, `/proc` and CPU affinity. On other systems than Linux this library is empty,
//! which keeps `cargo test --workspace` working there.
#![cfg(target_os = "linux")]

mod bench;
mod check;
mod era;
mod fleet;
mod fuzz;
mod http;
mod install;
mod interop;
mod layers;
mod lint;
mod package;
mod process;
mod workspace;

use std::process::ExitCode;

use anyhow::{Result, bail};

/// Runs the task that the command line names.
pub fn run() -> Result<ExitCode> {
    const USAGE: &str = "usage:
  cargo xtask interop [--full] [FILTER...]   check against real clients, servers and the conformance suite
  cargo xtask fleet [FILTER...]              check three gateways with nginx and PostgreSQL, under faults
  cargo xtask bench [FILTER...]              measure speed, start-up and build time beside other servers
  cargo xtask fuzz [FILTER...]               fuzz the readers of messages, traces and configuration
  cargo xtask layers                         check what each crate and module of the gateway depends on
  cargo xtask lint                           the same, and lint the Python, TypeScript and shell
  cargo xtask package                        install and use the packaged crates outside the checkout

A FILTER selects the checks or cases whose name contains it.";

    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let (flags, words): (Vec<&str>, Vec<&str>) = args.iter().partition(|arg| arg.starts_with('-'));
    match (words.as_slice(), flags.as_slice()) {
        (["interop", filters @ ..], [] | ["--full"]) => {
            return interop::run(!flags.is_empty(), filters);
        }
        (["fleet", filters @ ..], []) => return fleet::run(filters),
        (["bench", filters @ ..], []) => bench::run(filters)?,
        (["fuzz", filters @ ..], []) => fuzz::run(filters)?,
        (["layers"], []) => layers::run()?,
        (["lint"], []) => lint::run()?,
        (["package"], []) => package::run()?,
        // `interop` and `bench` start this program again for these.
        (["isolated-check", name], []) => interop::run_isolated(name)?,
        (["measure", filters @ ..], []) => bench::measure(filters)?,
        (["mock-server", kind], []) => bench::mock_server::run(kind)?,
        _ => bail!(USAGE),
    }
    Ok(ExitCode::SUCCESS)
}
