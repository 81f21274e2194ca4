//! Server-sent events that tell an open page which topics changed. The page then fetches itself
//! again, so the stream carries nothing that needs a permission of its own.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, UNIX_EPOCH};

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::json;
use trunkline::{Result, Share};
use trunkline_gateway::audit::Log;

use crate::access::Session;
use crate::app::blocking;
use crate::pages::approvals;
use crate::view::Problem;

/// The log and the store are polled, since other processes write to them too.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Of one user, since each polls the store.
pub(crate) const MAX_STREAMS: usize = 32;
const TOPICS: [&str; 3] = ["calls", "approvals", "servers"];

struct ChangePoller {
    session: Session,
    _counted: Share,
    hasher: RandomState,
    seen: Option<[u64; TOPICS.len()]>,
}

pub(crate) async fn stream(session: Session) -> Result<impl IntoResponse, Problem> {
    let _counted = session.app.event_streams.take(&session.principal).ok_or_else(|| {
        let message = format!("You have {MAX_STREAMS} live pages open, the limit.");
        Problem::new(StatusCode::TOO_MANY_REQUESTS, message, "Close some of them.")
    })?;
    let mut stopping = session.app.stopping.subscribe();
    let poller = ChangePoller { session, _counted, hasher: RandomState::new(), seen: None };
    // After a failure the stream ends, and the browser reconnects by itself.
    let events = stream::unfold(Some(poller), async |poller| {
        let mut poller = poller?;
        Some(match poller.next().await.ok()? {
            Some(event) => (event, Some(poller)),
            None => (Event::default().event("signed-out").data("{}"), None),
        })
    });
    let events = events.take_until(async move { stopping.wait_for(|it| *it).await.is_ok() });
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], events))
}

impl ChangePoller {
    /// Waits for the next change. `None` once the session has ended.
    async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if self.seen.is_some() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            if !self.session.is_still_signed_in().await? {
                return Ok(None);
            }
            let requests = approvals::visible(&self.session).await?;
            let states = requests.iter().map(|it| (&it.id, it.status().as_str(), &it.approvers));
            let approvals = self.hasher.hash_one(states.collect::<Vec<_>>());
            let gateway = self.session.is_operator.then(|| self.session.app.gateway.clone());
            let servers = blocking(move || gateway.map(|it| it.servers())).await?;
            let servers = self.hasher.hash_one(format!("{servers:?}"));
            let now = [self.calls().await?, approvals, servers];
            let before = self.seen.replace(now);
            let is_changed = |index: &usize| before.is_none_or(|it| it[*index] != now[*index]);
            let changed: Vec<_> = (0..now.len()).filter(is_changed).map(|it| TOPICS[it]).collect();
            if !changed.is_empty() {
                let waiting = approvals::waiting_for(&self.session, &requests);
                let data = json!({ "changed": changed, "waiting": waiting });
                return Ok(Some(Event::default().data(data.to_string())));
            }
        }
    }

    /// Only operators learn when calls are made. For other users this changes on a timer.
    async fn calls(&self) -> Result<u64> {
        let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if !self.session.is_operator {
            return Ok(seconds / 2);
        }
        // The charts move on each minute.
        Ok(self.hasher.hash_one((self.session.app.read_log(Log::size).await?, seconds / 60)))
    }
}
