//! Selects the clients that can switch to the gateway, and the servers that move.

use super::gateway_entry::GatewayEntry;
use super::gateway_file::GatewayFile;
use super::installed_client::{Candidate, InstalledClient};
use super::movable_server::MovableServer;
use super::{ClientReport, GATEWAY, Report, Status};
use crate::Environment;
use crate::clients::paths;
use crate::clients::restrictions::ServerIdentity;
use crate::environment::same_file;

/// Adds each client's file to the report, and returns the readable ones with their index there.
pub(super) fn read_clients(
    report: &mut Report,
    environment: &Environment,
) -> Vec<(usize, InstalledClient)> {
    let mut found = Vec::new();
    for (client, path) in paths::present(environment) {
        if report.clients.iter().any(|it| same_file(&it.file, &path)) {
            continue;
        }
        let mut outcome = ClientReport::new(client.name(), path);
        match InstalledClient::read(client, &outcome.file, environment) {
            Err(error) => outcome.leave_unchanged(Status::Failed, error),
            Ok(installed) => found.push((report.clients.len(), installed)),
        }
        report.clients.push(outcome);
    }
    found
}

/// Whether the client can switch to the gateway. If not, `outcome` says why.
pub(super) fn can_switch(
    installed: &InstalledClient,
    outcome: &mut ClientReport,
    gateway: &GatewayEntry,
    own: &GatewayFile,
) -> bool {
    match (reason_to_skip(installed, gateway, own), installed.file.check_appendable()) {
        (Some(reason), _) => outcome.leave_unchanged(Status::Skipped, reason),
        (None, Err(error)) => outcome.leave_unchanged(Status::Failed, error),
        (None, Ok(())) => return true,
    }
    false
}

fn reason_to_skip(
    installed: &InstalledClient,
    gateway: &GatewayEntry,
    own: &GatewayFile,
) -> Option<String> {
    if installed.file.document.path.metadata().is_ok_and(|it| it.permissions().readonly()) {
        return Some("the file is read-only".into());
    }
    // The servers that move would be gone from that project.
    let is_other = |it: &ServerIdentity| {
        it.name == GATEWAY && (it.url.is_some() || !it.command.is_empty()) && !gateway.matches(it)
    };
    if let Some(other) = installed.restrictions.overrides.iter().find(|it| is_other(&it.entry)) {
        return Some(format!(
            "the entry {GATEWAY:?} in {} would replace the gateway's; rename or remove that",
            other.file.display()
        ));
    }
    match &installed.gateway {
        Some(entry) if gateway.matches(entry) => installed.gateway_conflict(entry),
        Some(_) => Some(format!(
            "it has an entry {GATEWAY:?} that serves something else; rename or remove that"
        )),
        None => installed.gateway_conflict(&gateway.identity()).or_else(|| {
            own.config.servers.iter().find_map(|server| {
                let (name, reason) = (&server.name, installed.would_gain(server)?);
                Some(format!("it would get {name} from trunkline.toml, and here: {reason}"))
            })
        }),
    }
}

/// Adds the movable servers of the clients in `found` to `own`. Each of `receivers` will get them
/// all, so a server moves only if none of those restricts it or has a different server of that
/// name.
pub(super) fn choose(
    found: &[(usize, InstalledClient)],
    receivers: &[&InstalledClient],
    own: &mut GatewayFile,
    report: &mut Report,
) {
    for (at, installed) in found {
        let client = &mut report.clients[*at];
        for candidate in &installed.servers {
            let name = &candidate.identity.name;
            let server = check_all_clients(candidate, installed, receivers)
                .and_then(|server| own.add(name, &server, receivers).map(|()| server));
            match server {
                Ok(server) => {
                    client.moved.push(name.clone());
                    let is_new = own.moved.iter().all(|(other, _)| other != name);
                    own.moved.extend(is_new.then(|| (name.clone(), server)));
                }
                Err(reason) => client.keep(name, reason),
            }
        }
        for project in installed.projects() {
            for server in project.members_of("mcpServers").unwrap_or_default() {
                client.keep(&server.key, format!("it belongs to the project {}", project.key));
            }
        }
    }
}

fn check_all_clients(
    Candidate { identity, movable, .. }: &Candidate,
    owner: &InstalledClient,
    receivers: &[&InstalledClient],
) -> Result<MovableServer, String> {
    let mut server = movable.clone()?;
    if let Some(reason) = owner.conflict(identity, &server) {
        return Err(reason);
    }
    for other in receivers {
        let client = other.client.name();
        if let Some(reason) = other.conflict(identity, &server) {
            return Err(format!("{client} would get it too, and there: {reason}"));
        }
        match other.server(&identity.name).map(|it| &it.movable) {
            Some(Ok(theirs)) if server.matches(&theirs.table()) => server.join(theirs),
            Some(_) => {
                return Err(format!(
                    "{client} has a different server of that name; rename one, or make them alike"
                ));
            }
            None => {}
        }
    }
    Ok(server)
}
