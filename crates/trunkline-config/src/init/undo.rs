//! Reverts the journal's changes, the latest first.

use std::fs;
use std::path::{Path, PathBuf};

use super::edit::{self, ServerFile};
use super::journal::{self, FileChange, Journal, Permissions};
use super::{ClientReport, GATEWAY, Report, Status};
use crate::ConfigError;
use crate::clients::Client;

/// Gives each client its servers back, as the journal in the state directory has them.
///
/// A file that hasn't changed since is restored byte for byte. In any other, the servers are put
/// back and the gateway is taken out. A file that fails stays in the journal, for another try.
pub fn undo(state: &Path) -> Result<Report, ConfigError> {
    let mut journal = Journal::open(state)?;
    let mut report = Report { config: journal.config.clone(), ..Report::default() };
    let mut files: Vec<(Client, PathBuf)> = Vec::new();
    for step in &journal.steps {
        let is_new = files.iter().all(|(_, file)| *file != step.file);
        files.extend(step.client.filter(|_| is_new).map(|client| (client, step.file.clone())));
    }
    for (client, file) in files {
        let mut outcome = ClientReport::new(client.name(), file);
        match restore(&journal, client, &mut outcome) {
            Ok(()) => journal.forget(&outcome.file, outcome.status == Status::Restored)?,
            Err(error) => outcome.leave_unchanged(Status::Failed, error),
        }
        report.clients.push(outcome);
    }
    // A client that wasn't restored still needs it.
    if let Some(config) = &report.config
        && !journal.steps.is_empty()
        && journal.steps.iter().all(|step| step.client.is_none())
    {
        report.notes.push(restore_config(&mut journal, config)?);
    }
    Ok(report)
}

fn latest_first<'a>(journal: &'a Journal, file: &Path) -> Vec<&'a FileChange> {
    journal.steps.iter().rev().filter(|step| step.file == file).collect()
}

fn restore(
    journal: &Journal,
    client: Client,
    report: &mut ClientReport,
) -> Result<(), ConfigError> {
    let path = report.file.clone();
    let steps = latest_first(journal, &path);
    if matches!(path.try_exists(), Ok(false)) {
        report.backup = steps.last().and_then(|step| journal.backup(step));
        report.leave_unchanged(Status::Skipped, "the file is gone, so it is not written again");
        return Ok(());
    }

    let now = edit::read(&path)?;
    let (mut text, mut is_exact) = (now.clone(), true);
    for step in steps {
        let before = edit::read(&journal.backup(step).unwrap_or_default())?;
        is_exact = step.wrote(&text) || text == before;
        if is_exact {
            report.moved.extend(step.moved.clone());
            text = before;
        } else {
            let parse = |text| ServerFile::parse(&path, Some(client), text);
            text = merge(parse(&text)?, &parse(&before)?, step, report)?.text();
        }
    }
    if text != now {
        if !is_exact {
            report.backup = Some(journal.copy(&path, &now)?);
            report.detail =
                Some("whatever you added to the gateway's entry is in the backup".into());
        }
        journal::replace(&path, Some(&now), &text, Permissions::Unchanged)?;
    }
    report.status = if is_exact { Status::Restored } else { Status::Merged };
    Ok(())
}

fn merge(
    mut file: ServerFile,
    before: &ServerFile,
    step: &FileChange,
    report: &mut ClientReport,
) -> Result<ServerFile, ConfigError> {
    if file.section != before.section {
        let help = "copy them from the backup beside the journal, in the new layout";
        let message = "its servers now have another layout";
        return Err(ConfigError::in_file(&report.file, message, help));
    }
    for entry in step.moved.iter().filter_map(|name| before.entry(name)) {
        match file.entry(&entry.key).map(|newer| newer.to_json() == entry.to_json()) {
            None => {
                file = file.with_copy(before, entry)?;
                report.moved.push(entry.key.to_string());
            }
            Some(true) => {}
            Some(false) => report
                .keep(&entry.key, "it has been defined again since, and the newer entry stays"),
        }
    }
    if before.entry(GATEWAY).is_some() { Ok(file) } else { file.without(GATEWAY) }
}

fn restore_config(journal: &mut Journal, path: &Path) -> Result<String, ConfigError> {
    let now = path.exists().then(|| edit::read(path)).transpose()?;
    let (mut text, mut is_exact) = (now.clone(), true);
    for step in latest_first(journal, path) {
        let before = journal.backup(step).map(|backup| edit::read(&backup)).transpose()?;
        is_exact &= text == before || text.as_deref().is_some_and(|text| step.wrote(text));
        text = before;
    }
    let what = match text {
        _ if !is_exact => {
            "has changed since `init`, so it is left as it is. No client got those changes"
        }
        Some(text) => {
            journal::replace(path, now.as_deref(), &text, Permissions::Unchanged)?;
            "is as it was before `init`"
        }
        None => {
            let removed = now.map_or(Ok(()), |_| fs::remove_file(path));
            removed.map_err(|error| journal::unwritable(path, &error))?;
            "is removed"
        }
    };
    journal.forget(path, is_exact)?;
    Ok(format!("{} {what}.", path.display()))
}
