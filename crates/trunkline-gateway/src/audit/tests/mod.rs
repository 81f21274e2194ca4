//! The audit log: what it records, what it hides, and what it proves.

mod limits;
mod redaction;
mod searching;
mod shared_store;
mod verification;
mod writing;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;
use trunkline::Outcome;
use trunkline_config::{AuditConfig, Config};

use crate::audit::{Audit, CallDetails, Damage, Log};
use crate::state::State;

struct Fixture {
    directory: TempDir,
    state: State,
}

impl Fixture {
    async fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let state = State::open(directory.path(), &Config::default()).await.unwrap();
        Self { directory, state }
    }

    async fn open(&self, configure: impl FnOnce(&mut AuditConfig)) -> Audit {
        let mut config = AuditConfig::default();
        configure(&mut config);
        Audit::open(&self.state, &config).await.unwrap()
    }

    /// A closed log of one chain with this many refusals.
    async fn with_refusals(count: usize, configure: impl FnOnce(&mut AuditConfig)) -> Self {
        let fixture = Self::new().await;
        let audit = fixture.open(configure).await;
        refuse(&audit, count).await;
        audit.close().await;
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.path("audit")).unwrap().map(|it| it.unwrap().path()).collect();
        files.sort();
        files
    }

    fn entries(&self) -> Vec<Value> {
        let entries = Log::of(&self.state).entries().unwrap();
        entries.map(|it| serde_json::to_value(it.unwrap().fields).unwrap()).collect()
    }

    fn column(&self, name: &str) -> Vec<Value> {
        self.entries().iter().map(|entry| entry[name].clone()).collect()
    }

    /// How many records are proven and how many problems found, with the files in `archive`.
    async fn verify_with_archive(&self) -> (u64, usize) {
        let log = Log::at([&self.path("archive"), self.state.dir()]);
        let report = log.verify(&self.state).await.unwrap();
        (report.records, report.problems.len())
    }

    async fn problems(&self) -> Vec<(u64, Damage)> {
        let report = Log::of(&self.state).verify(&self.state).await.unwrap();
        report.problems.iter().map(|it| (it.record, it.damage)).collect()
    }
}

fn call(name: &str) -> CallDetails<'_> {
    CallDetails { server: Some("desk"), method: "tools/call", name, ..CallDetails::default() }
}

async fn refuse(audit: &Audit, count: usize) {
    for number in 1..=count {
        audit.refusal(&call(&format!("tool{number}")), Outcome::Denied, "no").await;
    }
}
