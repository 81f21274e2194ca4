//! The request that a case repeats, and the check of its result.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::policy::LIMIT_OF_A;

const SUM: &str = "The sum is 42";

pub(super) struct Workload {
    pub(super) method: &'static str,
    pub(super) tool: Option<&'static str>,
    /// How many requests are in flight on one HTTP connection.
    pub(super) depth: usize,
    params: Params,
    is_right: Box<dyn Fn(&Value) -> bool>,
}

/// Members of `params`, besides the tool's name and `_meta`, each followed by a comma.
enum Params {
    Fixed(String),
    /// No two requests have the same numbers, so no cache helps. Their sum is always 42, so bare
    /// hyper's fixed reply is correct.
    Addends,
}

impl Workload {
    pub(super) fn add() -> Self {
        Self::call("add", Params::Addends, |result| {
            has_text(result, SUM) && result["structuredContent"]["sum"].as_f64() == Some(42.0)
        })
    }

    /// For the README's server, which gives no structured content.
    pub(super) fn add_text_only() -> Self {
        Self::call("add", Params::Addends, |result| has_text(result, SUM))
    }

    pub(super) fn denied_add() -> Self {
        Self::call("add", arguments(&json!({ "a": LIMIT_OF_A, "b": 1 })), |result| {
            result["isError"] == true && result["_meta"]["trunkline/outcome"] == "denied"
        })
    }

    pub(super) fn echo(message: String) -> Self {
        let params = arguments(&json!({ "message": message }));
        Self::call("echo", params, move |result| has_text(result, &message))
    }

    pub(super) fn list(count: usize) -> Self {
        let is_whole = |tool: &Value| tool["name"].is_string() && tool["inputSchema"].is_object();
        Self::other("tools/list", "", move |result| {
            let tools = result["tools"].as_array();
            tools.is_some_and(|tools| tools.len() == count && tools.iter().all(is_whole))
        })
    }

    /// Its result comes only when the server stops.
    pub(super) fn listen() -> Self {
        let params = r#""notifications":{"toolsListChanged":true},"#;
        Self::other("subscriptions/listen", params, |result| result["resultType"] == "complete")
    }

    /// With requests sent many at a time, the load leaves most of its core to the server.
    pub(super) fn pipelined(self) -> Self {
        Self { depth: 32, ..self }
    }

    fn call(tool: &'static str, params: Params, check: impl Fn(&Value) -> bool + 'static) -> Self {
        Self { method: "tools/call", tool: Some(tool), depth: 1, params, is_right: Box::new(check) }
    }

    fn other(method: &'static str, params: &str, check: impl Fn(&Value) -> bool + 'static) -> Self {
        Self { method, tool: None, ..Self::call("", Params::Fixed(params.into()), check) }
    }

    /// The members of `params` that are particular to the workload, in the request with this serial
    /// number.
    pub(super) fn params(&self, serial: u64) -> Cow<'_, str> {
        match &self.params {
            Params::Fixed(params) => params.into(),
            Params::Addends => {
                format!(r#""arguments":{{"a":{},"b":-{serial}}},"#, serial + 42).into()
            }
        }
    }

    pub(super) fn is_right(&self, result: &Value) -> bool {
        (self.is_right)(result)
    }
}

fn arguments(arguments: &Value) -> Params {
    Params::Fixed(format!(r#""arguments":{arguments},"#))
}

fn has_text(result: &Value, text: &str) -> bool {
    result["isError"] != true && result["content"][0]["text"] == text
}
