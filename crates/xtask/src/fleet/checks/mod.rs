//! The checks, by name.

mod faults;
mod metrics;
mod once;
mod policy;
mod proxy;
mod rounds;
mod sdks;
mod store;

use anyhow::Result;

use super::client::ERAS;
use super::stage::Site;

/// A named check. It returns a few words on what it saw.
pub(super) struct Check {
    pub(super) name: String,
    pub(super) run: Box<CheckFn>,
}

type CheckFn = dyn Fn(&Site<'_>) -> Result<String>;

impl Check {
    fn new(name: &str, run: impl Fn(&Site<'_>) -> Result<String> + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }
}

pub(super) fn all() -> Vec<Check> {
    let mut checks = vec![
        Check::new("nginx/503", proxy::passes_on_what_was_refused),
        Check::new("nginx/headers", proxy::passes_every_header),
        Check::new("nginx/session", proxy::passes_the_longest_session_id),
        Check::new("nginx/lost", proxy::never_repeats_what_was_sent),
        Check::new("store/migration", store::migration),
        Check::new("store/outage", store::outage),
        Check::new("store/pgbouncer", store::through_pgbouncer),
        Check::new("store/secret", store::another_secret),
        Check::new("store/tests", store::tests),
        Check::new("revocation", policy::revocation),
        Check::new("once/approval", once::approval),
        Check::new("once/confirmation", once::confirmation),
        Check::new("balance", rounds::balance),
        Check::new("metrics", metrics::counts),
    ];
    for desks in ERAS {
        for client in ERAS {
            let eras = format!("{client}-client/{desks}-desks");
            let rounds = move |site: &Site<'_>| rounds::anywhere(site, client, desks);
            let policy = move |site: &Site<'_>| policy::decisions(site, client, desks);
            checks.push(Check::new(&format!("rounds/{eras}"), rounds));
            checks.push(Check::new(&format!("policy/{eras}"), policy));
        }
        let mut check = |name, run: fn(&Site<'_>, _) -> Result<String>| {
            checks.push(Check::new(&format!("{name}/{desks}-desks"), move |site| run(site, desks)));
        };
        check("state/foreign", rounds::foreign_state);
        check("state/expired", rounds::expired_state);
        check("sdk", sdks::official_clients);
        check("load/restart", faults::rolling_restart);
        check("load/reload", faults::reload);
        check("load/kill-gateway", faults::kill_gateway);
        check("load/kill-desk", faults::kill_desk);
    }
    checks.sort_by(|one, other| one.name.cmp(&other.name));
    checks
}
