//! The state that all handlers share.

use std::path::PathBuf;
use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use tokio::sync::{Semaphore, watch};
use trunkline::auth::SignIn;
use trunkline::{Error, Outcome};
use trunkline_gateway::audit::Log;
use trunkline_gateway::{CONSOLE_PATH, Gateway, Identity, Store};
use url::{Url, form_urlencoded};

use crate::access::duplicate_forms::InFlightForms;
use crate::access::sign_in::MAX_SIGN_INS;
use crate::access::user_limit::UserLimit;
use crate::events::MAX_STREAMS;
use crate::pages::overview::Activity;

/// The OAuth redirect path, below the console's root.
pub(crate) const CALLBACK: &str = "/callback";

pub(crate) struct App {
    pub(crate) gateway: Gateway,
    pub(crate) identity: Arc<Identity>,
    pub(crate) provider: Option<SignIn>,
    /// The console's path as a browser sees it, which behind a proxy may have a prefix.
    pub(crate) root: String,
    pub(crate) log: Log,
    pub(crate) activity: Activity,
    pub(crate) recording: Option<PathBuf>,
    /// Traces are drawn one at a time, since each may take seconds.
    pub(crate) diagram_permit: Arc<Semaphore>,
    pub(crate) in_flight_forms: InFlightForms,
    pub(crate) sign_ins: UserLimit,
    pub(crate) event_streams: UserLimit,
    pub(crate) stopping: watch::Sender<bool>,
}

impl App {
    pub(crate) fn new(
        gateway: &Gateway,
        identity: &Arc<Identity>,
        recording: Option<PathBuf>,
    ) -> Self {
        let base = Url::parse(identity.base_url());
        let prefix = base.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
        let others = gateway.config().console.logs.clone();
        let log = Log::at(others.into_iter().chain([gateway.state().dir().into()]));
        Self {
            gateway: gateway.clone(),
            identity: identity.clone(),
            provider: identity
                .sign_in(&gateway.config().console, &[CONSOLE_PATH, CALLBACK].concat()),
            root: [prefix, CONSOLE_PATH].concat(),
            activity: Activity::of(log.clone()),
            log,
            recording,
            diagram_permit: Arc::new(Semaphore::new(1)),
            in_flight_forms: InFlightForms::default(),
            sign_ins: UserLimit::new(MAX_SIGN_INS),
            event_streams: UserLimit::new(MAX_STREAMS),
            stopping: watch::Sender::new(false),
        }
    }

    /// Whether other instances have calls that this one can't show.
    pub(crate) fn has_partial_log(&self) -> bool {
        let config = self.gateway.config();
        (config.fleet.is_some() || config.store.is_some()) && config.console.logs.is_empty()
    }

    pub(crate) fn store(&self) -> &Store {
        self.gateway.state().store()
    }

    /// The address of one of the console's pages. Empty values are left out of its query.
    pub(crate) fn address(&self, path: &str, query: &[(&str, &str)]) -> String {
        let filled = query.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish();
        format!("{}{path}{}{query}", self.root, if query.is_empty() { "" } else { "?" })
    }

    pub(crate) fn redirect(&self, path: &str, query: &[(&str, &str)]) -> Response {
        Redirect::to(&self.address(path, query)).into_response()
    }

    /// Reads the audit log on a blocking thread, so that it doesn't delay calls.
    pub(crate) async fn read_log<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Log) -> trunkline::Result<T> + Send + 'static,
    ) -> trunkline::Result<T> {
        let log = self.log.clone();
        blocking(move || read(&log)).await?
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> trunkline::Result<T> {
    let stopped = |_| Error::new(Outcome::Cancelled, "the gateway stopped before it was done");
    tokio::task::spawn_blocking(work).await.map_err(stopped)
}
