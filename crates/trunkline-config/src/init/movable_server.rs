//! Converts a client's entry to an equivalent table of `trunkline.toml`, or says why there is none.
//! A reason names keys, never values.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};
use trunkline::AskKind;

use super::{approvals, secret_detection, transport};
use crate::clients::{Client, codex, defaults, is_comment, json};
use crate::variables::inheritance::Inheritance;
use crate::{Environment, Fault, Node};

/// The keys that carry over, and those that only describe an entry.
const JSON_KEYS: &str = "type command args env cwd url httpUrl serverUrl headers timeout enabled \
    includeTools excludeTools disabledTools startup_timeout_ms name description version gallery";
const CODEX_KEYS: &str = "command args env env_vars cwd url http_headers bearer_token_env_var enabled \
    enabled_tools disabled_tools tool_timeout_sec startup_timeout_sec startup_timeout_ms required";
/// The keys that depend on the client and not on the server.
const FROM_CLIENT: [&str; 5] = ["inherit_env", "env_vars", "asks", "timeout", "startup_timeout"];
const ASKS: [AskKind; 4] = [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];

#[derive(Clone)]
pub(super) struct MovableServer {
    /// The keys that identify the server: all except [`FROM_CLIENT`].
    table: Map<String, Value>,
    timeout: Duration,
    pub(super) startup_timeout: Duration,
    inheritance: Inheritance,
    pub(super) asks: Vec<AskKind>,
    pub(super) comments: Vec<String>,
    /// Variables that reach the server through the gateway's own environment, as Codex's `env_vars` do.
    pub(super) forwarded: Vec<String>,
}

/// A fault as the reason that an entry stays with its client.
impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        format!("{}; {}", fault.message, fault.help)
    }
}

impl MovableServer {
    /// `node` is a normalized entry of `file`. `denied` are the tools that the client denies
    /// everywhere.
    pub(super) fn of<'a>(
        client: Client,
        file: &Path,
        node: &Node,
        denied: impl Iterator<Item = &'a str>,
        environment: &Environment,
    ) -> Result<Self, String> {
        if node.read("enabled", Node::flag)? == Some(false) {
            return Err("disabled by its entry".into());
        }
        let is_codex = client == Client::Codex;
        let keys = if is_codex { CODEX_KEYS } else { JSON_KEYS };
        let is_known = |key: &Node| {
            keys.split(' ').any(|it| *it == *key.key)
                || is_comment(key)
                || approvals::is_approval(client, key)
        };
        if !node.items_of("env_keys")?.is_empty() {
            return Err("only Goose can read the secrets of its `env_keys`".into());
        }
        if let Some(key) = node.table()?.iter().find(|key| !is_known(key) && !is_no_op(key)) {
            return Err(format!("trunkline.toml has nothing like its {}", key.label()));
        }

        let mut table = transport::table(client, node, environment)?;
        let mut server = defaults();
        server.set_timeout(client.usual_timeout());
        (if is_codex { codex::options } else { json::options })(&mut server, node)?;
        server.disabled_tools.extend(denied.map(String::from));
        let sorted = |tools: Vec<String>| {
            json!(tools.iter().map(|tool| tool.replace("${", "$${")).collect::<BTreeSet<_>>())
        };
        table.push(("disabled_tools", sorted(server.disabled_tools)));
        table.retain(|(_, value)| ![json!([]), json!({})].contains(value));
        table.extend(server.enabled_tools.map(|tools| ("enabled_tools", sorted(tools))));

        let lines = node.read("description", Node::text)?.unwrap_or("").split(char::is_control);
        Ok(Self {
            table: table.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            timeout: server.timeout,
            startup_timeout: server.startup_timeout,
            inheritance: client.inheritance(file),
            asks: ASKS.into_iter().filter(|ask| client.answers(*ask)).collect(),
            comments: lines.filter(|line| !line.is_empty()).map(String::from).collect(),
            forwarded: codex::forwarded(node)?,
        })
    }

    pub(super) fn is_local(&self) -> bool {
        self.table.contains_key("command")
    }

    pub(super) fn is_remote_without_credentials(&self) -> bool {
        self.table.contains_key("url") && !self.table.contains_key("headers")
    }

    /// A kind of ask that the server could make, and that an existing table's `asks` doesn't allow.
    pub(super) fn ask_missing_from(&self, table: &Value) -> Option<Value> {
        let listed = table["asks"].as_array().cloned().unwrap_or_default();
        let beyond_default = self.asks.iter().filter(|ask| !defaults().asks.contains(ask));
        beyond_default.map(|ask| json!(ask)).find(|ask| !listed.contains(ask))
    }

    /// How many tools it has at most, if a filter tells.
    pub(super) fn tool_count(&self) -> Option<usize> {
        let enabled = self.table.get("enabled_tools")?.as_array()?;
        Some(enabled.iter().filter_map(Value::as_str).filter(|it| self.offers_tool(it)).count())
    }

    pub(super) fn offers_tool(&self, tool: &str) -> bool {
        let has = |key| Some(self.table.get(key)?.as_array()?.contains(&tool.into()));
        has("enabled_tools") != Some(false) && has("disabled_tools") != Some(true)
    }

    /// Whether it may contain a literal secret.
    pub(super) fn may_hold_secret(&self) -> bool {
        secret_detection::in_table(&self.table)
            || self.comments.iter().any(|line| secret_detection::in_command(&[line]))
    }

    /// Whether a table of `trunkline.toml` is this server.
    pub(super) fn matches(&self, table: &Value) -> bool {
        let compared = |table: &Map<String, Value>| {
            let mut table = table.clone();
            table.retain(|key, _| !FROM_CLIENT.contains(&key.as_str()));
            let text = Value::from(table).to_string();
            text.replace("${env:", "${").replace(":-}", "}").parse::<Value>().ok()
        };
        table.as_object().is_some_and(|table| compared(table) == compared(&self.table))
    }

    /// Merges another client's entry for the same server.
    pub(super) fn join(&mut self, other_entry: &Self) {
        self.timeout = self.timeout.max(other_entry.timeout);
        self.startup_timeout = self.startup_timeout.max(other_entry.startup_timeout);
        let new: Vec<_> =
            other_entry.comments.iter().filter(|it| !self.comments.contains(it)).cloned().collect();
        self.comments.extend(new);
        // Safe, since each client's gateway gets only the environment that the server got.
        self.inheritance = self.inheritance.max(other_entry.inheritance);
        let is_asked = |ask: &AskKind| self.asks.contains(ask) || other_entry.asks.contains(ask);
        self.asks = ASKS.into_iter().filter(is_asked).collect();
        self.forwarded.extend(other_entry.forwarded.clone());
    }

    pub(super) fn table(&self) -> Value {
        let (mut table, defaults) = (self.table.clone(), defaults());
        if let Some(cwd) = table.shift_remove("cwd") {
            table.extend(self.inheritance.written().map(|it| ("inherit_env".into(), it)));
            let names: BTreeSet<_> = self.forwarded.iter().collect();
            table.extend((!names.is_empty()).then(|| ("env_vars".into(), json!(names))));
            table.insert("cwd".into(), cwd);
        }
        for (key, time, usual) in [
            ("timeout", self.timeout, defaults.timeout),
            ("startup_timeout", self.startup_timeout, defaults.startup_timeout),
        ] {
            if time != usual {
                table.insert(key.into(), humantime::format_duration(time).to_string().into());
            }
        }
        table.extend((self.asks != defaults.asks).then(|| ("asks".into(), json!(self.asks))));
        table.into()
    }
}

/// Whether a key has no effect, like `"trust": false` or `"autoApprove": []`. An empty table may
/// have one, as VS Code's `dev` does.
fn is_no_op(key: &Node) -> bool {
    [json!(null), json!(false), json!([])].contains(&key.to_json())
}
