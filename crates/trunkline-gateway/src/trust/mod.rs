//! Pins: the approved form of what each server says to a model.
//!
//! Whether an item is served follows from the item and the lock file alone, until an upgrade is over.
//! So every process that shares the file agrees, whichever servers it runs and in whatever order they
//! connect. `docs/trust.md` has the rules. Nothing here knows of a running server: `upstream::pins`
//! applies the pins to one, and `admin` shows them to a person.

pub(crate) mod atomic_file;
mod audit_events;
pub(crate) mod canonical;
mod definition;
mod first_use;
mod history;
mod input_schema;
mod keep_mode;
mod lock_file;
mod lock_text;
mod pins;
mod position;
mod previous_versions;
pub(crate) mod unordered;
mod verdict;

use std::fmt;

use trunkline::model::List;

pub(crate) use self::audit_events::{AuditedItem, MAX_NAMED_ITEMS, describe_items};
pub(crate) use self::definition::{Definition, FollowProgress, high_rules};
pub(crate) use self::history::{History, Replacement};
pub(crate) use self::input_schema::{input_schema, prompt_properties};
pub use self::lock_file::pinned_tools;
pub(crate) use self::lock_file::{ItemKey, LockFile, Pin, ServerPins as LockSection};
pub(crate) use self::pins::{Pins, blocking, check_failed};
pub(crate) use self::previous_versions::PreviousVersion;
pub(crate) use self::verdict::{Snapshot, Verdict};

/// What can be pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ItemKind {
    /// The server's guidance for a model.
    Instructions,
    /// A prompt.
    Prompt,
    /// A resource template.
    Template,
    /// A tool.
    Tool,
}

/// How what a server says compares with its pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PinStatus {
    /// It is as it was pinned.
    Pinned,
    /// It has no pin.
    New,
    /// It differs from its pin.
    Changed,
    /// The scanner has a high finding that nobody has approved.
    Flagged,
    /// It has a pin, and the server no longer offers it.
    Missing,
}

impl ItemKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Instructions, Self::Prompt, Self::Template, Self::Tool];
    /// The lists that are pinned. Resources are data, and come and go.
    pub(crate) const LISTS: [List; 3] = [List::Tools, List::Prompts, List::Templates];

    pub(crate) fn of(list: List) -> Option<Self> {
        match list {
            List::Tools => Some(Self::Tool),
            List::Prompts => Some(Self::Prompt),
            List::Templates => Some(Self::Template),
            List::Resources => None,
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.to_string() == name)
    }

    pub(crate) fn list(self) -> Option<List> {
        Self::LISTS.into_iter().find(|list| Self::of(*list) == Some(self))
    }
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Instructions => "instructions",
            Self::Prompt => "prompt",
            Self::Template => "template",
            Self::Tool => "tool",
        })
    }
}

impl fmt::Display for PinStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pinned => "pinned",
            Self::New => "new",
            Self::Changed => "changed",
            Self::Flagged => "flagged",
            Self::Missing => "missing",
        })
    }
}
