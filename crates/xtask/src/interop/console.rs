//! The console in headless Chromium. `console.ts` runs each scenario, and checks the pages itself.

use std::process::Command;

use anyhow::Result;

use super::oauth::{ISSUER, oidc_provider};
use super::sandbox::Sandbox;
use crate::install::{NODE_PEERS, script};
use crate::process::{Process, server_table};
use crate::workspace::trunkline;

/// As in the redirect URI that `provider.ts` registers.
const GATEWAY: &str = "127.0.0.1:8750";
const TOKENS: &str = r#"
[auth]
tokens = true
[console]
operators = "platform"
[policy]
file = "policy.cedar"
"#;
const POLICY: &str = r#"
@id("platform-uses-everything")
permit (principal in Group::"platform", action, resource);
@id("anyone-searches")
permit (principal, action, resource == Tool::"desk/search_kb");
@id("helpdesk-resets") @approval("security")
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password");
@id("executive-resets") @reason("Executive accounts are reset in person.")
forbid (principal, action, resource == Tool::"desk/reset_password")
when { context.arguments.user == "ceo" };
"#;

pub(super) fn team(sandbox: &Sandbox, scenario: &str) -> Result<String> {
    let mut broken = Command::new("sh");
    broken.args(["-c", "echo 'Error: GITHUB_TOKEN is not set' >&2; exit 1"]);
    let entries = [
        server_table("desk", &trunkline(&["sample", "desk", "--state", "desk"])),
        server_table("everything", &NODE_PEERS.command("mcp-server-everything")),
        server_table("notes", &script("notes.ts")),
        server_table("github", &broken),
    ];
    sandbox.write("trunkline.toml", entries.concat() + TOKENS)?;
    sandbox.write("policy.cedar", POLICY)?;
    let token = |(name, group)| {
        let create = ["token", "create", name, "--group", group, "--state", "state"];
        Ok(sandbox.output("token", &mut trunkline(&create))?.trim().to_owned())
    };
    let people =
        [("olga", "platform"), ("sam", "security"), ("hana", "helpdesk"), ("eve", "sales")];
    run_browser(sandbox, scenario, &people.into_iter().map(token).collect::<Result<Vec<_>>>()?)
}

pub(super) fn provider(sandbox: &Sandbox) -> Result<String> {
    let provider = oidc_provider(sandbox, 600)?;
    let config = format!(
        "[auth.oidc]\nissuer = '{ISSUER}'\nscopes = ['mcp:read']\n\
         [console]\noperators = 'admins'\nclient_id = 'console'\nclient_secret = 'console-secret'\n"
    );
    sandbox.write("trunkline.toml", config)?;
    let summary = run_browser(sandbox, "provider", &[])?;
    provider.stop().map(|()| summary)
}

pub(super) fn run_browser(sandbox: &Sandbox, scenario: &str, tokens: &[String]) -> Result<String> {
    let mut serve = sandbox.gateway();
    serve.args(["--listen", GATEWAY, "--trace", "gateway.trace"]);
    let gateway = Process::start_gateway(&mut serve, &sandbox.path("gateway"))?;
    let mut browser = script("console.ts");
    browser.args([scenario, &format!("http://{GATEWAY}")]).args(tokens);
    let summary = sandbox.output("browser", &mut browser)?;
    gateway.stop()?;
    Ok(summary.trim().into())
}
