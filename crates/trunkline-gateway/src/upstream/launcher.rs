//! Starts the servers of one gateway, and stops them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;
use trunkline::trace::Tracer;
use trunkline::{Limits, Result};

use super::{Events, Instances, Lists, PinMonitor, ServerPins, Servers, Upstream, supervisor};
use crate::audit::Audit;
use crate::config::{Config, ServerConfig};
use crate::trust::Pins;

/// Dropping it stops the servers, so everything that may call one holds it.
pub(crate) struct Launcher {
    pub(crate) settings: Arc<Settings>,
    pub(crate) events: Arc<Events>,
    /// `None` for a configuration without pins.
    pub(crate) pin_monitor: Option<Arc<PinMonitor>>,
    /// Each task that shutdown must wait for holds a receiver.
    tasks: watch::Sender<()>,
}

/// The gateway's settings that apply to every server.
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) tracer: Option<Tracer>,
    pub(crate) started: Instant,
    /// The entries of the configuration at the start, whether or not they run here.
    pub(crate) entry_names: Vec<String>,
    pub(super) state_dir: PathBuf,
    pub(super) config_path: Option<PathBuf>,
    pub(super) lists_from_pins: bool,
    pub(super) runtime: Handle,
}

impl Launcher {
    /// Fails if the lock file can't be opened.
    pub(crate) fn new(
        config: &Config,
        state_dir: &Path,
        audit: &Audit,
        tracer: Option<Tracer>,
    ) -> Result<Self> {
        let pins = Pins::open(config, state_dir)?;
        let settings = Settings {
            limits: config.limits,
            tracer,
            started: Instant::now(),
            entry_names: config.entry_names.clone(),
            state_dir: state_dir.into(),
            config_path: config.path.clone(),
            lists_from_pins: config.lists_from_pins,
            runtime: Handle::current(),
        };
        Ok(Self {
            settings: settings.into(),
            events: Arc::default(),
            pin_monitor: pins.map(|pins| PinMonitor::new(pins, audit.clone()).into()),
            tasks: watch::Sender::new(()),
        })
    }

    pub(crate) fn pins(&self) -> Option<&Arc<Pins>> {
        self.pin_monitor.as_ref().map(|monitor| &monitor.pins)
    }

    /// Returns at once, while the server starts in the background.
    pub(crate) fn start(&self, config: &ServerConfig) -> Arc<Upstream> {
        let config = Arc::new(config.clone());
        let instances = Arc::new(Instances::new(&config, &self.settings, &self.events));
        let lists = Arc::new(Lists::new(&instances, &self.events, self.pins().cloned()));
        let pins = ServerPins::new(&lists, self.pin_monitor.clone());
        let server = Arc::new(Upstream { config, instances, lists, pins });
        for instance in 0..server.instances.count() {
            let (server, running) = (server.clone(), self.tasks.subscribe());
            self.settings.runtime.spawn(async move {
                server.pins.load_last_run().await;
                supervisor::supervise(&server, instance).await;
                drop(running);
            });
        }
        if let Some(pins) = self.pins().filter(|pins| !pins.is_preview) {
            let (server, edits) = (server.clone(), pins.edits.subscribe());
            self.settings.runtime.spawn(async move { server.pins.poll_for_changes(edits).await });
        }
        server
    }

    /// Keeps the lock file in step with whichever servers are the latest.
    pub(crate) fn monitor_pins(&self, servers: watch::Receiver<Servers>) {
        if let Some(monitor) = self.pin_monitor.clone().filter(|it| !it.pins.is_preview) {
            monitor.start(self.events.clone(), servers, self.tasks.subscribe());
        }
    }

    /// Stops every server, and waits until its processes are gone.
    pub(crate) async fn shutdown(&self) {
        self.events.shutdown.cancel();
        self.tasks.closed().await;
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.events.shutdown.cancel();
    }
}
