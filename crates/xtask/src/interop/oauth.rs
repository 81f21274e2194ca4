//! OAuth against a real `oidc-provider`, with a gateway that checks its tokens as the server.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::ensure_text;
use super::sandbox::Sandbox;
use crate::install::script;
use crate::process::{Process, TIMEOUT, server_table, wait_for};
use crate::workspace::trunkline;

pub(super) const ISSUER: &str = "http://127.0.0.1:9400";
const TOKEN_SECONDS: u32 = 3;

pub(super) fn user_login(sandbox: &Sandbox) -> Result<String> {
    let fixture = Fixture::new(sandbox)?;
    let url = fixture.protected.url()?;
    let refusal = fixture.add(&url, "demo__add")?;
    let advice = format!("trunkline login {url}");
    ensure!(refusal["outcome"] == "auth" && refusal.to_string().contains(&advice), "{refusal}");
    fixture.login(&[&url, "--scope", "mcp:read"])?;
    fixture.add_across_renewals(&url, "demo__add", "refresh_token")?;
    sandbox.output("logout", &mut fixture.trunkline(&["logout", &url]))?;
    ensure!(fixture.count("revoked")? == 1, "the provider revoked nothing");
    ensure!(fixture.add(&url, "demo__add")?["outcome"] == "auth", "a call passed after the logout");
    fixture.finish("registered, signed in, refreshed twice from racing processes, and revoked")
}

pub(super) fn gateway_with_a_login(sandbox: &Sandbox) -> Result<String> {
    let fixture = Fixture::new(sandbox)?;
    let front = fixture.front(
        r#"client_id = "by-hand"
client_secret = "by-hand secret+/="
grant = "authorization_code"
redirect_uri = "http://127.0.0.1:8976/callback""#,
    )?;
    let log = front.stderr()?;
    ensure!(log.contains("needs a login: run `trunkline login far --"), "the log says:\n{log}");
    fixture.login(&["far"])?;
    let works =
        || Ok((fixture.add(&front.url()?, "far__demo__add")?["outcome"] == "ok").then_some(()));
    wait_for(TIMEOUT, works)?.context("the gateway didn't pick the login up")?;
    fixture.add_across_renewals(&front.url()?, "far__demo__add", "refresh_token")?;
    front.stop()?;
    fixture.finish(
        "a client registered by hand; the running gateway picked the login up and refreshed it",
    )
}

pub(super) fn client_credentials(sandbox: &Sandbox) -> Result<String> {
    let fixture = Fixture::new(sandbox)?;
    let front = fixture.front("client_id = \"machine\"\nclient_secret = \"machine-secret\"")?;
    fixture.add_across_renewals(&front.url()?, "far__demo__add", "client_credentials")?;
    front.stop()?;
    fixture.finish("one gateway called another, and renewed its token twice")
}

/// The provider, and a gateway that requires its tokens.
struct Fixture<'a> {
    sandbox: &'a Sandbox,
    provider: Process,
    protected: Process,
}

impl<'a> Fixture<'a> {
    fn new(sandbox: &'a Sandbox) -> Result<Self> {
        let provider = oidc_provider(sandbox, TOKEN_SECONDS)?;
        let demo = server_table("demo", &trunkline(&["sample", "demo"]));
        // In one lock with this `demo`, the front gateway's `demo__add` would be flagged as imitating
        // its `add`.
        let config =
            format!("{demo}[trust]\nlock = 'protected.lock'\n[auth.oidc]\nissuer = '{ISSUER}'\n");
        let mut serve = trunkline(&["serve", "--state", "protected-state", "--config"]);
        serve.arg(sandbox.write("protected.toml", config)?);
        Ok(Self { sandbox, provider, protected: sandbox.listen("protected", &mut serve)? })
    }

    /// An open gateway, which has the protected one as its server `far`.
    fn front(&self, oauth: &str) -> Result<Process> {
        let url = self.protected.url()?;
        let entry = format!(
            "[servers.far]\nurl = \"{url}\"\n[servers.far.oauth]\nscopes = [\"mcp:read\"]\n\
             issuer = \"{ISSUER}\"\n{oauth}"
        );
        self.sandbox.write("trunkline.toml", entry)?;
        self.sandbox.listen_until_ready(&mut self.sandbox.gateway())
    }

    fn trunkline(&self, args: &[&str]) -> Command {
        let mut command = trunkline(args);
        command.env("TRUNKLINE_STATE", self.sandbox.path("state"));
        command
    }

    fn login(&self, args: &[&str]) -> Result<()> {
        let mut login =
            Process::start(self.trunkline(&["login"]).args(args), &self.sandbox.path("login"))?;
        let page = wait_for(TIMEOUT, || {
            let stderr = login.stderr()?;
            ensure!(login.child.try_wait()?.is_none(), "login ended: {}", login.stderr()?);
            let page =
                stderr.split_inclusive('\n').find(|it| it.contains("state=") && it.ends_with('\n'));
            Ok(page.map(|page| page.trim().to_owned()))
        })?;
        self.sandbox
            .output("browser", script("browser.ts").arg(page.context("login showed no page")?))?;
        ensure!(login.wait(TIMEOUT)?.success(), "login failed: {}", login.stderr()?);
        Ok(())
    }

    fn start_adding(&self, log: &str, url: &str, tool: &str) -> Result<Process> {
        let args = ["call", tool, "--args", r#"{"a":19,"b":23}"#, "--json", "--url", url];
        Process::start(&mut self.trunkline(&args), &self.sandbox.path(log))
    }

    fn add(&self, url: &str, tool: &str) -> Result<Value> {
        report(self.start_adding("call", url, tool)?)
    }

    /// Calls from four processes at a time until the provider has made `grant` twice more.
    fn add_across_renewals(&self, url: &str, tool: &str, grant: &str) -> Result<()> {
        let enough = self.count(grant)? + 2;
        let renewed = wait_for(TIMEOUT, || {
            let calls = (0..4).map(|n| self.start_adding(&format!("call-{n}"), url, tool));
            for call in calls.collect::<Result<Vec<_>>>()? {
                let report = report(call)?;
                ensure_text(&report["result"], "42").with_context(|| report.to_string())?;
            }
            Ok((self.count(grant)? >= enough).then_some(()))
        })?;
        renewed.with_context(|| format!("the provider saw too few of {grant}"))
    }

    fn count(&self, event: &str) -> Result<usize> {
        Ok(self.provider.stdout()?.lines().filter(|line| line.starts_with(event)).count())
    }

    fn finish(self, summary: &str) -> Result<String> {
        ensure!(self.count("refused")? == 0, "the provider says:\n{}", self.provider.stdout()?);
        self.protected.stop()?;
        self.provider.stop().map(|()| summary.into())
    }
}

fn report(mut call: Process) -> Result<Value> {
    call.wait(TIMEOUT)?;
    serde_json::from_str(&call.stdout()?).with_context(|| call.stderr().unwrap_or_default())
}

/// Starts `oidc-provider` at [`ISSUER`], with access tokens that last `token_seconds`.
pub(super) fn oidc_provider(sandbox: &Sandbox, token_seconds: u32) -> Result<Process> {
    let address: SocketAddr = ISSUER.trim_start_matches("http://").parse()?;
    let mut node = script("provider.ts");
    node.args([address.port().to_string(), token_seconds.to_string()]);
    Process::start_at(&mut node, &sandbox.path("provider"), address)
}
