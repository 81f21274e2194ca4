//! A line for each check, and one for all of them.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

#[derive(Default)]
pub(crate) struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    /// A check returns a few words on what it saw.
    pub(crate) fn run(&mut self, name: &str, check: impl FnOnce() -> Result<String>) {
        let started = Instant::now();
        let verdict = check();
        let seconds = started.elapsed().as_secs_f64();
        match verdict {
            Ok(summary) => {
                self.passed += 1;
                println!("ok     {name} ({seconds:.1} s): {}", summary.trim());
            }
            Err(error) => {
                self.failed += 1;
                let error = format!("{error:#}").replace('\n', "\n       ");
                println!("FAILED {name} ({seconds:.1} s)\n       {error}");
            }
        }
    }

    pub(crate) fn finish(self) -> ExitCode {
        println!("{} passed, {} failed", self.passed, self.failed);
        if self.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
