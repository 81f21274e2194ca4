//! What the gateway logs during the tests.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Level, span};

/// Collects every entry with its level.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<(Level, String)>>>);

/// For the whole binary: a subscriber of one thread misses call sites that another saw first.
pub(crate) static LOG: LazyLock<Log> = LazyLock::new(|| {
    let log = Log::default();
    tracing::subscriber::set_global_default(log.clone()).unwrap();
    log
});

impl Log {
    pub(crate) fn at(&self, level: Level) -> String {
        let entries = self.0.lock();
        entries.iter().filter(|(it, _)| *it <= level).map(|(_, text)| &**text).collect()
    }
}

impl tracing::Subscriber for Log {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| {
            self.0.lock().push((*event.metadata().level(), format!("{value:?}\n")));
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
