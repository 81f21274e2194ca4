//! The operator's API: what looks across a whole [`Gateway`](crate::Gateway). The commands and the
//! console are both built on it.

pub mod approvals;
mod pin_editor;
mod policy_check;
mod review;
mod revoke;
mod scan;
mod selector;
mod status;
pub mod tokens;
mod warnings;

pub use self::policy_check::{PolicyReport, explain_call, unfiltered};
pub use self::review::{DiffLine, DiffSide, Review, ReviewItem, UncheckedServer};
pub use self::revoke::{PinList, PinnedItem};
pub use self::scan::{CatalogScan, LocatedFinding, scan_catalog_file};
pub use self::selector::{Selector, split_item};
pub use self::status::ServerStatus;
pub use crate::guard::ServerLists;
pub use crate::trust::{ItemKind, PinStatus, pinned_tools};
