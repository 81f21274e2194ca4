//! A person's yes or no to a call that waits, stored and audited in one way wherever it is given.

use trunkline::endpoint::Principal;
use trunkline::wire::Object;
use trunkline::{Error, Result};

use crate::Store;
use crate::audit::Audit;
use crate::store::Approval;

/// An answer to a request for approval.
#[derive(Debug, Clone, Copy)]
pub struct Decision<'a> {
    pub(crate) approves: bool,
    pub(crate) note: &'a str,
    pub(crate) unless_approved: bool,
}

impl<'a> Decision<'a> {
    /// Lets the call run once, when its caller makes it again.
    pub const APPROVE: Self = Self { approves: true, note: "", unless_approved: false };
    /// Refuses the call until the request expires.
    pub const DENY: Self = Self { approves: false, note: "", unless_approved: false };
    /// The most characters that a note may have.
    pub const LONGEST_NOTE: usize = 500;

    /// With a few words for the log and the caller.
    #[must_use]
    pub fn with_note(self, note: &'a str) -> Self {
        Self { note, ..self }
    }

    /// Refused if this person's yes is already counted. It is for a button, which a second tap
    /// may hit before its page has changed.
    #[must_use]
    pub fn unless_approved(self) -> Self {
        Self { unless_approved: true, ..self }
    }

    /// Decides the request `id`, and audits that. `approver` is the result of checking their
    /// credential, so that a decision which is refused for any reason is audited too.
    pub async fn make(
        self,
        id: &str,
        approver: Result<Principal>,
        store: &Store,
        audit: &Audit,
    ) -> Result<Approval> {
        let approver = match approver {
            Ok(approver) => approver,
            Err(error) => return Err(refuse(audit, Object::new(), error).await),
        };
        let approval = match store.decide_approval(id, &approver, self).await {
            Ok(approval) => approval,
            Err(error) => {
                let details = Object::new().with("approver", approver.name());
                return Err(refuse(audit, details, error).await);
            }
        };
        // The call's own records have the arguments, redacted as the configuration says.
        let mut details = approval.to_object().with("approver", approver.name());
        details.remove("arguments");
        let event = if self.approves { "approval_granted" } else { "approval_denied" };
        audit.event(event, details).await;
        Ok(approval)
    }
}

/// The id is left out: it may be a misplaced token.
async fn refuse(audit: &Audit, details: Object, error: Error) -> Error {
    audit.event("decision_refused", details.with("reason", error.message())).await;
    error
}
