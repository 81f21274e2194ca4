//! The operator's API: what looks across a whole [`Gateway`](crate::Gateway). The commands and the
//! console are both built on it.

pub mod approvals;
mod pin_editor;
mod review;
mod revoke;
mod status;
pub mod tokens;
mod warnings;

pub use self::review::{DiffLine, DiffSide, Review, ReviewItem, UncheckedServer};
pub use self::revoke::{PinList, PinnedItem};
pub use self::status::ServerStatus;
pub use crate::trust::{ItemKind, PinStatus, pinned_tools};
