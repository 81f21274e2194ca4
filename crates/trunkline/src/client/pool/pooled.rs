//! What the pool needs from the connections in it.

use super::Usage;
use crate::endpoint::Principal;
use crate::transport::link::Remote;
use crate::wire::Raw;
use crate::{Error, Result};

/// One process or session of a server. It is created unopened.
pub(crate) trait Pooled: Remote {
    /// The [`Usage`] that it was created with.
    fn usage(&self) -> &Usage;

    /// Starts or reaches the server, unless it already has.
    fn open(&self) -> impl Future<Output = Result<()>> + Send
    where
        Self: Sized;

    /// Closes it for good, without waiting.
    fn end(&self, reason: Error);

    /// Why it is closed, if it is.
    fn ending(&self) -> Option<Error>;

    fn is_closed(&self) -> bool {
        self.ending().is_some()
    }

    /// Why the server itself ended it, if it did.
    fn exit(&self) -> Option<Error>;

    /// Whether calls are waiting in it for a retry. Those hold no [`Lease`](super::Lease).
    fn has_parked_calls(&self) -> bool;

    /// Sets the roots that it will open with.
    fn preset_roots(&self, roots: &Raw, holder: &Principal);

    /// Whether it holds no roots that a client with these shouldn't see.
    fn may_pass_to(&self, roots: Option<&Raw>) -> bool;
}
