//! Whether the gateway can take calls, for `/readyz`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::config::PolicyMode;
use crate::gateway::Gateway;
use crate::identity::Identity;

/// How long one check answers for. Anyone may ask, and each writes to the disk.
const CACHE_LIFETIME: Duration = Duration::from_millis(500);
/// A disk that hangs holds up every call too.
const DISK_TIMEOUT: Duration = Duration::from_secs(5);

/// Gives why every call would be refused, if it would. A stranger reads that.
type Check = Shared<BoxFuture<'static, Option<String>>>;

#[derive(Default)]
pub(super) struct Readiness(Mutex<Option<(Instant, Check)>>);

impl Readiness {
    /// The check that is running or recent, or else a new one.
    pub(super) fn check(&self, gateway: &Gateway, identity: &Arc<Identity>) -> Check {
        let mut last = self.0.lock();
        last.take_if(|(at, check)| match check.peek() {
            // A call has been refused since it found no obstacle.
            Some(None) if gateway.audit().is_failing() => true,
            finished => finished.is_some() && at.elapsed() >= CACHE_LIFETIME,
        });
        let (_, check) = last.get_or_insert_with(|| {
            let (gateway, identity) = (gateway.clone(), identity.clone());
            let check = async move { obstacle(&gateway, &identity).await }.boxed().shared();
            // A check that its caller left would otherwise keep its place in the store's queue.
            tokio::spawn(check.clone());
            (Instant::now(), check)
        });
        check.clone()
    }
}

async fn obstacle(gateway: &Gateway, identity: &Identity) -> Option<String> {
    let audit = timeout(DISK_TIMEOUT, gateway.audit().check_writable());
    let (audit, credentials) = tokio::join!(audit, identity.obstacle());
    let audit = match audit {
        Ok(Ok(())) => None,
        Ok(Err(error)) => {
            Some(error.details().find(|it| it.0 == "cause").map(|it| it.1.to_owned()))
        }
        Err(_) => Some(None),
    };
    let audit = audit.map(|cause| {
        let cause = cause.as_deref().unwrap_or("the disk doesn't answer");
        format!("the audit log can't be written: {cause}")
    });
    let reasons = [audit.as_deref(), credentials.as_deref(), servers(gateway), policy(gateway)];
    Some(Vec::from_iter(reasons.into_iter().flatten()).join("; ")).filter(|it| !it.is_empty())
}

fn servers(gateway: &Gateway) -> Option<&'static str> {
    let servers = gateway.upstreams();
    if !servers.iter().all(|it| it.instances.is_down()) {
        None
    } else if servers.is_empty() {
        Some("no server is configured")
    } else if servers.iter().any(|it| it.instances.login_advice().is_some()) {
        Some("no server is up, and one needs a login")
    } else {
        Some("no server is up")
    }
}

fn policy(gateway: &Gateway) -> Option<&'static str> {
    let policy = gateway.guard().policy.in_mode(PolicyMode::Enforce)?;
    policy.permits_nothing().then_some("the policy permits nothing")
}
