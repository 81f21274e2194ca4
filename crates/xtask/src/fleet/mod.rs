//! `cargo xtask fleet`: three gateways and three desks, with nginx and PostgreSQL, as `deploy/`
//! configures them.
//!
//! One PostgreSQL serves the whole run. Each check gets a database and a fleet of its own, and calls
//! it with a client that shares no code with Trunkline.

mod checks;
mod client;
mod http;
mod load;
mod stage;

use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};

use self::stage::{Postgres, Site, programs};
use crate::install;
use crate::tally::Tally;
use crate::workspace::{build, empty_dir, selected, target};

pub(crate) fn run(filters: &[&str]) -> Result<ExitCode> {
    let mut checks = checks::all();
    checks.retain(|check| selected(&check.name, filters));
    ensure!(!checks.is_empty(), "no check matches {filters:?}");
    programs::require_all()?;
    if checks.iter().any(|check| check.name.starts_with("sdk/")) {
        install::peers()?;
    }
    build()?;

    let logs = target("fleet")?;
    empty_dir(&logs)?;
    let postgres = Postgres::create(&logs)?;
    let mut tally = Tally::default();
    for check in &checks {
        let dir = logs.join(&check.name);
        tally.run(&check.name, || {
            let verdict = (check.run)(&Site::new(&dir, &postgres)?);
            verdict.map_err(|error| anyhow!("{error:#}\nlogs: {}", dir.display()))
        });
    }
    Ok(tally.finish())
}
