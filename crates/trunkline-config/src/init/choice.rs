//! Which clients can be pointed at the gateway, and which of their servers move.

use super::launch::Launch;
use super::own_file::OwnFile;
use super::portable::Portable;
use super::survey::{Candidate, Survey};
use super::{ClientReport, GATEWAY, Report, Status};
use crate::Environment;
use crate::clients::places;
use crate::clients::restrictions::Identity;
use crate::environment::same_file;

/// Reports each client's file, and returns those that can be read, each with its place in the report.
pub(super) fn survey(report: &mut Report, environment: &Environment) -> Vec<(usize, Survey)> {
    let mut found = Vec::new();
    for (client, path) in places::present(environment) {
        if report.clients.iter().any(|it| same_file(&it.file, &path)) {
            continue;
        }
        let mut line = ClientReport::new(client.name(), path);
        match Survey::read(client, &line.file, environment) {
            Err(error) => line.leave(Status::Failed, error),
            Ok(survey) => found.push((report.clients.len(), survey)),
        }
        report.clients.push(line);
    }
    found
}

/// Whether the client can be pointed at the gateway. If not, its `line` says why.
pub(super) fn can_point(
    survey: &Survey,
    line: &mut ClientReport,
    launch: &Launch,
    own: &OwnFile,
    environment: &Environment,
) -> bool {
    match (obstacle(survey, launch, own, environment), survey.file.takes_entries()) {
        (Some(reason), _) => line.leave(Status::Skipped, reason),
        (None, Err(error)) => line.leave(Status::Failed, error),
        (None, Ok(())) => return true,
    }
    false
}

fn obstacle(
    survey: &Survey,
    launch: &Launch,
    own: &OwnFile,
    environment: &Environment,
) -> Option<String> {
    if survey.file.document.path.metadata().is_ok_and(|it| it.permissions().readonly()) {
        return Some("the file is read-only".into());
    }
    // The servers that move would be gone from that project.
    let is_other = |it: &Identity| {
        it.name == GATEWAY
            && (it.url.is_some() || !it.command.is_empty())
            && !launch.is(it, environment)
    };
    if let Some(other) = survey.restrictions.replacements.iter().find(|it| is_other(&it.entry)) {
        return Some(format!(
            "the entry {GATEWAY:?} in {} would replace the gateway's; rename or remove that",
            other.file.display()
        ));
    }
    match &survey.gateway {
        Some(entry) if launch.is(entry, environment) => survey.objection_to_gateway(entry),
        Some(_) => Some(format!(
            "it has an entry {GATEWAY:?} that serves something else; rename or remove that"
        )),
        None => survey.objection_to_gateway(&launch.identity()).or_else(|| {
            own.config.servers.iter().find_map(|server| {
                let (name, reason) = (&server.name, survey.would_gain(server)?);
                Some(format!("it would get {name} from trunkline.toml, and here: {reason}"))
            })
        }),
    }
}

/// Adds to `own` the servers of the clients in `found` that can move, and returns them. Each of
/// `receivers` gets all of those, so a name moves only if none of them objects to it, and all that
/// have it mean the same server.
pub(super) fn choose(
    found: &[(usize, Survey)],
    receivers: &[&Survey],
    own: &mut OwnFile,
    report: &mut Report,
    environment: &Environment,
) -> Vec<(String, Portable)> {
    let mut moved: Vec<(String, Portable)> = Vec::new();
    for (at, survey) in found {
        let client = &mut report.clients[*at];
        for candidate in &survey.servers {
            let name = &candidate.identity.name;
            let server = agreed(candidate, survey, receivers).and_then(|server| {
                own.take(name, &server, receivers, environment).map(|()| server)
            });
            match server {
                Ok(server) => {
                    client.moved.push(name.clone());
                    let is_new = moved.iter().all(|(other, _)| other != name);
                    moved.extend(is_new.then(|| (name.clone(), server)));
                }
                Err(reason) => client.keep(name, reason),
            }
        }
        for project in survey.projects() {
            for server in project.members_of("mcpServers").unwrap_or_default() {
                client.keep(&server.key, format!("it belongs to the project {}", project.key));
            }
        }
    }
    moved
}

fn agreed(
    Candidate { identity, portable, .. }: &Candidate,
    owner: &Survey,
    receivers: &[&Survey],
) -> Result<Portable, String> {
    let mut server = portable.clone()?;
    if let Some(reason) = owner.objection(identity, &server) {
        return Err(reason);
    }
    for other in receivers {
        let client = other.client.name();
        if let Some(reason) = other.objection(identity, &server) {
            return Err(format!("{client} would get it too, and there: {reason}"));
        }
        match other.server(&identity.name).map(|twin| &twin.portable) {
            Some(Ok(twin)) if server.is(&twin.table()) => server.join(twin),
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
