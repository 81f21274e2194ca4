//! `trunkline approvals`: the calls that wait for someone else's yes.

use std::net::SocketAddr;
use std::path::PathBuf;

use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Result};
use trunkline_gateway::Identity;
use trunkline_gateway::audit::Audit;
use trunkline_gateway::store::{Approval, ApprovalStatus};

use super::token::timestamp;
use crate::arguments;
use crate::failure::Failure;
use crate::report::Format;
use crate::settings::{self, State};
use crate::target::TOKEN_VARIABLE;
use crate::terminal::{self, escape};

/// List, approve and deny the calls that wait for approval
#[derive(clap::Args)]
pub(crate) struct Approvals {
    #[command(subcommand)]
    action: Action,
    /// The gateway's configuration [default: ./trunkline.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the requests that haven't expired, pending ones first
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Let the call run once, when its caller makes it again
    Approve(Decision),
    /// Refuse the call until the request expires
    Deny(Decision),
}

#[derive(clap::Args)]
struct Decision {
    /// The request's id, from the call's result or `approvals list`
    id: String,
    /// The approver's token [default: $TRUNKLINE_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// The --listen that the gateway was given, which a provider's token is checked against
    #[arg(long, value_name = "ADDR", value_parser = arguments::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    format: Format,
}

impl Approvals {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let mut config = settings::load_or_default(self.config.as_deref())?;
        let state = state.open(&config).await?;
        let (decision, approve) = match self.action {
            Action::Approve(decision) => (decision, true),
            Action::Deny(decision) => (decision, false),
            Action::List { format } => {
                let mut approvals = state.store().approvals().await;
                if let Ok(all) = &mut approvals {
                    all.sort_by_key(|approval| approval.status() != ApprovalStatus::Pending);
                }
                let array = |all: &Vec<_>| all.iter().map(json).collect::<Raw>();
                return format.report(approvals, array, |all| list(all));
            }
        };
        let token = decision.token()?;
        if let Some(address) = decision.listen {
            config.set_listen(address);
        }
        let audit = Audit::open(&state, &config.audit).await.map_err(Failure::setup)?;
        let decided = async {
            let approver = match Identity::new(&config, &state)?.principal_of(&token).await {
                Ok(approver) => approver,
                Err(error) => return Err(refuse(&audit, None, error).await),
            };
            let approval =
                match state.store().decide_approval(&decision.id, &approver, approve).await {
                    Ok(approval) => approval,
                    Err(error) => return Err(refuse(&audit, Some(&approver), error).await),
                };
            // The call's own records have the arguments, redacted as the configuration says.
            let mut details = json(&approval).with("approver", approver.name());
            details.remove("arguments");
            audit
                .event(if approve { "approval_granted" } else { "approval_denied" }, details)
                .await;
            Ok(approval)
        };
        let decided = decided.await;
        audit.close().await;
        decision.format.report(decided, json, text)
    }
}

impl Decision {
    fn token(&self) -> Result<String, Failure> {
        let token = self.token.clone().or_else(|| std::env::var(TOKEN_VARIABLE).ok());
        token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()).ok_or_else(
            || {
                let help = format!("give the approver's token with --token or {TOKEN_VARIABLE}");
                Failure::usage("nobody is named as the approver", help)
            },
        )
    }
}

/// Records a decision that wasn't accepted. The id is left out: it may be a misplaced token.
async fn refuse(audit: &Audit, approver: Option<&Principal>, error: Error) -> Error {
    let mut details = Object::new().with("reason", error.message());
    if let Some(approver) = approver {
        details = details.with("approver", approver.name());
    }
    audit.event("decision_refused", details).await;
    error
}

fn json(approval: &Approval) -> Object {
    let names = |names: &[String]| names.iter().map(String::as_str).collect::<Raw>();
    let object = Object::new()
        .with("id", approval.id.as_str())
        .with("principal", approval.principal.as_str())
        .with("tool", format!("{}/{}", approval.server, approval.name))
        .with("arguments", arguments(approval))
        .with("status", approval.status().as_str())
        .with("server", approval.server.as_str())
        .with("method", approval.method.as_str())
        .with("name", approval.name.as_str())
        .with("groups", names(&approval.groups))
        .with("missing", names(&approval.missing))
        .with("approvers", names(&approval.approvers))
        .with("created", timestamp(approval.created))
        .with("expires", timestamp(approval.expires));
    match &approval.denied_by {
        Some(name) => object.with("denied_by", name.as_str()),
        None => object,
    }
}

fn arguments(approval: &Approval) -> Raw {
    approval.arguments.clone().unwrap_or_else(|| Object::new().into())
}

fn list(approvals: &[Approval]) -> String {
    if approvals.is_empty() {
        return "No call waits for approval.".into();
    }
    approvals.iter().map(text).collect::<Vec<_>>().join("\n")
}

/// Each value is whole and on one line, so that a caller can't hide a part or forge another request.
fn text(approval: &Approval) -> String {
    let status = approval.status();
    let missing = if status == ApprovalStatus::Pending { &approval.missing[..] } else { &[] };
    let fields = [
        ("caller", approval.principal.clone()),
        ("wants", format!("{} {}/{}", approval.method, approval.server, approval.name)),
        ("arguments", escape::json(arguments(approval).json())),
        ("waits for", missing.join(", ")),
        ("approved by", approval.approvers.join(", ")),
        ("denied by", approval.denied_by.clone().unwrap_or_default()),
        ("expires", timestamp(approval.expires)),
    ];
    let mut text = format!("{}  {}\n", approval.id, status.as_str());
    for (label, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        text += &format!("  {label:11}  {}\n", escape::line(value));
    }
    text
}
