//! The changes that `init` would make, and the making of them.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::choice::{can_point, choose, survey};
use super::edit::{self, ServerFile};
use super::journal::{Journal, unwritable};
use super::launch::Launch;
use super::own_file::OwnFile;
use super::portable::Portable;
use super::survey::Survey;
use super::{GATEWAY, Report, Status, approvals, location, notes};
use crate::node::Node;
use crate::{ConfigError, Environment};

/// Where `init` keeps things.
#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The `trunkline.toml`. Without one, that of `TRUNKLINE_CONFIG` or of an earlier run, else the user's.
    pub config: Option<&'a Path>,
    /// The state directory, as an absolute path.
    pub state: &'a Path,
    /// Whether a gateway that a client starts must be told of that directory.
    pub names_state: bool,
    /// Tells the plan how many tools the servers have, so that it can warn of a client's cap.
    pub pinned_tools: PinnedTools,
}

/// Reads a lock file, and gives the names of each server's pinned tools.
pub type PinnedTools = fn(&Path) -> HashMap<String, Vec<String>>;

/// What `init` would change. Until it is dropped, no other `init` can use its state directory.
pub struct Plan {
    journal: Journal,
    own: OwnFile,
    /// The user's folder for Trunkline, if the file is to be created there.
    own_dir: Option<PathBuf>,
    /// Each with the index of its client in the report, and the gateway's entry.
    edits: Vec<(usize, Survey, Value)>,
    report: Report,
}

impl Plan {
    /// Reads the clients' files, and changes none.
    pub fn new(options: Options<'_>, environment: &Environment) -> Result<Self, ConfigError> {
        let mut journal = Journal::open(options.state)?;
        let mut report = Report::default();
        let surveys = survey(&mut report, environment);
        let mut servers = surveys.iter().flat_map(|(_, survey)| &survey.servers);
        let has_keys = servers.any(|it| it.portable.as_ref().is_ok_and(Portable::may_hold_key));
        let config = location::config_path(options.config, &journal, has_keys, environment)?;
        let own_dir = config.parent().filter(|_| location::is_in_own_dir(&config, environment));
        let own_dir = own_dir.filter(|_| !config.exists()).map(PathBuf::from);
        journal.config = Some(config.clone());
        let mut own = OwnFile::open(&config, environment)?;
        let program = environment.executable.clone().ok_or_else(|| {
            ConfigError::in_file(&config, "this program can't find its own path", "reinstall it")
        })?;
        report.config = Some(config.clone());
        // Not every client passes that variable on.
        let names_state = options.names_state || environment.directory("XDG_STATE_HOME").is_some();
        let mut launch = Launch {
            program,
            config,
            state: names_state.then(|| options.state.into()),
            search_path: environment.search_path(),
            variables: Default::default(),
            has_several_servers: false,
        };

        let (found, skipped): (Vec<_>, Vec<_>) = surveys.into_iter().partition(|(at, survey)| {
            can_point(survey, &mut report.clients[*at], &launch, &own, environment)
        });
        // A client that is left alone still gets what moves, if it starts this gateway already.
        let is_pointed =
            |it: &Survey| it.gateway.as_ref().is_some_and(|it| launch.is(it, environment));
        let receivers = found.iter().chain(skipped.iter().filter(|(_, it)| is_pointed(it)));
        let receivers: Vec<_> = receivers.map(|(_, survey)| survey).collect();
        let moved = choose(&found, &receivers, &mut own, &mut report, environment);
        if !found.is_empty() {
            let named = found.iter().chain(&skipped).flat_map(|(_, it)| it.variables(environment));
            own.withhold(named.collect(), environment)?;
        }
        launch.variables = own.variables();
        for name in moved.iter().flat_map(|(_, server)| &server.forwarded) {
            launch.variables.insert(name.clone(), true);
        }

        let new_processes = notes::new_processes(&receivers, &moved, &own);
        let served = own.served(&moved);
        launch.has_several_servers = served.len() > 1;

        let (mut edits, mut approvals) = (Vec::new(), Vec::new());
        for (at, survey) in found.into_iter().filter(|_| own.has_servers()) {
            let client = &mut report.clients[at];
            let mut entry = launch.entry(&survey, &client.moved, environment);
            approvals.extend(approvals::carry_over(&survey, &client.moved, &served, &mut entry));
            if !client.moved.is_empty()
                || survey.file.entry(GATEWAY).map(Node::plain).as_ref() != Some(&entry)
            {
                client.status = Status::Planned;
                edits.push((at, survey, entry));
            }
        }
        if !edits.is_empty() || own.is_changed {
            own.keep_pins()?;
            report.notes = own.notes(environment);
            report.notes.extend(approvals);
        }
        if !edits.is_empty() {
            for (_, survey, _) in &edits {
                report.notes.extend(own.config.servers.iter().filter_map(|server| {
                    let (name, client) = (&server.name, survey.client.name());
                    let objection = survey.would_gain(server)?;
                    Some(format!(
                        "{client} already gets {name} from trunkline.toml, though there: {objection}."
                    ))
                }));
            }
            let clients: Vec<_> = edits.iter().map(|(_, survey, _)| survey.client).collect();
            report.notes.extend(notes::consequences(
                &clients,
                &moved,
                &own,
                &launch,
                options.pinned_tools,
            ));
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

    /// Writes `trunkline.toml`, and then each client's file. One of those that fails stops no other.
    pub fn apply(self) -> Result<Report, ConfigError> {
        let Self { mut journal, own, own_dir, edits, mut report } = self;
        if own.is_changed {
            if let Some(directory) = own_dir {
                location::create_own_dir(&directory).map_err(|it| unwritable(&directory, &it))?;
            }
            let texts = (own.before.as_deref(), &*own.file.text());
            journal.change(None, &own.file.document.path, texts, &[])?;
        }
        for (at, survey, entry) in edits {
            let client = &mut report.clients[at];
            match point(&mut journal, &survey, &entry, &client.moved) {
                Ok(backup) => (client.status, client.backup) = (Status::Changed, backup),
                Err(error) => client.leave(Status::Failed, error),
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
fn point(
    journal: &mut Journal,
    survey: &Survey,
    entry: &Value,
    moved: &[String],
) -> Result<Option<PathBuf>, ConfigError> {
    let path = &survey.file.document.path;
    let before = edit::read(path)?;
    let mut file = ServerFile::parse(path, Some(survey.client), &before)?;
    let plain = |file: &ServerFile, name: &str| file.entry(name).map(Node::plain);
    if moved
        .iter()
        .map(String::as_str)
        .chain([GATEWAY])
        .any(|it| plain(&file, it) != plain(&survey.file, it))
    {
        return Err(ConfigError::in_file(
            path,
            "its servers have just changed",
            "run `trunkline init` again",
        ));
    }
    if plain(&file, GATEWAY).as_ref() != Some(entry) {
        file = file.without(GATEWAY)?.with(GATEWAY, entry, &[])?;
    }
    let file = moved.iter().try_fold(file, |file, name| file.without(name))?;
    journal.change(Some(survey.client), path, (Some(&before), &file.text()), moved)
}
