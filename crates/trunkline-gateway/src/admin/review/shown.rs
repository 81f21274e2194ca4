//! What `trust diff` last showed, so that a later `trust approve` covers that and nothing else.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};
use trunkline::{Error, Outcome, Result};

use super::ReviewItem;
use crate::trust::atomic_file::{self, FileLock};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct ShownFile {
    version: u32,
    /// By server, name and kind. A further form of one item has a number after its kind.
    shown: BTreeMap<String, BTreeMap<String, BTreeMap<String, Shown>>>,
}

#[derive(Serialize, Deserialize)]
struct Shown {
    digest: Option<String>,
    rules: Vec<String>,
}

pub(super) fn remember(path: &Path, items: &[&ReviewItem]) -> Result<()> {
    change(path, items, |forms, item| {
        let (audited, kind) = (item.audited(), item.kind.to_string());
        let key = if forms.contains_key(&kind) { format!("{kind} {}", forms.len()) } else { kind };
        forms.insert(key, Shown { digest: audited.digest, rules: audited.rules });
    })
}

pub(super) fn forget(path: &Path, items: &[&ReviewItem]) -> Result<()> {
    change(path, items, |_, _| {})
}

/// Passes if nothing was shown, since then nothing can differ.
pub(super) fn require(
    path: &Path,
    server: &str,
    name: Option<&str>,
    items: &[&ReviewItem],
    diff_command: &str,
) -> Result<()> {
    let shown_file = read(path)?;
    let names = shown_file.shown.get(server);
    let Some(names) = names.filter(|names| name.is_none_or(|name| names.contains_key(name))) else {
        return Ok(());
    };
    let was_shown = |item: &ReviewItem| {
        let forms = names.get(&item.name).into_iter().flatten();
        let audited = item.audited();
        forms.filter(|(key, _)| is_of(key, item)).any(|(_, shown)| {
            shown.digest == audited.digest
                && audited.rules.iter().all(|rule| shown.rules.contains(rule))
        })
    };
    let Some(ReviewItem { kind, name, .. }) = items.iter().find(|item| !was_shown(item)) else {
        return Ok(());
    };
    let message = format!(
        "nothing was approved: the {kind} {name:?} of server {server:?} is not what `trust diff` showed"
    );
    let help = format!("look again with `{diff_command}`");
    Err(Error::new(Outcome::Denied, message).with_detail("help", help))
}

fn is_of(key: &str, item: &ReviewItem) -> bool {
    key.starts_with(&item.kind.to_string())
}

/// Drops what was shown of these items, and then lets `change` record what is shown now.
fn change(
    path: &Path,
    items: &[&ReviewItem],
    change: impl Fn(&mut BTreeMap<String, Shown>, &ReviewItem),
) -> Result<()> {
    let file_lock = FileLock::take(path).map_err(|error| unusable(path, error))?;
    let mut shown_file = read(path)?;
    for item in items {
        let forms =
            shown_file.shown.get_mut(&item.server).and_then(|names| names.get_mut(&item.name));
        forms.into_iter().for_each(|forms| forms.retain(|key, _| !is_of(key, item)));
    }
    for item in items {
        let names = shown_file.shown.entry(item.server.clone()).or_default();
        change(names.entry(item.name.clone()).or_default(), item);
    }
    shown_file.shown.values_mut().for_each(|names| names.retain(|_, kinds| !kinds.is_empty()));
    shown_file.shown.retain(|_, names| !names.is_empty());
    file_lock.write_json(&shown_file).map_err(|error| unusable(path, error))
}

fn read(path: &Path) -> Result<ShownFile> {
    let Some(bytes) = atomic_file::read(path).map_err(|error| unusable(path, error))? else {
        return Ok(ShownFile { version: VERSION, shown: BTreeMap::new() });
    };
    let shown_file: ShownFile =
        serde_json::from_slice(&bytes).map_err(|error| unusable(path, error))?;
    match shown_file.version {
        VERSION => Ok(shown_file),
        other => Err(unusable(path, format!("it has format version {other}"))),
    }
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    let message = format!("can't use {path:?}, which notes what `trust diff` showed: {cause}");
    Error::new(Outcome::Denied, message)
        .with_detail("help", "delete it, and run `trust diff` again")
}
