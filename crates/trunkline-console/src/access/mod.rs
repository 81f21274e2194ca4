//! Signing in, sessions, and protection against other sites.

mod cookie;
pub(crate) mod duplicate_forms;
mod form;
pub(crate) mod sealed;
pub(crate) mod security;
pub(crate) mod session;
pub(crate) mod sign_in;
pub(crate) mod user_limit;

pub(crate) use form::Form;
pub(crate) use session::{Operator, Session};
