//! One server under its pins: which of its definitions are served, and pinning it on first use.

mod definitions;
mod follow;
mod last_run;
mod monitor;
mod poll;
mod report;
mod seen_file;
mod state_files;
mod throttle;
mod write;

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use trunkline::model::List;
use trunkline::work;

use self::last_run::LastRun;
pub(crate) use self::monitor::PinMonitor;
pub(crate) use self::seen_file::Seen;
use super::{Instances, ListEntry, Lists};
use crate::config::ServerConfig;
use crate::trust::{Definition, Pins, Verdict};

pub(crate) struct ServerPins {
    config: Arc<ServerConfig>,
    instances: Arc<Instances>,
    lists: Arc<Lists>,
    /// `None` for a configuration without pins, where everything is served.
    monitor: Option<Arc<PinMonitor>>,
    instructions: ArcSwapOption<Definition>,
    last_run: OnceCell<Mutex<LastRun>>,
}

impl ServerPins {
    pub(super) fn new(lists: &Arc<Lists>, monitor: Option<Arc<PinMonitor>>) -> Self {
        let instances = lists.instances.clone();
        let config = instances.config.clone();
        let (lists, last_run) = (lists.clone(), OnceCell::new());
        Self { config, instances, lists, monitor, instructions: ArcSwapOption::empty(), last_run }
    }

    /// Gives the lists what the server listed in its last run. The server starts only after this.
    pub(crate) async fn load_last_run(&self) {
        let Some(pins) = self.pins() else { return };
        let load = async || {
            let (pins, instances) = (pins.clone(), self.instances.clone());
            let reading = self.lists.reader.run(work::LARGE, move |reader| {
                let last_run = LastRun::read(&pins, &instances.config);
                (last_run.startup_lists(reader, instances.settings.lists_from_pins), last_run)
            });
            let (startup, last_run) = reading.await;
            self.lists.startup.store(Some(startup.into()));
            self.lists.events.status.send_replace(());
            Mutex::new(last_run)
        };
        self.last_run.get_or_init(load).await;
    }

    /// `None` where there are no pins.
    pub(crate) fn verdict(&self, definition: &Definition) -> Option<Verdict> {
        let pins = self.pins()?;
        Some(pins.current().verdict(self.name(), pins.mode_of(&self.config), definition))
    }

    /// What a model gets for it: itself, its pinned form, or nothing.
    pub(crate) fn served(&self, definition: &Arc<Definition>) -> Option<Arc<Definition>> {
        match self.verdict(definition) {
            Some(Verdict { is_withheld: true, .. }) => None,
            Some(Verdict { is_kept: true, .. }) => {
                self.pins()?.current().kept(self.name(), definition)
            }
            _ => Some(definition.clone()),
        }
    }

    /// The same for an item of a list. Calls are checked against what this returns.
    pub(crate) fn served_entry(
        &self,
        list: List,
        entry: &Arc<ListEntry>,
    ) -> Option<Arc<ListEntry>> {
        let Some(definition) = &entry.definition else { return Some(entry.clone()) };
        let served = self.served(definition)?;
        if Arc::ptr_eq(definition, &served) {
            return Some(entry.clone());
        }
        let is_current = |kept: &Arc<ListEntry>| {
            kept.definition.as_ref().is_some_and(|kept| Arc::ptr_eq(kept, &served))
        };
        if let Some(kept) = entry.kept.lock().clone().filter(is_current) {
            return Some(kept);
        }
        let (raw, limits) = (served.raw.clone(), &self.instances.settings.limits);
        let mut kept = ListEntry::read(list, raw, &self.config, &Arc::default(), limits).ok()?;
        // A call that is refused for a new argument is audited, and that argument may be a secret.
        (kept.definition, kept.secrets) = (Some(served), entry.secrets.clone());
        Some(entry.kept.lock().insert(Arc::new(kept)).clone())
    }

    pub(crate) fn withholds(&self, definition: &Definition) -> bool {
        self.verdict(definition).is_some_and(|verdict| verdict.is_withheld)
    }

    pub(crate) fn withholds_entry(&self, entry: &ListEntry) -> bool {
        entry.definition.as_ref().is_some_and(|definition| self.withholds(definition))
    }

    /// What a model is told to do about something of this server's that is withheld.
    pub(crate) fn advice(&self) -> String {
        self.pins().map(|pins| pins.advice(Some(self.name()))).unwrap_or_default()
    }

    fn pins(&self) -> Option<&Arc<Pins>> {
        self.monitor.as_ref().map(|monitor| &monitor.pins)
    }

    fn name(&self) -> &str {
        &self.config.name
    }
}
