//! Requests for approval: listing them and storing decisions.

mod claim;
mod request;

use trunkline::Result;
use trunkline::endpoint::Principal;

pub(crate) use self::claim::{ApprovalClaim, ApprovalRequest};
pub use self::request::{Approval, ApprovalStatus, Note};
use crate::store::columns::{encode_names, encode_text};
use crate::store::connection::Connection;
use crate::store::error::StoreError;
use crate::store::{Store, refusal};

/// An answer to a request for approval, for `admin::approvals::decide`.
#[derive(Debug, Clone, Copy)]
pub struct Decision<'a> {
    pub(crate) approves: bool,
    note: &'a str,
    unless_approved: bool,
}

impl<'a> Decision<'a> {
    /// Lets the call run once, when its caller makes it again.
    pub const APPROVE: Self = Self { approves: true, note: "", unless_approved: false };
    /// Refuses the call until the request expires.
    pub const DENY: Self = Self { approves: false, note: "", unless_approved: false };
    /// The most characters that a note may have.
    pub const MAX_NOTE_CHARS: usize = 500;

    /// Adds a note for the audit log. The caller is shown the note of a denial.
    #[must_use]
    pub fn with_note(self, note: &'a str) -> Self {
        Self { note, ..self }
    }

    /// Makes the decision fail if this person has already approved. It guards a button against a
    /// second tap that lands before the page has changed.
    #[must_use]
    pub fn unless_approved(self) -> Self {
        Self { unless_approved: true, ..self }
    }
}

impl Store {
    /// Stores a decision, and returns the updated request.
    pub(crate) async fn decide_approval(
        &self,
        id: &str,
        approver: &Principal,
        decision: Decision<'_>,
    ) -> Result<Approval> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            let mut approval = find(&mut transaction, id, self.database.now()).await?;
            approval.decide(approver, decision)?;
            sqlx::query(
                "UPDATE approvals SET missing = $1, approvers = $2, denied_by = $3, notes = $4
                 WHERE id = $5",
            )
            .bind(encode_names(&approval.missing))
            .bind(encode_names(&approval.approvers))
            .bind(approval.denied_by.as_deref().map(encode_text))
            .bind(serde_json::json!(approval.notes).to_string())
            .bind(id)
            .execute(&mut *transaction)
            .await?;
            transaction.commit().await?;
            if approval.denied_by.is_some() {
                self.denylist.set(id, approval.expiry());
            }
            Ok(approval)
        })
        .await
    }

    /// The request with this id. One that has expired is an error.
    pub async fn approval(&self, id: &str) -> Result<Approval> {
        self.run(async {
            let mut reader = self.database.reader().await?;
            find(&mut reader, id, self.database.now()).await
        })
        .await
    }

    /// Every request that hasn't expired, the oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>> {
        self.select("SELECT * FROM approvals WHERE expires > $1 ORDER BY created, id").await
    }

    /// [`Store::approvals`] without their arguments, which may be large.
    pub async fn approvals_without_arguments(&self) -> Result<Vec<Approval>> {
        self.select(
            "SELECT id, binding, principal, server, method, name, CAST(NULL AS TEXT) AS arguments,
                    group_names, missing, approvers, denied_by, notes, created, expires
             FROM approvals WHERE expires > $1 ORDER BY created, id",
        )
        .await
    }

    async fn select(&self, unexpired: &'static str) -> Result<Vec<Approval>> {
        self.run(async {
            let mut reader = self.database.reader().await?;
            let rows = sqlx::query(unexpired).bind(self.database.now());
            rows.fetch_all(&mut *reader).await?.iter().map(Approval::from_row).collect()
        })
        .await
    }
}

async fn find(connection: &mut Connection, id: &str, now: i64) -> Result<Approval, StoreError> {
    let row = sqlx::query("SELECT * FROM approvals WHERE id = $1 AND expires > $2")
        .bind(encode_text(id))
        .bind(now)
        .fetch_optional(connection)
        .await?;
    Approval::from_row(&row.ok_or_else(|| {
        refusal(
            "no request for approval has this id; it may have expired",
            "see `trunkline approvals list`, with the gateway's --config and --state",
        )
    })?)
}
