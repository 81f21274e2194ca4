//! `trunkline explain`: what happened to each call in a file, printed as the file is read.

mod timeline;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use trunkline::wire::Raw;
use trunkline_inspect::explain::{Diagram, Explanation, TimelineEntry};

use crate::failure::Failure;
use crate::terminal::{self, escape};

const INPUT_HELP: &str =
    "give a trace, JSON-RPC messages one to a line, or one HTTP request, in UTF-8";
/// In JSON, steps and notes are printed after the calls, so they are buffered.
const MAX_EVENTS: usize = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  trunkline explain trace.jsonl
  trunkline explain trace.jsonl --mermaid > calls.mmd
  trunkline explain - < request.http")]
pub(crate) struct Explain {
    /// A trace, JSON-RPC lines or one raw HTTP request; - is standard input
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print a Mermaid sequence diagram
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
}

impl Explain {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let name = self.file.display();
        let unreadable = |error| Failure::usage(format!("can't read {name}: {error}"), INPUT_HELP);
        let input: Box<dyn BufRead> = match self.file.to_str() {
            Some("-") => Box::new(io::stdin().lock()),
            _ => Box::new(BufReader::new(File::open(&self.file).map_err(unreadable)?)),
        };
        let mut entries = Explanation::new(input).map_err(unreadable)?;
        let first = entries.next().transpose().map_err(unreadable)?;
        if entries.summary().understood == 0 {
            let skipped = entries.summary().skipped;
            let message = format!("{name} holds no MCP message (lines skipped: {skipped})");
            return Err(Failure::usage(message, INPUT_HELP));
        }
        let mut read_error = None;
        let rest = entries.by_ref().filter_map(|it| it.map_err(|it| read_error = Some(it)).ok());
        let mut all = first.into_iter().chain(rest);
        let last_line = if self.mermaid {
            let mut diagram = Diagram::default();
            terminal::print(Diagram::START)?;
            all.try_for_each(|entry| terminal::print(&diagram.draw(&entry)))?;
            format!("    %% {}", timeline::totals(&entries.summary()))
        } else if self.json {
            let members = print_json_calls(all)?;
            format!(r#"],{members},"skipped":{}}}"#, entries.summary().skipped)
        } else {
            all.try_for_each(|entry| timeline::print(&entry))?;
            format!("\n{}", timeline::totals(&entries.summary()))
        };
        terminal::print(&last_line)?;
        let summary = entries.summary();
        match read_error {
            Some(error) => Err(unreadable(error)),
            None if summary.failed + summary.failed_checks > 0 => Err(Failure::CHECK_FAILED),
            None => Ok(()),
        }
    }
}

/// Opens the JSON object and its array `calls`, and prints one call on each line. Returns the
/// members that follow the array.
fn print_json_calls(entries: impl Iterator<Item = TimelineEntry>) -> Result<String, Failure> {
    terminal::print("{\"calls\":[")?;
    let (mut comma, mut checks, mut events, mut omitted) = ("", Vec::new(), Vec::new(), 0_u64);
    for entry in entries {
        match entry {
            TimelineEntry::Call(_) => {
                let call = escape::json(Raw::from(entry.to_json()).json());
                terminal::print(&format!("{comma}{call}"))?;
                comma = ",";
            }
            TimelineEntry::Check(_) => checks.push(entry.to_json()),
            TimelineEntry::Message(_) => {}
            _ if events.len() < MAX_EVENTS => events.push(entry.to_json()),
            _ => omitted += 1,
        }
    }
    let [checks, events] = [checks, events].map(|it| escape::json(Raw::from_iter(it).json()));
    Ok(format!(r#""checks":{checks},"events":{events},"events_omitted":{omitted}"#))
}
