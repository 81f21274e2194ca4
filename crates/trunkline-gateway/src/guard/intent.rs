//! Writing a call in the audit log before it is sent.

use trunkline::{Error, Outcome, Result};

use super::consent::{Cleared, ClearedCall};
use super::trail::Trail;
use crate::audit::{Audit, Ticket};

/// A call whose intent is in the log. Nothing else can be sent.
pub(crate) struct Audited {
    call: ClearedCall,
    ticket: Ticket,
}

impl Audited {
    pub(super) fn call(&self) -> &ClearedCall {
        &self.call
    }

    /// Records how it ended. A consent that no server may have acted on is good again after this.
    pub(super) async fn finish(self, outcome: Outcome) {
        self.ticket.finish(outcome);
        self.call.consent.settle().await;
    }
}

pub(super) async fn record(cleared: Cleared, trail: &Trail, audit: &Audit) -> Result<Audited> {
    let call = cleared.into_call();
    match audit.intent(&trail.act()).await {
        Ok(ticket) => Ok(Audited { call, ticket }),
        Err(_) => {
            call.consent.settle().await;
            let message = "Denied: the gateway can't write its audit log, so nothing runs.";
            Err(Error::new(Outcome::Denied, message))
        }
    }
}
