//! Writes records to the file, syncs them to the disk, and stores checkpoints.
//!
//! Writes are batched. A caller appends its record and yields once, and whoever resumes first
//! writes the batch on its own thread: a write to the page cache costs less than waking another
//! thread. Once a write has been slow, they go to another thread for a while.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, Notify};
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::sleep;
use trunkline::wire::Object;
use trunkline::{Error, Result};
use trunkline_config::{AuditConfig, AuditSync};

use super::chain::{self, Chain, Link};
use super::describe::Describer;
use super::fields::RecordFields;
use super::files::{self, ChainFiles};
use super::key::Key;
use crate::state::State;
use crate::store::{Store, in_task, refusal};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// Past this, whoever has a record waits for the disk before adding it.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
const SLOW_WRITE: Duration = Duration::from_millis(20);
/// How long the disk counts as slow after such a write.
const SLOW_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Writer {
    pub(super) id: String,
    pub(super) describer: Describer,
    directory: PathBuf,
    sync: AuditSync,
    store: Store,
    /// Never held while the disk is waited for.
    pub(super) progress: Mutex<WriteState>,
    pub(super) files: Mutex<ChainFiles>,
    /// Taken before `files`, so that waiting for those blocks no thread. Both turns are awaited only
    /// [in a task](in_task).
    turn: Arc<AsyncMutex<()>>,
    /// One sync at a time, which serves everyone who wrote before it began.
    sync_turn: AsyncMutex<()>,
    wants_write: Notify,
    wants_checkpoint: Notify,
}

pub(super) struct WriteState {
    pub(super) chain: Chain,
    written: Link,
    synced: Link,
    checkpointed: u64,
    /// While writes fail: how many records were dropped.
    lost: Option<u64>,
    pub(super) slow_until: Option<Instant>,
    sync_failure: Option<Error>,
    is_store_failing: bool,
}

impl Writer {
    pub(super) fn new(state: &State, config: &AuditConfig) -> Result<Self> {
        let id = chain::new_id()?;
        let key = Arc::new(Key::of(state.secrets().current()));
        let (directory, reserve) = (state.dir().join(files::DIRECTORY), state.reserve().clone());
        let progress = WriteState {
            chain: Chain::new(&id, &key),
            written: Link::START,
            synced: Link::START,
            checkpointed: 0,
            lost: None,
            slow_until: None,
            sync_failure: None,
            is_store_failing: false,
        };
        Ok(Self {
            files: ChainFiles::new(directory.clone(), reserve, id.clone(), config.file_size).into(),
            id,
            describer: Describer { key, mode: config.arguments },
            directory,
            sync: config.sync,
            store: state.store().clone(),
            progress: Mutex::new(progress),
            turn: Arc::default(),
            sync_turn: AsyncMutex::default(),
            wants_write: Notify::new(),
            wants_checkpoint: Notify::new(),
        })
    }

    /// False while writes fail or are far behind. Adding records then would fill the memory.
    pub(super) fn has_room(&self) -> bool {
        let progress = self.progress.lock();
        progress.lost.is_none() && progress.chain.unwritten_bytes() < MAX_UNWRITTEN_BYTES
    }

    pub(super) fn is_failing(&self) -> bool {
        self.progress.lock().lost.is_some()
    }

    pub(super) fn is_full(&self) -> bool {
        self.progress.lock().chain.unwritten_bytes() >= MAX_UNWRITTEN_BYTES
    }

    /// Writes the records so far, unless it [has room](Writer::has_room).
    pub(super) async fn make_room(self: &Arc<Self>) -> Result<()> {
        if self.has_room() { Ok(()) } else { Box::pin(self.write_all()).await }
    }

    /// Counts a record that was dropped for want of room.
    pub(super) fn count_lost(&self) {
        self.progress.lock().lost.iter_mut().for_each(|lost| *lost += 1);
    }

    pub(super) fn append(&self, fields: &RecordFields) -> u64 {
        let progress = &mut *self.progress.lock();
        if progress.chain.unwritten_bytes() == 0 {
            // The caller may be cancelled before it writes, or may not wait at all.
            self.wants_write.notify_one();
        }
        progress.chain.append(fields, &self.describer.key)
    }

    /// Returns once a record is as durable as the configuration asks.
    pub(super) async fn commit(self: &Arc<Self>, sequence: u64) -> Result<()> {
        yield_now().await;
        self.write_through(sequence).await?;
        match self.sync {
            AuditSync::Interval => Ok(()),
            _ => {
                let writer = self.clone();
                Box::pin(in_task(async move { writer.sync_through(sequence).await.map(drop) }))
                    .await
            }
        }
    }

    /// Writes the records so far, on this thread. A failure is logged.
    pub(super) fn flush(&self) {
        let last = self.progress.lock().chain.last.sequence;
        let _ = self.write(last);
    }

    /// Fails if a call would be denied for want of its record.
    pub(super) async fn check(self: &Arc<Self>) -> Result<()> {
        self.make_room().await?;
        let sync_failure = self.progress.lock().sync_failure.clone();
        sync_failure.filter(|_| self.sync != AuditSync::Interval).map_or(Ok(()), Err)?;
        let writer = self.clone();
        let checked = in_task(async move {
            let turn = writer.turn.clone().lock_owned().await;
            spawn_blocking(move || (writer.files.lock().check_writable(), turn).0).await
        });
        let checked = checked.await;
        checked.unwrap_or_else(|error| Err(error.into())).map_err(|error| self.unwritable(&error))
    }

    /// Writes the records that nobody waits for.
    pub(super) async fn write_loop(self: Arc<Self>) {
        loop {
            self.wants_write.notified().await;
            yield_now().await;
            let _the_next_checkpoint_tries_again = self.write_all().await;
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

    async fn write_all(self: &Arc<Self>) -> Result<()> {
        let last = self.progress.lock().chain.last.sequence;
        self.write_through(last).await
    }

    async fn write_through(self: &Arc<Self>, sequence: u64) -> Result<()> {
        if self.progress.lock().written.sequence >= sequence {
            return Ok(());
        }
        let is_fast = || self.progress.lock().slow_until.is_none();
        if let Some(_turn) = self.turn.try_lock().ok().filter(|_| is_fast()) {
            return self.write(sequence);
        }
        Box::pin(in_task(self.clone().write_in_turn(sequence))).await
    }

    async fn write_in_turn(self: Arc<Self>, sequence: u64) -> Result<()> {
        let turn = self.turn.clone().lock_owned().await;
        let is_slow = {
            let progress = self.progress.lock();
            progress.slow_until.is_some() && progress.written.sequence < sequence
        };
        if !is_slow {
            return self.write(sequence);
        }
        let writer = self.clone();
        let written = spawn_blocking(move || (writer.write(sequence), turn).0).await;
        written.unwrap_or_else(|error| Err(self.unwritable(&error.into())))
    }

    fn write(&self, mut sequence: u64) -> Result<()> {
        let (mut files, mut progress) = (self.files.lock(), self.progress.lock());
        while progress.written.sequence < sequence {
            self.wants_checkpoint.notify_one();
            if files.batch.lines.is_empty() {
                progress.chain.fill(&mut files.batch);
            }
            let (first, start) = (progress.written.sequence + 1, Instant::now());
            drop(progress);
            let (result, end) = (files.write(first, start), Instant::now());
            progress = self.progress.lock();
            progress.slow_until = match end.duration_since(start) > SLOW_WRITE {
                true => Some(end + SLOW_PERIOD),
                false => progress.slow_until.filter(|until| end < *until),
            };

            if let Err(error) = result {
                let error = self.unwritable(&error);
                if progress.lost.is_none() {
                    tracing::error!("{}; every call is denied until it can", error.message());
                    progress.lost = Some(0);
                }
                return Err(error);
            }
            progress.written = files.batch.last;
            if let Some(lost) = progress.lost.take() {
                tracing::warn!("the audit log can be written again");
                let (details, key) = (Object::new().with("lost", lost).into(), &self.describer.key);
                let resumed = RecordFields::event("log_resumed", &details, key);
                sequence = progress.chain.append(&resumed, key);
            }
        }
        Ok(())
    }

    /// Returns the last record that is on the disk.
    async fn sync_through(&self, sequence: u64) -> Result<Link> {
        let _sync_turn = self.sync_turn.lock().await;
        let synced = self.progress.lock().synced;
        if synced.sequence >= sequence {
            return Ok(synced);
        }
        let turn = self.turn.lock().await;
        let written = self.progress.lock().written;
        let files = self.files.lock().to_sync();
        drop(turn);
        let syncing = move || files.iter().try_for_each(|file| file.sync_data()).map(|()| files);
        let synced = spawn_blocking(syncing).await.unwrap_or_else(|error| Err(error.into()));
        let synced = synced.map_err(|error| self.unwritable(&error));

        let _turn = self.turn.lock().await;
        let (mut files, mut progress) = (self.files.lock(), self.progress.lock());
        let earlier = std::mem::replace(&mut progress.sync_failure, synced.as_ref().err().cloned());
        if let (Err(error), None) = (&synced, earlier) {
            tracing::error!("{}", error.message());
        }
        files.synced(&synced?);
        progress.synced = written;
        Ok(written)
    }

    /// False if it must be tried again.
    pub(super) async fn checkpoint(self: &Arc<Self>) -> bool {
        let is_written = self.write_all().await.is_ok();
        let (written, checkpointed) = {
            let progress = self.progress.lock();
            (progress.written.sequence, progress.checkpointed)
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

    /// Its detail `cause` names no path.
    fn unwritable(&self, error: &io::Error) -> Error {
        let message = format!("can't write the audit log in {:?}: {error}", self.directory);
        refusal(message, "free some space there, and check who owns the directory")
            .with_detail("cause", error.kind().to_string())
    }
}
