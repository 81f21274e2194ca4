//! Runs `trunkline-scan` over the definitions of many servers.

mod survey;

pub use self::survey::{Sighting, Survey};
