//! Looks up one server's name. Each lookup takes a thread, and a thread's memory outlasts it, so
//! connections share a lookup that is running, and servers take turns.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, vec};

use antidote::Mutex;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::timeout;
use tower_service::Service;

use super::AddressSpace;
use crate::endpoint::BoxFuture;

static TURNS: Semaphore = Semaphore::const_new(2);
/// After this a lookup goes on without its turn, so that a slow name holds up no other.
const TURN_TIMEOUT: Duration = Duration::from_millis(10);

/// Drops addresses in a nearer space than its own. The connection is made to what it returns, so
/// DNS rebinding can't get around the check.
#[derive(Clone)]
pub(super) struct Resolver {
    nearest: AddressSpace,
    latest: Arc<Mutex<Weak<Lookup>>>,
}

struct Lookup {
    name: Name,
    found: SetOnce<io::Result<Vec<SocketAddr>>>,
}

impl Resolver {
    pub(super) fn new(nearest: AddressSpace) -> Self {
        Self { nearest, latest: Arc::default() }
    }

    fn join_or_start(&self, name: Name) -> Arc<Lookup> {
        let mut latest = self.latest.lock();
        latest.upgrade().filter(|it| it.name == name && !it.found.initialized()).unwrap_or_else(
            || {
                let lookup = Arc::new(Lookup { name, found: SetOnce::new() });
                *latest = Arc::downgrade(&lookup);
                tokio::spawn(lookup.clone().run());
                lookup
            },
        )
    }
}

impl Lookup {
    async fn run(self: Arc<Self>) {
        let turn = TURNS.acquire().await;
        let mut looking = pin!(tokio::net::lookup_host((self.name.as_str(), 0)));
        let in_turn = timeout(TURN_TIMEOUT, &mut looking).await;
        drop(turn);
        let found = match in_turn {
            Ok(found) => found,
            Err(_) => looking.await,
        };
        let _set_once = self.found.set(found.map(Vec::from_iter));
    }
}

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let (nearest, lookup) = (self.nearest, self.join_or_start(name));
        Box::pin(async move {
            let mut found = match lookup.found.wait().await {
                Ok(found) => found.clone(),
                Err(error) => return Err(io::Error::new(error.kind(), error.to_string())),
            };
            found.retain(|it| AddressSpace::of(it.ip()) >= nearest);
            if found.is_empty() {
                return Err(io::Error::other(
                    "it has a loopback or private address, and the server that named it is farther away",
                ));
            }
            Ok(found.into_iter())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name() -> Name {
        "localhost".parse().unwrap()
    }

    #[tokio::test]
    async fn a_name_is_judged_by_the_address_that_it_has() {
        assert!(Resolver::new(AddressSpace::Loopback).call(name()).await.is_ok());
        assert!(Resolver::new(AddressSpace::Private).call(name()).await.is_err());
    }

    #[tokio::test]
    async fn a_lookup_is_shared_only_while_it_runs() {
        let resolver = Resolver::new(AddressSpace::Loopback);
        let first = resolver.join_or_start(name());
        assert!(Arc::ptr_eq(&first, &resolver.join_or_start(name())));
        first.found.wait().await;
        assert!(!Arc::ptr_eq(&first, &resolver.join_or_start(name())));
    }
}
