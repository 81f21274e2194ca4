//! The guard's side of approvals: opening a request for a call, and using its approval exactly
//! once.

use std::time::Duration;

use sha2::{Digest, Sha256};
use sqlx::AssertSqlSafe;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline::{Result, Shares};

use super::{SIZE, select_summaries};
use crate::store::columns::{encode_names, encode_text, millis, sorted};
use crate::store::connection::Connection;
use crate::store::error::StoreError;
use crate::store::{Approval, Store, hex, random_hex, refusal, schema};

/// How many of one principal's requests may wait for a decision.
const MAX_PENDING: i64 = 100;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// For all requests that haven't expired, whatever was decided.
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// What a request counts for beside its name and arguments. So there are at most 4,096.
const OVERHEAD_BYTES: usize = 32 << 10;

/// A call that needs approval.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ApprovalRequest<'a> {
    pub(crate) principal: &'a Principal,
    pub(crate) server: &'a str,
    pub(crate) method: &'a str,
    /// The server's own name for the tool, prompt or resource.
    pub(crate) name: &'a str,
    /// What the approver is shown.
    pub(crate) arguments: Option<&'a Raw>,
    /// Equal only for calls whose arguments mean the same.
    pub(crate) digest: [u8; 32],
    pub(crate) groups: &'a [String],
    /// How long a new request lasts, whatever is decided.
    pub(crate) lifetime: Duration,
}

/// Whether a call that needs approval may run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ApprovalClaim {
    /// The groups in `missing` have yet to approve.
    Pending { id: String, missing: Vec<String> },
    /// It may run this once: the claim has used the approval.
    Approved { id: String, approvers: Vec<String> },
    /// It is refused until the request expires.
    Denied { id: String, by: String, note: Option<String> },
}

impl Store {
    /// Finds this call's open request, or opens one. Of any number of claims on an approved
    /// request, in any processes, one gets it, and the others wait for a new one.
    pub(crate) async fn claim_approval(
        &self,
        request: &ApprovalRequest<'_>,
    ) -> Result<ApprovalClaim> {
        request.check()?;
        let binding = request.binding();
        self.run_for(request.principal, async {
            let mut transaction = self.database.begin().await?;
            let now = self.database.now();
            let expired = sqlx::query("DELETE FROM approvals WHERE binding = $1 AND expires <= $2");
            expired.bind(&binding).bind(now).execute(&mut *transaction).await?;
            let found = sqlx::query(select_summaries("binding = $1"))
                .bind(&binding)
                .fetch_optional(&mut *transaction)
                .await?;
            let mut found = found.as_ref().map(Approval::from_row).transpose()?;
            // A restored store may not know that it was used or denied since.
            let is_stale =
                |it: &mut Approval| it.denied_by.is_none() && self.denylist.contains(&it.id);
            if let Some(stale) = found.take_if(is_stale) {
                mark_used(&stale.id, &mut transaction).await?;
            }
            let expires = found.as_ref().map(Approval::expiry).unwrap_or_default();
            let claim = match found {
                None => request.open(&mut transaction, &binding, now).await?,
                Some(approval) => claim(approval, &mut transaction).await?,
            };
            schema::delete_expired(&mut transaction, now).await?;
            transaction.commit().await?;
            if let ApprovalClaim::Approved { id, .. } = &claim {
                self.denylist.set(id, expires);
            }
            Ok(claim)
        })
        .await
    }

    /// Undoes the claim on an approval whose call was never sent. If the same call has opened a new
    /// request since, that one is deleted, unless someone has decided it.
    pub(crate) async fn restore_approval(&self, id: &str, binding: &str) -> Result<()> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            self.denylist.set(id, 0);
            sqlx::query(
                "DELETE FROM approvals WHERE binding = $1 AND approvers = '[]' AND denied_by IS NULL",
            )
            .bind(binding)
            .execute(&mut *transaction)
            .await?;
            sqlx::query(
                "UPDATE approvals SET binding = $1
                 WHERE id = $2 AND NOT EXISTS (SELECT 1 FROM approvals WHERE binding = $1)",
            )
            .bind(binding)
            .bind(id)
            .execute(&mut *transaction)
            .await?;
            Ok(transaction.commit().await?)
        })
        .await
    }
}

impl ApprovalRequest<'_> {
    /// Fails if a call with this name and these arguments is too large to be approved.
    pub(crate) fn check_size(name: &str, arguments: Option<&Raw>) -> Result<()> {
        if size_of_call(name, arguments) <= MAX_ARGUMENT_BYTES {
            return Ok(());
        }
        Err(refusal(
            "this call needs approval, and its arguments are over the limit of 1 MiB for that",
            "send no more than a person can review",
        ))
    }

    fn check(&self) -> Result<()> {
        if self.groups.is_empty() {
            let message = "this call needs approval, but by no group";
            return Err(refusal(message, "name one in the policy"));
        }
        Self::check_size(self.name, self.arguments)
    }

    /// The hash that identifies this call. It covers the groups, so that an earlier approval
    /// doesn't satisfy an edited policy.
    pub(crate) fn binding(&self) -> String {
        let groups = encode_names(&sorted(self.groups));
        let mut hash = Sha256::new_with_prefix(self.digest);
        for part in [self.principal.name(), self.server, self.method, self.name, &groups] {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        hex(&hash.finalize())
    }

    async fn open(
        &self,
        connection: &mut Connection,
        binding: &str,
        now: i64,
    ) -> Result<ApprovalClaim, StoreError> {
        let principal_hash = hex(&Sha256::digest(self.principal.name()));
        self.check_room(connection, &principal_hash, now).await?;
        let (id, groups) = (random_hex::<6>()?, sorted(self.groups));
        sqlx::query(
            "INSERT INTO approvals (id, binding, principal, server, method, name, arguments,
                                    group_names, missing, approvers, notes, created, expires,
                                    principal_hash)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, '[]', '[]', $9, $10, $11)",
        )
        .bind(&id)
        .bind(binding)
        .bind(encode_text(self.principal.name()))
        .bind(encode_text(self.server))
        .bind(encode_text(self.method))
        .bind(encode_text(self.name))
        .bind(self.arguments.map(Raw::json))
        .bind(encode_names(&groups))
        .bind(now)
        .bind(now.saturating_add(millis(self.lifetime)))
        .bind(&principal_hash)
        .execute(connection)
        .await?;
        Ok(ApprovalClaim::Pending { id, missing: groups })
    }

    async fn check_room(
        &self,
        connection: &mut Connection,
        principal_hash: &str,
        now: i64,
    ) -> Result<(), StoreError> {
        let usage = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT CAST(COALESCE(SUM({SIZE} + {OVERHEAD_BYTES}), 0) AS BIGINT),
                    CAST(COALESCE(SUM(CASE WHEN principal_hash = $1
                                           THEN {SIZE} + {OVERHEAD_BYTES} END), 0) AS BIGINT)
             FROM approvals WHERE expires > $2"
        )));
        let (total, own): (i64, i64) =
            usage.bind(principal_hash).bind(now).fetch_one(&mut *connection).await?;
        let [total, own] = [total, own].map(|it| usize::try_from(it).unwrap_or(usize::MAX));
        let wanted = size_of_call(self.name, self.arguments) + OVERHEAD_BYTES;
        if Shares::check(MAX_TOTAL_BYTES, total, own, wanted).is_err() {
            let limit = MAX_TOTAL_BYTES >> 20;
            return Err(StoreError::Refused(refusal(
                format!("requests for approval fill your share of the limit of {limit} MiB"),
                "send smaller arguments, or wait until earlier requests expire",
            )));
        }

        let pending = sqlx::query_scalar(
            "SELECT COUNT(*) FROM approvals
             WHERE principal_hash = $1 AND missing <> '[]' AND denied_by IS NULL AND expires > $2",
        );
        let pending: i64 = pending.bind(principal_hash).bind(now).fetch_one(connection).await?;
        if pending >= MAX_PENDING {
            return Err(StoreError::Refused(refusal(
                format!("{MAX_PENDING} of your calls wait for approval, which is the limit"),
                "have some approved or denied, or wait until they expire",
            )));
        }
        Ok(())
    }
}

fn size_of_call(name: &str, arguments: Option<&Raw>) -> usize {
    name.len() + arguments.map_or(0, |arguments| arguments.json().len())
}

async fn claim(
    approval: Approval,
    connection: &mut Connection,
) -> Result<ApprovalClaim, StoreError> {
    let Approval { id, missing, approvers, denied_by, mut notes, .. } = approval;
    if let Some(by) = denied_by {
        let note = notes.pop().filter(|note| !note.approves).map(|note| note.text);
        return Ok(ApprovalClaim::Denied { id, by, note });
    }
    if !missing.is_empty() {
        return Ok(ApprovalClaim::Pending { id, missing });
    }
    mark_used(&id, connection).await?;
    Ok(ApprovalClaim::Approved { id, approvers })
}

async fn mark_used(id: &str, connection: &mut Connection) -> Result<(), StoreError> {
    sqlx::query("UPDATE approvals SET binding = NULL WHERE id = $1")
        .bind(id)
        .execute(connection)
        .await?;
    Ok(())
}
