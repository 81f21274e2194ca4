//! The GET stream of a session, which carries whatever belongs to no call.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::session::{may_pass, retry_delay};
use super::{Session, receive_all};
use crate::Outcome;
use crate::http::client::events::Bookmark;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Keeps the stream open until the server refuses it. `opening` is dropped after the first try.
pub(super) async fn follow(session: Arc<Session>, opening: oneshot::Sender<()>) {
    let (mut opening, mut bookmark, mut backoff) =
        (Some(opening), Bookmark::default(), Duration::ZERO);
    let mut has_opened = false;
    let label = &session.agent.label;
    loop {
        let (opened, since) = (session.open(&bookmark).await, Instant::now());
        drop(opening.take());
        match opened {
            Ok(mut events) => {
                has_opened = true;
                let error = receive_all(&mut events, &session.agent, &session.multiplexer).await;
                let has_advanced = events.bookmark.id != bookmark.id;
                bookmark = events.bookmark;
                if error.outcome() != Outcome::OutcomeUnknown {
                    tracing::warn!("{error}");
                    // Resuming would bring the same event again.
                    bookmark.id = None;
                } else if has_advanced || since.elapsed() > LONGEST_BACKOFF {
                    backoff = Duration::ZERO;
                }
            }
            Err(error) if may_pass(&error) => {}
            Err(_) if bookmark.id.is_some() => bookmark.id = None,
            // A server without this stream says the same, but would have said it the first time.
            Err(error) if has_opened && matches!(error.http_status(), Some(400 | 404)) => {
                let _known_already = session.forgotten.set(());
                return;
            }
            Err(error) => {
                return tracing::debug!(
                    "{label} offers no stream of its own: {:?}",
                    error.message()
                );
            }
        }
        sleep(retry_delay(&bookmark).max(backoff)).await;
        backoff = (backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
    }
}
