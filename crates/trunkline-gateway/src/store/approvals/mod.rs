//! Requests for approval: listing them and storing decisions.

mod claim;
mod request;

use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;
use trunkline::Result;
use trunkline::endpoint::Principal;

pub(crate) use self::claim::{ApprovalClaim, ApprovalRequest};
pub use self::request::{Approval, ApprovalStatus, Note};
use crate::store::columns::{encode_names, encode_text};
use crate::store::connection::Connection;
use crate::store::error::StoreError;
use crate::store::{Store, refusal};

/// The bytes of a request's name and arguments. Neither database reads them to tell.
const SIZE: &str = "CAST(octet_length(name) + COALESCE(octet_length(arguments), 0) AS BIGINT)";
/// A page ends at either of these.
const PAGE_BYTES: i64 = 2 << 20;
const PAGE_ROWS: usize = 200;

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
        self.run_for(approver, async {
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

    /// Every request that hasn't expired, the oldest first. They may take 128 MiB:
    /// [`Store::approval_pages`] reads a few at a time.
    pub async fn approvals(&self) -> Result<Vec<Approval>> {
        self.select(select_whole("expires > $1 ORDER BY created, id"), &[]).await
    }

    /// [`Store::approvals`] without their arguments, and with names cut to 1,024 characters.
    pub async fn approvals_without_arguments(&self) -> Result<Vec<Approval>> {
        self.select(select_summaries("expires > $1 ORDER BY created, id"), &[]).await
    }

    /// The ids of the requests that haven't expired, in pages of a few MiB for
    /// [`Store::approvals_with_ids`]. The pending ones come first, and otherwise the oldest.
    pub async fn approval_pages(&self) -> Result<Vec<Vec<String>>> {
        let query = AssertSqlSafe(format!(
            "SELECT id, {SIZE} FROM approvals WHERE expires > $1
             ORDER BY (binding IS NULL OR denied_by IS NOT NULL OR missing = '[]'), created, id"
        ));
        self.run(async {
            let mut reader = self.database.reader().await?;
            let query = sqlx::query_as::<_, (String, i64)>(query).bind(self.database.now());
            let (mut rows, mut pages) = (query.fetch(&mut *reader), Vec::<Vec<_>>::new());
            let mut bytes = 0;
            while let Some((id, size)) = rows.try_next().await? {
                match pages.last_mut().filter(|it| it.len() < PAGE_ROWS && bytes < PAGE_BYTES) {
                    Some(page) => page.push(id),
                    None => {
                        pages.push(vec![id]);
                        bytes = 0;
                    }
                }
                bytes += size;
            }
            Ok(pages)
        })
        .await
    }

    /// The requests with these ids, in their order, but for those that have expired.
    pub async fn approvals_with_ids(&self, ids: &[String]) -> Result<Vec<Approval>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let places = Vec::from_iter((0..ids.len()).map(|index| format!("${}", index + 2)));
        let query = select_whole(&format!("expires > $1 AND id IN ({})", places.join(", ")));
        let mut found = self.select(query, ids).await?;
        found.sort_by_cached_key(|request| ids.iter().position(|id| *id == request.id));
        Ok(found)
    }

    /// The query's parameters are the time, and then `ids`.
    async fn select(&self, query: AssertSqlSafe<String>, ids: &[String]) -> Result<Vec<Approval>> {
        self.run(async {
            let mut reader = self.database.reader().await?;
            let query = sqlx::query(query).bind(self.database.now());
            let query = ids.iter().fold(query, |query, id| query.bind(encode_text(id)));
            let (mut rows, mut found) = (query.fetch(&mut *reader), Vec::new());
            while let Some(row) = rows.try_next().await? {
                found.push(Approval::from_row(&row)?);
                tokio::task::consume_budget().await;
            }
            Ok(found)
        })
        .await
    }
}

fn select_whole(condition: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("SELECT *, {SIZE} AS size FROM approvals WHERE {condition}"))
}

fn select_summaries(condition: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!(
        "SELECT id, binding, principal, server, method, substr(name, 1, 1024) AS name,
                CAST(NULL AS TEXT) AS arguments, group_names, missing, approvers, denied_by, notes,
                created, expires, {SIZE} AS size
         FROM approvals WHERE {condition}"
    ))
}

async fn find(connection: &mut Connection, id: &str, now: i64) -> Result<Approval, StoreError> {
    let row = sqlx::query(select_whole("id = $1 AND expires > $2"))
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
