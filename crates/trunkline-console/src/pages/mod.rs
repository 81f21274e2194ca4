//! The pages, one to a module, each with a template of the same name.

pub(crate) mod approvals;
pub(crate) mod call;
pub(crate) mod calls;
pub(crate) mod catalog;
pub(crate) mod invoke;
pub(crate) mod overview;
pub(crate) mod trace;
pub(crate) mod trust;
