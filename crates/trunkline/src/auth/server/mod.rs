//! The server's side: checking a provider's tokens, and saying where to get one.

mod claims;
mod key;
mod keyring;
mod resource;
mod token;
mod verifier;

pub use resource::ProtectedResource;
pub use verifier::Verifier;

use crate::{Error, Outcome};

/// The reason is ours alone, and quotes nothing of the token: it goes to logs and to strangers.
fn refused(reason: impl std::fmt::Display) -> Error {
    Error::new(Outcome::Auth, format!("the token {reason}"))
}
