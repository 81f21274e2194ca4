//! Makes text safe to show: removes its secrets, and escapes its invisible characters.
//!
//! The audit log, traces, a server's quoted output and `doctor` all decide here what a secret is.
//!
//! | A secret is known by | In |
//! |---|---|
//! | Its name, such as `api_key` | [`names`] |
//! | Its shape, such as a JWT's, or its value | [`Redactor`] |
//! | Its place on a command line | [`command`] |
//! | A mark in a tool's schema | [`SecretSchema`] |
//!
//! ```
//! use trunkline_redact::{Redactor, TextKind, escape};
//!
//! let mut redactor = Redactor::default();
//! redactor.known().add("open-sesame", "${KEY}");
//! let shown = redactor.text("open-sesame \u{1b}[2J pg://ada:hunter2@db", TextKind::Data);
//! assert_eq!(escape::line(&shown), r"${KEY} \u{1b}[2J pg://ada:[redacted]@db");
//! ```

pub mod command;
pub mod escape;
mod json;
pub mod names;
mod patterns;
mod quotable;
mod redactor;
mod schema;

pub use trunkline::trace::REDACTED;

pub use self::json::members;
pub use self::patterns::{TOKEN_PREFIX, TextKind, digest, secrets_in};
pub use self::quotable::Quotable;
pub use self::redactor::Redactor;
pub use self::schema::{SecretPlace, SecretSchema, marks_secret};

/// The replacement for a secret in a command line, and in a server's quoted output.
pub const MASK: &str = "***";
