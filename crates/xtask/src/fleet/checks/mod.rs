//! The checks, by name.

mod faults;
mod metrics;
mod nginx;
mod policy;
mod round_trips;
mod store;

use anyhow::Result;

use super::cluster::CheckEnv;
use crate::check::Check;
use crate::era::ERAS;

pub(super) fn all() -> Vec<Check<CheckEnv>> {
    let mut checks = vec![
        Check::new("nginx/503", nginx::passes_on_what_was_refused),
        Check::new("nginx/headers", nginx::passes_every_header),
        Check::new("nginx/session", nginx::passes_the_longest_session_id),
        Check::new("nginx/lost", nginx::never_repeats_what_was_sent),
        Check::new("store/migration", store::migration),
        Check::new("store/outage", store::outage),
        Check::new("store/pgbouncer", store::through_pgbouncer),
        Check::new("store/secret", store::another_secret),
        Check::new("store/tests", store::tests),
        Check::new("revocation", policy::revocation),
        Check::new("once/approval", policy::single_use_approval),
        Check::new("once/confirmation", policy::single_use_confirmation),
        Check::new("balance", round_trips::balance),
        Check::new("metrics", metrics::counts),
    ];
    for desks in ERAS {
        for client in ERAS {
            let eras = format!("{client}-client/{desks}-desks");
            let rounds = move |env: &CheckEnv| round_trips::across_instances(env, client, desks);
            let policy = move |env: &CheckEnv| policy::decisions(env, client, desks);
            checks.push(Check::new(format!("rounds/{eras}"), rounds));
            checks.push(Check::new(format!("policy/{eras}"), policy));
        }
        let mut check = |name, run: fn(&CheckEnv, _) -> Result<String>| {
            checks.push(Check::new(format!("{name}/{desks}-desks"), move |env| run(env, desks)));
        };
        check("state/foreign", round_trips::foreign_state);
        check("state/expired", round_trips::expired_state);
        check("sdk", round_trips::official_clients);
        check("load/restart", faults::rolling_restart);
        check("load/reload", faults::reload);
        check("load/kill-gateway", faults::kill_gateway);
        check("load/kill-desk", faults::kill_desk);
    }
    checks.sort_by(|one, other| one.name.cmp(&other.name));
    checks
}
