//! The entry that makes a client start the gateway.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::survey::Survey;
use super::{GATEWAY, timeouts};
use crate::clients::Client;
use crate::clients::restrictions::Identity;
use crate::environment::same_file;
use crate::node::Node;
use crate::variables::is_withheld_by_gemini;
use crate::{Environment, itself};

pub(super) struct Launch {
    pub(super) program: PathBuf,
    pub(super) config: PathBuf,
    pub(super) state: Option<PathBuf>,
    pub(super) search_path: Option<String>,
    /// Those that the servers read, each with whether it must be set.
    pub(super) variables: BTreeMap<String, bool>,
    pub(super) has_several_servers: bool,
}

impl Launch {
    /// Whether the entry starts a gateway for all of this configuration.
    pub(super) fn is(&self, entry: &Identity, environment: &Environment) -> bool {
        let served = itself::served_file(&entry.command, environment);
        served.is_some_and(|file| same_file(&file, &self.config))
            && itself::serve_flag(&entry.command, "--server").is_none()
    }

    /// A new entry, as a client's lists would see it.
    pub(super) fn identity(&self) -> Identity {
        let command = [vec![text(&self.program)], self.args()].concat();
        Identity { name: GATEWAY.into(), command, url: None }
    }

    fn args(&self) -> Vec<String> {
        let mut args =
            vec!["serve".into(), "--stdio".into(), "--config".into(), text(&self.config)];
        args.extend(self.state.iter().flat_map(|state| ["--state".into(), text(state)]));
        args
    }

    /// The entry for a file that gives up the servers in `moved`. One that is there is only added to.
    pub(super) fn entry(
        &self,
        survey: &Survey,
        moved: &[String],
        environment: &Environment,
    ) -> Value {
        let (client, file) = (survey.client, &survey.file);
        let mut entry = file.entry(GATEWAY).map_or_else(|| self.new_entry(client), Node::plain);
        let places = ["/command", "/command/0", "/command/path", "/cmd", "/transport/command"];
        for place in places {
            let is_gone = |it: &str| Path::new(it).is_absolute() && !Path::new(it).exists();
            if let Some(program) =
                entry.pointer_mut(place).filter(|it| it.as_str().is_some_and(is_gone))
            {
                *program = text(&self.program).into();
            }
        }
        // Cline's command line rewrites an entry that way.
        let process = match entry.get_mut("transport").filter(|it| it.is_object()) {
            Some(transport) => transport,
            None => &mut entry,
        };
        self.add_variables(client, process, environment);

        let moved: Vec<_> = moved.iter().filter_map(|name| file.entry(name)).collect();
        if client == Client::Codex {
            // It gives any other server a second before its first turn, and the gateway's first list
            // waits for the slowest.
            let was_required = moved.iter().any(|it| it.plain()["required"] == true);
            if (was_required || self.has_several_servers) && entry["required"].is_null() {
                entry["required"] = true.into();
            }
        }
        timeouts::extend(survey, &moved, &mut entry);
        entry
    }

    fn new_entry(&self, client: Client) -> Value {
        let (command, args) = (text(&self.program), self.args());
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

    fn add_variables(&self, client: Client, entry: &mut Value, environment: &Environment) {
        // These clients leave a reference to an unset variable as text, which would hide a default.
        let needed = self
            .variables
            .iter()
            .filter(|(name, is_required)| **is_required || environment.var_os(name).is_some());
        let needed = needed.map(|(name, _)| name);
        let mut set = |name: &str, value: String| {
            if entry["env"].is_null()
                || (entry["env"].is_object() && entry["env"].get(name).is_none())
            {
                entry["env"][name] = value.into();
            }
        };
        match client {
            // It lacks the shell's PATH, where the other clients' servers find `npx` or `uvx`.
            Client::ClaudeDesktop => {
                self.search_path.iter().for_each(|path| set("PATH", path.clone()))
            }
            // It withholds what looks like a secret, unless the entry names it.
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
            // It passes on only what the entry lists.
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

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
