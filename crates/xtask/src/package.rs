//! `cargo xtask package`: checks that the packaged crates install and work outside the checkout.
//!
//! Everything is built in the dev profile, in one target directory, with the newest dependencies
//! that the manifests allow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::process::{self, Process, TIMEOUT};
use crate::workspace::{self, code_block, empty_dir, read, source, target};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TARGET: &str = "package-trial";

/// Where the guide's manifest expects the SDK.
const SDK_IN_GUIDE: &str = "../trunkline/crates/trunkline";

/// The workspace always has the feature `full-schema`, so only a project outside it can do without.
const NEEDS_FULL_SCHEMA: &str = r#"
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Code {
    #[schemars(regex(pattern = "^[A-Z]+$"))]
    code: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> trunkline::Result<()> {
    let echo = async |trunkline::Args(Code { code }): trunkline::Args<Code>| code;
    trunkline::Server::new("codes", "0.1.0").tool("echo", "", echo).serve_stdio().await
}
"#;

pub(crate) fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let consumer = Consumer { outside: outside.path().into() };
    let patches = consumer.unpack()?;

    let cli = consumer.unpacked("trunkline-cli");
    let packaged = consumer.install("packaged", |it| it.args(patches).arg("--path").arg(cli))?;
    consumer.check_serve(&packaged)?;
    println!("ok: installed from the packages, `trunkline serve` answers a call");

    let url = format!("file://{}", source("").canonicalize()?.display());
    consumer.check_serve(
        &consumer.install("cloned", |it| it.args(["--git", &url, "trunkline-cli"]))?,
    )?;
    println!("ok: installed from the last commit by git, `trunkline serve` answers a call");

    consumer.build_project()?;
    let server = target(TARGET).join("debug/readme-server");
    consumer.check_add(
        Command::new(&packaged).args(["call", "add", "a=19", "b=23", "--"]).arg(server),
    )?;
    println!("ok: the README's server, built on the packaged SDK, answers a call");

    consumer.check_pattern_error()?;
    println!("ok: without `full-schema`, a server with a pattern says what it needs");
    Ok(())
}

/// Someone who uses the packages, in a directory that isn't in the checkout.
struct Consumer {
    outside: PathBuf,
}

impl Consumer {
    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = workspace::cargo();
        cargo.current_dir(&self.outside).arg(subcommand).arg("--target-dir").arg(target(TARGET));
        // A package has none of the workspace's profiles, and all builds must agree to be shared.
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        cargo
    }

    /// Packages and unpacks the crates. Returns Cargo's arguments for finding them there.
    fn unpack(&self) -> Result<Vec<String>> {
        let archives = target(TARGET).join("package");
        empty_dir(&archives)?;
        let mut package = self.cargo("package");
        package.current_dir(source("")).args(["--workspace", "--no-verify", "--allow-dirty"]);
        process::run(package.args(["--exclude", "xtask", "--exclude", "trunkline-conformance"]))?;
        let mut patches = Vec::new();
        for archive in fs::read_dir(&archives)? {
            let archive = archive?;
            let file = archive.file_name().display().to_string();
            let Some(name) = file.strip_suffix(&format!("-{VERSION}.crate")) else { continue };
            let mut tar = Command::new("tar");
            process::run(tar.current_dir(&self.outside).arg("-xzf").arg(archive.path()))?;
            let unpacked = self.unpacked(name);
            for file in ["LICENSE", "README.md"] {
                ensure!(read(unpacked.join(file))? == read(source(file))?, "{name} lacks {file}");
            }
            if name != "trunkline-cli" {
                patches.push(format!("--config=patch.crates-io.{name}.path={}", json!(unpacked)));
            }
        }
        Ok(patches)
    }

    fn unpacked(&self, name: &str) -> PathBuf {
        self.outside.join(format!("{name}-{VERSION}"))
    }

    /// Returns the installed `trunkline`.
    fn install(
        &self,
        root: &str,
        from: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<PathBuf> {
        let root = self.outside.join(root);
        process::run(from(self.cargo("install").args(["--debug", "--root"]).arg(&root)))?;
        Ok(root.join("bin/trunkline"))
    }

    fn check_serve(&self, trunkline: &Path) -> Result<()> {
        let mut serve = Command::new(trunkline);
        serve.current_dir(&self.outside);
        serve.args(["serve", "--listen", "127.0.0.1:0", "--state", "state"]);
        let gateway = Process::start_gateway(&mut serve, &self.outside.join("serve"))?;
        let call = ["call", "demo__add", "a=19", "b=23", "--url", &gateway.url()?];
        self.check_add(Command::new(trunkline).args(call))?;
        gateway.stop()
    }

    fn check_add(&self, call: &mut Command) -> Result<()> {
        call.current_dir(&self.outside).env("TRUNKLINE_STATE", "state");
        let answer = process::output(call, &self.outside.join("call"))?;
        ensure!(answer.trim() == "The sum is 42", "{call:?} printed {answer:?}");
        Ok(())
    }

    /// A new project with the guide's dependencies and the README's server, both as written.
    fn build_project(&self) -> Result<()> {
        let project = self.outside.join("project");
        empty_dir(&project.join("src/bin"))?;
        let dependencies = code_block("docs/guide.md", "[dependencies]")?;
        ensure!(dependencies.contains(SDK_IN_GUIDE), "the guide no longer names {SDK_IN_GUIDE}");
        let dependencies = dependencies.replace(SDK_IN_GUIDE, &format!("../trunkline-{VERSION}"));
        let package = "[package]\nname = \"readme-server\"\nedition = \"2024\"\n";
        fs::write(project.join("Cargo.toml"), format!("{package}\n{dependencies}"))?;
        fs::write(project.join("src/main.rs"), code_block("README.md", "serve_stdio()")?)?;
        fs::write(project.join("src/bin/pattern-server.rs"), NEEDS_FULL_SCHEMA)?;
        process::run(self.cargo("build").current_dir(project))
    }

    fn check_pattern_error(&self) -> Result<()> {
        let mut server = Command::new(target(TARGET).join("debug/pattern-server"));
        let mut server = Process::start(&mut server, &self.outside.join("pattern-server"))?;
        let (status, stderr) = (server.wait(TIMEOUT)?, server.stderr()?);
        ensure!(
            !status.success() && stderr.contains("`pattern`") && stderr.contains("`full-schema`"),
            "a server with a pattern ended with {status}, and said {stderr:?}"
        );
        Ok(())
    }
}
