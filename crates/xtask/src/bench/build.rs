//! The `build` case: the time and crates that the README's server takes to build, against rmcp.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;

use super::report::{Column, Results};
use super::startup::first_answer;
use super::testbed::Testbed;
use crate::process;
use crate::workspace::{cargo, code_block, empty_dir, read, source};

pub(super) const NAME: &str = "build";
pub(super) const SECONDS: Column = Column::new("seconds", 1);
pub(super) const CRATES: Column = Column::new("crates", 0);

const PACKAGE: &str = "[package]\nname = \"adder\"\nedition = \"2024\"\n[workspace]\n";

pub(super) fn measure(testbed: &Testbed, results: &mut Results) -> Result<()> {
    let with_macros = ["macros", "server", "transport-io"];
    let projects = [
        Project::on_trunkline(testbed)?,
        Project::on_rmcp(testbed, "rmcp-small", &with_macros, &["macros", "rt"])?,
        Project::on_rmcp(testbed, "rmcp-least", &["server"], &["io-std", "macros", "rt"])?,
    ];
    let rounds = testbed.on(testbed.both_cores(), || {
        testbed.interleave(&projects, |project| project.round(testbed).context(project.name))
    })?;
    results.add(NAME, [SECONDS, CRATES], projects.iter().map(|it| it.name).zip(rounds));
    Ok(())
}

struct Project {
    name: &'static str,
    dir: PathBuf,
}

impl Project {
    /// The dependencies are the manual's, but the SDK is this checkout's, with its default features.
    fn on_trunkline(testbed: &Testbed) -> Result<Self> {
        let main = code_block("README.md", "serve_stdio()")?;
        let listed = code_block("docs/guide.md", "[dependencies]")?;
        let sdk = format!("trunkline = {{ path = {} }}", json!(source("crates/trunkline")));
        let lines = listed.lines().map(|it| if it.starts_with("trunkline ") { &sdk } else { it });
        Self::new(testbed, "trunkline", &Vec::from_iter(lines).join("\n"), &main)
    }

    fn on_rmcp(
        testbed: &Testbed,
        name: &'static str,
        rmcp: &[&str],
        tokio: &[&str],
    ) -> Result<Self> {
        let peers = read(source("bench/Cargo.toml"))?;
        let version = peers.lines().find_map(|it| it.strip_prefix("rmcp ")?.split('"').nth(1));
        let version = version.context("bench/Cargo.toml has no version of rmcp")?;
        let dependencies = format!(
            "[dependencies]\n\
             rmcp = {{ version = {version:?}, default-features = false, features = {rmcp:?} }}\n\
             serde = {{ version = \"1\", features = [\"derive\"] }}\n\
             tokio = {{ version = \"1\", features = {tokio:?} }}\n"
        );
        Self::new(testbed, name, &dependencies, &read(source(&format!("bench/src/bin/{name}.rs")))?)
    }

    fn new(testbed: &Testbed, name: &'static str, dependencies: &str, main: &str) -> Result<Self> {
        let project = Self { name, dir: testbed.path(NAME).join(name) };
        empty_dir(&project.dir.join("src"))?;
        fs::write(project.dir.join("Cargo.toml"), format!("{PACKAGE}{dependencies}"))?;
        fs::write(project.dir.join("src/main.rs"), main)?;
        project.cargo(&["fetch"])?;
        Ok(project)
    }

    fn round(&self, testbed: &Testbed) -> Result<[f64; 2]> {
        let start = Instant::now();
        self.cargo(&["build", "--offline"])?;
        let elapsed = start.elapsed();
        first_answer(testbed, &mut Command::new(self.dir.join("target/debug/adder")))?;
        empty_dir(&self.dir.join("target"))?;
        Ok([elapsed.as_secs_f64(), self.crates()? as f64])
    }

    /// Counts the crates that are compiled on this platform, besides the project itself.
    fn crates(&self) -> Result<usize> {
        let tree =
            self.cargo(&["tree", "--offline", "--edges", "normal,build", "--prefix", "none"])?;
        let crates = tree.lines().skip(1).map(|line| line.trim_end_matches(" (*)"));
        Ok(crates.collect::<HashSet<_>>().len())
    }

    fn cargo(&self, args: &[&str]) -> Result<String> {
        let mut cargo = cargo();
        cargo.current_dir(&self.dir).args(args);
        for setting in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            cargo.env(setting, self.dir.join("target"));
        }
        // No compiler cache. And the SDK is given by path, but is built as one from a registry is.
        cargo.env("RUSTC_WRAPPER", "").env("CARGO_INCREMENTAL", "0");
        process::output(&mut cargo, &self.dir.join("cargo"))
    }
}
