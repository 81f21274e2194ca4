//! Writes records to the file, syncs them to the disk, and stores checkpoints.
//!
//! Writes are batched. A caller appends its record and yields once, and whoever resumes first
//! writes the batch on its own thread: a write to the page cache costs less than waking another
//! thread.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::sleep;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};
use trunkline_config::{AuditConfig, AuditSync};

use super::chain::{self, Chain, Link};
use super::fields::{CallDetails, RecordFields, Refusal};
use super::files::{self, ChainFiles};
use super::key::Key;
use super::repeats::{self, RepeatCounter};
use crate::state::State;
use crate::store::{Store, refusal};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    pub(super) id: String,
    pub(super) key: Key,
    config: AuditConfig,
    store: Store,
    progress: Mutex<WriteState>,
    repeats: Mutex<RepeatCounter>,
    /// One sync at a time, which serves everyone who wrote before it began.
    sync_permit: Semaphore,
    wants_write: Notify,
    wants_checkpoint: Notify,
    wants_count: Notify,
}

struct WriteState {
    chain: Chain,
    files: ChainFiles,
    written: Link,
    synced: Link,
    checkpointed: u64,
    /// While writes fail: how many records were dropped.
    lost: Option<u64>,
    is_sync_failing: bool,
    is_store_failing: bool,
}

impl Writer {
    pub(super) fn new(state: &State, config: &AuditConfig) -> Result<Self> {
        let id = chain::new_id()?;
        let key = Key::of(state.secrets().current());
        let directory = state.dir().join(files::DIRECTORY);
        let progress = WriteState {
            chain: Chain::new(&id, &key),
            files: ChainFiles::new(directory, id.clone(), config.file_size),
            written: Link::START,
            synced: Link::START,
            checkpointed: 0,
            lost: None,
            is_sync_failing: false,
            is_store_failing: false,
        };
        Ok(Self {
            id,
            key,
            config: *config,
            store: state.store().clone(),
            progress: Mutex::new(progress),
            repeats: Mutex::default(),
            sync_permit: Semaphore::new(1),
            wants_write: Notify::new(),
            wants_checkpoint: Notify::new(),
            wants_count: Notify::new(),
        })
    }

    pub(super) fn describe(&self, call: &CallDetails, refusal: Option<Refusal>) -> RecordFields {
        RecordFields::call(call, refusal, &self.key, self.config.arguments)
    }

    /// While writes fail, the record is dropped, so that memory doesn't fill too.
    pub(super) fn append(&self, fields: &RecordFields) -> Result<u64> {
        let progress = &mut *self.progress.lock();
        if progress.lost.is_some() {
            self.write(progress).inspect_err(|_| progress.lost = progress.lost.map(|it| it + 1))?;
        }
        if progress.chain.unwritten.is_empty() {
            // The caller may be cancelled before it writes, or may not wait at all.
            self.wants_write.notify_one();
        }
        Ok(progress.chain.append(fields, &self.key))
    }

    /// An outcome is always kept: there are no more of them than calls that were let through.
    pub(super) fn append_outcome(&self, fields: &RecordFields) {
        self.progress.lock().chain.append(fields, &self.key);
        self.wants_write.notify_one();
    }

    /// Returns once a record is as durable as the configuration asks.
    pub(super) async fn commit(&self, sequence: u64) -> Result<()> {
        yield_now().await;
        self.write_through(sequence)?;
        match self.config.sync {
            AuditSync::Interval => Ok(()),
            _ => self.sync_through(sequence).await.map(drop),
        }
    }

    pub(super) fn append_repeated(&self, call: &CallDetails<'_>, outcome: Outcome, reason: &str) {
        if self.repeats.lock().is_first(call, outcome, reason) {
            let call = CallDetails { arguments: None, ..*call };
            let _ = self.append(&self.describe(&call, Some((outcome, reason))));
        }
        self.wants_count.notify_one();
    }

    /// Writes the records so far. A failure is logged, and the next write tries again.
    pub(super) fn flush(&self) {
        let _ = self.write(&mut self.progress.lock());
    }

    /// Writes the records that nobody waits for.
    pub(super) async fn write_loop(self: Arc<Self>) {
        loop {
            self.wants_write.notified().await;
            yield_now().await;
            self.flush();
        }
    }

    /// The first checkpoint comes at once, and makes the chain known to the store.
    pub(super) async fn checkpoint_loop(self: Arc<Self>) {
        loop {
            self.wants_checkpoint.notified().await;
            while !self.checkpoint().await {
                sleep(CHECKPOINT_INTERVAL).await;
            }
            sleep(CHECKPOINT_INTERVAL).await;
        }
    }

    pub(super) async fn count_loop(self: Arc<Self>) {
        loop {
            self.wants_count.notified().await;
            sleep(repeats::WINDOW).await;
            self.append_counts();
        }
    }

    pub(super) fn append_counts(&self) {
        let repeats = self.repeats.lock().take();
        for refusal in repeats {
            let fields = self.describe(&refusal.call(), Some((refusal.outcome, &refusal.reason)));
            let _ = self.append(&fields.with_count(refusal.count));
        }
    }

    fn write_through(&self, sequence: u64) -> Result<()> {
        let progress = &mut *self.progress.lock();
        if progress.written.sequence >= sequence { Ok(()) } else { self.write(progress) }
    }

    fn write(&self, progress: &mut WriteState) -> Result<()> {
        while !progress.chain.unwritten.is_empty() {
            self.wants_checkpoint.notify_one();
            let first = progress.written.sequence + 1;
            if let Err(error) = progress.files.write(&mut progress.chain.unwritten, first) {
                let error = progress.unwritable(&error);
                if progress.lost.is_none() {
                    tracing::error!("{}; every call is denied until it can", error.message());
                    progress.lost = Some(0);
                }
                return Err(error);
            }
            progress.written = progress.chain.last;
            if let Some(lost) = progress.lost.take() {
                tracing::warn!("the audit log can be written again");
                let details = Object::new().with("lost", lost).into();
                let resumed = RecordFields::event("log_resumed", &details, &self.key);
                progress.chain.append(&resumed, &self.key);
            }
        }
        Ok(())
    }

    /// Returns the last record that is on the disk.
    async fn sync_through(&self, sequence: u64) -> Result<Link> {
        let _permit = self.sync_permit.acquire().await;
        let (written, files) = {
            let progress = self.progress.lock();
            if progress.synced.sequence >= sequence {
                return Ok(progress.synced);
            }
            (progress.written, progress.files.to_sync())
        };
        let syncing = move || files.iter().try_for_each(|file| file.sync_data()).map(|()| files);
        let synced = spawn_blocking(syncing).await.unwrap_or_else(|error| Err(error.into()));

        let mut progress = self.progress.lock();
        let was_failing = std::mem::replace(&mut progress.is_sync_failing, synced.is_err());
        let files = synced.map_err(|error| progress.unwritable(&error)).inspect_err(|error| {
            if !was_failing {
                tracing::error!("{}", error.message());
            }
        })?;
        progress.files.synced(&files);
        progress.synced = written;
        Ok(written)
    }

    /// False if it must be tried again.
    pub(super) async fn checkpoint(&self) -> bool {
        let (is_written, written, checkpointed) = {
            let progress = &mut *self.progress.lock();
            (self.write(progress).is_ok(), progress.written.sequence, progress.checkpointed)
        };
        if written == checkpointed {
            return is_written;
        }
        // A checkpoint ahead of the disk would make a power cut look like tampering.
        let Ok(synced) = self.sync_through(written).await else { return false };
        let stored = self.store.checkpoint(&self.id, synced.sequence, synced.mac.as_str()).await;

        let mut progress = self.progress.lock();
        let was_failing = std::mem::replace(&mut progress.is_store_failing, stored.is_err());
        match &stored {
            Ok(()) => progress.checkpointed = progress.checkpointed.max(synced.sequence),
            Err(_) if was_failing => {}
            Err(error) => tracing::warn!("the audit log has no new checkpoint: {error:#}"),
        }
        is_written && stored.is_ok()
    }
}

impl WriteState {
    fn unwritable(&self, error: &io::Error) -> Error {
        let message = format!("can't write the audit log in {:?}: {error}", self.files.directory);
        refusal(message, "free some space there, and check who owns the directory")
    }
}
