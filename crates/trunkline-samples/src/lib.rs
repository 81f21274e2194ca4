//! Three servers on the SDK's public API alone. Read them in this order:
//!
//! | Server | Shows |
//! |---|---|
//! | [`demo()`] | Typed tools, a resource, a prompt, and tools defined at run time |
//! | [`workshops()`] | Results that keep "unknown", "not found" and "failed" apart |
//! | [`desk()`] | A database that instances share, handles, and asking before acting |

mod demo;
mod desk;
mod workshops;

pub use demo::demo;
pub use desk::desk;
pub use workshops::{Fault, workshops};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct ReadmeExample;

const VERSION: &str = env!("CARGO_PKG_VERSION");
