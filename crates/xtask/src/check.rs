//! A named check of `interop` or `fleet`, and the report of running a list of them.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

/// A check that runs in the environment `E`, and returns a one-line summary if it passes.
pub(crate) struct Check<E> {
    pub(crate) name: String,
    pub(crate) run: Box<CheckFn<E>>,
}

type CheckFn<E> = dyn Fn(&E) -> Result<String>;

impl<E> Check<E> {
    pub(crate) fn new(name: impl ToString, run: impl Fn(&E) -> Result<String> + 'static) -> Self {
        Self { name: name.to_string(), run: Box::new(run) }
    }
}

/// Prints a line for each check as it ends, and then the totals.
pub(crate) fn run_all<E>(
    checks: &[Check<E>],
    run: impl Fn(&Check<E>) -> Result<String>,
) -> ExitCode {
    let mut failed = 0;
    for check in checks {
        let (name, started) = (&check.name, Instant::now());
        let result = run(check);
        let seconds = started.elapsed().as_secs_f64();
        match result {
            Ok(summary) => println!("ok     {name} ({seconds:.1} s): {}", summary.trim()),
            Err(error) => {
                failed += 1;
                let error = format!("{error:#}").replace('\n', "\n       ");
                println!("FAILED {name} ({seconds:.1} s)\n       {error}");
            }
        }
    }
    println!("{} passed, {failed} failed", checks.len() - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
