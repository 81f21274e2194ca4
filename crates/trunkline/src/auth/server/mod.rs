//! The server's side: checking a provider's tokens, and saying where to get one.

mod claims;
mod key_cache;
mod resource;
mod token;
mod verifier;

pub use resource::ProtectedResource;
pub use verifier::Verifier;

use crate::{Error, Outcome};

/// `reason` must quote nothing from the token, since it goes to logs and to unauthenticated
/// callers.
fn invalid_token(reason: impl std::fmt::Display) -> Error {
    Error::new(Outcome::Auth, format!("the token {reason}"))
}
