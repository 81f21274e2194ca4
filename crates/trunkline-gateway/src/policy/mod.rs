//! The policy in a running gateway: following its file, and checking it against the servers.
//! `trunkline-policy` makes the decisions.

mod check;
mod live;

pub use check::Offer;
pub use live::{Edit, LivePolicy};
