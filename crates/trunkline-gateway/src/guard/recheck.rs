//! Whether a call is still permitted and trusted when it is about to be sent.
//!
//! Any step may have waited for minutes behind the caller's other jobs, and the policy or a pin may
//! have changed meanwhile.

use trunkline::{Outcome, Result, work};

use super::decide::Decided;
use super::intent::Audited;
use super::{ActivePolicy, trust};
use crate::catalog::Viewer;

/// A call that the policy and the pins allow at this moment.
pub(super) struct Rechecked(Audited);

impl Rechecked {
    pub(super) fn into_audited(self) -> Audited {
        self.0
    }
}

pub(super) async fn check(
    mut audited: Audited,
    mut decided: Decided,
    policy: &ActivePolicy,
    viewer: &mut Viewer,
) -> Result<Rechecked> {
    let mut allowed = Ok(());
    while allowed.is_ok() && policy.update(viewer) {
        let (owner, size) = (viewer.principal.name(), audited.call().route.request().size());
        let input = (audited, decided, viewer.clone());
        let deciding = work::compute(owner, size, input, |(audited, decided, viewer)| {
            decided.check_again(&audited.call().route, viewer)
        });
        (allowed, (audited, decided, _)) = Box::pin(deciding).await;
    }
    if let Err(denial) = allowed.and_then(|()| trust::check_pin(&audited.call().route)) {
        Box::pin(audited.finish(Outcome::Denied)).await;
        return Err(denial);
    }
    Ok(Rechecked(audited))
}
