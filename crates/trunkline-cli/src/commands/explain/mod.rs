//! `trunkline explain`: what happened to each call in a file, printed as the file is read.

mod json;
mod timeline;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use trunkline_inspect::explain::{Diagram, Explanation, Summary, TimelineEntry};

use self::json::Json;
use crate::failure::Failure;
use crate::terminal;

const INPUT_HELP: &str =
    "give a trace, JSON-RPC messages one to a line, or one HTTP request, in UTF-8";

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

enum Printer {
    Timeline,
    Json(Json),
    Mermaid(Diagram),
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
        let mut printer = match (self.mermaid, self.json) {
            (true, _) => {
                terminal::print(Diagram::START).map(|()| Printer::Mermaid(Diagram::default()))?
            }
            (_, true) => Printer::Json(Json::start()?),
            _ => Printer::Timeline,
        };
        let mut read_error = None;
        for entry in first.map(Ok).into_iter().chain(&mut entries) {
            match entry {
                Ok(entry) => printer.print(&entry)?,
                Err(error) => read_error = Some(error),
            }
        }
        let summary = entries.summary();
        printer.finish(&summary)?;
        match read_error {
            Some(error) => Err(unreadable(error)),
            None if summary.failed + summary.failed_checks > 0 => Err(Failure::CHECK_FAILED),
            None => Ok(()),
        }
    }
}

impl Printer {
    fn print(&mut self, entry: &TimelineEntry) -> Result<(), Failure> {
        match self {
            Self::Timeline => timeline::print(entry),
            Self::Json(json) => json.print(entry),
            Self::Mermaid(diagram) => terminal::print(&diagram.draw(entry)),
        }
    }

    fn finish(self, summary: &Summary) -> Result<(), Failure> {
        match self {
            Self::Timeline => terminal::print(&format!("\n{}", timeline::totals(summary))),
            Self::Json(json) => json.finish(summary),
            Self::Mermaid(_) => terminal::print(&format!("    %% {}", timeline::totals(summary))),
        }
    }
}
