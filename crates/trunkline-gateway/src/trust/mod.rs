//! Pins: the approved form of what each server says to a model.
//!
//! Whether an item is served follows from the item and the lock file alone, until an upgrade is over.
//! So every process that shares the file agrees, whichever servers it runs and in whatever order they
//! connect. A [`Review`] shows a person what is withheld and takes their approval, and a [`PinList`]
//! takes one back. `docs/trust.md` has the rules.

mod advice;
mod canonical;
mod claim;
mod compare;
mod diff;
mod events;
mod file;
mod first_use;
mod history;
mod keeper;
mod kept;
mod last_run;
mod lock;
mod new_app;
mod normal;
mod notes;
mod pinned_tools;
mod pins;
mod place;
mod previous;
mod report;
mod review;
mod revoke;
mod shown;
mod sightings;
mod verdict;

use std::fmt;

use trunkline::model::List;

pub(crate) use self::advice::{advice, command};
pub(crate) use self::canonical::readable;
pub(crate) use self::claim::Claim;
pub use self::diff::{Line, Side};
pub(crate) use self::keeper::Keeper;
pub(crate) use self::last_run::LastRun;
pub(crate) use self::lock::Key;
pub(crate) use self::pinned_tools::pinned_tools;
pub(crate) use self::pins::Pins;
pub use self::review::{Item, Review, Unchecked};
pub use self::revoke::{PinList, PinnedItem};
pub(crate) use self::verdict::Verdict;

/// What can be pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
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
pub enum Status {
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

impl Kind {
    const ALL: [Self; 4] = [Self::Instructions, Self::Prompt, Self::Template, Self::Tool];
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

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.to_string() == name)
    }

    pub(crate) fn list(self) -> Option<List> {
        Self::LISTS.into_iter().find(|list| Self::of(*list) == Some(self))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Instructions => "instructions",
            Self::Prompt => "prompt",
            Self::Template => "template",
            Self::Tool => "tool",
        })
    }
}

impl fmt::Display for Status {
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
