//! Writing a call in the audit log before it is sent.

use trunkline::{Error, Outcome, Result};

use super::audit_entry::AuditEntry;
use super::consent::{Consented, ConsentedCall};
use crate::audit::{Audit, RunningCall};

/// A call whose intent is in the log. Nothing else can be sent.
pub(super) struct Audited {
    call: ConsentedCall,
    ticket: RunningCall,
}

impl Audited {
    pub(super) fn call(&self) -> &ConsentedCall {
        &self.call
    }

    pub(super) fn ticket(&self) -> &RunningCall {
        &self.ticket
    }

    /// Records how it ended. A consent that no server may have acted on can be used again after this.
    pub(super) async fn finish(self, outcome: Outcome) {
        self.ticket.finish(outcome);
        self.call.consent.settle().await;
    }
}

pub(super) async fn record(
    consented: Consented,
    audit_entry: &AuditEntry,
    audit: &Audit,
) -> Result<Audited> {
    let call = consented.into_call();
    match audit.intent(&audit_entry.details()).await {
        Ok(ticket) => Ok(Audited { call, ticket }),
        Err(_) => {
            call.consent.settle().await;
            let message = "Denied: the gateway can't write its audit log, so nothing runs.";
            Err(Error::new(Outcome::Denied, message))
        }
    }
}
