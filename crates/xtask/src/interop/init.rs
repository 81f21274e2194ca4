//! Claude Code and Codex get the same results from their own servers before and after `trunkline init`.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::agents::runner;
use super::sandbox::Sandbox;
use crate::install::NODE_PEERS;
use crate::workspace::{target, trunkline};

const PROJECTS: [&str; 2] = ["shop", "blog"];
/// Claude Code's rules, each with what the plan must advise in its place.
const ALLOW_RULES: [(&str, &str); 3] = [
    ("mcp__files", "mcp__trunkline__files__*"),
    ("mcp__here__*", "mcp__trunkline__here__*"),
    ("mcp__slow__add", "mcp__trunkline__slow__add"),
];

pub(super) fn compare(sandbox: &Sandbox, agent: &str) -> Result<String> {
    set_up(sandbox, agent)?;
    let mut before = Vec::new();
    for project in PROJECTS {
        let results = results(sandbox, agent, project, "before")?;
        // Codex has no roots to give, so there only the server in its folder finds the note.
        let (notes, note) = (if agent == "claude" { 2 } else { 1 }, note(project));
        ensure!(
            results.iter().filter(|it| it.contains(&note)).count() == notes
                && results.last().is_some_and(|it| it.contains("42")),
            "in {project}, the calls fail even without the gateway: {results:#?}"
        );
        before.push(results);
    }

    init(sandbox, agent)?;
    // Nothing is pinned in the first of these runs.
    for (run, at) in [("first", 0), ("second", 1), ("third", 0)] {
        let (project, before) = (PROJECTS[at], &before[at]);
        let after = results(sandbox, agent, project, run)?;
        ensure!(
            after == *before,
            "the {run} run, in {project}, had {after:#?}\nbefore: {before:#?}"
        );
    }
    Ok(format!("{} results are the same in each of three runs", before[0].len()))
}

fn note(project: &str) -> String {
    format!("This is the {project}.")
}

fn set_up(sandbox: &Sandbox, agent: &str) -> Result<()> {
    for project in PROJECTS {
        fs::create_dir(sandbox.path(project))?;
        sandbox.write(&format!("{project}/note.txt"), note(project))?;
    }
    let filesystem = NODE_PEERS.program("mcp-server-filesystem");
    let trunkline = target("debug/trunkline");
    let servers = [
        ("files", json!(filesystem), json!([])),
        ("here", json!("sh"), json!(["-c", r#"exec "$0" "$PWD""#, filesystem])),
        ("slow", json!("sh"), json!(["-c", r#"sleep 8; exec "$0" sample demo"#, trunkline])),
    ];
    fs::create_dir_all(sandbox.path(&format!("home/.{agent}")))?;
    if agent == "claude" {
        let entries = servers
            .map(|(name, command, args)| (name, json!({ "command": command, "args": args })));
        sandbox.write("home/.claude.json", json!({ "mcpServers": Value::from_iter(entries) }))?;
        allow(sandbox, ALLOW_RULES.map(|(rule, _)| rule))
    } else {
        // Codex waits only for a server that is required.
        let tables = servers.map(|(name, command, args)| {
            format!(
                "[mcp_servers.{name}]\ncommand = {command}\nargs = {args}\nrequired = {}\n\
                 default_tools_approval_mode = \"approve\"\n",
                name == "slow"
            )
        });
        sandbox.write("home/.codex/config.toml", tables.join("\n")).map(drop)
    }
}

fn allow(sandbox: &Sandbox, rules: [&str; 3]) -> Result<()> {
    // Without it, Claude Code starts its only turn long before the slow server is there.
    let env = json!({ "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "30000" });
    let settings = json!({ "permissions": { "allow": rules }, "env": env });
    sandbox.write("home/.claude/settings.json", settings).map(drop)
}

/// Runs `init`, and does what its plan says.
fn init(sandbox: &Sandbox, agent: &str) -> Result<()> {
    let mut init = trunkline(&["init", "--yes", "--json"]);
    let report = sandbox.json("init", init.env("HOME", sandbox.path("home")))?;
    let moved = &report["clients"][0]["moved"];
    ensure!(*moved == json!(["files", "here", "slow"]), "not every server moved: {report:#}");
    if agent == "claude" {
        for (old, new) in ALLOW_RULES {
            let advice = format!("{new} for {old}");
            ensure!(report["notes"].to_string().contains(&advice), "no {advice:?} in {report:#}");
        }
        allow(sandbox, ALLOW_RULES.map(|(_, rule)| rule))?;
    }
    Ok(())
}

/// The result of each call, as the model got it.
fn results(sandbox: &Sandbox, agent: &str, project: &str, run: &str) -> Result<Vec<String>> {
    let note = json!({ "path": sandbox.path(project).join("note.txt") });
    let script = json!([
        { "call": "files__list_allowed_directories" },
        { "call": "files__read_text_file", "arguments": note },
        { "call": "here__list_allowed_directories" },
        { "call": "here__read_text_file", "arguments": note },
        { "call": "slow__add", "arguments": { "a": 19, "b": 23 } },
    ]);
    let mut runner = runner(sandbox, agent, &script)?;
    runner.arg("--home").arg(sandbox.path("home")).arg("--project").arg(sandbox.path(project));
    Ok(serde_json::from_str(&sandbox.output(&format!("{run}-{project}"), &mut runner)?)?)
}
