//! `trunkline doctor`: each fault has a server that is broken in that way alone.

mod catalog;
mod files;
mod http;
mod quirks;
mod stdio;

use serde_json::{Value, json};

use crate::support::{Home, MODERN};

/// A shell server that passes every check, in both eras, until one of its answers is replaced.
#[derive(Default)]
struct Server {
    before: String,
    cases: String,
    after: String,
}

impl Server {
    fn on(mut self, method: &str, action: &str) -> Self {
        self.cases += &format!("*'\"method\":\"{method}\"'*) {action};;\n");
        self
    }

    fn answering(self, method: &str, result: Value) -> Self {
        self.on(method, &format!("reply {}", shlex::try_quote(&result.to_string()).unwrap()))
    }

    fn listing(self, tools: Value) -> Self {
        self.answering("tools/list", with_cache_hints(json!({ "tools": tools })))
    }

    fn before(self, commands: &str) -> Self {
        Self { before: commands.into(), ..self }
    }

    fn after(self, commands: &str) -> Self {
        Self { after: commands.into(), ..self }
    }

    fn save(self, home: &Home, name: &str) {
        let sound = self
            .answering("server/discover", discovery())
            .answering("initialize", initialize_result())
            .listing(json!([tool("work")]))
            .answering("tools/call", json!({ "content": [] }));
        let Self { before, cases, after } = sound;
        let script = format!(
            r#"reply() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "$id" "$1"; }}
            refuse() {{ printf '{{"jsonrpc":"2.0","id":%s,"error":{{"code":%s,"message":"%s"}}}}\n' "$id" "$1" "$2"; }}
            unknown() {{ refuse -32602 'Unknown tool'; }}
            {before}
            while IFS= read -r line; do
              printf '%s\n' "$line" >>"$0.received"
              id=${{line#*\"id\":}}
              id=${{id%%,*}}
              case $line in
                *'"method":"notifications/'*) ;;
                *no_such_tool*) unknown;;
                *2999-01-01*) refuse -32022 'Unsupported version';;
                {cases}
                *) refuse -32601 'Method not found';;
              esac
            done
            {after}"#
        );
        home.write(name, script);
    }

    fn examine(self, flags: &str) -> Checks {
        let home = Home::new();
        self.save(&home, "server");
        examine(&home, &format!("{flags} -- sh server"))
    }

    /// [`Checks::assert_only`], for a run with no flags.
    #[track_caller]
    fn assert_only(self, fault: &str, evidence: &str) {
        self.examine("").assert_only(fault, evidence);
    }
}

fn server() -> Server {
    Server::default()
}

fn tool(name: &str) -> Value {
    json!({ "name": name, "description": "Works", "inputSchema": { "type": "object" } })
}

fn with_cache_hints(mut result: Value) -> Value {
    result["resultType"] = json!("complete");
    result["ttlMs"] = json!(0);
    result["cacheScope"] = json!("public");
    result
}

fn discovery() -> Value {
    with_cache_hints(json!({ "supportedVersions": [MODERN], "capabilities": { "tools": {} } }))
}

fn initialize_result() -> Value {
    let info = json!({ "name": "test", "version": "1" });
    json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": info })
}

struct Checks(Vec<Value>);

/// Runs `doctor`, and asserts the invariants of every report.
fn examine(home: &Home, arguments: &str) -> Checks {
    let finished = home.run(&format!("trunkline doctor --json {arguments}"));
    let checks = finished.json()["checks"].as_array().unwrap().clone();
    let failure = checks.iter().find(|it| it["status"] == "fail");
    finished.exits(failure.is_some().into());
    for (index, check) in checks.iter().enumerate() {
        let is_fault = check["status"] == "warn" || check["status"] == "fail";
        assert_eq!(check["advice"] != "", is_fault, "{check}");
        let is_below = |it: &Value| {
            it["status"] == "fail"
                && it["server"] == check["server"]
                && it["layer"] != check["layer"]
        };
        assert!(check["status"] == "skip" || !checks[..index].iter().any(is_below), "{checks:#?}");
    }
    Checks(checks)
}

impl Checks {
    /// Each warning and failure, as `STATUS ID`.
    fn faults(&self) -> Vec<String> {
        let faults = self.0.iter().filter(|it| it["advice"] != "");
        faults.map(|it| format!("{} {}", text(&it["status"]), text(&it["id"]))).collect()
    }

    #[track_caller]
    fn assert_all_pass(&self) {
        assert!(self.0.iter().all(|it| it["status"] == "pass"), "{:#?}", self.0);
    }

    /// Asserts that this is the only fault, and that its detail or advice has the evidence.
    #[track_caller]
    fn assert_only(&self, fault: &str, evidence: &str) {
        assert_eq!(self.faults(), [fault], "{:#?}", self.0);
        let text_of = self.text_of(fault.split_once(' ').unwrap().1);
        assert!(text_of.contains(evidence), "{evidence:?} is not in:\n{text_of}");
    }

    #[track_caller]
    fn text_of(&self, id: &str) -> String {
        let check = self.0.iter().find(|it| it["id"] == id);
        let check = check.unwrap_or_else(|| panic!("no {id} in {:#?}", self.0));
        format!("{}\n{}", text(&check["detail"]), text(&check["advice"]))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
