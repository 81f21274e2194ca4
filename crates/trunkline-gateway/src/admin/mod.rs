//! The operator's API: what looks across a whole [`Gateway`](crate::Gateway). The commands and the
//! console are both built on it.

mod pin_editor;
mod review;
mod revoke;
mod status;
mod warnings;

pub use self::review::{DiffLine, DiffSide, Review, ReviewItem, UncheckedServer};
pub use self::revoke::{PinList, PinnedItem};
pub use self::status::ServerStatus;
pub use crate::trust::{ItemKind, PinStatus, pinned_tools};
