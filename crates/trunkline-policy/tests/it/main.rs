//! The policy's tests, through its public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod against_cedar;
mod decisions;
mod limits;
mod near_misses;

use trunkline_policy::Policy;

const ALL: &str = "permit (principal, action, resource);";

fn policy(text: &str) -> Policy {
    Policy::parse("p.cedar".as_ref(), text.as_bytes()).unwrap()
}
