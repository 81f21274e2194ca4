//! Calls that wait for someone else's yes. One approval is one execution.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use sqlx::Row as _;
use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;

use super::database::{Connection, Row};
use super::fault::Fault;
use super::{
    Store, decode_names, decode_text, encode_names, encode_text, hex, millis, random_hex, refusal,
    schema, sorted, time,
};

/// How many of one principal's requests may wait for a decision.
const MAX_PENDING: i64 = 100;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// A call that needs approval.
#[derive(Debug, Clone, Copy)]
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
    },
}

/// A request for approval, and what was decided so far.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Approval {
    /// What an approver names it by.
    pub id: String,
    /// Who made the call.
    pub principal: String,
    /// The server's name.
    pub server: String,
    /// The MCP method.
    pub method: String,
    /// The server's own name for the tool, prompt or resource.
    pub name: String,
    /// The arguments as they were sent.
    pub arguments: Option<Raw>,
    /// The groups that must each approve.
    pub groups: Vec<String>,
    /// Those of them that haven't.
    pub missing: Vec<String>,
    /// Who approved, in order.
    pub approvers: Vec<String>,
    /// Who denied it.
    pub denied_by: Option<String>,
    /// When the call was first made.
    pub created: SystemTime,
    /// When the request is forgotten.
    pub expires: SystemTime,
    is_used: bool,
}

/// Where a request stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApprovalStatus {
    /// A group has yet to approve.
    Pending,
    /// The call runs when it is made again.
    Approved,
    /// Someone said no.
    Denied,
    /// The call was let through.
    Used,
}

impl ApprovalStatus {
    /// The name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Used => "used",
        }
    }
}

impl Store {
    /// Finds this call's open request, or opens one. Of any number of claims on an approved
    /// request, in any processes, one gets it, and the others wait for a new one.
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
            let claim = match found.as_ref().map(Approval::read).transpose()? {
                None => request.open(&mut transaction, &binding, now).await?,
                Some(approval) => approval.claim(&mut transaction).await?,
            };
            transaction.commit().await?;
            Ok(claim)
        })
        .await
    }

    /// Records a yes or a no, and returns the request as it then stands. The approver must be in
    /// one of its groups, and counts for each that they are in. A no overrides any unused yes.
    pub async fn decide_approval(
        &self,
        id: &str,
        approver: &Principal,
        approve: bool,
    ) -> Result<Approval> {
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            let mut approval = find(&mut transaction, id, self.database().now()).await?;
            approval.decide(approver, approve)?;
            sqlx::query(
                "UPDATE approvals SET missing = $1, approvers = $2, denied_by = $3 WHERE id = $4",
            )
            .bind(encode_names(&approval.missing))
            .bind(encode_names(&approval.approvers))
            .bind(approval.denied_by.as_deref().map(encode_text))
            .bind(id)
            .execute(&mut *transaction)
            .await?;
            transaction.commit().await?;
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
        self.run(async {
            let mut reader = self.database().reader().await?;
            let rows =
                sqlx::query("SELECT * FROM approvals WHERE expires > $1 ORDER BY created, id")
                    .bind(self.database().now())
                    .fetch_all(&mut *reader)
                    .await?;
            rows.iter().map(Approval::read).collect()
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
    fn binding(&self) -> String {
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
                                    group_names, missing, approvers, created, expires, principal_hash)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, '[]', $9, $10, $11)",
        )
        .bind(&id)
        .bind(binding)
        .bind(encode_text(self.principal.name()))
        .bind(encode_text(self.server))
        .bind(encode_text(self.method))
        .bind(encode_text(self.name))
        .bind(self.arguments.map(Raw::json))
        .bind(encode_names(&groups))
        .bind(now).bind(now.saturating_add(millis(self.lifetime))).bind(&principal_hash)
        .execute(connection)
        .await?;
        Ok(Claim::Pending { id, missing: groups })
    }
}

impl Approval {
    /// Where it stands.
    pub fn status(&self) -> ApprovalStatus {
        if self.is_used {
            ApprovalStatus::Used
        } else if self.denied_by.is_some() {
            ApprovalStatus::Denied
        } else if self.missing.is_empty() {
            ApprovalStatus::Approved
        } else {
            ApprovalStatus::Pending
        }
    }

    /// Makes a decision on this copy alone, by the rules of [`Store::decide_approval`].
    pub fn decide(&mut self, approver: &Principal, approve: bool) -> Result<()> {
        let name = approver.name();
        let is_in = |group: &String| approver.groups().contains(group);
        let ask = |groups: &[String]| format!("ask someone else who is in one of {groups:?}");
        if name == self.principal {
            let message = format!("{name:?} made this request, and so can't decide it");
            return Err(refusal(message, ask(&self.groups)));
        }
        if !self.groups.iter().any(is_in) {
            let message = format!("{name:?} is in no group that decides this request");
            return Err(refusal(message, ask(&self.groups)));
        }
        if self.is_used {
            let help = "see the call in `trunkline audit show`";
            return Err(refusal("this request was approved, and is already used", help));
        }
        if let Some(by) = &self.denied_by {
            let help = "a denial stands until the request expires; then the call can be made again";
            return Err(refusal(format!("{by:?} has already denied this request"), help));
        }

        if approve {
            self.missing.retain(|group| !is_in(group));
            if !self.approvers.iter().any(|earlier| earlier == name) {
                self.approvers.push(name.into());
            }
        } else {
            self.denied_by = Some(name.into());
        }
        Ok(())
    }

    async fn claim(self, connection: &mut Connection) -> Result<Claim, Fault> {
        let Self { id, missing, approvers, denied_by, .. } = self;
        if let Some(by) = denied_by {
            return Ok(Claim::Denied { id, by });
        }
        if !missing.is_empty() {
            return Ok(Claim::Pending { id, missing });
        }
        sqlx::query("UPDATE approvals SET binding = NULL WHERE id = $1")
            .bind(&id)
            .execute(connection)
            .await?;
        Ok(Claim::Approved { id, approvers })
    }

    fn read(row: &Row) -> Result<Self, Fault> {
        let arguments = (row.try_get::<Option<&str>, _>("arguments")?.map(Raw::parse).transpose())
            .map_err(|_| Fault::Damaged("an approval's arguments aren't JSON".into()))?;
        Ok(Self {
            id: row.try_get("id")?,
            principal: decode_text(row.try_get("principal")?),
            server: decode_text(row.try_get("server")?),
            method: decode_text(row.try_get("method")?),
            name: decode_text(row.try_get("name")?),
            arguments,
            groups: decode_names(row.try_get("group_names")?)?,
            missing: decode_names(row.try_get("missing")?)?,
            approvers: decode_names(row.try_get("approvers")?)?,
            denied_by: row.try_get::<Option<&str>, _>("denied_by")?.map(decode_text),
            created: time(row.try_get("created")?),
            expires: time(row.try_get("expires")?),
            is_used: row.try_get::<Option<&str>, _>("binding")?.is_none(),
        })
    }
}
