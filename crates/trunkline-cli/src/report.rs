//! Formats a command's result: as text for a person, or as JSON for a script.

use trunkline::model::{Content, ResourceContents};
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome, Result};

use crate::failure::{self, Failure};
use crate::terminal::{self, escape};

#[derive(clap::Args)]
pub(crate) struct Format {
    /// Print one line of JSON, for a failure too
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Reports the result of a call, a read or a get.
    pub(crate) fn outcome(
        &self,
        result: Result<Object>,
        text: fn(&Object) -> String,
    ) -> Result<(), Failure> {
        let labelled = |result: &Object| {
            Object::new().with("outcome", Outcome::Ok.as_str()).with("result", result)
        };
        self.report(result, labelled, text)
    }

    pub(crate) fn report<T, J: Into<Raw>>(
        &self,
        result: Result<T>,
        json: impl FnOnce(&T) -> J,
        text: impl FnOnce(&T) -> String,
    ) -> Result<(), Failure> {
        match result {
            Ok(value) if self.json => terminal::print_json(json(&value)),
            Ok(value) => terminal::print(&text(&value)),
            Err(error) if self.json => {
                terminal::print_json(failure_json(&error))?;
                Err(Failure::Reported(error.outcome()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub(crate) fn failure_json(error: &Error) -> Object {
    let details: Object = error.details().collect();
    let members = [
        ("outcome", Some(error.outcome().as_str().into())),
        ("error", Some(error.message().into())),
        ("advice", Some(failure::advice(error.outcome()).into())),
        ("result", error.output().cloned().map(Raw::from)),
        ("code", error.code().map(Raw::from)),
        ("data", error.data().cloned()),
        ("http_status", error.http_status().map(|status| i32::from(status).into())),
        ("details", (!details.is_empty()).then(|| details.into())),
    ];
    members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// A block as text. What a terminal can't show is named, never dropped.
pub(crate) fn content(block: &Content) -> String {
    let field = |key| escape::line(&block.text(key).unwrap_or_default());
    match &*block.kind() {
        "text" => block.as_text().unwrap_or_default().into_owned(),
        "image" | "audio" => binary(block, block.as_bytes()),
        "resource_link" => format!("[link to {}]", field("uri")),
        "resource" => labelled_contents(&block.object("resource").unwrap_or_default().into()),
        _ => Raw::from(block.clone()).to_string(),
    }
}

pub(crate) fn contents(resource: &ResourceContents) -> String {
    resource.as_text().map_or_else(|| binary(resource, resource.as_bytes()), Into::into)
}

pub(crate) fn labelled_contents(resource: &ResourceContents) -> String {
    format!("[{}]\n{}", escape::line(&resource.text("uri").unwrap_or_default()), contents(resource))
}

fn binary(holder: &Object, bytes: Option<Vec<u8>>) -> String {
    let kind = escape::line(&holder.text("mimeType").unwrap_or("binary data".into()));
    match bytes {
        Some(bytes) => format!("[{kind}, {} bytes; --json has them]", bytes.len()),
        None => format!("[{kind} that is not valid Base64]"),
    }
}

/// Such as "1 tool" or "3 tools".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
