//! `cargo xtask fleet`: three gateways and three desks, with nginx and PostgreSQL, as `deploy/`
//! configures them.
//!
//! One PostgreSQL serves the whole run. Each check gets a database and a fleet of its own, and calls
//! it with a client that shares no code with Trunkline.

mod checks;
mod client;
mod cluster;
mod load;

use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};

use self::cluster::{CheckEnv, Postgres, programs};
use crate::workspace::{build, empty_dir, selected, target};
use crate::{check, install};

pub(crate) fn run(filters: &[&str]) -> Result<ExitCode> {
    let mut checks = checks::all();
    checks.retain(|check| selected(&check.name, filters));
    ensure!(!checks.is_empty(), "no check matches {filters:?}");
    programs::require_all()?;
    if checks.iter().any(|check| check.name.starts_with("sdk/")) {
        install::peers()?;
    }
    build()?;

    let logs = target("fleet");
    empty_dir(&logs)?;
    let postgres = Rc::new(Postgres::create(&logs)?);
    Ok(check::run_all(&checks, |check| {
        let dir = logs.join(&check.name);
        let result = (check.run)(&CheckEnv::new(&dir, postgres.clone())?);
        result.map_err(|error| anyhow!("{error:#}\nlogs: {}", dir.display()))
    }))
}
