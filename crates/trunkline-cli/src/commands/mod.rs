//! The commands, one to a module. Each is a struct of its arguments, with a `run` method.

mod approvals;
mod ask;
mod audit;
mod call;
mod chat;
mod completions;
mod console;
mod doctor;
mod explain;
mod init;
mod list;
mod login;
mod logout;
mod policy;
mod prompt;
mod read;
mod replay;
mod sample;
mod scan;
mod serve;
mod tap;
mod token;
mod trust;

use std::net::SocketAddr;

use trunkline::http::Listener;

use crate::failure::Failure;
use crate::settings::State;
use crate::terminal;

#[derive(clap::Subcommand)]
#[command(defer = true)] // only the chosen command's arguments are built
pub(crate) enum Command {
    /// Put MCP servers behind one endpoint
    Serve(serve::Serve),
    /// Move your clients' servers into one trunkline.toml, and point each client at the gateway
    Init(init::Init),
    /// Print the console's address: without [auth], a new one-time link
    Console(console::Console),
    /// Run a sample server, on standard input and output unless it is told to listen
    Sample(sample::Sample),
    /// List a server's tools, resources or prompts
    List(list::List),
    /// Call a tool
    Call(call::Call),
    /// Read a resource
    Read(read::Read),
    /// Get a prompt's messages
    Prompt(prompt::Prompt),
    /// Ask a model one question, and let it use the tools
    Ask(ask::Ask),
    /// Talk with a model that may use the tools
    Chat(chat::Chat),
    /// Issue, list and revoke tokens for the gateway
    Token(token::Token),
    /// List, approve and deny the calls that wait for approval
    Approvals(approvals::Approvals),
    /// Check the policy, or see which rule decides a call
    Policy(policy::Policy),
    /// Review and approve what servers tell a model about themselves
    Trust(trust::Trust),
    /// Show or verify the audit log
    Audit(audit::Audit),
    /// Look for poisoned descriptions, hidden text and shadowing
    Scan(scan::Scan),
    /// Check a server layer by layer, and name the first layer that fails
    Doctor(doctor::Doctor),
    /// Stand between a client and a server, and record what they say
    Tap(tap::Tap),
    /// Say what happened to each call in a trace, a log or a pasted HTTP request
    Explain(explain::Explain),
    /// Serve a recording as a server or, with a TARGET, send it again and show what differs
    Replay(replay::Replay),
    /// Sign in to a remote server with OAuth
    Login(login::Login),
    /// Forget a remote server's credential, and have it revoked
    Logout(logout::Logout),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        match self {
            Self::Serve(command) => command.run(state).await,
            Self::Init(command) => command.run(state).await,
            Self::Console(command) => command.run(state).await,
            Self::Sample(command) => command.run(state).await,
            Self::List(command) => command.run(state).await,
            Self::Call(command) => command.run(state).await,
            Self::Read(command) => command.run(state).await,
            Self::Prompt(command) => command.run(state).await,
            Self::Ask(command) => command.run(state).await,
            Self::Chat(command) => command.run(state).await,
            Self::Token(command) => command.run(state).await,
            Self::Approvals(command) => command.run(state).await,
            Self::Policy(command) => command.run(state).await,
            Self::Trust(command) => command.run(state).await,
            Self::Audit(command) => command.run(state).await,
            Self::Scan(command) => command.run(state).await,
            Self::Doctor(command) => command.run(state).await,
            Self::Tap(command) => command.run(state).await,
            Self::Explain(command) => command.run(),
            Self::Replay(command) => command.run(state).await,
            Self::Login(command) => command.run(state).await,
            Self::Logout(command) => command.run(state).await,
            Self::Completions(command) => command.run(),
        }
    }
}

/// Binds the address of `--listen`, and says where.
async fn bind(address: SocketAddr) -> Result<Listener, Failure> {
    let listener = Listener::bind(address).await.map_err(Failure::setup)?;
    terminal::note(&format!("Listening on http://{}/mcp", listener.address()));
    Ok(listener)
}
