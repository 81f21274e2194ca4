//! Starts the processes of a fleet, and runs an operator's commands against it.

mod check_env;
mod instance;
mod nginx;
mod postgres;
pub(super) mod programs;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub(super) use self::check_env::CheckEnv;
pub(super) use self::instance::Instance;
pub(super) use self::nginx::Nginx;
pub(super) use self::postgres::Postgres;
use super::client::Client;
use crate::era::Era;
use crate::process::{self, TIMEOUT, wait_for};
use crate::workspace::{read, target};

pub(super) const DIAGNOSE: &str = "desk__start_diagnosis";
pub(super) const REMEDIATE: &str = "desk__run_remediation";
pub(super) const RESET: &str = "desk__reset_password";
pub(super) const SEARCH: &str = "desk__search_kb";

pub(super) const CONFIG: &str = "trunkline.toml";
/// The state directories that hold audit logs: the gateways', and that of the operator's commands.
pub(super) const STATE_DIRS: [&str; 4] = ["gateway-1", "gateway-2", "gateway-3", "operator"];

const SECRET: &str = "a secret that only these checks use";
const MORE_POLICY: &str = r#"
permit (principal in Group::"scripts", action, resource == Tool::"desk/reset_password");
permit (principal, action, resource in Server::"demo");
"#;

pub(super) struct Fleet {
    pub(super) env: CheckEnv,
    pub(super) nginx: Nginx,
    pub(super) gateways: Vec<Instance>,
    pub(super) desks: Vec<Instance>,
    pub(super) database: String,
}

impl Fleet {
    pub(super) fn start(env: &CheckEnv, desks: Era) -> Result<Self> {
        Self::without_gateways(env, desks)?.with_gateways()
    }

    /// Everything else is running and the pins are approved, but the database is still empty.
    pub(super) fn without_gateways(env: &CheckEnv, era: Era) -> Result<Self> {
        fs::write(env.dir.join(CONFIG), env.deployed(CONFIG)?)?;
        fs::write(env.dir.join("policy.cedar"), env.deployed("policy.cedar")? + MORE_POLICY)?;
        fs::create_dir(env.dir.join("pins"))?;
        let mut fleet = Self {
            env: env.clone(),
            nginx: Nginx::start(env)?,
            gateways: Vec::new(),
            desks: Vec::new(),
            database: env.postgres.new_database()?,
        };
        for (number, address) in (1..).zip(env.desks()) {
            let mut command = trunkline(env, "desk")?;
            command.args(["sample", "desk", "--era", &era.to_string()]);
            command.args(["--listen", &address.to_string()]).env("TRUNKLINE_LOG", "debug");
            let log = env.dir.join(format!("desk-{number}"));
            fleet.desks.push(Instance::new(command, address, None, log));
        }
        for (state, address) in STATE_DIRS.into_iter().zip(env.gateways()) {
            let mut command = fleet.gateway_command(state)?;
            command.arg("serve").env("ADDRESS", address.ip().to_string());
            let log = env.dir.join(state);
            fleet.gateways.push(Instance::new(command, address, Some("/readyz"), log));
        }
        fleet.desks.iter_mut().try_for_each(Instance::launch)?;
        fleet.desks.iter_mut().try_for_each(Instance::wait_for_ready)?;

        let mut approve = fleet.gateway_command("pinning")?;
        approve.args(["trust", "approve", "desk"]);
        approve.env("DATABASE_URL", env.postgres.url("postgres"));
        process::output(&mut approve, &env.dir.join("pinning"))?;
        Ok(fleet)
    }

    pub(super) fn with_gateways(mut self) -> Result<Self> {
        self.gateways.iter_mut().try_for_each(Instance::launch)?;
        self.gateways.iter_mut().try_for_each(Instance::wait_for_ready)?;
        Ok(self)
    }

    pub(super) fn edit_config(&self, edit: impl FnOnce(String) -> String) -> Result<()> {
        let path = self.env.dir.join(CONFIG);
        Ok(fs::write(&path, edit(read(&path)?))?)
    }

    /// Runs one of the operator's commands, which must succeed.
    pub(super) fn run_command(&self, args: &[&str]) -> Result<String> {
        let log = self.env.dir.join("operator");
        process::output(self.gateway_command("operator")?.args(args), &log)
    }

    pub(super) fn token(&self, user: &str, group: &str) -> Result<String> {
        Ok(self.run_command(&["token", "create", user, "--group", group])?.trim().into())
    }

    /// Approves the one request that is pending, as a member of `security`.
    pub(super) fn approve_pending(&self) -> Result<()> {
        let all: Vec<Value> =
            serde_json::from_str(&self.run_command(&["approvals", "list", "--json"])?)?;
        let pending: Vec<_> = all.iter().filter(|it| it["status"] == "pending").collect();
        ensure!(pending.len() == 1, "expected one pending approval, got {all:?}");
        let id = pending[0]["id"].as_str().context("an approval has no id")?;
        let token = self.token("sam", "security")?;
        self.run_command(&["approvals", "approve", id, "--token", &token]).map(drop)
    }

    pub(super) fn client(&self, era: Era, token: &str) -> Result<Client> {
        Client::connect(self.nginx.address, era, token)
    }

    /// Fails unless each gateway answered one of the requests.
    pub(super) fn ensure_all_gateways(&self, requests: &[u64]) -> Result<()> {
        let gateways = self.nginx.gateways_of(requests)?;
        ensure!(gateways.len() == 3, "requests {requests:?} went only to gateways {gateways:?}");
        Ok(())
    }

    /// Polls until `probe`, which sends a request, has returned true for each gateway.
    pub(super) fn wait_for_all_gateways(
        &self,
        client: &mut Client,
        probe: impl Fn(&mut Client) -> Result<bool>,
    ) -> Result<()> {
        let mut passed = BTreeSet::new();
        let everywhere = wait_for(TIMEOUT, || {
            client.sent.clear();
            if probe(client)? {
                passed.extend(self.nginx.gateways_of(&client.sent)?);
            }
            Ok((passed.len() == 3).then_some(()))
        });
        everywhere?.with_context(|| format!("only gateways {passed:?} answer as expected"))
    }

    /// The index of a desk for each time that it logged `needle`.
    pub(super) fn desks_that_logged(&self, needle: &str) -> Result<Vec<usize>> {
        let mut desks = Vec::new();
        for (index, desk) in self.desks.iter().enumerate() {
            desks.extend(desk.log()?.matches(needle).map(|_| index));
        }
        Ok(desks)
    }

    /// Whose passwords the desks have reset, the oldest first.
    pub(super) fn resets(&self) -> Result<Vec<String>> {
        let mut auditor = self.client(Era::Modern, &self.token("auditor", "security")?)?;
        let list = auditor.call("desk__list_resets", json!({}))?.data()?;
        let resets = list["resets"].as_array().context("list_resets gave no list")?;
        Ok(resets.iter().filter_map(|reset| Some(reset["user"].as_str()?.into())).collect())
    }

    /// Fails unless the audit logs verify against the store. Returns how many records they have.
    pub(super) fn verify_logs(&self) -> Result<u64> {
        let report =
            self.run_command(&[&["audit", "verify", "--json"][..], &STATE_DIRS].concat())?;
        let report: Value = serde_json::from_str(&report)?;
        let records = report["records"].as_u64().filter(|it| *it > 0 && report["ok"] == true);
        records.with_context(|| format!("audit verify: {report}"))
    }

    /// `trunkline` with the variables that `deploy/trunkline.toml` needs.
    fn gateway_command(&self, state: &str) -> Result<Command> {
        let mut command = trunkline(&self.env, state)?;
        command
            .env("ADDRESS", self.env.gateways()[0].ip().to_string())
            .env("PUBLIC_URL", format!("http://{}", self.nginx.address))
            .env("DATABASE_URL", &self.database)
            .env("TRUNKLINE_SECRET", SECRET);
        Ok(command)
    }
}

fn trunkline(env: &CheckEnv, state: &str) -> Result<Command> {
    let mut command = programs::child_command(&target("debug/trunkline"), "KILL", None)?;
    command.current_dir(&env.dir).env("HOME", &env.dir);
    command.env("TRUNKLINE_STATE", env.dir.join(state));
    Ok(command)
}
