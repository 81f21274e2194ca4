//! A catalog of workshops, whose results keep three things apart that a model easily confuses: a
//! value that is unknown (`null`), a record that doesn't exist (an answer), and a backend that
//! failed (an error).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trunkline::{Args, Json, Server, State, Tool, ToolError, ToolResult};

/// `read_workshop` and `search_workshops`. With a `fault`, both fail in that way.
pub fn workshops(fault: Option<Fault>) -> Server {
    let read = Tool::new("read_workshop", "Read one workshop by its id");
    let search = Tool::new("search_workshops", "Find workshops by words in their title or summary");
    Server::new("workshops", crate::VERSION)
        .instructions("A `capacity` of null means that it isn't known, not that there is no room.")
        .state(Backend { fault })
        .tool_with(read.read_only(), read_workshop)
        .tool_with(search.read_only(), search_workshops)
}

/// A failure to simulate, to see how a client and its model handle it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The catalog behind the server doesn't answer in time.
    BackendTimeout,
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    /// The workshop's id, such as "W1".
    workshop_id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Lookup {
    Found { workshop: &'static Workshop },
    NotFound,
}

async fn read_workshop(
    backend: State<Backend>,
    Args(Read { workshop_id }): Args<Read>,
) -> ToolResult<Json<Lookup>> {
    let workshop = backend.workshops()?.iter().find(|workshop| workshop.id == workshop_id);
    Ok(Json(workshop.map_or(Lookup::NotFound, |workshop| Lookup::Found { workshop })))
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words to look for. A workshop matches if it has any of them. Leave it empty to list all.
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Matches {
    workshops: Vec<&'static Workshop>,
}

async fn search_workshops(
    backend: State<Backend>,
    Args(Search { query }): Args<Search>,
) -> ToolResult<Json<Matches>> {
    let query = query.trim().to_lowercase();
    let matches = |workshop: &&Workshop| {
        let text = format!("{} {}", workshop.title, workshop.summary).to_lowercase();
        query.is_empty() || query.split_whitespace().any(|word| text.contains(word))
    };
    Ok(Json(Matches { workshops: backend.workshops()?.iter().filter(matches).collect() }))
}

struct Backend {
    fault: Option<Fault>,
}

impl Backend {
    fn workshops(&self) -> ToolResult<&'static [Workshop]> {
        match self.fault {
            None => Ok(WORKSHOPS),
            // An empty list here would tell the model that there are no workshops.
            Some(Fault::BackendTimeout) => Err(ToolError::new(
                "The workshop catalog timed out, so nothing was looked up. Try again later.",
            )),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Workshop {
    id: &'static str,
    title: &'static str,
    summary: &'static str,
    /// How many people can attend, or null if that isn't known.
    capacity: Option<u32>,
}

const WORKSHOPS: &[Workshop] = &[
    Workshop {
        id: "W1",
        title: "Writing an MCP server",
        summary: "Tools, resources and prompts in Rust, from the first line to a deployment.",
        capacity: Some(24),
    },
    Workshop {
        id: "W2",
        title: "Debugging tool calls",
        summary: "Find the layer that failed: the transport, the protocol, the tool or the model.",
        capacity: None,
    },
    Workshop {
        id: "W3",
        title: "Security for agents",
        summary: "Identity, policy and audit for the tools that a model may use.",
        capacity: Some(12),
    },
];
