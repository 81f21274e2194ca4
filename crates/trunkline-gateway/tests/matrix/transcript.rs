//! The messages of a hop, each with the revision and the schema type that it should fit.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::hop::MODERN;

/// The text of one connection, HTTP framing included.
#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) from_client: Arc<Mutex<String>>,
    pub(crate) from_server: Arc<Mutex<String>>,
}

impl Recording {
    pub(crate) fn count(&self, method: &str) -> usize {
        self.sent_by("Client").iter().filter(|message| message["method"] == method).count()
    }

    fn sent_by(&self, side: &str) -> Vec<Value> {
        let text = if side == "Client" { &self.from_client } else { &self.from_server }.lock();
        let at = |start| serde_json::Deserializer::from_str(&text[start..]).into_iter().next();
        text.match_indices(r#"{"jsonrpc":"#).map(|(start, _)| at(start).unwrap().unwrap()).collect()
    }
}

/// Writes lines of `{"revision", "type", "value"}` to a file under `TRANSCRIPTS`, or under `target/tmp`.
pub(crate) fn save(name: &str, revision: &str, connections: &[Recording]) {
    let revision_of = |request: &Value| {
        let is_modern =
            request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == MODERN;
        if is_modern { MODERN } else { revision }
    };
    let mut lines = String::new();
    let mut claim = |revision: &str, kind: &str, value: &Value| {
        lines += &format!("{}\n", json!({"revision": revision, "type": kind, "value": value}));
    };
    for connection in connections {
        for (side, other_side) in [("Client", "Server"), ("Server", "Client")] {
            // A legacy client answers an ask on a connection of its own.
            let candidates =
                [connection].into_iter().chain(connections).flat_map(|it| it.sent_by(other_side));
            let requests: Vec<_> = candidates.filter(|it| it.get("method").is_some()).collect();
            for message in connection.sent_by(side) {
                let request = match message.get("method") {
                    Some(_) => &message,
                    None => requests
                        .iter()
                        .find(|it| it["id"] == message["id"])
                        .expect("an answer to nothing"),
                };
                let revision = revision_of(request);
                claim(revision, "JSONRPCMessage", &message);
                match (message.get("method"), message.get("id"), message.get("result")) {
                    (Some(_), Some(_), _) => claim(revision, &format!("{side}Request"), &message),
                    (Some(_), None, _) => claim(revision, &format!("{side}Notification"), &message),
                    (None, _, Some(result)) => {
                        claim(revision, result_type(request, result), result)
                    }
                    (None, _, None) => {}
                }
            }
        }
    }
    assert!(!lines.is_empty(), "nothing passed through {name}");
    let directory = PathBuf::from(
        std::env::var_os("TRANSCRIPTS").unwrap_or(env!("CARGO_TARGET_TMPDIR").into()),
    );
    std::fs::write(directory.join(format!("{name}.jsonl")), lines).unwrap();
}

fn result_type(request: &Value, result: &Value) -> &'static str {
    match request["method"].as_str().unwrap() {
        _ if result["resultType"] == "input_required" => "InputRequiredResult",
        "initialize" => "InitializeResult",
        "server/discover" => "DiscoverResult",
        "tools/list" => "ListToolsResult",
        "tools/call" => "CallToolResult",
        "prompts/list" => "ListPromptsResult",
        "prompts/get" => "GetPromptResult",
        "resources/list" => "ListResourcesResult",
        "resources/templates/list" => "ListResourceTemplatesResult",
        "resources/read" => "ReadResourceResult",
        "completion/complete" => "CompleteResult",
        "subscriptions/listen" => "SubscriptionsListenResult",
        "elicitation/create" => "ElicitResult",
        "sampling/createMessage" => "CreateMessageResult",
        "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => "EmptyResult",
        other => panic!("which type answers {other}?"),
    }
}
