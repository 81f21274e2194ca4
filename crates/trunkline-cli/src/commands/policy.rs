//! `trunkline policy`: checks a policy, or explains which of its rules decides a call.

use std::path::Path;

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline_config::{Config, PolicyConfig, PolicyMode};
use trunkline_gateway::admin::ServerLists;
use trunkline_gateway::admin::{self, PolicyReport, UncheckedServer};
use trunkline_policy::{self as policy, Action, Explanation, Question, Verdict};

use crate::arguments;
use crate::failure::Failure;
use crate::pins::unchecked_json;
use crate::session::with_gateway;
use crate::settings::{ConfigFile, State};
use crate::terminal::{self, escape};

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline policy check")]
pub(crate) struct Policy {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    config: ConfigFile,
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Find syntax errors, names that match nothing, and comparisons that don't fit a schema
    #[command(after_help = "Example:
  trunkline policy check --config trunkline.toml")]
    Check,
    Explain(Explain),
}

/// Show the verdict on a call and the rule that decides it, without making the call
#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline policy explain ada desk/reset_password --group helpdesk --args '{\"user\": \"bob\"}'")]
struct Explain {
    /// The caller's name; `local` where nobody signs in
    user: String,
    /// The server and its own name for the tool; with --action, a prompt or a URI
    #[arg(value_name = "SERVER/TOOL")]
    target: String,
    /// A group that the caller is in; may be repeated
    #[arg(long)]
    group: Vec<String>,
    /// The arguments, as a JSON object
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// What the caller does
    #[arg(long, default_value = "call", value_parser = ["call", "read", "get"])]
    action: String,
}

impl Policy {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let mut config = self.config.require(state)?;
        let Some(section) = config.policy.take() else {
            let help = r#"add [policy] with file = "policy.cedar" to trunkline.toml"#;
            let path = config.path.unwrap_or_default();
            return Err(Failure::usage(format!("{path:?} has no policy"), help));
        };
        match self.task {
            Task::Check => check(&config, &section.file, state, self.json).await,
            Task::Explain(explain) => explain.run(config, &section, state, self.json).await,
        }
    }
}

async fn check(config: &Config, file: &Path, state: &State, as_json: bool) -> Result<(), Failure> {
    let PolicyReport { findings, from_lock, unchecked } = match policy::Policy::read(file) {
        Ok(policy) => PolicyReport::new(&policy, list_servers(config, state).await?),
        Err(findings) => PolicyReport { findings, ..PolicyReport::default() },
    };
    let is_sound = findings.is_empty() && unchecked.is_empty();
    if as_json {
        let finding = |it: &policy::Finding| json!({ "line": it.line, "message": it.message, "help": it.help });
        terminal::print_json(json!({
            "file": file.to_string_lossy(),
            "findings": Vec::from_iter(findings.iter().map(finding)),
            "unchecked": unchecked_json(&unchecked),
            "from_lock": unchecked_json(&from_lock),
        }))?;
    } else {
        let mut lines = Vec::new();
        for finding in &findings {
            lines.extend([finding.located(file), format!("  help: {}", finding.help)]);
        }
        for UncheckedServer { server, reason, .. } in &from_lock {
            lines.push(format!("Checked against its pins: {server:?}: {reason}"));
        }
        for UncheckedServer { server, reason, .. } in &unchecked {
            let help = "  help: the lock file lacks what the rules need; get the server running, and check again";
            lines.extend([format!("Not checked: {server:?}: {reason}"), help.into()]);
        }
        lines.extend(is_sound.then(|| format!("No faults in {}.", file.display())));
        print_lines(&lines)?;
    }
    if is_sound { Ok(()) } else { Err(Failure::CHECK_FAILED) }
}

impl Explain {
    async fn run(
        self,
        config: Config,
        section: &PolicyConfig,
        state: &State,
        as_json: bool,
    ) -> Result<(), Failure> {
        let policy = policy::Policy::load(&section.file).map_err(Failure::setup)?;
        let arguments = arguments::json_object("--args", self.args)?;
        let Some((server, name)) = admin::split_item(&config, &self.target) else {
            let forms = config.servers.iter().map(|it| policy::id_prefix(&it.name) + "NAME");
            let help = format!("write one of {:?}", Vec::from_iter(forms));
            return Err(Failure::usage(format!("{:?} names no server", self.target), help));
        };
        let action = match self.action.as_str() {
            "read" => Action::Read,
            "get" => Action::Get,
            _ => Action::Call,
        };

        // A read has no schema, so it needs no server.
        let mut needed = config.clone();
        needed.servers.retain(|it| it.name == server && action != Action::Read);
        needed.skipped.clear();
        let lists = list_servers(&needed, state).await?;

        let principal = Principal::new(self.user, self.group);
        let mut question = Question::new(&principal, action, server, name);
        question.arguments = arguments.as_ref();
        let explanation = admin::explain_call(&policy, &config, lists.first(), question);
        report(&explanation, section.mode == PolicyMode::Enforce, as_json)
    }
}

fn report(explanation: &Explanation, is_enforced: bool, as_json: bool) -> Result<(), Failure> {
    let Explanation { decision, text, error, .. } = explanation;
    let verdict = decision.verdict.as_str();
    let (meaning, groups, reason) = match &decision.verdict {
        Verdict::Allow => ("it runs".into(), None, None),
        Verdict::Confirm => ("it runs if the caller's user says yes".into(), None, None),
        Verdict::Approval(groups) => {
            (format!("it waits for {}", groups.join(" and ")), Some(groups), None)
        }
        Verdict::Deny(reason) => (reason.clone(), None, Some(reason)),
    };
    if as_json {
        return terminal::print_json(json!({
            "verdict": verdict, "groups": groups, "reason": reason, "error": error,
            "rule": decision.rule.as_deref(), "text": text.as_deref(), "enforced": is_enforced,
        }));
    }
    let mut lines = vec![format!("{verdict}: {meaning}")];
    lines.extend(error.iter().map(|error| format!("error: {error}")));
    lines.extend(decision.rule.iter().map(|rule| format!("rule: {rule}")));
    let text = text.as_deref().unwrap_or_default();
    lines.extend(text.lines().map(|line| format!("    {}", line.replace('\t', "    "))));
    lines.extend((!is_enforced).then(|| r#"With mode = "log" this is only audited."#.into()));
    print_lines(&lines)
}

fn print_lines(lines: &[String]) -> Result<(), Failure> {
    terminal::print(&lines.iter().map(|line| escape::line(line) + "\n").collect::<String>())
}

/// Starts the servers just long enough to list them. Pins stand in for one that fails.
async fn list_servers(config: &Config, state: &State) -> Result<Vec<ServerLists>, Failure> {
    let mut lists = with_gateway(admin::unfiltered(config), state, ServerLists::of_all).await?;
    ServerLists::fall_back_on_lock(&mut lists, config, &state.directory()?)
        .map_err(Failure::setup)?;
    Ok(lists)
}
