//! Checks a server layer by layer, and blames the first layer that fails.
//!
//! It writes its own requests and reads the bytes that come back, because a good client forgives
//! exactly the faults that must be shown here.

mod calls;
mod client;
mod config;
mod context_size;
mod errors;
mod handshake;
mod lists;
mod providers;
mod report;
mod schemas;
mod sequence;
mod target;
mod trust;

pub use calls::Call;
pub use config::examine_file;
pub use report::{Check, Layer, Report};
pub use target::{Options, examine_address, examine_command};
pub use trust::PinEffects;
