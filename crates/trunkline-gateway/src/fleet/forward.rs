//! Sends a request to the instance that holds its state, or to the one that has taken over.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use trunkline::http::{Chunks, Intercepted};
use trunkline::{Error, Outcome, Result, Share};

use super::Fleet;

/// The header that names the instance for which a forwarded request is meant. Status 421 in reply
/// means that the request wasn't run, because that instance is gone or stopping.
pub(super) const TARGET_INSTANCE: HeaderName = HeaderName::from_static("trunkline-instance");

/// An instance's sessions are taken over in this many shards, so that they spread over the others.
const SHARDS: u8 = 16;
const MAX_CACHED_SHARDS: usize = 4096;

/// Another instance's response, or `None` if this one should answer.
type Forwarded = Option<Response<Chunks>>;
/// The instances that have taken over one shard of an instance's sessions, the earliest first.
type Successors = Arc<[String]>;
/// By origin and shard. The store only appends to these lists, so a stale one is merely short.
pub(super) type SuccessorCache = Mutex<HashMap<(String, u8), Successors>>;

/// Why a request belongs to one instance. `origin` opened the session `id`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Affinity<'a> {
    /// It starts something in a session.
    Session { origin: &'a str, id: &'a str },
    /// It answers, cancels, changes or ends something, which may run wherever the session has been.
    FollowUp { origin: &'a str, id: &'a str },
    /// It is a retry. The caller wrote this name, so it may be anything.
    ParkedCall { instance: &'a str },
}

struct Forwarding<'a> {
    request: &'a Intercepted<'a>,
    affinity: Affinity<'a>,
}

enum Sent {
    Answered(Response<Chunks>),
    /// The target is this instance.
    Here,
    /// The target is gone or stopping, and has run nothing.
    Unreachable,
}

impl Fleet {
    /// An error is `outcome_unknown` if the request may have run.
    pub(super) async fn forward(
        &self,
        affinity: Affinity<'_>,
        request: &Intercepted<'_>,
    ) -> Result<Forwarded> {
        let request = &Forwarding { request, affinity };
        match affinity {
            Affinity::Session { origin, id } => self.send_to_owner(origin, id, request).await,
            Affinity::FollowUp { origin, id } => self.send_to_all_owners(origin, id, request).await,
            Affinity::ParkedCall { instance } => match self.send(instance, request).await? {
                Sent::Answered(response) => Ok(Some(response)),
                Sent::Here | Sent::Unreachable => Ok(None),
            },
        }
    }

    /// A session's owner is its origin, or else the first successor that can be reached. The first
    /// instance to find none becomes the next successor.
    async fn send_to_owner(
        &self,
        origin: &str,
        session: &str,
        request: &Forwarding<'_>,
    ) -> Result<Forwarded> {
        let shard = shard_of(session);
        let (mut next, mut unreachable) = (origin.to_owned(), Vec::new());
        loop {
            match self.send(&next, request).await? {
                Sent::Answered(response) => return Ok(Some(response)),
                Sent::Here => return Ok(None),
                Sent::Unreachable => unreachable.push(next),
            }
            let untried = |successors: &[String]| {
                successors.iter().find(|it| !unreachable.contains(it)).cloned()
            };
            next = match untried(&self.cached_successors(origin, shard)) {
                Some(successor) => successor,
                None => {
                    let successors =
                        self.store.take_over(origin, shard, &self.own.name, &unreachable);
                    let successors = self.cache_successors(origin, shard, successors.await?);
                    untried(&successors).unwrap_or_else(|| self.own.name.clone())
                }
            };
        }
    }

    /// An instance that is stopping has handed its sessions over, but still awaits answers to its
    /// own requests. So every owner gets the message, and ignores an id that it doesn't know.
    async fn send_to_all_owners(
        &self,
        origin: &str,
        session: &str,
        request: &Forwarding<'_>,
    ) -> Result<Forwarded> {
        let shard = shard_of(session);
        let to_successors = async {
            let successors = match self.store.successors(origin, shard).await {
                Ok(successors) => self.cache_successors(origin, shard, successors),
                Err(_) => self.cached_successors(origin, shard),
            };
            join_all(successors.iter().map(|successor| self.send(successor, request))).await
        };
        let (to_origin, to_successors) = tokio::join!(self.send(origin, request), to_successors);
        for sent in to_successors.into_iter().chain([to_origin]) {
            match sent {
                Ok(Sent::Answered(response)) if !response.status().is_success() => {
                    return Ok(Some(response));
                }
                Err(error) if error.outcome() != Outcome::OutcomeUnknown => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    async fn send(&self, name: &str, forwarding: &Forwarding<'_>) -> Result<Sent> {
        let Forwarding { request, affinity } = *forwarding;
        if name == self.own.name {
            return Ok(Sent::Here);
        }
        let (Some(peer), Ok(target)) = (self.peer(name).await?, HeaderValue::try_from(name)) else {
            return Ok(Sent::Unreachable);
        };
        let connection = self.connections.take(affinity, request)?;
        let (sender, mut alive) = (&peer.sender, peer.alive.clone());
        let mut headers = filter_headers(&request.head.headers, is_forwarded);
        headers.insert(TARGET_INSTANCE, target);
        let (method, path) = (request.head.method.clone(), request.head.uri.path());
        let sent = tokio::select! {
            biased;
            sent = sender.relay(method, Some(path), headers, request.body.clone()) => sent,
            error = instance_gone(&mut alive) => Err(error),
        };
        match sent {
            Ok(response) if response.status() == StatusCode::MISDIRECTED_REQUEST => {
                Ok(Sent::Unreachable)
            }
            Ok(response) => {
                Ok(Sent::Answered(response.map(|body| while_alive(body, alive, connection))))
            }
            Err(error) => {
                peer.request_probe();
                tracing::debug!("can't forward to instance {name}: {error:#}");
                if error.outcome() == Outcome::Transport {
                    Ok(Sent::Unreachable)
                } else {
                    Err(error)
                }
            }
        }
    }

    fn cached_successors(&self, origin: &str, shard: u8) -> Successors {
        self.successors.lock().get(&(origin.to_owned(), shard)).cloned().unwrap_or_default()
    }

    fn cache_successors(&self, origin: &str, shard: u8, successors: Vec<String>) -> Successors {
        let (successors, mut cache) = (Successors::from(successors), self.successors.lock());
        if cache.len() >= MAX_CACHED_SHARDS {
            cache.clear();
        }
        cache.insert((origin.to_owned(), shard), successors.clone());
        successors
    }
}

/// The other instance checks the credential again. `Origin` has been checked here.
fn is_forwarded(name: &HeaderName) -> bool {
    matches!(name.as_str(), "accept" | "authorization" | "content-type")
        || name.as_str().starts_with("mcp-")
}

pub(super) fn filter_headers(headers: &HeaderMap, keep: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| keep(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn shard_of(session: &str) -> u8 {
    Sha256::digest(session)[0] % SHARDS
}

/// Fails the body when its instance is gone, since a machine that loses power closes no connection.
fn while_alive(body: Chunks, alive: watch::Receiver<()>, connection: Share) -> Chunks {
    let next = |(mut body, mut alive, connection): (Chunks, watch::Receiver<()>, Share)| async {
        let chunk = tokio::select! {
            biased;
            chunk = body.next() => chunk?,
            error = instance_gone(&mut alive) => Err(error),
        };
        Some((chunk, (body, alive, connection)))
    };
    stream::unfold((body, alive, connection), next).boxed()
}

/// Completes a second after the instance has left, so that what it last sent can still arrive.
async fn instance_gone(alive: &mut watch::Receiver<()>) -> Error {
    while alive.changed().await.is_ok() {}
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    Error::new(Outcome::OutcomeUnknown, "the instance is gone")
}
