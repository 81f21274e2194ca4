//! The processes of a fleet, and what an operator can do to it.

mod instance;
mod nginx;
mod postgres;
pub(super) mod programs;
mod site;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub(super) use self::instance::Instance;
pub(super) use self::nginx::Nginx;
pub(super) use self::postgres::Postgres;
pub(super) use self::site::Site;
use super::client::{Client, Era};
use crate::process;
use crate::workspace::{read, target};

pub(super) mod tools {
    pub(crate) const DIAGNOSE: &str = "desk__start_diagnosis";
    pub(crate) const REMEDIATE: &str = "desk__run_remediation";
    pub(crate) const RESET: &str = "desk__reset_password";
    pub(crate) const SEARCH: &str = "desk__search_kb";
}

pub(super) const CONFIG: &str = "trunkline.toml";
/// The state directories that hold audit logs: the gateways', and that of the operator's commands.
pub(super) const LOGS: [&str; 4] = ["gateway-1", "gateway-2", "gateway-3", "operator"];

const SECRET: &str = "a secret that only these checks use";
const MORE_POLICY: &str = r#"
permit (principal in Group::"scripts", action, resource == Tool::"desk/reset_password");
permit (principal, action, resource in Server::"demo");
"#;

pub(super) struct Fleet<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) nginx: Nginx,
    pub(super) gateways: Vec<Instance>,
    pub(super) desks: Vec<Instance>,
    pub(super) database: String,
}

impl<'a> Fleet<'a> {
    pub(super) fn start(site: &'a Site<'a>, desks: Era) -> Result<Self> {
        Self::without_gateways(site, desks)?.with_gateways()
    }

    /// Everything else is running and the pins are approved, but the database is still empty.
    pub(super) fn without_gateways(site: &'a Site<'a>, era: Era) -> Result<Self> {
        fs::write(site.dir.join(CONFIG), site.deployed(CONFIG)?)?;
        fs::write(site.dir.join("policy.cedar"), site.deployed("policy.cedar")? + MORE_POLICY)?;
        fs::create_dir(site.dir.join("pins"))?;
        let mut fleet = Self {
            site,
            nginx: Nginx::start(site)?,
            gateways: Vec::new(),
            desks: Vec::new(),
            database: site.postgres.new_database()?,
        };
        for (number, address) in (1..).zip(site.desks()) {
            let mut command = trunkline(site, "desk")?;
            command.args(["sample", "desk", "--era", &era.to_string()]);
            command.args(["--listen", &address.to_string()]).env("TRUNKLINE_LOG", "debug");
            let log = site.dir.join(format!("desk-{number}"));
            fleet.desks.push(Instance::new(command, address, log));
        }
        for (state, address) in LOGS.into_iter().zip(site.gateways()) {
            let mut command = fleet.member(state)?;
            command.arg("serve").env("ADDRESS", address.ip().to_string());
            fleet.gateways.push(Instance::new(command, address, site.dir.join(state)));
        }
        fleet.desks.iter_mut().try_for_each(Instance::launch)?;
        fleet.desks.iter_mut().try_for_each(Instance::wait_for_listener)?;

        let mut approve = fleet.member("pinning")?;
        approve.args(["trust", "approve", "desk"]);
        approve.env("DATABASE_URL", site.postgres.url("postgres"));
        process::output(&mut approve, &site.dir.join("pinning"))?;
        Ok(fleet)
    }

    pub(super) fn with_gateways(mut self) -> Result<Self> {
        self.gateways.iter_mut().try_for_each(Instance::launch)?;
        self.gateways.iter_mut().try_for_each(Instance::wait_for_ready)?;
        Ok(self)
    }

    pub(super) fn edit_config(&self, edit: impl FnOnce(String) -> String) -> Result<()> {
        let path = self.site.dir.join(CONFIG);
        Ok(fs::write(&path, edit(read(&path)?))?)
    }

    /// Runs one of the operator's commands, which must succeed.
    pub(super) fn operate(&self, args: &[&str]) -> Result<String> {
        process::output(self.member("operator")?.args(args), &self.site.dir.join("operator"))
    }

    pub(super) fn token(&self, user: &str, group: &str) -> Result<String> {
        Ok(self.operate(&["token", "create", user, "--group", group])?.trim().into())
    }

    /// Approves the one request that is pending, as a member of `security`.
    pub(super) fn approve_pending(&self) -> Result<()> {
        let all: Vec<Value> =
            serde_json::from_str(&self.operate(&["approvals", "list", "--json"])?)?;
        let pending: Vec<_> = all.iter().filter(|it| it["status"] == "pending").collect();
        ensure!(pending.len() == 1, "expected one pending approval, got {all:?}");
        let id = pending[0]["id"].as_str().context("an approval has no id")?;
        let token = self.token("sam", "security")?;
        self.operate(&["approvals", "approve", id, "--token", &token]).map(drop)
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

    /// The index of a desk for each time that it logged these words.
    pub(super) fn desks_that_said(&self, words: &str) -> Result<Vec<usize>> {
        let mut desks = Vec::new();
        for (index, desk) in self.desks.iter().enumerate() {
            desks.extend(desk.log()?.matches(words).map(|_| index));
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
        let report = self.operate(&[&["audit", "verify", "--json"][..], &LOGS].concat())?;
        let report: Value = serde_json::from_str(&report)?;
        let records = report["records"].as_u64().filter(|it| *it > 0 && report["ok"] == true);
        records.with_context(|| format!("audit verify: {report}"))
    }

    /// `trunkline` with the variables that `deploy/trunkline.toml` needs.
    fn member(&self, state: &str) -> Result<Command> {
        let mut command = trunkline(self.site, state)?;
        command
            .env("ADDRESS", self.site.gateways()[0].ip().to_string())
            .env("PUBLIC_URL", format!("http://{}", self.nginx.address))
            .env("DATABASE_URL", &self.database)
            .env("TRUNKLINE_SECRET", SECRET);
        Ok(command)
    }
}

fn trunkline(site: &Site<'_>, state: &str) -> Result<Command> {
    let mut command = programs::tethered(&target("debug/trunkline")?, "KILL", None)?;
    command.current_dir(&site.dir).env("HOME", &site.dir);
    command.env("TRUNKLINE_STATE", site.dir.join(state));
    Ok(command)
}
