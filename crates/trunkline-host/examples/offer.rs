//! Says how many of some servers' tools each provider can be offered, and why not the others.
//!
//! Each line of the input is `{"server": NAME, "tools": [DEFINITION, …]}`. With `--specs` it prints
//! what the models would be shown instead, one tool to a line.
//!
//! ```sh
//! cargo run -p trunkline-host --example offer < catalogs.jsonl
//! ```

use std::error::Error;
use std::io::{self, Write};

use serde_json::json;
use trunkline::Tool;
use trunkline::wire::Raw;
use trunkline_host::{Offer, Provider};

fn main() -> Result<(), Box<dyn Error>> {
    let prints_specs = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--specs") => true,
        Some(_) => return Err("usage: offer [--specs] < catalogs.jsonl".into()),
    };
    let mut catalogs = Vec::new();
    for (index, line) in io::read_to_string(io::stdin())?.lines().enumerate() {
        let wrong = || format!("line {} is not an object with `server` and `tools`", index + 1);
        catalogs.push(catalog(line).ok_or_else(wrong)?);
    }
    let listed: usize = catalogs.iter().map(|(_, tools)| tools.len()).sum();
    let mut out = io::stdout().lock();
    for &provider in Provider::ALL {
        let mut offered = 0;
        for (server, tools) in &catalogs {
            let offer = Offer::new(tools, provider);
            offered += offer.specs().len();
            for left in offer.left_out() {
                eprintln!("{provider}: left out {:?} of {server:?}: {}", left.tool, left.reason);
            }
            for spec in offer.specs().iter().filter(|_| prints_specs) {
                let line = json!({
                    "provider": provider.as_str(),
                    "server": server,
                    "tool": offer.tool(&spec.name).map(Tool::name),
                    "name": spec.name,
                    "description": spec.description,
                    "parameters": spec.parameters,
                });
                writeln!(out, "{line}")?;
            }
        }
        if !prints_specs {
            writeln!(out, "{provider}: {offered} of {listed} tools convert")?;
        }
    }
    Ok(())
}

fn catalog(line: &str) -> Option<(String, Vec<Tool>)> {
    let catalog = Raw::parse(line).ok()?.object()?;
    let tools = catalog.get("tools")?.items()?;
    let tools = tools.iter().map(|tool| tool.object().map(Tool::from)).collect::<Option<_>>()?;
    Some((catalog.text("server")?.into(), tools))
}
