//! The request that a case repeats, and the check of each reply, which fails a fast wrong answer.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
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
}

fn arguments(arguments: &Value) -> Params {
    Params::Fixed(format!(r#""arguments":{arguments},"#))
}

fn has_text(result: &Value, text: &str) -> bool {
    result["isError"] != true && result["content"][0]["text"] == text
}

/// Skips parsing a reply that equals the last correct one, so that the load can keep a server busy.
pub(super) struct Checker<'a> {
    work: &'a Workload,
    last: Option<Accepted>,
}

#[derive(Default)]
struct Accepted {
    reply: Vec<u8>,
    id: u64,
    result: String,
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: u64,
    #[serde(borrow)]
    result: &'a RawValue,
}

impl<'a> Checker<'a> {
    pub(super) fn new(work: &'a Workload) -> Self {
        Self { work, last: None }
    }

    /// Returns the id of a correct reply.
    pub(super) fn check(&mut self, reply: &[u8]) -> Result<u64> {
        if let Some(last) = self.last.as_ref().filter(|last| last.reply == reply) {
            return Ok(last.id);
        }
        let wrong = || format!("wrong reply: {:.500}", String::from_utf8_lossy(reply));
        let Reply { id, result } = serde_json::from_slice(reply).with_context(wrong)?;
        let result = result.get();
        if self.last.as_ref().is_none_or(|last| last.result != result) {
            ensure!((self.work.is_right)(&serde_json::from_str(result)?), wrong());
        }
        let last = self.last.get_or_insert_default();
        reply.clone_into(&mut last.reply);
        result.clone_into(&mut last.result);
        last.id = id;
        Ok(id)
    }

    pub(super) fn last_reply(&self) -> &[u8] {
        self.last.as_ref().map_or(&[], |last| &last.reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_reply_fails_even_after_right_ones() {
        let reply = |id, sum| {
            let content = json!([{ "type": "text", "text": "The sum is 42" }]);
            let result = json!({ "content": content, "structuredContent": { "sum": sum } });
            json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string().into_bytes()
        };
        let work = Workload::add();
        let mut checker = Checker::new(&work);
        assert!(checker.check(b"").is_err());
        for id in [1, 1, 2] {
            assert_eq!(checker.check(&reply(id, 42)).unwrap(), id);
        }
        for _ in 0..2 {
            assert!(checker.check(&reply(2, 41)).is_err());
        }
        assert!(checker.check(br#"{"jsonrpc":"2.0","id":2,"error":{"code":-32602}}"#).is_err());
    }
}
