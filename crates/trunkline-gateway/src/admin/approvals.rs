//! Deciding requests for approval. [`Store::approvals`] lists them.

use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Object;

use crate::audit::Audit;
use crate::store::{Approval, Decision, Store};

/// Approves or denies the request `id`, audits that, and returns the updated request.
///
/// The approver must be in one of the request's groups, and counts for each that they are in. A
/// denial overrides any approval that is still unused. `approver` is the result of checking their
/// credential, so that a decision refused for any reason is audited too.
pub async fn decide(
    store: &Store,
    audit: &Audit,
    id: &str,
    approver: Result<Principal>,
    decision: Decision<'_>,
) -> Result<Approval> {
    let (mut details, decided) = match &approver {
        Ok(approver) => {
            let decided = store.decide_approval(id, approver, decision).await;
            // A refusal leaves the id out: it may be a token pasted in the wrong place.
            let details = decided.as_ref().map(Approval::to_object).unwrap_or_default();
            (details.with("approver", approver.name()), decided)
        }
        Err(error) => (Object::new(), Err(error.clone())),
    };
    // The call's own records have the arguments, redacted as the configuration says.
    details.remove("arguments");
    match &decided {
        Ok(_) if decision.approves => audit.event("approval_granted", details).await,
        Ok(_) => audit.event("approval_denied", details).await,
        Err(error) => {
            let details = details.with("reason", error.message());
            audit.refused_event(approver.as_ref().ok(), "decision_refused", details).await;
        }
    }
    decided
}
