//! The entry that makes a client start the gateway.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::GATEWAY;
use super::edit::ServerFile;
use crate::config::clients::Client;
use crate::config::clients::restrictions::Identity;
use crate::config::environment::same_file;
use crate::config::variables::is_withheld_by_gemini;
use crate::config::{Environment, itself};

/// A client's own limits, with their defaults. They now apply to the gateway as a whole.
const PATIENCE: [(Client, &str, f64); 3] = [
    (Client::Codex, "startup_timeout_sec", 10.0),
    (Client::Codex, "tool_timeout_sec", 60.0),
    (Client::Gemini, "timeout", 600_000.0),
];

pub(super) struct Launch {
    pub(super) program: PathBuf,
    pub(super) config: PathBuf,
    pub(super) state: Option<PathBuf>,
    pub(super) search_path: Option<String>,
    /// Those that the servers read, each with whether it must be set.
    pub(super) variables: BTreeMap<String, bool>,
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
    pub(super) fn entry(&self, client: Client, file: &ServerFile, moved: &[String]) -> Value {
        let mut entry = file.entry(GATEWAY).map_or_else(|| json!({}), |entry| entry.plain());
        if entry.get("args").is_none() {
            if matches!(client, Client::ClaudeCode | Client::VsCode) {
                entry["type"] = "stdio".into();
            }
            entry["command"] = text(&self.program).into();
            entry["args"] = self.args().into();
        } else if entry["command"]
            .as_str()
            .map(Path::new)
            .is_some_and(|it| it.is_absolute() && !it.exists())
        {
            entry["command"] = text(&self.program).into();
        }

        self.add_variables(client, &mut entry);
        for (_, key, usual) in PATIENCE.into_iter().filter(|(owner, ..)| *owner == client) {
            for time in moved.iter().filter_map(|name| Some(file.entry(name)?.get(key)?.plain())) {
                if time.as_f64() > entry.get(key).and_then(Value::as_f64).or(Some(usual)) {
                    entry[key] = time;
                }
            }
        }
        entry
    }

    fn add_variables(&self, client: Client, entry: &mut Value) {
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
