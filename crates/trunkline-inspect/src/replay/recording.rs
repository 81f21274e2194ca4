//! Reads the calls of one link from a trace file.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use bytesize::ByteSize;
use trunkline::model::{Capabilities, Change, Discovery, List};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, method};
use trunkline::{Era, Result};

use super::links::LinkSelector;
use super::pairing::Pairing;
use crate::trace::{Line, Reader};

/// What a client asked of one server, and what it got.
#[derive(Debug)]
pub struct Recording {
    /// In the order in which they began. Each has at least one round.
    pub(super) calls: Vec<Call>,
    pub(super) discovery: Discovery,
    /// What was read.
    pub summary: Summary,
}

/// What was taken from a file, and what wasn't.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The name of the server whose link was read.
    pub link: String,
    /// The names of the servers on the file's other links.
    pub other_links: Vec<String>,
    /// The calls that can be replayed.
    pub calls: usize,
    /// Requests that are left out, because the file lacks their answer or their first round.
    pub incomplete: usize,
    /// Lines that aren't records of a trace.
    pub skipped_lines: u64,
}

/// One request, through all its rounds.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) request: Request,
    pub(super) era: Era,
    pub(super) rounds: Vec<Round>,
    /// What the server announced between this tool call's start and the next one's.
    pub(super) changes: Vec<Change>,
}

#[derive(Debug)]
pub(super) struct Round {
    pub(super) notifications: Vec<Notification>,
    pub(super) response: Result<Reply>,
    /// What the client answered to this round's asks, by their keys.
    pub(super) answers: Option<Object>,
}

impl Recording {
    /// Reads the links to the server called `link`, or the link with that id. The default is the
    /// outermost: the one that `tap` recorded, or that between a gateway and its clients.
    ///
    /// It fails as soon as the messages that it keeps take more than `limit` bytes.
    pub async fn read(path: &Path, link: Option<&str>, limit: u64) -> io::Result<Self> {
        let mut links = LinkSelector::new(link);
        let mut recording = Self::read_links(path, &mut links, limit).await?;
        if let Some(only) = links.fallback()? {
            recording = Self::read_links(path, &mut LinkSelector::new(Some(&only)), limit).await?;
        }
        if recording.calls.is_empty() {
            return Err(io::Error::other(format!(
                "no request to {:?} has an answer in it; `trunkline explain` shows why",
                recording.summary.link
            )));
        }
        Ok(recording)
    }

    /// What the recorded client declared, since a server may offer other things to another.
    pub fn capabilities(&self) -> Capabilities {
        let mut declared = self.calls.iter().map(|call| call.request.capabilities());
        declared.find(|it| *it != Capabilities::default()).unwrap_or_default()
    }

    async fn read_links(path: &Path, links: &mut LinkSelector, limit: u64) -> io::Result<Self> {
        let mut lines = Reader::new(BufReader::new(File::open(path)?));
        let (mut pairing, mut skipped_lines) = (Pairing::default(), 0);
        while let Some(line) = lines.next() {
            match line? {
                Line::Record(record) if links.selects(&record) => pairing.take(record).await,
                Line::Record(_) => {}
                _ => skipped_lines += 1,
            }
            if pairing.size as u64 > limit {
                return Err(io::Error::other(format!(
                    "by line {} its calls take more than {}, the limit (--max-size): \
                     raise that, or replay a part of the file",
                    lines.line_number(),
                    ByteSize(limit)
                )));
            }
        }
        let (calls, incomplete) = pairing.finish();
        let (link, other_links) = links.names();
        let summary = Summary { link, other_links, calls: calls.len(), incomplete, skipped_lines };
        Ok(Self { discovery: discovery(&calls), calls, summary })
    }
}

impl Round {
    /// Each ask as `{"method", "params"}`, by its key.
    pub(super) fn asks(&self) -> Object {
        self.input_required().and_then(|reply| reply.object("inputRequests")).unwrap_or_default()
    }

    pub(super) fn input_required(&self) -> Option<&Reply> {
        self.response.as_ref().ok().filter(|reply| reply.needs_input())
    }
}

/// The recorded discovery result or, if there is none, one inferred from the recorded calls.
fn discovery(calls: &[Call]) -> Discovery {
    let results = calls.iter().filter_map(|call| {
        Some((call.request.method(), call.rounds.first()?.response.as_ref().ok()?))
    });
    let mut capabilities = Object::new();
    for (method, reply) in results {
        let capability = match (method, List::of_method(method)) {
            (method::DISCOVER, _) => return Object::from(reply.clone()).into(),
            (method::CALL_TOOL, _) | (_, Some(List::Tools)) => "tools",
            (method::GET_PROMPT, _) | (_, Some(List::Prompts)) => "prompts",
            (method::READ_RESOURCE, _) | (_, Some(_)) => "resources",
            (method::COMPLETE, _) => "completions",
            _ => continue,
        };
        capabilities.insert(capability, Raw::from(Object::new()));
    }
    let info = Object::new().with("name", "replay").with("version", env!("CARGO_PKG_VERSION"));
    let mut discovery = Object::from(Discovery::new(info, capabilities));
    trunkline::model::Freshness::NONE.stamp(&mut discovery);
    discovery.into()
}
