//! A call's claim on its approval. One approval is one execution.

use std::time::{Duration, UNIX_EPOCH};

use sha2::{Digest, Sha256};
use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;

use super::connection::Connection;
use super::fault::Fault;
use super::{
    Approval, Store, encode_names, encode_text, hex, millis, random_hex, refusal, schema, sorted,
};

/// How many of one principal's requests may wait for a decision.
const MAX_PENDING: i64 = 100;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// A call that needs approval.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct ApprovalRequest<'a> {
    /// Who calls.
    pub principal: &'a Principal,
    /// The server's name.
    pub server: &'a str,
    /// The MCP method.
    pub method: &'a str,
    /// The server's own name for the tool, prompt or resource.
    pub name: &'a str,
    /// What the approver is shown.
    pub arguments: Option<&'a Raw>,
    /// Stands for the arguments: it is equal only for calls whose arguments mean the same.
    pub digest: [u8; 32],
    /// The groups that must each approve.
    pub groups: &'a [String],
    /// How long a new request lasts, whatever is decided.
    pub lifetime: Duration,
}

/// Whether a call that needs approval may run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub enum Claim {
    /// Not yet.
    Pending {
        /// The request.
        id: String,
        /// The groups that have yet to approve.
        missing: Vec<String>,
    },
    /// Yes, this once. The approval is now used.
    Approved {
        /// The request.
        id: String,
        /// Who approved.
        approvers: Vec<String>,
    },
    /// No, until the request expires.
    Denied {
        /// The request.
        id: String,
        /// Who denied it.
        by: String,
        /// What they wrote.
        note: Option<String>,
    },
}

impl Store {
    /// Finds this call's open request, or opens one. Of any number of claims on an approved
    /// request, in any processes, one gets it, and the others wait for a new one.
    #[doc(hidden)]
    pub async fn claim_approval(&self, request: &ApprovalRequest<'_>) -> Result<Claim> {
        request.check()?;
        let binding = request.binding();
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            let now = self.database().now();
            schema::sweep(&mut transaction, now).await?;
            let found = sqlx::query("SELECT * FROM approvals WHERE binding = $1")
                .bind(&binding)
                .fetch_optional(&mut *transaction)
                .await?;
            let mut found = found.as_ref().map(Approval::read).transpose()?;
            // A restored store may not know that it was used or denied since.
            let is_stale =
                |it: &mut Approval| it.denied_by.is_none() && self.denylist().contains(&it.id);
            if let Some(stale) = found.take_if(is_stale) {
                mark_used(&stale.id, &mut transaction).await?;
            }
            let expires = found.as_ref().map(expiry).unwrap_or_default();
            let claim = match found {
                None => request.open(&mut transaction, &binding, now).await?,
                Some(approval) => claim(approval, &mut transaction).await?,
            };
            transaction.commit().await?;
            if let Claim::Approved { id, .. } = &claim {
                self.denylist().set(id, expires);
            }
            Ok(claim)
        })
        .await
    }

    /// Undoes the claim on an approval whose call was never sent. A request that the same call has
    /// opened since gives way, unless someone has decided it.
    pub(crate) async fn restore_approval(&self, id: &str, binding: &str) -> Result<()> {
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            self.denylist().set(id, 0);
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
            transaction.commit().await?;
            Ok(())
        })
        .await
    }
}

impl ApprovalRequest<'_> {
    fn check(&self) -> Result<()> {
        let size = self.name.len() + self.arguments.map_or(0, |arguments| arguments.json().len());
        if self.groups.is_empty() {
            Err(refusal("this call needs approval, but by no group", "name one in the policy"))
        } else if size > MAX_ARGUMENT_BYTES {
            Err(refusal(
                "this call needs approval, and its arguments are over the limit of 1 MiB for that",
                "send no more than a person can review",
            ))
        } else {
            Ok(())
        }
    }

    /// The groups are part of it, so that an edited policy isn't met by an earlier approval.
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
    ) -> Result<Claim, Fault> {
        let principal_hash = hex(&Sha256::digest(self.principal.name()));
        let pending: i64 = sqlx::query_scalar(
            "SELECT COUNT(*) FROM approvals
             WHERE principal_hash = $1 AND missing <> '[]' AND denied_by IS NULL",
        )
        .bind(&principal_hash)
        .fetch_one(&mut *connection)
        .await?;
        if pending >= MAX_PENDING {
            return Err(Fault::Refused(refusal(
                format!("{MAX_PENDING} of your calls wait for approval, which is the limit"),
                "have some approved or denied, or wait until they expire",
            )));
        }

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
        Ok(Claim::Pending { id, missing: groups })
    }
}

async fn claim(approval: Approval, connection: &mut Connection) -> Result<Claim, Fault> {
    let Approval { id, missing, approvers, denied_by, mut notes, .. } = approval;
    if let Some(by) = denied_by {
        let note = notes.pop().filter(|note| !note.approves).map(|note| note.text);
        return Ok(Claim::Denied { id, by, note });
    }
    if !missing.is_empty() {
        return Ok(Claim::Pending { id, missing });
    }
    mark_used(&id, connection).await?;
    Ok(Claim::Approved { id, approvers })
}

async fn mark_used(id: &str, connection: &mut Connection) -> Result<(), Fault> {
    sqlx::query("UPDATE approvals SET binding = NULL WHERE id = $1")
        .bind(id)
        .execute(connection)
        .await?;
    Ok(())
}

pub(super) fn expiry(approval: &Approval) -> i64 {
    millis(approval.expires.duration_since(UNIX_EPOCH).unwrap_or_default())
}
