//! Finding the instance that a tied request belongs to, and sending it there.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use trunkline::endpoint::BoxFuture;
use trunkline::http::{ADDRESSEE, Chunks, Fleet, Tie};
use trunkline::{Error, Outcome, Result};

use super::roster::Roster;

/// An instance's sessions are inherited in this many shares, so that they spread over the others.
const SHARES: u8 = 16;
const MOST_LINES_KEPT: usize = 4096;

type Answer = Option<Response<Chunks>>;
/// The heirs to one share of an instance's sessions, the earliest first.
type Line = Arc<[String]>;

pub(crate) struct Forwarder {
    pub(crate) roster: Roster,
    /// The heirs that we know of, by origin and share. The store only ever adds to a line's end.
    lines: Mutex<HashMap<(String, u8), Line>>,
}

enum Sent {
    Answered(Response<Chunks>),
    Here,
    /// It is gone or stopping, and has run nothing.
    Unreachable,
}

impl Fleet for Forwarder {
    fn name(&self) -> &str {
        self.roster.name()
    }

    fn forward<'a>(
        &'a self,
        tie: Tie<'a>,
        request: &'a Request<Bytes>,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            match tie {
                Tie::Session { origin, id } => self.to_keeper(origin, share(id), request).await,
                Tie::Sequel { origin, id } => {
                    self.to_every_keeper(origin, share(id), request).await
                }
                Tie::Call { holder } => match self.send(holder, request).await? {
                    Sent::Answered(response) => Ok(Some(response)),
                    Sent::Here | Sent::Unreachable => Ok(None),
                },
                _ => Ok(None),
            }
        })
    }
}

impl Forwarder {
    pub(super) fn new(roster: Roster) -> Self {
        Self { roster, lines: Mutex::default() }
    }

    /// A session is kept by its origin, or else by the first heir that can be reached. The first
    /// instance to find none becomes the next.
    async fn to_keeper(&self, origin: &str, share: u8, request: &Request<Bytes>) -> Result<Answer> {
        let (mut next, mut unreachable) = (origin.to_owned(), Vec::new());
        loop {
            match self.send(&next, request).await? {
                Sent::Answered(response) => return Ok(Some(response)),
                Sent::Here => return Ok(None),
                Sent::Unreachable => unreachable.push(next),
            }
            let untried =
                |line: &[String]| line.iter().find(|it| !unreachable.contains(it)).cloned();
            next = match untried(&self.known_line(origin, share)) {
                Some(heir) => heir,
                None => {
                    let line = self.roster.store.inherit(origin, share, self.name(), &unreachable);
                    let line = self.remember(origin, share, line.await?);
                    untried(&line).unwrap_or_else(|| self.name().into())
                }
            };
        }
    }

    /// An instance that is stopping has passed its sessions on, and still waits for the answers of
    /// its own calls. Whoever doesn't know an id ignores it.
    async fn to_every_keeper(
        &self,
        origin: &str,
        share: u8,
        request: &Request<Bytes>,
    ) -> Result<Answer> {
        let to_heirs = async {
            let line = match self.roster.store.heirs(origin, share).await {
                Ok(line) => self.remember(origin, share, line),
                Err(_) => self.known_line(origin, share),
            };
            join_all(line.iter().map(|heir| self.send(heir, request))).await
        };
        let (to_origin, to_heirs) = tokio::join!(self.send(origin, request), to_heirs);
        for sent in to_heirs.into_iter().chain([to_origin]) {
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

    async fn send(&self, name: &str, request: &Request<Bytes>) -> Result<Sent> {
        if name == self.name() {
            return Ok(Sent::Here);
        }
        let (Some(way), Ok(addressee)) =
            (self.roster.way_to(name).await?, HeaderValue::try_from(name))
        else {
            return Ok(Sent::Unreachable);
        };
        let (sender, mut alive) = (&way.sender, way.alive.clone());
        let mut headers = request.headers().clone();
        headers.insert(ADDRESSEE, addressee);
        let (method, path) = (request.method().clone(), request.uri().path());
        let sent = tokio::select! {
            biased;
            sent = sender.relay(method, Some(path), headers, request.body().clone()) => sent,
            error = death(&mut alive) => Err(error),
        };
        match sent {
            Ok(response) if response.status() == StatusCode::MISDIRECTED_REQUEST => {
                Ok(Sent::Unreachable)
            }
            Ok(response) => Ok(Sent::Answered(response.map(|body| while_alive(body, alive)))),
            Err(error) => {
                way.doubt();
                tracing::debug!("can't forward to instance {name}: {error:#}");
                if error.outcome() == Outcome::Transport {
                    Ok(Sent::Unreachable)
                } else {
                    Err(error)
                }
            }
        }
    }

    fn known_line(&self, origin: &str, share: u8) -> Line {
        self.lines.lock().get(&(origin.to_owned(), share)).cloned().unwrap_or_default()
    }

    fn remember(&self, origin: &str, share: u8, line: Vec<String>) -> Line {
        let (line, mut lines) = (Line::from(line), self.lines.lock());
        if lines.len() >= MOST_LINES_KEPT {
            lines.clear();
        }
        lines.insert((origin.to_owned(), share), line.clone());
        line
    }
}

fn share(session: &str) -> u8 {
    Sha256::digest(session)[0] % SHARES
}

/// A machine that has lost its power closes no connection.
fn while_alive(body: Chunks, alive: watch::Receiver<()>) -> Chunks {
    let next = |(mut body, mut alive): (Chunks, watch::Receiver<()>)| async move {
        let chunk = tokio::select! {
            biased;
            chunk = body.next() => chunk?,
            error = death(&mut alive) => Err(error),
        };
        Some((chunk, (body, alive)))
    };
    stream::unfold((body, alive), next).boxed()
}

/// An instance that has left may have last words on the wire, which get a moment to arrive.
async fn death(alive: &mut watch::Receiver<()>) -> Error {
    while alive.changed().await.is_ok() {}
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    Error::new(Outcome::OutcomeUnknown, "the instance is gone")
}
