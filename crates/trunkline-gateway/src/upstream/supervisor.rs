//! Keeps one instance of a server connected, and subscribed to changes of its lists.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Call, Event, Principal};
use trunkline::model::{Change, Filter, List};
use trunkline::time::timeout;
use trunkline::wire::code;
use trunkline::{Error, Outcome, Result};

use super::instances::Backoff;
use super::{InstanceState, Upstream};

/// Trying an address where nothing listens costs nobody anything, unlike starting a program.
const MAX_HTTP_DELAY: Duration = Duration::from_secs(5);
/// An address that has only just stopped answering is probably restarting, and calls may be waiting for it.
const MAX_RESTART_DELAY: Duration = Duration::from_millis(500);
const RESTART_WINDOW: Duration = Duration::from_secs(30);
/// How long the first list waits for the subscription that would tell of a change to it.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns when the server is stopped and the connection is closed.
pub(super) async fn supervise(server: &Arc<Upstream>, instance: usize) {
    let mut supervisor = Supervisor { server, instance, reported: None };
    if let Err(unusable) = supervisor.run().await {
        return supervisor.report(&unusable, InstanceState::Down);
    }
    let stopped = format!("server {:?} was stopped by the gateway", server.name());
    supervisor.publish(InstanceState::Down(Error::new(Outcome::Transport, stopped)));
}

struct Supervisor<'a> {
    server: &'a Arc<Upstream>,
    instance: usize,
    /// The last failure in the log, which isn't repeated for each attempt.
    reported: Option<String>,
}

impl Supervisor<'_> {
    async fn run(&mut self) -> Result<()> {
        let (server, shutdown) = (self.server, &self.server.instances.shutdown);
        let (mut backoff, mut last_seen) = (Backoff::default(), Instant::now());
        loop {
            let connector = server.instances.connector(self.instance)?;
            let connected = connector.connect_until(shutdown.cancelled()).await;
            let since = Instant::now();
            let error = match connected {
                Err(_) if shutdown.is_cancelled() => return Ok(()),
                Err(error) => {
                    self.report(&error, InstanceState::Down);
                    error
                }
                Ok(connection) => {
                    let error = tokio::select! {
                        error = self.serve(&connector, &connection) => Some(error),
                        () = shutdown.cancelled() => None,
                    };
                    // An address that takes no new request may still finish those that it has.
                    if error.is_none() || !server.config.is_http() {
                        connection.close().await;
                    }
                    let Some(error) = error else { return Ok(()) };
                    last_seen = Instant::now();
                    error
                }
            };
            let mut delay = backoff.after(since.elapsed());
            if server.config.is_http() && is_absent(&error) {
                delay = delay.min(MAX_HTTP_DELAY);
                if last_seen.elapsed() < RESTART_WINDOW {
                    delay = delay.min(MAX_RESTART_DELAY);
                }
            }
            let needs_login = error.outcome() == Outcome::Auth;
            tokio::select! {
                () = shutdown.cancelled() => return Ok(()),
                () = sleep(delay) => {}
                () = server.instances.next_login(self.instance), if needs_login => {}
            }
        }
    }

    /// Serves calls over the connection for as long as it lasts, and reports why it ended.
    async fn serve(&mut self, connector: &Connector, connection: &Connection) -> Error {
        let (listening, mut was_ready) = (Notify::new(), false);
        let opening = async {
            let _late = timeout(SUBSCRIBE_TIMEOUT, listening.notified()).await;
            self.open(connection).await;
            was_ready = true;
        };
        let error = tokio::select! {
            biased;
            error = connection.closed() => error,
            never = self.server.lists.relay_session_changes(connection) => match never {},
            error = self.server.instances.probe(self.instance, connector, connection) => error,
            (never, ()) = join(self.subscribe_to_lists(connection, &listening), opening) => match never {},
        };
        if was_ready {
            self.reported = None;
        }
        let state = if was_ready { InstanceState::Restarting } else { InstanceState::Down };
        self.report(&error, state);
        error
    }

    /// Lists the tools, and then lets calls through.
    async fn open(&self, connection: &Connection) {
        let server = self.server;
        let is_first_up = !server.instances.is_ready();
        if is_first_up {
            server.pins.settle_before_first_use(connection).await;
            *server.lists.first_lists.lock() = Default::default();
            server.lists.invalidate(List::Tools);
            server.lists.fetch_over(List::Tools, connection).await;
            for list in [List::Prompts, List::Resources, List::Templates] {
                server.lists.invalidate(list);
            }
            server.pins.connected(connection).await;
        }
        let before = server.instances.discovery();
        self.publish(InstanceState::Ready(connection.clone()));
        if self.reported.is_some() {
            let label = server.instances.label(self.instance);
            tracing::info!("server {:?} is up again{label}", server.name());
            if !is_first_up {
                // It may be the first of the instances to be upgraded.
                server.lists.refetch_all();
            }
        }
        for list in [List::Tools, List::Prompts, List::Resources] {
            let had = before.as_ref().is_some_and(|before| before.offers(list));
            if is_first_up && (had || connection.discovery().offers(list)) {
                server.lists.announce(list.change());
            }
        }
    }

    /// Holds a subscription to the lists. A server that refuses one is left to its cache hints.
    async fn subscribe_to_lists(&self, connection: &Connection, listening: &Notify) -> Infallible {
        let server = self.server;
        let filter = connection.discovery().supported_changes(&Filter::lists());
        let (mut backoff, mut has_listened) = (Backoff::default(), false);
        while !filter.is_empty() {
            let since = Instant::now();
            let endpoint = Arc::new(connection.clone());
            let mut call = Call::new(endpoint, filter.request(), Principal::local());
            let acknowledged = call.acknowledgement().await;
            listening.notify_one();
            match acknowledged {
                Ok(_) => {
                    let may_have_missed = has_listened || since.elapsed() >= SUBSCRIBE_TIMEOUT;
                    if may_have_missed {
                        server.lists.refetch_all();
                    }
                    while let Event::Notification(notification) = call.next().await {
                        Change::of(&notification)
                            .into_iter()
                            .for_each(|it| server.lists.changed(it));
                    }
                }
                Err(error) if error.code() == Some(code::METHOD_NOT_FOUND) => break,
                Err(error) => {
                    let error = server.instances.redact(&error);
                    tracing::debug!("server {:?} refused a subscription: {error}", server.name());
                }
            }
            has_listened = true;
            server.instances.request_probe(self.instance);
            sleep(backoff.after(since.elapsed())).await;
        }
        listening.notify_one();
        pending().await
    }

    fn report(&mut self, error: &Error, state: fn(Error) -> InstanceState) {
        let error = self.server.instances.redact(error);
        let label = self.server.instances.label(self.instance);
        let shown = error.clone().with_message(format!("{error}{label}"));
        if self.reported.as_deref() == Some(error.message()) {
            tracing::debug!("{shown:#}");
        } else {
            tracing::warn!("{shown:#}");
            self.reported = Some(error.message().to_owned());
        }
        self.publish(state(error));
    }

    fn publish(&self, state: InstanceState) {
        let Upstream { instances, lists, .. } = &**self.server;
        instances.set_state(self.instance, state);
        if !instances.is_starting() {
            lists.end_startup();
        }
        lists.events.status.send_replace(());
    }
}

/// Whether nothing is at the address, or only a proxy that finds nothing behind it.
fn is_absent(error: &Error) -> bool {
    error.outcome() == Outcome::Transport || matches!(error.http_status(), Some(502..=504))
}
