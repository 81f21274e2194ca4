//! Keeps a session's GET stream open. It carries the messages that belong to no call.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::session::{is_transient, retry_delay};
use super::{Session, receive_all};
use crate::Outcome;
use crate::endpoint::Principal;
use crate::http::client::event_stream::ResumePoint;

const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Keeps the stream open until the server refuses it. `opening` is dropped after the first try.
pub(super) async fn keep_open(session: Arc<Session>, opening: oneshot::Sender<()>) {
    let (mut opening, mut resume_point, mut backoff) =
        (Some(opening), ResumePoint::default(), Duration::ZERO);
    let mut has_opened = false;
    loop {
        let opened = session.open(&resume_point, &Principal::local()).await;
        let since = Instant::now();
        drop(opening.take());
        match opened {
            Ok(mut events) => {
                has_opened = true;
                let error = receive_all(&mut events, &session.multiplexer).await;
                let has_advanced = events.resume_point.id != resume_point.id;
                resume_point = events.resume_point;
                if error.outcome() != Outcome::OutcomeUnknown {
                    tracing::warn!("{error}");
                    // Resuming would bring the same event again.
                    resume_point.id = None;
                } else if has_advanced || since.elapsed() > MAX_BACKOFF {
                    backoff = Duration::ZERO;
                }
            }
            Err(error) if is_transient(&error) => {}
            Err(_) if resume_point.id.is_some() => resume_point.id = None,
            // A server with no GET stream answers the same, but would have the first time too.
            Err(error) if has_opened && matches!(error.http_status(), Some(400 | 404)) => {
                let _known_already = session.expired.set(());
                return;
            }
            Err(error) => {
                let (label, reason) = (&session.client.label, error.message());
                return tracing::debug!("{label} offers no stream of its own: {reason:?}");
            }
        }
        sleep(retry_delay(&resume_point).max(backoff)).await;
        backoff = (backoff * 2).clamp(MIN_BACKOFF, MAX_BACKOFF);
    }
}
