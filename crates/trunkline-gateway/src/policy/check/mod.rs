//! Gathers what the servers list, so that the policy can be checked against it.

mod monitor;
mod offer;

pub(crate) use monitor::Monitor;
pub use offer::Offer;
