//! Handles a form that is submitted twice. The browser drops the first request, and shows only the
//! response to the second.

use std::collections::HashMap;
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, WeakShared};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::view::Problem;

/// How long after a request has ended a duplicate still gets its response.
const DUPLICATE_GRACE: Duration = Duration::from_secs(2);

type Answer = Result<Html<String>, Problem>;

/// The forms that this instance is answering, or has just answered.
#[derive(Default)]
pub(crate) struct InFlightForms(Mutex<HashMap<[u8; 16], WeakShared<BoxFuture<'static, Answer>>>>);

impl InFlightForms {
    /// The response to the first request with this key. Its work is cancelled once nobody has
    /// waited for it for [`DUPLICATE_GRACE`].
    pub(crate) async fn join(
        &self,
        key: [u8; 16],
        work: impl Future<Output = Answer> + Send + 'static,
    ) -> Answer {
        let answer = {
            let mut answers = self.0.lock();
            answers.retain(|_, answer| answer.upgrade().is_some());
            let earlier = answers.get(&key).and_then(WeakShared::upgrade);
            let answer = earlier.unwrap_or_else(|| work.boxed().shared());
            answers.extend(answer.downgrade().map(|answer| (key, answer)));
            answer
        };
        let (kept, (_waiting, ended)) = (answer.clone(), oneshot::channel::<()>());
        tokio::spawn(async move {
            let _always_dropped = ended.await;
            let deadline = Instant::now() + DUPLICATE_GRACE;
            let _for_the_repeat = timeout_at(deadline, kept.clone()).await;
            sleep_until(deadline).await;
            drop(kept);
        });
        answer.await
    }
}

/// A decision that was stored must be audited too, even if its browser has hung up.
pub(crate) async fn run_to_end(request: Request, next: Next) -> Response {
    tokio::spawn(next.run(request)).await.unwrap_or_else(|_| {
        let message = "The gateway stopped before it could answer.";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, message, "Look whether it was done.")
            .into_response()
    })
}
