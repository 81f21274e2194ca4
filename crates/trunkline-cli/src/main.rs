//! The `trunkline` binary: arguments and printing over the SDK and the gateway.

// These macros panic on a closed pipe, and would print a server's text as it is. Use `terminal`.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod allocator;
mod arguments;
mod asks;
mod commands;
mod failure;
#[cfg(test)]
mod help_tests;
mod hosting;
mod pins;
mod report;
mod schema;
mod session;
mod settings;
mod signals;
mod target;
mod terminal;
mod trace;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::failure::Failure;
use crate::settings::State;

/// Any MCP servers behind one endpoint that any MCP client can use
#[derive(Parser)]
#[command(name = "trunkline", version)]
#[command(after_help = "Examples:
  trunkline serve
  trunkline init
  trunkline call add a=19 b=23 -- trunkline sample demo
  trunkline doctor --url https://mcp.example.com/mcp")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    state: State,
}

fn main() -> ExitCode {
    let _flushed = terminal::log_queue::FlushOnExit;
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report().into(),
    }
}

fn run(Cli { command, state }: Cli) -> Result<(), Failure> {
    // A request costs least on the thread that read it, so there is no work stealing.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_keep_alive(allocator::THREAD_KEEP_ALIVE)
        .enable_all()
        .build()?;
    allocator::keep_releasing();
    let result = runtime.block_on(command.run(&state));
    // A thread may still be waiting for the user to type.
    runtime.shutdown_background();
    result
}
