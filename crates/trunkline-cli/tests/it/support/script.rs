//! A server in a few lines of shell, for behaviour that no well-made server has.

use serde_json::{Value, json};

use super::{Home, MODERN, eventually};

/// It has one tool, `work`, and appends each line that it reads to `NAME.received`.
pub(crate) struct Script {
    prelude: String,
    tool: Value,
    on_call: String,
}

impl Script {
    /// `on_call` may use `$line`, `$id`, and `reply RESULT`.
    pub(crate) fn new(on_call: &str) -> Self {
        let tool = json!({ "name": "work", "inputSchema": { "type": "object" } });
        Self { prelude: String::new(), tool, on_call: on_call.into() }
    }

    pub(crate) fn replying(result: &Value) -> Self {
        Self::new(&reply(result))
    }

    /// Asks once, and then succeeds.
    pub(crate) fn asking(params: &Value) -> Self {
        Self::requesting("elicitation/create", params)
    }

    /// The same, for any kind of ask.
    pub(crate) fn requesting(method: &str, params: &Value) -> Self {
        let ask = json!({ "method": method, "params": params });
        let asking =
            json!({ "resultType": "input_required", "inputRequests": { "question": ask } });
        let done = json!({ "content": [{ "type": "text", "text": "done" }] });
        Self::new(&format!(
            "case $line in *inputResponses*) {};; *) {};; esac",
            reply(&done),
            reply(&asking)
        ))
    }

    pub(crate) fn after(self, prelude: &str) -> Self {
        Self { prelude: prelude.into(), ..self }
    }

    pub(crate) fn with_tool(mut self, key: &str, value: Value) -> Self {
        self.tool[key] = value;
        self
    }

    /// A new home, in which `sh server` starts it.
    pub(crate) fn in_new_home(self) -> Home {
        let home = Home::new();
        self.save(&home, "server");
        home
    }

    /// Start it with `sh NAME`.
    pub(crate) fn save(self, home: &Home, name: &str) {
        let Self { prelude, tool, on_call } = self;
        let discover =
            reply(&json!({ "supportedVersions": [MODERN], "capabilities": { "tools": {} } }));
        let list = reply(&json!({ "tools": [tool] }));
        let script = format!(
            r#"reply() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "$id" "$1"; }}
            refuse() {{ printf '{{"jsonrpc":"2.0","id":%s,"error":%s}}\n' "$id" "$1"; }}
            {prelude}
            while IFS= read -r line; do
              printf '%s\n' "$line" >>"$0.received"
              id=${{line#*\"id\":}}
              id=${{id%%,*}}
              case $line in
                *'"method":"notifications/'*) ;;
                *'"method":"server/discover"'*) {discover};;
                *'"method":"tools/list"'*) {list};;
                *'"method":"tools/call"'*) {on_call};;
                *) refuse '{{"code":-32601,"message":"Method not found"}}';;
              esac
            done"#
        );
        home.write(name, script);
    }
}

fn reply(result: &Value) -> String {
    format!("reply {}", shlex::try_quote(&result.to_string()).unwrap())
}

impl Home {
    /// The messages with this method that a [`Script`] has read.
    pub(crate) fn received(&self, script: &str, method: &str) -> Vec<Value> {
        let lines = self.read(&format!("{script}.received"));
        let whole = lines.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let messages = whole.map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// Waits for the first of them.
    #[track_caller]
    pub(crate) fn receives(&self, script: &str, method: &str) -> Value {
        eventually(|| self.received(script, method).into_iter().next().ok_or(method.into()))
    }
}
