//! The `trunkline.toml` that takes the servers. What it already says is never changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::approvals::prefix;
use super::edit::{self, ServerFile};
use super::location;
use super::portable::{Portable, Reason};
use super::survey::Survey;
use crate::environment::same_file;
use crate::node::{Node, Value};
use crate::variables::{WITHHOLD_KEY, named_for_later};
use crate::{Config, ConfigError, Environment, TrustMode, find, load, native, references};

const SECTION: &str = "servers";
const HEADING: &str =
    "# Written by `trunkline init`. It may hold secrets, so keep it to yourself.\n";

pub(super) struct OwnFile {
    /// `None` if there is no such file yet.
    pub(super) before: Option<String>,
    pub(super) file: ServerFile,
    /// As it was before.
    pub(super) config: Config,
    pub(super) is_changed: bool,
    /// Whether git may pick it up.
    is_exposed: bool,
    /// The variables that this run adds to those that no server inherits.
    withheld: Vec<String>,
}

impl OwnFile {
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
        Ok(Self { before, file, config, is_changed: false, is_exposed, withheld: Vec::new() })
    }

    pub(super) fn has_servers(&self) -> bool {
        self.is_changed || !self.config.servers.is_empty()
    }

    /// Adds the server, unless the file has it. An error is the reason that it stays with its client.
    pub(super) fn take(
        &mut self,
        name: &str,
        server: &Portable,
        surveys: &[&Survey],
        environment: &Environment,
    ) -> Result<(), String> {
        if let Some(other) = self.sharing_prefix_with(name) {
            return Err(format!(
                "its tools would be named {}TOOL, which may clash with those of {other}; rename one of the two",
                prefix(name)
            ));
        }
        let taken = "trunkline.toml has another server of that name; rename one of the two";
        if let Some(entry) = self.file.entry(name) {
            let passed = entry.read("env_vars", Node::texts).ok().flatten().unwrap_or_default();
            let gets_its_variables = entry.get("inherit_env").is_some_and(|it| it.plain() == true)
                || entry.get("command").is_none()
                || server.forwarded.iter().all(|name| passed.contains(name));
            let is_same = server.is(&entry.plain()) && gets_its_variables;
            return match (is_same, server.ask_missing_from(&entry.plain())) {
                (false, _) => Err(taken.into()),
                (true, Some(ask)) => {
                    Err(format!("trunkline.toml has it without {ask} in its `asks`; add that"))
                }
                (true, None) => Ok(()),
            };
        }
        // What it imports from a client's file is about to leave that file.
        let is_clients =
            |path: &Path| surveys.iter().any(|it| same_file(&it.file.document.path, path));
        if self.config.servers.iter().any(|it| it.name == name && !is_clients(&it.source))
            || self.config.skipped.iter().any(|it| it.name == name)
        {
            return Err(taken.into());
        }
        if self.is_exposed && server.may_hold_key() {
            return Err(
                "it may hold a key, and trunkline.toml is in a git repository; put its values \
                        in variables, or run `trunkline init --undo` and then `trunkline init`"
                    .into(),
            );
        }

        let file = self.file.with(name, &server.table(), &server.comments).map_err(|_| {
            format!(
                "it can't be added to trunkline.toml; write each server there as [{SECTION}.NAME]"
            )
        })?;
        native::read(&file.document, environment).map_err(|fault| Reason::from(fault).0)?;
        (self.file, self.is_changed) = (file, true);
        Ok(())
    }

    /// Another server whose tools may get the names of this one's, as `my.db` and `my_db` do, or
    /// `db` and `db__dev`. What a client allows under such a name would run on the wrong server.
    fn sharing_prefix_with(&self, name: &str) -> Option<&str> {
        let before = &self.config.servers;
        let added = self.file.entries().iter().map(|it| &*it.key);
        let added = added.filter(|name| before.iter().all(|it| it.name != *name));
        let others = before.iter().map(|it| (&*it.name, it.prefix.clone()));
        let own = prefix(name);
        let overlaps =
            |it: &str| it.starts_with(&own) || (it.ends_with("__") && own.starts_with(it));
        let mut others = others.chain(added.map(|it| (it, prefix(it))));
        others.find(|(other, prefix)| *other != name && overlaps(prefix)).map(|(other, _)| other)
    }

    /// The names of its servers, each with whether this run adds it.
    pub(super) fn served(&self, moved: &[(String, Portable)]) -> BTreeMap<String, bool> {
        let before = self.config.servers.iter().map(|server| (server.name.clone(), false));
        moved.iter().map(|(name, _)| (name.clone(), true)).chain(before).collect()
    }

    /// Sets the mode `keep`, unless the file has a mode. An update shouldn't cost a person their tools.
    pub(super) fn keep_pins(&mut self) -> Result<(), ConfigError> {
        if self.file.document.root.get("trust").and_then(|it| it.get("mode")).is_none() {
            self.file = self.file.with_setting_in("trust", "mode", &"keep".into())?;
            self.config.trust.get_or_insert_default().mode = TrustMode::Keep;
            self.is_changed = true;
        }
        Ok(())
    }

    pub(super) fn trust_mode(&self) -> TrustMode {
        self.config.trust.as_ref().map(|trust| trust.mode).unwrap_or_default()
    }

    /// Keeps from the servers that inherit those of `named` that nothing in the file names.
    pub(super) fn withhold(
        &mut self,
        mut named: BTreeSet<String>,
        environment: &Environment,
    ) -> Result<(), ConfigError> {
        let inherits =
            |entry: &Node| entry.get("inherit_env").is_some_and(|it| it.plain() != false);
        let root = &self.file.document.root;
        let mut listed = root.read(WITHHOLD_KEY, Node::texts).ok().flatten().unwrap_or_default();
        for name in named_for_later(root, environment).iter().chain(&listed) {
            named.remove(name);
        }
        if !named.is_empty() && self.file.entries().iter().any(inherits) {
            listed.extend(named.iter().cloned());
            self.file = self.file.with_setting(WITHHOLD_KEY, &listed.into(), HEADING)?;
            (self.withheld, self.is_changed) = (named.into_iter().collect(), true);
        }
        Ok(())
    }

    /// The variables that the file reads, each with whether it must be set.
    pub(super) fn variables(&self) -> BTreeMap<String, bool> {
        let mut variables = BTreeMap::new();
        collect_variables(&self.file.document.root, &mut variables);
        variables
    }

    /// What the user should know before the clients are pointed at this file.
    pub(super) fn notes(&self, environment: &Environment) -> Vec<String> {
        let (path, config) = (&self.file.document.path, &self.config);
        let names: Vec<_> = config.servers.iter().map(|server| &*server.name).collect();
        let is_locked = self.trust_mode() == TrustMode::Locked;
        let notes = [
            (!names.is_empty(), format!("trunkline.toml already serves {}.", names.join(", "))),
            (
                config.policy.is_some(),
                "Its policy denies any tool that no rule permits to User::\"local\".".into(),
            ),
            (
                is_locked,
                "Its pins are locked, so new servers wait for `trunkline trust approve`.".into(),
            ),
            (
                self.is_changed,
                "trunkline.toml may hold secrets, so only you will be able to read it.".into(),
            ),
            (
                !self.withheld.is_empty(),
                format!(
                    "Its `{WITHHOLD_KEY}` keeps from the servers what only entries that stay name: {}.",
                    self.withheld.join(", ")
                ),
            ),
            (
                find::in_current_dir(environment).is_some_and(|here| !same_file(&here, path)),
                "./trunkline.toml is left alone, and commands that you run here still use it."
                    .into(),
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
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
