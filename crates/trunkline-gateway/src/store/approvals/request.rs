//! One request for approval, and the rules of who may decide it.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;
use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline_redact::escape::quoted;

use crate::store::columns::{decode_names, decode_text, millis, names_json, time, timestamp};
use crate::store::error::StoreError;
use crate::store::{Decision, refusal};

/// A request for approval, and what was decided so far.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Approval {
    /// The id that an approver gives to decide it.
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
    /// The bytes of the name and the arguments, even if those weren't read.
    pub size: usize,
    /// The groups that must each approve.
    pub groups: Vec<String>,
    /// The groups that haven't approved yet.
    pub missing: Vec<String>,
    /// Who approved, in order.
    pub approvers: Vec<String>,
    /// Who denied it.
    pub denied_by: Option<String>,
    /// The notes on the decisions, in order. Only each person's last one is kept.
    pub notes: Vec<Note>,
    /// When the call was first made.
    pub created: SystemTime,
    /// When the request is deleted, whatever was decided.
    pub expires: SystemTime,
    is_used: bool,
}

/// What someone wrote with their decision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// Who wrote it.
    pub by: String,
    /// Whether it came with an approval, not a denial.
    pub approves: bool,
    /// The note itself.
    pub text: String,
}

/// The status of a request for approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApprovalStatus {
    /// A group has yet to approve.
    Pending,
    /// The call runs when it is made again.
    Approved,
    /// The call is refused until the request expires.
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

impl Approval {
    /// Its status, from the decisions so far.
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

    /// The arguments, or `{}` if the call had none.
    pub fn arguments_or_empty(&self) -> Raw {
        self.arguments.clone().unwrap_or_else(|| Object::new().into())
    }

    /// Whether it is pending, and this person's approval would count for a missing group.
    pub fn waits_for(&self, person: &Principal) -> bool {
        self.status() == ApprovalStatus::Pending
            && self.principal != person.name()
            && self.missing.iter().any(|group| person.groups().contains(group))
    }

    /// Whether this person is among the approvers.
    pub fn is_approved_by(&self, person: &Principal) -> bool {
        self.approvers.iter().any(|name| name == person.name())
    }

    /// Whether this person may decide it: they are in one of its groups, didn't make the call,
    /// and it is neither used nor denied.
    pub fn may_decide(&self, person: &Principal) -> bool {
        self.check_approver(person).is_ok()
    }

    fn check_approver(&self, approver: &Principal) -> Result<()> {
        let name = approver.name();
        let is_in = |group: &String| approver.groups().contains(group);
        let ask = |groups: &[String]| {
            let groups: Vec<_> = groups.iter().map(|group| quoted(group)).collect();
            format!("ask someone else who is in one of [{}]", groups.join(", "))
        };
        if name == self.principal {
            let message = format!("{} made this request, and so can't decide it", quoted(name));
            return Err(refusal(message, ask(&self.groups)));
        }
        if !self.groups.iter().any(is_in) {
            let message = format!("{} is in no group that decides this request", quoted(name));
            return Err(refusal(message, ask(&self.groups)));
        }
        if self.is_used {
            let help = "see the call in `trunkline audit show`";
            return Err(refusal("this request was approved, and is already used", help));
        }
        if let Some(by) = &self.denied_by {
            let help = "a denial stands until the request expires; then the call can be made again";
            return Err(refusal(format!("{} has already denied this request", quoted(by)), help));
        }
        Ok(())
    }

    /// Applies a decision to this copy. The caller stores the result.
    pub(super) fn decide(&mut self, approver: &Principal, decision: Decision<'_>) -> Result<()> {
        self.check_approver(approver)?;
        let Decision { approves, note, unless_approved } = decision;
        let (name, has_approved) = (approver.name(), self.is_approved_by(approver));
        let is_in = |group: &String| approver.groups().contains(group);
        let adds_a_group = approves && self.missing.iter().any(is_in);
        if unless_approved && has_approved && !adds_a_group {
            let help = "to take that back, deny the request as it stands now";
            let message = format!("{} has already approved this request", quoted(name));
            return Err(refusal(message, help));
        }
        let note = note.trim();
        if note.chars().count() > Decision::MAX_NOTE_CHARS {
            let limit = Decision::MAX_NOTE_CHARS;
            let message = format!("the note is longer than the limit of {limit} characters");
            return Err(refusal(message, "shorten it, and decide again"));
        }

        if !note.is_empty() {
            self.notes.retain(|earlier| earlier.by != name);
            self.notes.push(Note { by: name.into(), approves, text: note.into() });
        }
        if approves {
            self.missing.retain(|group| !is_in(group));
            if !has_approved {
                self.approvers.push(name.into());
            }
        } else {
            self.denied_by = Some(name.into());
        }
        Ok(())
    }

    /// The request as `trunkline approvals list --json` prints it.
    pub fn to_object(&self) -> Object {
        let object = Object::new()
            .with("id", &*self.id)
            .with("principal", &*self.principal)
            .with("tool", format!("{}/{}", self.server, self.name))
            .with("arguments", self.arguments_or_empty())
            .with("status", self.status().as_str())
            .with("server", &*self.server)
            .with("method", &*self.method)
            .with("name", &*self.name)
            .with("groups", names_json(&self.groups))
            .with("missing", names_json(&self.missing))
            .with("approvers", names_json(&self.approvers))
            .with("notes", serde_json::json!(self.notes))
            .with("created", timestamp(self.created))
            .with("expires", timestamp(self.expires));
        self.denied_by.iter().fold(object, |object, name| object.with("denied_by", &**name))
    }

    pub(super) fn expiry(&self) -> i64 {
        millis(self.expires.duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    pub(super) fn from_row(row: &AnyRow) -> Result<Self, StoreError> {
        let arguments = (row.try_get::<Option<&str>, _>("arguments")?.map(Raw::parse).transpose())
            .map_err(|_| StoreError::Damaged("an approval's arguments aren't JSON".into()))?;
        let notes = serde_json::from_str(row.try_get("notes")?).map_err(|_| {
            StoreError::Damaged("an approval's notes aren't a list of notes".into())
        })?;
        Ok(Self {
            id: row.try_get("id")?,
            principal: decode_text(row.try_get("principal")?),
            server: decode_text(row.try_get("server")?),
            method: decode_text(row.try_get("method")?),
            name: decode_text(row.try_get("name")?),
            arguments,
            size: row.try_get::<i64, _>("size")?.try_into().unwrap_or(usize::MAX),
            groups: decode_names(row.try_get("group_names")?)?,
            missing: decode_names(row.try_get("missing")?)?,
            approvers: decode_names(row.try_get("approvers")?)?,
            denied_by: row.try_get::<Option<&str>, _>("denied_by")?.map(decode_text),
            notes,
            created: time(row.try_get("created")?),
            expires: time(row.try_get("expires")?),
            is_used: row.try_get::<Option<&str>, _>("binding")?.is_none(),
        })
    }
}
