//! Telling secrets from other text, for the audit log, the gateway's own log and traces.

pub(crate) mod names;
pub(crate) mod shapes;

pub use self::names::{is_secret, is_secret_flag};
pub use self::shapes::{Prose, hide_shapes};
pub use crate::upstream::redaction::{hide_arguments, parts, replace};
