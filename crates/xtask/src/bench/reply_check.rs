//! Checks each reply, so that a fast wrong answer fails the benchmark.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::workload::Workload;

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
            ensure!(self.work.is_right(&serde_json::from_str(result)?), wrong());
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
    use serde_json::json;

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
