//! `trunkline approvals`: lists, approves and denies the calls that wait for approval.

use std::net::SocketAddr;

use trunkline::wire::Raw;
use trunkline_gateway::audit::Audit;
use trunkline_gateway::store::{Approval, ApprovalStatus, Decision, Store};
use trunkline_gateway::{Identity, admin};

use super::token::timestamp;
use crate::arguments;
use crate::failure::Failure;
use crate::report::Format;
use crate::settings::{ConfigFile, State};
use crate::target::token;
use crate::terminal::{self, escape};

const NOTHING_WAITS: &str = "No call waits for approval.";

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline approvals list")]
pub(crate) struct Approvals {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFile,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the requests that haven't expired, pending ones first
    #[command(after_help = "Example:
  trunkline approvals list --json")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Let the call run once, when its caller makes it again
    #[command(after_help = "Example:
  trunkline approvals approve 3f9c1e07b2a4 --token \"$APPROVERS_TOKEN\"")]
    Approve(Answer),
    /// Refuse the call until the request expires
    #[command(after_help = "Example:
  trunkline approvals deny 3f9c1e07b2a4 --note 'Ask in person' --token \"$APPROVERS_TOKEN\"")]
    Deny(Answer),
}

#[derive(clap::Args)]
struct Answer {
    /// The request's id, from the call's result or `approvals list`
    id: String,
    /// The approver's token [default: $TRUNKLINE_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// A few words for the audit log. The caller is told those of a denial
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// The --listen that the gateway was given, which a provider's token is checked against
    #[arg(long, value_name = "ADDR", value_parser = arguments::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    format: Format,
}

impl Approvals {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let mut config = self.config.load(state)?;
        let state = state.open(&config).await?;
        let (answer, decision) = match self.action {
            Action::Approve(answer) => (answer, Decision::APPROVE),
            Action::Deny(answer) => (answer, Decision::DENY),
            Action::List { format } => return list(state.store(), &format).await,
        };
        let token = token::find(answer.token.as_deref()).ok_or_else(|| {
            let help = format!("give the approver's token with --token or {}", token::VARIABLE);
            Failure::usage("nobody is named as the approver", help)
        })?;
        answer.listen.into_iter().for_each(|address| config.set_listen(address));
        let audit = Audit::open(&state, &config.audit).await.map_err(Failure::setup)?;
        let approver = async { Identity::new(&config, &state)?.principal_of(&token).await }.await;
        let decision = decision.with_note(answer.note.as_deref().unwrap_or_default());
        let decided =
            admin::approvals::decide(state.store(), &audit, &answer.id, approver, decision).await;
        audit.close().await;
        answer.format.report(decided, Approval::to_object, text)
    }
}

/// Prints a page at a time. After a failure the JSON stays unfinished, so nobody takes it for whole.
async fn list(store: &Store, format: &Format) -> Result<(), Failure> {
    let (pages, mut is_first) = (store.approval_pages().await, true);
    for page in pages.iter().flatten() {
        for approval in store.approvals_with_ids(page).await? {
            if format.json {
                let before = if is_first { "[" } else { "," };
                terminal::print_json_part(&format!("{before}{}", Raw::from(approval.to_object())))?;
            } else {
                terminal::print(&format!(
                    "{}{}",
                    if is_first { "" } else { "\n" },
                    text(&approval)
                ))?;
            }
            is_first = false;
        }
    }
    match (is_first, format.json) {
        (true, _) => format.report(pages, |_| serde_json::json!([]), |_| NOTHING_WAITS.into()),
        (false, true) => terminal::print("]"),
        (false, false) => Ok(()),
    }
}

/// Each value is whole and on one line, so that a caller can't hide a part or forge another request.
fn text(approval: &Approval) -> String {
    let status = approval.status();
    let missing = if status == ApprovalStatus::Pending { &approval.missing[..] } else { &[] };
    let fields = [
        ("caller", approval.principal.clone()),
        ("wants", format!("{} {}/{}", approval.method, approval.server, approval.name)),
        ("arguments", escape::json(approval.arguments_or_empty().json())),
        ("waits for", missing.join(", ")),
        ("approved by", approval.approvers.join(", ")),
        ("denied by", approval.denied_by.clone().unwrap_or_default()),
        ("expires", timestamp(approval.expires)),
    ];
    let notes = approval.notes.iter().map(|it| ("note", format!("{}: {}", it.by, it.text)));
    let mut text = format!("{}  {}\n", approval.id, status.as_str());
    for (label, value) in fields.into_iter().chain(notes).filter(|(_, value)| !value.is_empty()) {
        text += &format!("  {label:11}  {}\n", escape::line(&value));
    }
    text
}
