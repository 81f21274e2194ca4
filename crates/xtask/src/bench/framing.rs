//! Writes requests and splits replies, as HTTP/1.1 or as lines on stdio.

use std::borrow::Cow;
use std::io::{BufRead, Write};

use anyhow::{Result, anyhow, ensure};
use httparse::Status::Complete;
use serde_json::json;

use super::testbed::Server;
use super::workload::Workload;
use crate::era::Era;

const REVISION: &str = Era::Modern.revision();

/// The id of every request that has an HTTP connection to itself, since bare hyper can't read one.
const HTTP_ID: u64 = 1;

/// The JSON or the body of a whole reply, and what follows it.
type SplitReply<'a> = Option<(Cow<'a, [u8]>, &'a [u8])>;

pub(super) struct Framing<'a> {
    work: &'a Workload,
    /// The headers, up to the value of `Content-Length`. `None` on stdio.
    head: Option<String>,
    /// The message up to the workload's parameters.
    opening: String,
    /// The message from after those parameters to its id.
    closing: String,
    written: u64,
}

impl<'a> Framing<'a> {
    pub(super) fn to(server: &Server, work: &'a Workload) -> Self {
        let Some(host) = server.process.address else { return Self::lines(server.prefix, work) };
        let name = work.tool.map(|tool| format!("Mcp-Name: {}{tool}\r\n", server.prefix));
        let token = server.token.as_ref().map(|token| format!("Authorization: Bearer {token}\r\n"));
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {REVISION}\r\n\
             Mcp-Method: {}\r\n{}{}Content-Length: ",
            work.method,
            name.unwrap_or_default(),
            token.unwrap_or_default(),
        );
        Self { head: Some(head), ..Self::lines(server.prefix, work) }
    }

    /// For a server on stdio that puts `prefix` before the name of a tool.
    pub(super) fn lines(prefix: &str, work: &'a Workload) -> Self {
        let name = work.tool.map(|tool| format!(r#""name":"{prefix}{tool}","#)).unwrap_or_default();
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let opening = format!(r#"{{"jsonrpc":"2.0","method":"{}","params":{{{name}"#, work.method);
        let closing = format!(r#""_meta":{meta}}},"id":"#);
        Self { work, head: None, opening, closing, written: 0 }
    }

    pub(super) fn one_request(mut self) -> Result<Vec<u8>> {
        let mut request = Vec::new();
        self.write_request(&mut request)?;
        Ok(request)
    }

    /// Appends the next request, and returns its id.
    pub(super) fn write_request(&mut self, out: &mut Vec<u8>) -> Result<u64> {
        self.written += 1;
        let (opening, params, closing) =
            (&self.opening, self.work.params(self.written), &self.closing);
        let Some(head) = &self.head else {
            writeln!(out, "{opening}{params}{closing}{}}}", self.written)?;
            return Ok(self.written);
        };
        let id = if self.work.depth > 1 { self.written } else { HTTP_ID };
        let length = opening.len() + params.len() + closing.len() + id.ilog10() as usize + 2;
        write!(out, "{head}{length}\r\n\r\n{opening}{params}{closing}{id}}}")?;
        Ok(id)
    }

    pub(super) fn split_reply<'b>(&self, bytes: &'b [u8]) -> Result<SplitReply<'b>> {
        if self.head.is_some() {
            return split_response(bytes);
        }
        let (line, rest) = bytes.split_at({ bytes }.skip_until(b'\n')?);
        Ok(line.strip_suffix(b"\n").map(|line| (line.into(), rest)))
    }
}

pub(super) fn split_response(bytes: &[u8]) -> Result<SplitReply<'_>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut response = httparse::Response::new(&mut headers);
    let Complete(head) = response.parse(bytes)? else { return Ok(None) };
    ensure!(response.code == Some(200), "expected 200: {:.500}", String::from_utf8_lossy(bytes));
    let length = response.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
    let Some(length) = length else { return split_chunked(&bytes[head..]) };
    let split = bytes[head..].split_at_checked(str::from_utf8(length.value)?.parse()?);
    Ok(split.map(|(body, rest)| (body.into(), rest)))
}

fn split_chunked(mut bytes: &[u8]) -> Result<SplitReply<'_>> {
    let mut body = Vec::new();
    loop {
        let size = httparse::parse_chunk_size(bytes);
        let size = size.map_err(|_| anyhow!("a response has neither a length nor chunks"))?;
        let Complete((start, size)) = size else { return Ok(None) };
        let end = start + usize::try_from(size)?;
        let Some(rest) = bytes.get(end + "\r\n".len()..) else { return Ok(None) };
        if size == 0 {
            return Ok(Some((body.into(), rest)));
        }
        body.extend_from_slice(&bytes[start..end]);
        bytes = rest;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn each_add_has_other_numbers() {
        let (work, mut lines) = (Workload::add(), Vec::new());
        let mut framing = Framing::lines("", &work);
        for _ in 0..2 {
            framing.write_request(&mut lines).unwrap();
        }
        let requests = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>();
        let arguments: Value =
            requests.map(|it| it.unwrap()["params"]["arguments"].take()).collect();
        assert_eq!(arguments, json!([{ "a": 43, "b": -1 }, { "a": 44, "b": -2 }]));
    }

    #[test]
    fn a_chunked_response_counts_only_when_it_is_whole() {
        let response = b"HTTP/1.1 200 OK\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
        for length in 0..response.len() {
            assert_eq!(split_response(&response[..length]).unwrap(), None);
        }
        assert_eq!(split_response(response).unwrap(), Some((b"abc".into(), &b""[..])));
    }
}
