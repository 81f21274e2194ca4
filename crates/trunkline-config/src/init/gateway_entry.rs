//! The entry that makes a client start the gateway.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::GATEWAY;
use super::installed_client::InstalledClient;
use crate::clients::Client;
use crate::clients::normalize::{MILLISECOND, SECOND};
use crate::clients::restrictions::ServerIdentity;
use crate::environment::{path_text, same_file};
use crate::variables::inheritance::is_withheld_by_gemini;
use crate::{Environment, Node, self_reference};

pub(super) struct GatewayEntry {
    pub(super) program: PathBuf,
    pub(super) config: PathBuf,
    pub(super) state: Option<PathBuf>,
    pub(super) environment: Environment,
    /// The variables that the servers read, each with whether it must be set.
    pub(super) variables: BTreeMap<String, bool>,
    pub(super) has_several_servers: bool,
}

impl GatewayEntry {
    /// Whether the entry starts a gateway for all of this configuration.
    pub(super) fn matches(&self, entry: &ServerIdentity) -> bool {
        let served = self_reference::served_file(&entry.command, &self.environment);
        served.is_some_and(|file| same_file(&file, &self.config))
            && self_reference::serve_flag(&entry.command, "--server").is_none()
    }

    /// A new entry, as a client's lists would see it.
    pub(super) fn identity(&self) -> ServerIdentity {
        let command = [vec![path_text(&self.program)], self.args()].concat();
        ServerIdentity { name: GATEWAY.into(), command, url: None }
    }

    fn args(&self) -> Vec<String> {
        let mut args =
            vec!["serve".into(), "--stdio".into(), "--config".into(), path_text(&self.config)];
        args.extend(self.state.iter().flat_map(|state| ["--state".into(), path_text(state)]));
        args
    }

    /// The entry for a file that loses the servers in `moved`. An existing entry is only added to.
    pub(super) fn entry(&self, installed: &InstalledClient, moved: &[String]) -> Value {
        let (client, file) = (installed.client, &installed.file);
        let mut entry = file.entry(GATEWAY).map_or_else(|| self.new_entry(client), Node::to_json);
        let pointers = ["/command", "/command/0", "/command/path", "/cmd", "/transport/command"];
        let is_gone = |it: &str| Path::new(it).is_absolute() && !Path::new(it).exists();
        for pointer in pointers {
            let gone = entry.pointer_mut(pointer).filter(|it| it.as_str().is_some_and(is_gone));
            if let Some(program) = gone {
                *program = path_text(&self.program).into();
            }
        }
        // Cline's command line nests the process under `transport`.
        let process = match entry.get_mut("transport").filter(|it| it.is_object()) {
            Some(transport) => transport,
            None => &mut entry,
        };
        self.add_variables(client, process);

        let moved: Vec<_> = moved.iter().filter_map(|name| file.entry(name)).collect();
        if client == Client::Codex {
            // Codex waits only a second for a server that isn't `required`, and the gateway's first
            // list waits for its slowest server.
            let was_required = moved.iter().any(|it| it.to_json()["required"] == true);
            if (was_required || self.has_several_servers) && entry["required"].is_null() {
                entry["required"] = true.into();
            }
        }
        extend_timeouts(installed, &moved, &mut entry);
        entry
    }

    fn new_entry(&self, client: Client) -> Value {
        let (command, args) = (path_text(&self.program), self.args());
        match client {
            Client::ClaudeCode | Client::VsCode => {
                json!({ "type": "stdio", "command": command, "args": args })
            }
            Client::Copilot => {
                json!({ "type": "local", "command": command, "args": args, "tools": ["*"] })
            }
            Client::Opencode | Client::Kilo => {
                json!({ "type": "local", "command": self.identity().command })
            }
            Client::Goose => json!({
                "enabled": true, "type": "stdio", "name": GATEWAY, "description": "The servers of trunkline.toml",
                "cmd": command, "args": args, "timeout": 300,
            }),
            Client::Continue => json!({ "name": GATEWAY, "command": command, "args": args }),
            _ => json!({ "command": command, "args": args }),
        }
    }

    fn add_variables(&self, client: Client, entry: &mut Value) {
        // These clients leave a reference to an unset variable as text, which would hide a default.
        let is_needed =
            |name: &&String| self.variables[*name] || self.environment.var_os(name).is_some();
        let needed = self.variables.keys().filter(is_needed);
        let mut set = |name: &str, value: String| {
            if entry["env"].is_null()
                || (entry["env"].is_object() && entry["env"].get(name).is_none())
            {
                entry["env"][name] = value.into();
            }
        };
        match client {
            // Claude Desktop lacks the shell's PATH, where other clients' servers find `npx` or
            // `uvx`.
            Client::ClaudeDesktop => {
                self.environment.search_path().iter().for_each(|path| set("PATH", path.clone()))
            }
            // Gemini CLI withholds what looks like a secret, unless the entry names it.
            Client::Gemini => {
                for (name, is_required) in &self.variables {
                    if *is_required || is_withheld_by_gemini(name) {
                        set(name, format!("${{{name}{}}}", if *is_required { "" } else { ":-" }));
                    }
                }
            }
            // These pass on only what the entry sets.
            Client::Cline | Client::Roo | Client::KiloCode => {
                needed.for_each(|name| set(name, format!("${{env:{name}}}")))
            }
            Client::Continue => {
                needed.for_each(|name| set(name, format!("${{{{ secrets.{name} }}}}")))
            }
            Client::Copilot => {
                self.variables.keys().for_each(|name| set(name, format!("${{{name}:-}}")))
            }
            // Codex passes on only what the entry lists.
            Client::Codex if !self.variables.is_empty() => {
                let mut listed = entry["env_vars"].as_array().cloned().unwrap_or_default();
                for name in self.variables.keys().map(|name| json!(name)) {
                    listed.extend((!listed.contains(&name)).then_some(name));
                }
                entry["env_vars"] = listed.into();
            }
            _ => {}
        }
    }
}

/// The path of a key in an entry, its unit, and the seconds that the client waits without it.
type TimeoutKey = (&'static str, Duration, u64);

/// Makes each timeout of `entry` as long as the longest among the entries that have `moved`,
/// since it must cover all the servers behind the gateway.
fn extend_timeouts(installed: &InstalledClient, moved: &[&Node], entry: &mut Value) {
    let root = &installed.file.document.root;
    for &(path, unit, usual) in timeout_keys(installed) {
        let time_at = |node: &Node, path: &str| {
            path.split('/').try_fold(node, Node::get)?.duration_in(unit).ok()
        };
        let in_older_key = |node: &Node| {
            let time = node.get("startup_timeout_ms").filter(|_| path == "startup_timeout_sec")?;
            time.duration_in(MILLISECOND).ok()
        };
        let own =
            moved.iter().filter_map(|node| time_at(node, path).or_else(|| in_older_key(node)));
        let Some(longest) = own.max() else { continue };
        // The defaults that Zed and opencode take from the top of the file.
        let shared = ["context_server_timeout", "experimental/mcp_timeout", &format!("mcp/{path}")];
        let shared = shared.into_iter().filter_map(|path| time_at(root, path));
        let longest = shared.chain([Duration::from_secs(usual)]).fold(longest, Duration::max);
        let longest = longest.as_millis().div_ceil(unit.as_millis());

        let place = path.split('/').try_fold(&mut *entry, |table, key| {
            (table.is_object() || table.is_null()).then(|| &mut table[key])
        });
        let is_shorter =
            |it: &&mut Value| it.is_null() || it.as_f64().is_some_and(|it| it < longest as f64);
        if let Some(time) = place.filter(is_shorter) {
            *time = json!(longest);
        }
    }
}

fn timeout_keys(installed: &InstalledClient) -> &'static [TimeoutKey] {
    use Client::*;
    match installed.client {
        Codex => &[("startup_timeout_sec", SECOND, 30), ("tool_timeout_sec", SECOND, 120)],
        Gemini => &[("timeout", MILLISECOND, 600)],
        Cline | Roo | KiloCode | Zed => &[("timeout", SECOND, 60)],
        Goose => &[("timeout", SECOND, 300)],
        Opencode | Kilo if installed.file.section.len() > 1 => &[
            ("timeout/startup", MILLISECOND, 30),
            ("timeout/catalog", MILLISECOND, 30),
            ("timeout/execution", MILLISECOND, 12 * 3600),
        ],
        Opencode | Kilo | Copilot => &[("timeout", MILLISECOND, 60)],
        Continue => &[("connectionTimeout", MILLISECOND, 60)],
        ClaudeDesktop | ClaudeCode | Cursor | VsCode | Windsurf => &[],
    }
}
