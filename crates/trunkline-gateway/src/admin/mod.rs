//! The operator's API: what looks across a whole [`Gateway`](crate::Gateway). The commands and the
//! console are both built on it.

pub mod approvals;
mod catalog_file;
mod pin_editor;
mod policy_dry_run;
mod review;
mod revoke;
mod selector;
mod status;
pub mod tokens;
mod warnings;

pub use self::catalog_file::scan_catalog_file;
pub use self::policy_dry_run::{PolicyReport, explain_call, unfiltered};
pub use self::review::{DiffLine, DiffSide, Review, ReviewItem, UncheckedServer};
pub use self::revoke::{PinList, PinnedItem};
pub use self::selector::{Selector, split_item};
pub use self::status::ServerStatus;
pub use crate::trust::{ItemKind, PinStatus, pinned_tools};
