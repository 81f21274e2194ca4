//! The `trunkline.toml` that the servers move to. It is only added to, never changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::edit::{self, ServerFile};
use super::installed_client::InstalledClient;
use super::location;
use super::movable_server::MovableServer;
use crate::environment::same_file;
use crate::server::default_prefix;
use crate::variables::inheritance::{WITHHOLD_KEY, named_even_unset};
use crate::variables::references;
use crate::{Config, ConfigError, Environment, Node, TrustMode, Value, find, load, trunkline_toml};

const HEADING: &str =
    "# Written by `trunkline init`. It may hold secrets, so keep it to yourself.\n";

pub(super) struct GatewayFile {
    /// `None` if there is no such file yet.
    pub(super) before: Option<String>,
    pub(super) file: ServerFile,
    /// The configuration before this run.
    pub(super) config: Config,
    /// The servers that move, each with its name. The file may have had some of them already.
    pub(super) moved: Vec<(String, MovableServer)>,
    pub(super) is_changed: bool,
    /// Whether git may pick it up.
    is_exposed: bool,
    /// The variables that this run adds to those that no server inherits.
    withheld: Vec<String>,
    environment: Environment,
}

impl GatewayFile {
    pub(super) fn open(path: &Path, environment: &Environment) -> Result<Self, ConfigError> {
        let before = path.symlink_metadata().is_ok().then(|| edit::read(path)).transpose()?;
        let file = ServerFile::parse(path, None, before.as_deref().unwrap_or(HEADING))?;
        if load::is_client_file(&file.document) {
            let message = "this is a client's file, and the servers go into a trunkline.toml";
            return Err(ConfigError::in_file(path, message, "give --config another path"));
        }
        let config = load::from_document(&file.document, environment)?;
        // A file that is there already may be committed, and then nothing hides it.
        let is_hidden = location::is_in_own_dir(path, environment)
            && (before.is_none() || path.with_file_name(".gitignore").exists());
        let is_exposed = location::is_in_checkout(path) && !is_hidden;
        let (moved, withheld, environment) = (Vec::new(), Vec::new(), environment.clone());
        Ok(Self {
            before,
            file,
            config,
            moved,
            is_changed: false,
            is_exposed,
            withheld,
            environment,
        })
    }

    /// Adds the server, unless the file has it. An error is the reason that it stays with its client.
    pub(super) fn add(
        &mut self,
        name: &str,
        server: &MovableServer,
        clients: &[&InstalledClient],
    ) -> Result<(), String> {
        if let Some(other) = self.prefix_clash(name) {
            return Err(format!(
                "its tools would be named {}TOOL, which may clash with those of {other}; rename one of the two",
                default_prefix(name)
            ));
        }
        let taken = "trunkline.toml has another server of that name; rename one of the two";
        if let Some(entry) = self.file.entry(name) {
            let passed = entry.read("env_vars", Node::texts).ok().flatten().unwrap_or_default();
            let gets_its_variables = entry.has_flag("inherit_env", true)
                || entry.get("command").is_none()
                || server.forwarded.iter().all(|name| passed.contains(name));
            let is_same = server.matches(&entry.to_json()) && gets_its_variables;
            return match (is_same, server.ask_missing_from(&entry.to_json())) {
                (false, _) => Err(taken.into()),
                (true, Some(ask)) => {
                    Err(format!("trunkline.toml has it without {ask} in its `asks`; add that"))
                }
                (true, None) => Ok(()),
            };
        }
        // A server imported from a client's file is no clash: it is about to leave that file.
        let is_clients =
            |path: &Path| clients.iter().any(|it| same_file(&it.file.document.path, path));
        if self.config.servers.iter().any(|it| it.name == name && !is_clients(&it.source))
            || self.config.skipped.iter().any(|it| it.name == name)
        {
            return Err(taken.into());
        }
        if self.is_exposed && server.may_hold_secret() {
            let reason = "it may hold a key, and trunkline.toml is in a git repository; put its values \
                in variables, or run `trunkline init --undo` and then `trunkline init`";
            return Err(reason.into());
        }

        let unaddable =
            "it can't be added to trunkline.toml; write each server there as [servers.NAME]";
        let file = self.file.with(name, &server.table(), &server.comments).or(Err(unaddable))?;
        trunkline_toml::read(&file.document, &self.environment)?;
        (self.file, self.is_changed) = (file, true);
        Ok(())
    }

    /// Another server whose tools may get the names of this one's, as `my.db` and `my_db` do, or
    /// `db` and `db__dev`. What a client allows under such a name would run on the wrong server.
    fn prefix_clash(&self, name: &str) -> Option<&str> {
        let before = &self.config.servers;
        let added = self.file.entries.iter().map(|it| &*it.key);
        let added = added.filter(|name| before.iter().all(|it| it.name != *name));
        let others = before.iter().map(|it| (&*it.name, it.prefix.clone()));
        let own = default_prefix(name);
        let overlaps =
            |it: &str| it.starts_with(&own) || (it.ends_with("__") && own.starts_with(it));
        let mut others = others.chain(added.map(|it| (it, default_prefix(it))));
        others.find(|(other, prefix)| *other != name && overlaps(prefix)).map(|(other, _)| other)
    }

    /// The servers that move and that it didn't serve before.
    pub(super) fn added(&self) -> impl Iterator<Item = &(String, MovableServer)> {
        self.moved.iter().filter(|(name, _)| self.config.servers.iter().all(|it| it.name != *name))
    }

    /// The names of its servers, each with whether this run adds it.
    pub(super) fn served(&self) -> BTreeMap<String, bool> {
        let before = self.config.servers.iter().map(|server| (server.name.clone(), false));
        self.moved.iter().map(|(name, _)| (name.clone(), true)).chain(before).collect()
    }

    /// Sets the mode `keep`, unless the file has a mode. An update shouldn't cost a person their tools.
    pub(super) fn default_to_keep(&mut self) -> Result<(), ConfigError> {
        if self.file.document.root.get_nested("trust.mode").is_none() {
            let text = edit::toml::set_within(&self.file.document, "trust", "mode", &"keep".into());
            self.file = self.file.with_text(&text)?;
            self.config.trust.get_or_insert_default().mode = TrustMode::Keep;
            self.is_changed = true;
        }
        Ok(())
    }

    pub(super) fn trust_mode(&self) -> TrustMode {
        self.config.trust.as_ref().map(|trust| trust.mode).unwrap_or_default()
    }

    /// Adds to `withhold_env` the `named` variables that nothing in the file refers to.
    pub(super) fn withhold(&mut self, mut named: BTreeSet<String>) -> Result<(), ConfigError> {
        let inherits =
            |entry: &Node| entry.get("inherit_env").is_some_and(|it| it.to_json() != false);
        let root = &self.file.document.root;
        let mut listed = root.read(WITHHOLD_KEY, Node::texts).ok().flatten().unwrap_or_default();
        for name in named_even_unset(root, &self.environment).iter().chain(&listed) {
            named.remove(name);
        }
        if !named.is_empty() && self.file.entries.iter().any(inherits) {
            listed.extend(named.iter().cloned());
            let text = edit::toml::set(&self.file.document, WITHHOLD_KEY, &listed.into(), HEADING);
            self.file = self.file.with_text(&text)?;
            (self.withheld, self.is_changed) = (named.into_iter().collect(), true);
        }
        Ok(())
    }

    /// The variables that its servers read, each with whether it must be set.
    pub(super) fn variables(&self) -> BTreeMap<String, bool> {
        let forwarded = self.moved.iter().flat_map(|(_, server)| &server.forwarded);
        let mut variables = forwarded.map(|name| (name.clone(), true)).collect();
        collect_variables(&self.file.document.root, &mut variables);
        variables
    }

    /// What the user should know before the clients switch to this file.
    pub(super) fn notes(&self) -> Vec<String> {
        let (path, config) = (&self.file.document.path, &self.config);
        let names: Vec<_> = config.servers.iter().map(|server| &*server.name).collect();
        let mut notes = Vec::new();
        let mut note = |applies: bool, text: &str| notes.extend(applies.then(|| text.to_owned()));
        note(!names.is_empty(), &format!("trunkline.toml already serves {}.", names.join(", ")));
        let text = "Its policy denies any tool that no rule permits to User::\"local\".";
        note(config.policy.is_some(), text);
        let text = "Its pins are locked, so new servers wait for `trunkline trust approve`.";
        note(self.trust_mode() == TrustMode::Locked, text);
        let text = "trunkline.toml may hold secrets, so only you will be able to read it.";
        note(self.is_changed, text);
        let text = format!(
            "Its `{WITHHOLD_KEY}` keeps from the servers what only entries that stay name: {}.",
            self.withheld.join(", ")
        );
        note(!self.withheld.is_empty(), &text);
        let text = "./trunkline.toml is left alone, and commands that you run here still use it.";
        let here = find::in_current_dir(&self.environment);
        note(here.is_some_and(|here| !same_file(&here, path)), text);
        notes
    }
}

fn collect_variables(node: &Node, variables: &mut BTreeMap<String, bool>) {
    match &node.value {
        Value::Text(name) if &*node.key == "env_vars" => _ = variables.insert(name.clone(), true),
        Value::Text(text) => {
            for reference in references::in_text(text) {
                if let Some(name) = reference.variable() {
                    *variables.entry(name.into()).or_default() |= !reference.has_default;
                }
            }
        }
        Value::List(nodes) | Value::Table(nodes) => {
            nodes.iter().for_each(|node| collect_variables(node, variables));
        }
        _ => {}
    }
}
