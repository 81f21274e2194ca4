//! The gateway's web console: its calls, the requests that wait for approval, and what its servers
//! have changed.
//!
//! Pages are rendered on the server from templates that escape everything, and work without their
//! one script, which keeps them up to date. `docs/console.md` in the repository is the manual.
//!
//! ```no_run
//! use trunkline_console::{Console, one_time_link};
//!
//! # async fn serve(gateway: trunkline_gateway::Gateway) -> trunkline::Result<()> {
//! let bound = gateway.bind().await?;
//! bound.mount(Console::new(&gateway, bound.identity(), None));
//! println!("{}", one_time_link(gateway.state(), bound.identity())?);
//! bound.serve(std::future::pending()).await
//! # }
//! ```

mod access;
mod app;
mod assets;
mod events;
mod pages;
mod routes;
mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use axum::body::HttpBody;
use bytes::Bytes;
use futures_util::{StreamExt, future};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use tower_service::Service;
use trunkline::endpoint::BoxFuture;
use trunkline::http::Body;
use trunkline_gateway::{Gateway, Identity, Pages};

pub use self::access::sealed::one_time_link;
use self::app::App;

/// The console of one gateway, for [`Bound::mount`](trunkline_gateway::Bound::mount).
pub struct Console {
    app: Arc<App>,
    router: axum::Router,
}

impl Console {
    /// `identity` is that of the [`Bound`](trunkline_gateway::Bound) that will serve it.
    /// Operators may open `recording`, the trace that the gateway is writing.
    pub fn new(gateway: &Gateway, identity: &Arc<Identity>, recording: Option<PathBuf>) -> Self {
        let app = Arc::new(App::new(gateway, identity, recording));
        Self { router: routes::router(&app), app }
    }
}

impl Pages for Console {
    fn respond(
        &self,
        request: Request<UnsyncBoxBody<Bytes, io::Error>>,
    ) -> BoxFuture<'static, Response<Body>> {
        let responding = self.router.clone().call(request);
        Box::pin(async {
            let Ok(response) = responding.await;
            let (head, body) = response.into_parts();
            let body = if body.size_hint().exact().is_some() {
                let whole = axum::body::to_bytes(body, usize::MAX).await;
                Vec::from(whole.unwrap_or_default()).into()
            } else {
                Body::stream(body.into_data_stream().scan((), |(), it| future::ready(it.ok())))
            };
            Response::from_parts(head, body)
        })
    }

    fn drain(&self) {
        self.app.stopping.send_replace(true);
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console").field("root", &self.app.root).finish_non_exhaustive()
    }
}
