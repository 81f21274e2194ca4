//! Selects the link of a trace to replay. Links to servers of one name count as one, since a client
//! may start its server twice, and a file may hold several runs. A gateway's `/mcp/desk` has a
//! different catalog from its `/mcp`, and so its own name: `gateway/desk`.

use std::collections::{BTreeSet, HashMap};
use std::io;

use trunkline::trace::{Event, Record};

/// What `tap` and the gateway call the party that they don't control.
const OUTERMOST: &str = "client";
const MAX_NAMES: usize = 64;
const MAX_ENDPOINTS: usize = 4096;

#[derive(Default)]
pub(super) struct LinkSelector {
    wanted: Option<String>,
    /// The name of the server, once a record has been selected.
    chosen: Option<String>,
    seen: BTreeSet<String>,
    /// By a link's id, the name of its endpoint below `/mcp`.
    endpoints: HashMap<String, String>,
}

impl LinkSelector {
    pub(super) fn new(link: Option<&str>) -> Self {
        Self { wanted: link.map(String::from), ..Self::default() }
    }

    pub(super) fn selects(&mut self, Record { link, event, .. }: &Record) -> bool {
        if matches!(event, Event::Step { .. }) {
            return false;
        }
        if let Event::Open { transport, target } = event
            && transport == "http"
            && let Some(endpoint) = target.strip_prefix("/mcp/").filter(|it| !it.is_empty())
            && self.endpoints.len() < MAX_ENDPOINTS
        {
            let name = format!("{}/{}", link.server, endpoint.trim_end_matches('/'));
            self.endpoints.insert(link.id.clone(), name);
        }
        let name = self.endpoints.get(&link.id).unwrap_or(&link.server);
        if self.seen.len() < MAX_NAMES && !self.seen.contains(name) {
            self.seen.insert(name.clone());
        }
        let is_wanted = match &self.wanted {
            Some(wanted) => [name, &link.id].contains(&wanted),
            None => link.client == OUTERMOST,
        };
        is_wanted && self.chosen.get_or_insert_with(|| name.clone()) == name
    }

    /// At the end of the file: the link to read instead, if none was selected and only one exists.
    pub(super) fn fallback(mut self) -> io::Result<Option<String>> {
        let names = Vec::from_iter(self.seen.iter().map(|name| format!("{name:?}"))).join(", ");
        Err(io::Error::other(match (self.chosen, self.wanted, self.seen.len()) {
            (Some(_), ..) => return Ok(None),
            (.., 0) => "it has no record of a trace; make one with `trunkline tap --trace`".into(),
            (_, None, 1) => return Ok(self.seen.pop_first()),
            (_, None, _) => format!("it has several links; give --link one of {names}"),
            (_, Some(wanted), _) => {
                format!("it has no link {wanted:?}; give --link one of {names}")
            }
        }))
    }

    /// The chosen server's name, and the others.
    pub(super) fn names(&self) -> (String, Vec<String>) {
        let chosen = self.chosen.clone().unwrap_or_default();
        let others = self.seen.iter().filter(|name| **name != chosen).cloned().collect();
        (chosen, others)
    }
}
