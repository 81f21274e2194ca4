//! Keeps one instance of a server connected, and hears of changes to its lists.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Call, Event, Principal};
use trunkline::model::{Change, Filter, List};
use trunkline::wire::code;
use trunkline::{Error, Outcome, Result};

use super::{Instance, Upstream, target};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Trying an address where nothing listens costs nobody anything, unlike starting a program.
const LONGEST_DELAY_FOR_AN_ADDRESS: Duration = Duration::from_secs(5);
/// An address that has only just gone quiet is probably restarting, and calls may be waiting for it.
const LONGEST_DELAY_IN_A_RESTART: Duration = Duration::from_millis(500);
const LONGEST_RESTART: Duration = Duration::from_secs(30);
/// How long the first list waits for the subscription that would tell of a change to it.
const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(1);

/// Delays that double, and start over after an attempt that lasted.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(super) fn after(&mut self, uptime: Duration) -> Duration {
        self.failures = if uptime >= LONGEST_DELAY { 1 } else { self.failures.saturating_add(1) };
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(self.failures - 1));
        // Up to a quarter less, so that gateways which lost a server together don't return together.
        let jitter = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX) / 4.0;
        delay.min(LONGEST_DELAY).mul_f64(1.0 - jitter)
    }
}

/// Returns when the server is stopped and the connection is closed.
pub(super) async fn supervise(server: &Arc<Upstream>, instance: usize) {
    let mut supervisor = Supervisor { server, instance, reported: None };
    if let Err(unusable) = supervisor.run().await {
        return supervisor.report(&unusable, Instance::Down);
    }
    let stopped = format!("server {:?} was stopped by the gateway", server.name());
    server.publish(instance, Instance::Down(Error::new(Outcome::Transport, stopped)));
}

struct Supervisor<'a> {
    server: &'a Arc<Upstream>,
    instance: usize,
    /// The last failure in the log, which isn't repeated for each attempt.
    reported: Option<String>,
}

impl Supervisor<'_> {
    async fn run(&mut self) -> Result<()> {
        let server = self.server;
        let (mut backoff, mut last_seen) = (Backoff::default(), Instant::now());
        loop {
            let connector = target::connector(self.server, self.instance)?;
            let connected = connector.connect_until(server.stopped()).await;
            let since = Instant::now();
            let error = match connected {
                Err(_) if server.is_stopping() => return Ok(()),
                Err(error) => {
                    self.report(&error, Instance::Down);
                    error
                }
                Ok(connection) => {
                    let error = tokio::select! {
                        error = self.attend(&connector, &connection) => Some(error),
                        () = server.stopped() => None,
                    };
                    // An address that takes no new request may still finish those that it has.
                    if error.is_none() || !server.is_at_an_address() {
                        connection.close().await;
                    }
                    let Some(error) = error else { return Ok(()) };
                    last_seen = Instant::now();
                    error
                }
            };
            let mut delay = backoff.after(since.elapsed());
            if server.is_at_an_address() && is_absent(&error) {
                delay = delay.min(LONGEST_DELAY_FOR_AN_ADDRESS);
                if last_seen.elapsed() < LONGEST_RESTART {
                    delay = delay.min(LONGEST_DELAY_IN_A_RESTART);
                }
            }
            let is_locked_out = error.outcome() == Outcome::Auth;
            tokio::select! {
                () = server.stopped() => return Ok(()),
                () = sleep(delay) => {}
                () = target::next_login(self.server, self.instance), if is_locked_out => {}
            }
        }
    }

    /// Offers the connection for as long as it lasts, and reports why it ended.
    async fn attend(&mut self, connector: &Connector, connection: &Connection) -> Error {
        let (listening, mut was_ready) = (Notify::new(), false);
        let opening = async {
            let _late = timeout(ACKNOWLEDGEMENT_PATIENCE, listening.notified()).await;
            self.open(connection).await;
            was_ready = true;
        };
        let error = tokio::select! {
            biased;
            error = connection.closed() => error,
            never = self.server.hear_sessions(connection) => match never {},
            error = self.server.probe(self.instance, connector, connection) => error,
            (never, ()) = join(self.hear_changes(connection, &listening), opening) => match never {},
        };
        if was_ready {
            self.reported = None;
        }
        self.report(&error, if was_ready { Instance::Restarting } else { Instance::Down });
        error
    }

    /// Lists the tools, and then lets calls through.
    async fn open(&self, connection: &Connection) {
        let server = self.server;
        let is_news = !server.is_ready();
        if is_news {
            server.settle_before_first_use(connection).await;
            *server.first_lists.lock() = Default::default();
            server.invalidate(List::Tools);
            server.stock(List::Tools, connection).await;
            for list in [List::Prompts, List::Resources, List::Templates] {
                server.invalidate(list);
            }
            server.meet(connection).await;
        }
        let before = server.discovery();
        server.publish(self.instance, Instance::Ready(connection.clone()));
        if self.reported.is_some() {
            tracing::info!("server {:?} is up again{}", server.name(), self.which());
            if !is_news {
                // It may be the first of the instances to be upgraded.
                server.recheck_lists();
            }
        }
        for list in [List::Tools, List::Prompts, List::Resources] {
            let had = before.as_ref().is_some_and(|before| before.offers(list));
            if is_news && (had || connection.discovery().offers(list)) {
                server.announce(list.change());
            }
        }
    }

    /// Holds a subscription to the lists. A server that refuses one is left to its cache hints.
    async fn hear_changes(&self, connection: &Connection, listening: &Notify) -> Infallible {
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
                    let may_have_missed =
                        has_listened || since.elapsed() >= ACKNOWLEDGEMENT_PATIENCE;
                    if may_have_missed {
                        server.recheck_lists();
                    }
                    self.relay_changes(call).await;
                }
                Err(error) if error.code() == Some(code::METHOD_NOT_FOUND) => break,
                Err(error) => {
                    let error = server.redact(&error);
                    tracing::debug!("server {:?} refused a subscription: {error}", server.name());
                }
            }
            has_listened = true;
            server.doubt(self.instance);
            sleep(backoff.after(since.elapsed())).await;
        }
        listening.notify_one();
        pending().await
    }

    async fn relay_changes(&self, mut call: Call) {
        while let Event::Notification(notification) = call.next().await {
            let Some(change) = Change::of(&notification) else { continue };
            let mut lists = List::ALL.into_iter().filter(|list| list.change() == change).peekable();
            if lists.peek().is_some() {
                lists.for_each(|list| self.server.invalidate(list));
                self.server.announce(change);
            }
        }
    }

    fn report(&mut self, error: &Error, state: fn(Error) -> Instance) {
        let error = self.server.redact(error);
        let shown = error.clone().with_message(format!("{error}{}", self.which()));
        if self.reported.as_deref() == Some(error.message()) {
            tracing::debug!("{shown:#}");
        } else {
            tracing::warn!("{shown:#}");
            self.reported = Some(error.message().to_owned());
        }
        self.server.publish(self.instance, state(error));
    }

    fn which(&self) -> String {
        self.server.which(self.instance)
    }
}

/// Whether nothing is at the address, or only a proxy that finds nothing behind it.
fn is_absent(error: &Error) -> bool {
    error.outcome() == Outcome::Transport || matches!(error.http_status(), Some(502..=504))
}
