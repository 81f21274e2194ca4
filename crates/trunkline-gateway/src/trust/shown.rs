//! What `trust diff` last showed, so that a later `trust approve` covers that and nothing else.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};
use trunkline::{Error, Outcome, Result};

use super::Item;
use super::file::{self, Turn};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Memory {
    version: u32,
    /// By server, name and kind. A further form of one item has a number after its kind.
    shown: BTreeMap<String, BTreeMap<String, BTreeMap<String, Shown>>>,
}

#[derive(Serialize, Deserialize)]
struct Shown {
    digest: Option<String>,
    rules: Vec<String>,
}

pub(super) fn remember(path: &Path, items: &[&Item]) -> Result<()> {
    change(path, items, |forms, item| {
        let (note, kind) = (item.note(), item.kind.to_string());
        let key = if forms.contains_key(&kind) { format!("{kind} {}", forms.len()) } else { kind };
        forms.insert(key, Shown { digest: note.digest, rules: note.rules });
    })
}

pub(super) fn forget(path: &Path, items: &[&Item]) -> Result<()> {
    change(path, items, |_, _| {})
}

/// Where nothing was shown there is nothing to differ from.
pub(super) fn require(
    path: &Path,
    server: &str,
    name: Option<&str>,
    items: &[&Item],
    diff_command: &str,
) -> Result<()> {
    let memory = read(path)?;
    let names = memory.shown.get(server);
    let Some(names) = names.filter(|names| name.is_none_or(|name| names.contains_key(name))) else {
        return Ok(());
    };
    let was_shown = |item: &Item| {
        let forms = names.get(&item.name).into_iter().flatten();
        let note = item.note();
        forms.filter(|(key, _)| is_of(key, item)).any(|(_, shown)| {
            shown.digest == note.digest && note.rules.iter().all(|rule| shown.rules.contains(rule))
        })
    };
    let Some(Item { kind, name, .. }) = items.iter().find(|item| !was_shown(item)) else {
        return Ok(());
    };
    let message = format!(
        "nothing was approved: the {kind} {name:?} of server {server:?} is not what `trust diff` showed"
    );
    let help = format!("look again with `{diff_command}`");
    Err(Error::new(Outcome::Denied, message).with_detail("help", help))
}

fn is_of(key: &str, item: &Item) -> bool {
    key.starts_with(&item.kind.to_string())
}

/// Drops what was shown of these items, and then has `change` note what is.
fn change(
    path: &Path,
    items: &[&Item],
    change: impl Fn(&mut BTreeMap<String, Shown>, &Item),
) -> Result<()> {
    let turn = Turn::take(path).map_err(|error| unusable(path, error))?;
    let mut memory = read(path)?;
    for item in items {
        let forms = memory.shown.get_mut(&item.server).and_then(|names| names.get_mut(&item.name));
        forms.into_iter().for_each(|forms| forms.retain(|key, _| !is_of(key, item)));
    }
    for item in items {
        let names = memory.shown.entry(item.server.clone()).or_default();
        change(names.entry(item.name.clone()).or_default(), item);
    }
    memory.shown.values_mut().for_each(|names| names.retain(|_, kinds| !kinds.is_empty()));
    memory.shown.retain(|_, names| !names.is_empty());
    let text = serde_json::to_string(&memory).map_err(|error| unusable(path, error))?;
    turn.write(&text).map_err(|error| unusable(path, error))
}

fn read(path: &Path) -> Result<Memory> {
    let Some(bytes) = file::read(path).map_err(|error| unusable(path, error))? else {
        return Ok(Memory { version: VERSION, shown: BTreeMap::new() });
    };
    let memory: Memory = serde_json::from_slice(&bytes).map_err(|error| unusable(path, error))?;
    match memory.version {
        VERSION => Ok(memory),
        other => Err(unusable(path, format!("it has format version {other}"))),
    }
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    let message = format!("can't use {path:?}, which notes what `trust diff` showed: {cause}");
    Error::new(Outcome::Denied, message)
        .with_detail("help", "delete it, and run `trust diff` again")
}
