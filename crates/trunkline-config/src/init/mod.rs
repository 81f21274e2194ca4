//! `trunkline init`: moves the servers of the installed clients into one `trunkline.toml`, and
//! makes each client start the gateway instead. Make a [`Plan`] and apply it; [`undo()`] reverts
//! it.
//!
//! An entry moves only if the gateway can give it the same meaning. Any other stays with its
//! client, and the [`Report`] says why.

mod approvals;
mod edit;
mod gateway_entry;
mod gateway_file;
mod installed_client;
mod journal;
mod location;
mod movable_server;
mod notes;
mod plan;
mod secret_detection;
mod selection;
mod transport;
mod undo;

use std::path::PathBuf;

use serde::Serialize;

pub(crate) use self::journal::recorded_config;
pub use self::plan::{Options, PinnedTools, Plan};
pub use self::undo::undo;

/// The name of the gateway's entry in a client's file.
const GATEWAY: &str = "trunkline";

/// What was done, or would be.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The `trunkline.toml`, unless there was nothing to undo.
    pub config: Option<PathBuf>,
    /// One for each client's file.
    pub clients: Vec<ClientReport>,
    /// What else the user should know, one line each.
    pub notes: Vec<String>,
}

/// What became of one client's file.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ClientReport {
    /// The client's name.
    pub client: String,
    /// Its file.
    pub file: PathBuf,
    /// What became of that file.
    pub status: Status,
    /// The servers that go to the gateway, or come back from it.
    pub moved: Vec<String>,
    /// The servers that stay as they are.
    pub kept: Vec<Kept>,
    /// Why the file was skipped, what failed, or what a merge left out.
    pub detail: Option<String>,
    /// A copy of the file as it was.
    pub backup: Option<PathBuf>,
}

/// An entry that stays as it is.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Kept {
    /// The server's name.
    pub name: String,
    /// Why it stays.
    pub reason: String,
}

/// What became of a client's file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It is to be changed.
    Planned,
    /// It now starts the gateway.
    Changed,
    /// There was nothing to do.
    #[default]
    Unchanged,
    /// It is left alone on purpose.
    Skipped,
    /// It couldn't be read, edited or written, and is as it was.
    Failed,
    /// It is byte for byte as before `init`.
    Restored,
    /// It has its servers back, and whatever else changed since `init`.
    Merged,
}

impl ClientReport {
    fn new(client: &str, file: PathBuf) -> Self {
        Self { client: client.into(), file, ..Self::default() }
    }

    fn leave_unchanged(&mut self, status: Status, detail: impl ToString) {
        (self.status, self.detail) = (status, Some(detail.to_string()));
        self.moved.clear();
    }

    fn keep(&mut self, name: &str, reason: impl Into<String>) {
        self.kept.push(Kept { name: name.into(), reason: reason.into() });
    }
}
