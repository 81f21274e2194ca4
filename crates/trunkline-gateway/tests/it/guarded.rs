//! A gateway with a policy, in front of a server that records what reaches it.

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use trunkline::model::{Capabilities, List, ToolOutput};
use trunkline::wire::{Object, Reply, Request, method};
use trunkline::{AskKind, Outcome};
use trunkline_gateway::Gateway;
use trunkline_gateway::config::{Config, ServerConfig};

use crate::fake::Fake;
use crate::user::{User, audit_log, start_settled};

pub(crate) const POLICY: &str = r#"
permit (principal, action, resource == Tool::"desk/search");
permit (principal, action == Action::"read", resource in Server::"desk");
forbid (principal, action, resource == Resource::"desk/kb://articles/secret");
permit (principal in Group::"helpdesk", action, resource == Prompt::"desk/triage");

@confirm
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset");

@id("admins")
@approval("security")
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset")
when { context.arguments.user like "admin*" };

@reason("Executive accounts are reset in person.")
forbid (principal, action, resource == Tool::"desk/reset")
when { context.arguments.user == "ceo" };
"#;

pub(crate) fn desk() -> Fake {
    let user =
        json!({"type": "object", "properties": {"user": {"type": "string"}}, "required": ["user"]});
    let tools = json!([
        {"name": "search", "inputSchema": {"type": "object"}},
        {"name": "reset", "inputSchema": user},
    ]);
    let resources = json!([
        {"name": "open", "uri": "kb://articles/open"},
        {"name": "secret", "uri": "kb://articles/secret"},
    ]);
    Fake::with_tools("desk", &tools)
        .listing(List::Resources, &resources.to_string())
        .listing(List::Prompts, r#"[{"name": "triage", "arguments": [{"name": "topic"}]}]"#)
}

pub(crate) struct Guarded {
    pub(crate) gateway: Gateway,
    directory: TempDir,
}

impl Guarded {
    pub(crate) async fn new(server: &Fake) -> Self {
        Self::with(POLICY, "", [server.in_process()]).await
    }

    /// `settings` goes on from the `[policy]` table.
    pub(crate) async fn with(
        policy: &str,
        settings: &str,
        servers: impl IntoIterator<Item = ServerConfig>,
    ) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("trunkline.toml");
        std::fs::write(directory.path().join("policy.cedar"), policy).unwrap();
        std::fs::write(&file, format!("[policy]\nfile = 'policy.cedar'\n{settings}")).unwrap();
        let mut config = Config::load(&file).unwrap();
        config.servers.extend(servers);
        Self { gateway: start_settled(config).await, directory }
    }

    pub(crate) fn policy_file(&self) -> PathBuf {
        self.directory.path().join("policy.cedar")
    }

    pub(crate) fn stranger(&self) -> User {
        User::of(&self.gateway).named("sam")
    }

    pub(crate) fn helper(&self) -> User {
        User::of(&self.gateway)
            .member("hana", "helpdesk")
            .declaring(Capabilities::answering(&[AskKind::Form]))
    }

    pub(crate) async fn audit_log(&self) -> String {
        audit_log(&self.gateway).await
    }
}

pub(crate) fn reset(user: impl Into<Value>) -> Request {
    Request::call_tool("desk__reset", json!({"user": user.into()}))
}

pub(crate) fn calls(server: &Fake) -> usize {
    server.requests(method::CALL_TOOL).len()
}

pub(crate) fn told(reply: Reply) -> (Outcome, String) {
    (reply.outcome(), ToolOutput::from(Object::from(reply)).text())
}
