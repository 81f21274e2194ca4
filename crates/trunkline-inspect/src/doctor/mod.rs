//! Checks a server layer by layer, and blames the first layer that fails.
//!
//! It writes its own requests and reads the bytes that come back, because a good client forgives
//! exactly the faults that must be shown here.

mod calls;
mod context;
mod errors;
mod file;
mod lists;
mod opening;
mod providers;
mod report;
mod schemas;
mod subject;
mod trust;
mod walk;
mod wire;

pub use calls::Call;
pub use file::examine_file;
pub use report::{Check, Layer, Report};
pub use subject::{Options, Subject};
