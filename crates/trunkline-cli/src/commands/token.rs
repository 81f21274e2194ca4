//! `trunkline token`: the bearer tokens that the gateway issues itself.

use std::time::{Duration, SystemTime};

use trunkline::wire::Raw;
use trunkline::{Outcome, Result};
use trunkline_gateway::admin::tokens;
use trunkline_gateway::audit::Audit;
use trunkline_gateway::store::{self, Store};

use crate::failure::Failure;
use crate::report::Format;
use crate::settings::{ConfigFile, State};
use crate::terminal::{self, escape};

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline token create ada --group helpdesk")]
pub(crate) struct Token {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFile,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Issue a token and print it, this once
    #[command(after_help = "Example:
  trunkline token create ada --group helpdesk --expires 90d")]
    Create {
        /// Whose it is: User::"USER" in a policy
        user: String,
        /// A group that its bearer is in; may be repeated
        #[arg(long = "group", value_name = "GROUP")]
        groups: Vec<String>,
        /// How long it works, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// List the tokens that were issued
    #[command(after_help = "Example:
  trunkline token list --json")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Revoke one token, or all of a user's
    #[command(after_help = "Example:
  trunkline token revoke ada")]
    Revoke {
        /// An id from `token list`, a user, or the token itself
        #[arg(value_name = "ID|USER")]
        which: String,
        #[command(flatten)]
        format: Format,
    },
}

impl Token {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let config = self.config.load(state)?;
        let is_refused = config.auth.is_required() && !config.auth.tokens;
        if is_refused && matches!(self.action, Action::Create { .. }) {
            tracing::warn!("the gateway refuses issued tokens until [auth] has `tokens = true`");
        }
        let state = match self.action {
            Action::Revoke { .. } => {
                let directory = state.directory()?;
                let opened = trunkline_gateway::State::open_to_revoke(&directory, &config).await;
                opened.map_err(Failure::setup)?
            }
            _ => state.open(&config).await?,
        };
        let audit = Audit::open(&state, &config.audit).await.map_err(Failure::setup)?;
        let result = self.action.run(state.store(), &audit).await;
        audit.close().await;
        result
    }
}

impl Action {
    async fn run(self, store: &Store, audit: &Audit) -> Result<(), Failure> {
        match self {
            Self::Create { user, groups, expires, format } => {
                let created = tokens::create(store, audit, &user, &groups, expires).await;
                if let Err(error) = &created
                    && error.outcome() == Outcome::InvalidArguments
                {
                    return Err(Failure::setup(error.clone()));
                }
                format.report(
                    created,
                    |(token, secret)| token.to_object().with("token", secret.as_str()),
                    |(_, secret)| secret.clone(),
                )
            }
            Self::List { format } => report(&format, store.tokens().await),
            Self::Revoke { which, format } => {
                let revoked = tokens::revoke(store, audit, &which).await;
                if revoked.as_ref().is_ok_and(Vec::is_empty) {
                    let message = match store::is_token(&which) {
                        true => {
                            "this store has no such token, and will refuse it if a restored one does"
                        }
                        false => "no token has this id or user",
                    };
                    let help =
                        "see `trunkline token list`, with the gateway's --config and --state";
                    return Err(Failure::usage(message, help));
                }
                report(&format, revoked)
            }
        }
    }
}

fn report(format: &Format, tokens: Result<Vec<store::Token>>) -> Result<(), Failure> {
    format.report(
        tokens,
        |all| all.iter().map(store::Token::to_object).collect::<Raw>(),
        |all| table(all),
    )
}

fn table(tokens: &[store::Token]) -> String {
    if tokens.is_empty() {
        return "No token was issued. Issue one with `trunkline token create USER`.".into();
    }
    let users: Vec<_> = tokens.iter().map(|token| escape::line(&token.user)).collect();
    let width = users.iter().map(|user| user.chars().count()).fold("USER".len(), usize::max);
    let line = |[id, user, status, expires, groups]: [&str; 5]| {
        let line = format!("{id:12}  {user:width$}  {status:7}  {expires:20}  {groups}");
        format!("{}\n", line.trim_end())
    };
    let mut text = line(["ID", "USER", "STATUS", "EXPIRES", "GROUPS"]);
    for (token, user) in tokens.iter().zip(&users) {
        let expires = token.expires.map_or("never".into(), timestamp);
        let groups = escape::line(&token.groups.join(", "));
        text += &line([&token.id, user, token.status.as_str(), &expires, &groups]);
    }
    text
}

pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or("write a time with its unit, such as 30m, 12h or 90d")
}
