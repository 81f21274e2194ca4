//! Calls that wait for someone else's yes, as those who decide them see them.

use trunkline::Result;
use trunkline::endpoint::Principal;

use super::claims::expiry;
use super::connection::Connection;
use super::fault::Fault;
use super::{Approval, Store, encode_names, encode_text, refusal};
use crate::Decision;

impl Store {
    /// Records a yes or a no, and returns the request as it then stands. The approver must be in
    /// one of its groups, and counts for each that they are in. A no overrides any unused yes.
    #[doc(hidden)]
    pub async fn decide_approval(
        &self,
        id: &str,
        approver: &Principal,
        decision: Decision<'_>,
    ) -> Result<Approval> {
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            let mut approval = find(&mut transaction, id, self.database().now()).await?;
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
                self.denylist().set(id, expiry(&approval));
            }
            Ok(approval)
        })
        .await
    }

    /// The request with this id. One that has expired is an error.
    pub async fn approval(&self, id: &str) -> Result<Approval> {
        self.run(async {
            let mut reader = self.database().reader().await?;
            find(&mut reader, id, self.database().now()).await
        })
        .await
    }

    /// Every request that hasn't expired, the oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>> {
        self.select("SELECT * FROM approvals WHERE expires > $1 ORDER BY created, id").await
    }

    /// [`Store::approvals`] without their arguments, which may be large.
    #[doc(hidden)]
    pub async fn approvals_in_brief(&self) -> Result<Vec<Approval>> {
        self.select(
            "SELECT id, binding, principal, server, method, name, CAST(NULL AS TEXT) AS arguments,
                    group_names, missing, approvers, denied_by, notes, created, expires
             FROM approvals WHERE expires > $1 ORDER BY created, id",
        )
        .await
    }

    async fn select(&self, unexpired: &'static str) -> Result<Vec<Approval>> {
        self.run(async {
            let mut reader = self.database().reader().await?;
            let rows = sqlx::query(unexpired).bind(self.database().now());
            rows.fetch_all(&mut *reader).await?.iter().map(Approval::read).collect()
        })
        .await
    }
}

async fn find(connection: &mut Connection, id: &str, now: i64) -> Result<Approval, Fault> {
    let row = sqlx::query("SELECT * FROM approvals WHERE id = $1 AND expires > $2")
        .bind(encode_text(id))
        .bind(now)
        .fetch_optional(connection)
        .await?;
    Approval::read(&row.ok_or_else(|| {
        refusal(
            "no request for approval has this id; it may have expired",
            "see `trunkline approvals list`, with the gateway's --config and --state",
        )
    })?)
}
