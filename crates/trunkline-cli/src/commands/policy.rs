//! `trunkline policy`: whether a policy is sound, and which of its rules decides.

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::schema::{LenientSchema, Unchecked};
use trunkline::wire::Raw;
use trunkline::{Error, Outcome};
use trunkline_config::{Config, PolicyConfig, PolicyMode};
use trunkline_gateway::policy::Offer;
use trunkline_policy::{self as policy, Action, Explanation, Question, Verdict};

use crate::arguments;
use crate::failure::Failure;
use crate::settings::{self, ConfigFile, State};
use crate::signals::Signals;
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
            Task::Check => check(config, &section, state, self.json).await,
            Task::Explain(explain) => explain.run(config, &section, state, self.json).await,
        }
    }
}

async fn check(
    config: Config,
    PolicyConfig { file, .. }: &PolicyConfig,
    state: &State,
    as_json: bool,
) -> Result<(), Failure> {
    let (mut findings, mut unchecked, mut from_lock) = (Vec::new(), Vec::new(), Vec::new());
    match policy::Policy::read(file) {
        Err(faults) => findings = faults,
        Ok(policy) => {
            let mut offers = survey(config, state).await?;
            offers.retain(|offer| offer.concerns(&policy));
            findings.extend(policy.check(offers.iter().map(Offer::description)));
            for offer in &offers {
                let failure =
                    offer.failure().map(|why| (offer.server().to_owned(), why.to_owned()));
                if policy.can_check(offer.description()) { &mut from_lock } else { &mut unchecked }
                    .extend(failure);
            }
        }
    }
    let is_sound = findings.is_empty() && unchecked.is_empty();
    if as_json {
        let finding = |it: &policy::Finding| json!({ "line": it.line, "message": it.message, "help": it.help });
        let server = |(server, why): &(String, String)| json!({ "server": server, "reason": why });
        terminal::print_json(json!({
            "file": file.to_string_lossy(),
            "findings": Vec::from_iter(findings.iter().map(finding)),
            "unchecked": Vec::from_iter(unchecked.iter().map(server)),
            "from_lock": Vec::from_iter(from_lock.iter().map(server)),
        }))?;
    } else {
        let mut lines = Vec::new();
        for finding in &findings {
            lines.extend([finding.located(file), format!("  help: {}", finding.help)]);
        }
        for (server, why) in &from_lock {
            lines.push(format!("Checked against its pins: {server:?}: {why}"));
        }
        for (server, why) in &unchecked {
            let help = "  help: the lock file lacks what the rules need; get the server running, and check again";
            lines.extend([format!("Not checked: {server:?}: {why}"), help.into()]);
        }
        lines.extend(is_sound.then(|| format!("No faults in {}.", file.display())));
        print_lines(&lines)?;
    }
    // A check that finds a fault, or can't look for one, exits with 1.
    if is_sound { Ok(()) } else { Err(Failure::Reported(Outcome::ToolFailed)) }
}

impl Explain {
    async fn run(
        self,
        mut config: Config,
        section: &PolicyConfig,
        state: &State,
        as_json: bool,
    ) -> Result<(), Failure> {
        let policy = policy::Policy::load(&section.file).map_err(Failure::setup)?;
        let arguments = self.args.map(|it| arguments::json_object("--args", &it)).transpose()?;
        let (server, name) = split(&config, &self.target)?;
        let action = match self.action.as_str() {
            "read" => Action::Read,
            "get" => Action::Get,
            _ => Action::Call,
        };

        config.servers.retain(|it| it.name == server && action != Action::Read);
        config.skipped.clear();
        let (validates, limits) = (config.servers.iter().all(|it| it.validate), config.limits);
        let offers = survey(config, state).await?;
        let listed = offers.first().and_then(|offer| offer.find(action, name));
        if let (Some(offer), None) = (offers.first(), listed) {
            let why = offer.failure().unwrap_or("the server doesn't list it");
            tracing::warn!("deciding without the schema of {name:?}: {why}");
        }

        let checked = listed.flatten().filter(|_| validates && action == Action::Call);
        let checked = checked.map(|schema| LenientSchema::for_arguments(schema, &limits));
        let (arguments, unchecked) = as_mended(arguments, checked.as_ref());

        let principal = &Principal::new(self.user, self.group);
        let mut question = Question::new(principal, action, &server, name);
        (question.arguments, question.schema) = (arguments.as_ref(), listed.flatten());
        question.unchecked = (action == Action::Call).then_some(&unchecked);
        report(&policy.explain(&question), section.mode == PolicyMode::Enforce, as_json)
    }
}

/// The arguments as the gateway would put them to the rules, and what it wouldn't have checked.
fn as_mended(sent: Option<Raw>, schema: Option<&LenientSchema>) -> (Option<Raw>, Unchecked) {
    let (Some(arguments), Some(schema)) = (&sent, schema) else {
        return (sent, Unchecked::everything());
    };
    let mended = schema.mend(arguments);
    let unchecked = mended.fit.unwrap_or_else(|misfit| {
        tracing::warn!("the gateway would refuse these arguments before any rule: {misfit}");
        Unchecked::default()
    });
    (mended.converted.or(sent), unchecked)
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

/// As in a policy, a `/` in a server's name is written `%2F`.
fn split<'a>(config: &Config, target: &'a str) -> Result<(String, &'a str), Failure> {
    let split =
        |server: &String| Some((server.clone(), target.strip_prefix(&policy::id_prefix(server))?));
    let servers = config.servers.iter().map(|server| &server.name);
    servers.clone().find_map(split).ok_or_else(|| {
        let forms: Vec<_> = servers.map(|server| policy::id_prefix(server) + "NAME").collect();
        Failure::usage(format!("{target:?} names no server"), format!("write one of {forms:?}"))
    })
}

/// Starts the servers just long enough to list all that they have. Pins stand in for one that fails.
async fn survey(written: Config, state: &State) -> Result<Vec<Offer>, Failure> {
    let mut config = written.clone();
    (config.policy, config.trust) = (None, None);
    for server in &mut config.servers {
        (server.enabled_tools, server.disabled_tools) = (None, Vec::new());
        server.validate = false;
    }
    let mut signals = Signals::catch()?;
    let gateway = settings::start_gateway(config, &state.directory()?).await?;
    let offers = signals.interrupting(Offer::of_all(&gateway)).await;
    signals.interrupting(gateway.shutdown()).await;
    let mut offers = offers.ok_or_else(|| Error::new(Outcome::Cancelled, "interrupted"))?;
    Offer::fall_back_on_lock(&mut offers, &written, &state.directory()?).map_err(Failure::setup)?;
    Ok(offers)
}
