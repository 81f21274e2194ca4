//! A service desk. Its state is in one SQLite file, and none is in a session, so any
//! instance can take any request. At the level `debug`, the log shows which one did.

mod articles;
mod database;
mod issues;
mod knowledge;
mod remediation;
mod resets;

use std::path::Path;

use trunkline::{Result, Server, Tool};

use self::articles::ARTICLES;
use self::database::Database;

/// A knowledge base, issues, password resets and remediations, kept in the directory `state`.
///
/// Several instances can share the directory. Give them one [`Sealer`](trunkline::Sealer) too, and
/// a call that asks on one can finish on another.
pub fn desk(state: &Path) -> Result<Server> {
    let reads = |name, description| Tool::new(name, description).read_only();
    let adds = |name, description| Tool::new(name, description).destructive(false);
    let server = Server::new("desk", crate::VERSION)
        .instructions(
            "Search the knowledge base before you file an issue. To repair a computer, call \
             `start_diagnosis`, then `run_remediation` with the handle that it returns.",
        )
        .state(Database::open(state)?)
        .tool_with(reads("search_kb", "Search the knowledge base"), knowledge::search)
        .tool_with(adds("create_issue", "File an issue in a repository"), issues::create)
        .tool_with(reads("search_issues", "Find issues by their title"), issues::search)
        .tool_with(adds("add_comment", "Comment on an issue"), issues::comment)
        .tool("reset_password", "Reset a user's password", resets::reset)
        .tool_with(reads("list_resets", "List the password resets so far"), resets::list)
        .tool_with(adds("start_diagnosis", "Diagnose a computer"), remediation::diagnose)
        .tool("run_remediation", "Apply a diagnosis's fix, if the user approves", remediation::run);
    Ok(ARTICLES.iter().fold(server, |server, article| {
        server.resource(article.resource(), move || async move { article.markdown() })
    }))
}
