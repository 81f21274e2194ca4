//! Reads a catalog from a file for scanning, in any of the forms in which people save one.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use serde_json::value::RawValue;
use trunkline::model::List;
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome, Result};

use super::CatalogScan;

const MAX_MIB: u64 = 512;
const FORMAT_HELP: &str =
    r#"save the output of `trunkline list --json`, or lines of {"server": "NAME", "tools": [...]}"#;

/// Scans a saved catalog: `tools/list` results, or JSON Lines of `{"server", "tools"}`.
pub fn scan_catalog_file(path: &Path) -> Result<CatalogScan> {
    let text = read_text(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let default_name = path.file_stem().unwrap_or_default().to_string_lossy();
    let (mut scan, mut is_empty) = (CatalogScan::default(), true);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    while let Some(value) = values.next() {
        let value = value.and_then(|value| Raw::parse(value.get()));
        let value =
            value.map_err(|error| fault(path, format!("is not JSON: {error}"), FORMAT_HELP))?;
        add(&mut scan, &value, &default_name).map_err(|why| {
            let line = text[..values.byte_offset() - value.json().len()].matches('\n').count() + 1;
            fault(path, format!("is not a catalog: at line {line}, {why}"), FORMAT_HELP)
        })?;
        is_empty = false;
    }
    if is_empty { Err(fault(path, "is empty", FORMAT_HELP)) } else { Ok(scan) }
}

/// An array holds either the servers of a catalog or the tools of one.
fn add(scan: &mut CatalogScan, value: &Raw, default_name: &str) -> Result<(), String> {
    let Some(items) = value.items() else { return add_server(scan, value, default_name) };
    for item in &items {
        let members = item.object().ok_or("an item of the array is not an object")?;
        if members.get("name").is_some() && members.get("tools").is_none() {
            scan.add(default_name, List::Tools, item);
        } else {
            add_server(scan, item, default_name)?;
        }
    }
    Ok(())
}

fn add_server(scan: &mut CatalogScan, value: &Raw, default_name: &str) -> Result<(), String> {
    let outer = value.object().ok_or("the value is not an object")?;
    let server = outer.text("server").or_else(|| outer.text("name")).unwrap_or(default_name.into());
    // A whole JSON-RPC response has its lists one level down.
    let holders: Vec<Object> = outer.object("result").into_iter().chain([outer.clone()]).collect();
    let mut has_any = false;
    for holder in &holders {
        scan.add_instructions(&server, holder);
        has_any |= holder.get("instructions").is_some();
        for (key, items) in holder.iter() {
            let Some(list) = CatalogScan::LISTS.into_iter().find(|it| it.key() == key) else {
                continue;
            };
            let items = items.items().ok_or_else(|| format!("{key:?} is not an array"))?;
            items.iter().for_each(|item| scan.add(&server, list, item));
            has_any = true;
        }
    }
    if has_any { Ok(()) } else { Err(r#"the object has no "tools""#.into()) }
}

fn read_text(path: &Path) -> Result<String> {
    let limit = MAX_MIB << 20;
    let too_large = || fault(path, format!("is larger than {MAX_MIB} MiB"), "split it");
    let not_text = || {
        let help = "save it as UTF-8; Notepad's \"Unicode\" and PowerShell's `>` write UTF-16";
        fault(path, "is not UTF-8 text", help)
    };
    if path.metadata().is_ok_and(|it| it.len() > limit) {
        return Err(too_large());
    }
    match File::open(path).and_then(|file| io::read_to_string(file.take(limit + 1))) {
        Ok(text) if text.len() as u64 > limit => Err(too_large()),
        Ok(text) if text.contains('\0') => Err(not_text()),
        Ok(text) => Ok(text),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(not_text()),
        Err(error) => Err(fault(path, format!("can't be read: {error}"), "check the path")),
    }
}

fn fault(path: &Path, why: impl Display, help: &str) -> Error {
    Error::new(Outcome::InvalidArguments, format!("{path:?} {why}")).with_detail("help", help)
}
