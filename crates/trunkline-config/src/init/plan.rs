//! Plans the changes of `init`, and applies them.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::edit::{self, ServerFile};
use super::gateway_entry::GatewayEntry;
use super::gateway_file::GatewayFile;
use super::installed_client::InstalledClient;
use super::journal::{Journal, unwritable};
use super::movable_server::MovableServer;
use super::selection::{can_switch, choose, read_clients};
use super::{GATEWAY, Report, Status, approvals, location, notes};
use crate::Node;
use crate::{ConfigError, Environment};

/// Where `init` keeps things.
#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The `trunkline.toml`. By default `TRUNKLINE_CONFIG`, else an earlier run's, else the user's.
    pub config: Option<&'a Path>,
    /// The state directory, as an absolute path.
    pub state: &'a Path,
    /// Whether the clients must start the gateway with `--state`.
    pub pass_state_dir: bool,
    /// Tells the plan how many tools the servers have, so that it can warn of a client's cap.
    pub pinned_tools: PinnedTools,
}

/// Reads a lock file, and gives the names of each server's pinned tools.
pub type PinnedTools = fn(&Path) -> HashMap<String, Vec<String>>;

/// What `init` would change. Until it is dropped, no other `init` can use its state directory.
pub struct Plan {
    journal: Journal,
    own: GatewayFile,
    /// The user's folder for Trunkline, if the file is to be created there.
    own_dir: Option<PathBuf>,
    /// The clients to edit, each with its index in the report and its new entry for the gateway.
    edits: Vec<(usize, InstalledClient, Value)>,
    report: Report,
}

impl Plan {
    /// Reads the clients' files, and changes none.
    pub fn new(options: Options<'_>, environment: &Environment) -> Result<Self, ConfigError> {
        let mut journal = Journal::open(options.state)?;
        let mut report = Report::default();
        let clients = read_clients(&mut report, environment);
        let mut servers = clients.iter().flat_map(|(_, installed)| &installed.servers);
        let has_secrets =
            servers.any(|it| it.movable.as_ref().is_ok_and(MovableServer::may_hold_secret));
        let config =
            location::config_path(options.config, options.state, has_secrets, environment)?;
        let own_dir = config.parent().filter(|_| location::is_in_own_dir(&config, environment));
        let own_dir = own_dir.filter(|_| !config.exists()).map(PathBuf::from);
        journal.config = Some(config.clone());
        let mut own = GatewayFile::open(&config, environment)?;
        let program = environment.executable.clone().ok_or_else(|| {
            ConfigError::in_file(&config, "this program can't find its own path", "reinstall it")
        })?;
        report.config = Some(config.clone());
        // Not every client passes `XDG_STATE_HOME` on to the gateway.
        let pass_state_dir =
            options.pass_state_dir || environment.directory("XDG_STATE_HOME").is_some();
        let mut gateway = GatewayEntry {
            program,
            config,
            state: pass_state_dir.then(|| options.state.into()),
            environment: environment.clone(),
            variables: Default::default(),
            has_several_servers: false,
        };

        let (found, skipped): (Vec<_>, Vec<_>) =
            clients.into_iter().partition(|(at, installed)| {
                can_switch(installed, &mut report.clients[*at], &gateway, &own)
            });
        // A client that is left alone still gets what moves, if it starts this gateway already.
        let is_switched =
            |it: &InstalledClient| it.gateway.as_ref().is_some_and(|it| gateway.matches(it));
        let receivers = found.iter().chain(skipped.iter().filter(|(_, it)| is_switched(it)));
        let receivers: Vec<_> = receivers.map(|(_, installed)| installed).collect();
        choose(&found, &receivers, &mut own, &mut report);
        if !found.is_empty() {
            let named = found.iter().chain(&skipped).flat_map(|(_, it)| it.variables(environment));
            own.withhold(named.collect())?;
        }
        gateway.variables = own.variables();
        let new_processes = notes::new_processes(&receivers, &own);
        let served = own.served();
        gateway.has_several_servers = served.len() > 1;

        let (mut edits, mut approvals) = (Vec::new(), Vec::new());
        let has_servers = own.is_changed || !own.config.servers.is_empty();
        for (at, installed) in found.into_iter().filter(|_| has_servers) {
            let client = &mut report.clients[at];
            let mut entry = gateway.entry(&installed, &client.moved);
            approvals.extend(approvals::carry_over(&installed, &client.moved, &served, &mut entry));
            if !client.moved.is_empty()
                || installed.file.entry(GATEWAY).map(Node::to_json).as_ref() != Some(&entry)
            {
                client.status = Status::Planned;
                edits.push((at, installed, entry));
            }
        }
        if !edits.is_empty() || own.is_changed {
            own.default_to_keep()?;
            report.notes = own.notes();
            report.notes.extend(approvals);
        }
        if !edits.is_empty() {
            for (_, installed, _) in &edits {
                report.notes.extend(own.config.servers.iter().filter_map(|server| {
                    let (name, client) = (&server.name, installed.client.name());
                    let conflict = installed.would_gain(server)?;
                    Some(format!(
                        "{client} already gets {name} from trunkline.toml, though there: {conflict}."
                    ))
                }));
            }
            let clients: Vec<_> = edits.iter().map(|(_, installed, _)| installed.client).collect();
            let pinned = options.pinned_tools;
            report.notes.extend(notes::consequences(&clients, &own, &gateway, pinned));
            report.notes.extend(new_processes);
        }
        Ok(Self { journal, own, own_dir, edits, report })
    }

    /// What would be done.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Whether there is nothing to change.
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty() && !self.own.is_changed
    }

    /// Writes `trunkline.toml`, and then each client's file. If one client fails, the others go on.
    pub fn apply(self) -> Result<Report, ConfigError> {
        let Self { mut journal, own, own_dir, edits, mut report } = self;
        if own.is_changed {
            if let Some(directory) = own_dir {
                location::create_own_dir(&directory).map_err(|it| unwritable(&directory, &it))?;
            }
            let texts = (own.before.as_deref(), &*own.file.text());
            journal.change(None, &own.file.document.path, texts, &[])?;
        }
        for (at, installed, entry) in edits {
            let client = &mut report.clients[at];
            match switch_client(&mut journal, &installed, &entry, &client.moved) {
                Ok(backup) => (client.status, client.backup) = (Status::Changed, backup),
                Err(error) => client.leave_unchanged(Status::Failed, error),
            }
        }
        Ok(report)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("report", &self.report).finish_non_exhaustive()
    }
}

/// The file is read again, since its client may have saved other settings while the user read the plan.
fn switch_client(
    journal: &mut Journal,
    installed: &InstalledClient,
    entry: &Value,
    moved: &[String],
) -> Result<Option<PathBuf>, ConfigError> {
    let path = &installed.file.document.path;
    let before = edit::read(path)?;
    let mut file = ServerFile::parse(path, Some(installed.client), &before)?;
    let plain = |file: &ServerFile, name: &str| file.entry(name).map(Node::to_json);
    let mut names = moved.iter().map(String::as_str).chain([GATEWAY]);
    if names.any(|it| plain(&file, it) != plain(&installed.file, it)) {
        let help = "run `trunkline init` again";
        return Err(ConfigError::in_file(path, "its servers have just changed", help));
    }
    if plain(&file, GATEWAY).as_ref() != Some(entry) {
        file = file.without(GATEWAY)?.with(GATEWAY, entry, &[])?;
    }
    let file = moved.iter().try_fold(file, |file, name| file.without(name))?;
    journal.change(Some(installed.client), path, (Some(&before), &file.text()), moved)
}
