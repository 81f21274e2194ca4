//! A model that follows a script, on loopback, in the OpenAI or the Anthropic format. Like the real
//! services, it refuses a conversation in which calls and results don't pair up.

#![allow(dead_code, reason = "two crates' tests share this file")]

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    OpenAi,
    Anthropic,
}

pub(crate) const FORMATS: [Format; 2] = [Format::OpenAi, Format::Anthropic];

/// One reply.
#[derive(Debug, Clone, Default)]
pub(crate) struct Line {
    text: String,
    calls: Vec<(String, String)>,
    ending: Ending,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    Whole,
    AtTokenLimit,
    /// The connection closes before the stream's last events.
    Broken,
    /// The stream stays open until the client leaves.
    Hanging,
}

pub(crate) fn say(text: &str) -> Line {
    Line { text: text.into(), ..Line::default() }
}

/// `arguments` is a JSON value, or any text.
pub(crate) fn call(tool: &str, arguments: impl ToString) -> Line {
    Line::default().and(tool, arguments)
}

impl Line {
    pub(crate) fn and(mut self, tool: &str, arguments: impl ToString) -> Self {
        self.calls.push((tool.into(), arguments.to_string()));
        self
    }

    pub(crate) fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

pub(crate) struct Scripted {
    format: Format,
    origin: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Scripted {
    pub(crate) fn start(format: Format, script: impl IntoIterator<Item = Line>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let (mut script, seen): (VecDeque<_>, _) = (script.into_iter().collect(), requests.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some((path, body)) = read_request(&stream) else { continue };
                seen.lock().unwrap().push(body.clone());
                let number = seen.lock().unwrap().len();
                let line = check(format, &path, &body)
                    .and_then(|()| script.pop_front().ok_or("the script has ended".into()));
                thread::spawn(move || respond(&mut stream, format, number, line));
            }
        });
        Self { format, origin, requests }
    }

    /// For `--model`.
    pub(crate) fn model(&self) -> &'static str {
        match self.format {
            Format::OpenAi => "openai:scripted",
            Format::Anthropic => "anthropic:scripted",
        }
    }

    pub(crate) fn key_variable(&self) -> &'static str {
        match self.format {
            Format::OpenAi => "OPENAI_API_KEY",
            Format::Anthropic => "ANTHROPIC_API_KEY",
        }
    }

    pub(crate) fn base_url(&self) -> String {
        match self.format {
            Format::OpenAi => format!("{}/v1", self.origin),
            Format::Anthropic => self.origin.clone(),
        }
    }

    /// The body of each request so far.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    /// The names of the tools in the last request.
    pub(crate) fn offered(&self) -> Vec<String> {
        let last = self.requests().pop().unwrap();
        let name = |tool: &Value| text(&tool.get("function").unwrap_or(tool)["name"]);
        items(&last["tools"]).iter().map(name).collect()
    }

    /// The text of every call's result in the last request.
    pub(crate) fn told(&self) -> Vec<String> {
        let last = self.requests().pop().unwrap();
        items(&last["messages"]).iter().flat_map(results).map(|it| text(&it["content"])).collect()
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(content: &Value) -> String {
    let blocks = items(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().map_or_else(|| blocks.collect::<Vec<_>>().join("\n"), str::to_owned)
}

fn results(message: &Value) -> Vec<&Value> {
    let blocks = items(&message["content"]).iter().filter(|it| it["type"] == "tool_result");
    blocks.chain((message["role"] == "tool").then_some(message)).collect()
}

fn check(format: Format, path: &str, body: &Value) -> Result<(), String> {
    let expected = if format == Format::OpenAi { "/v1/chat/completions" } else { "/v1/messages" };
    if path != expected || body["stream"] != true {
        return Err(format!("{path} is not a streamed request to {expected}"));
    }
    let mut open: Vec<&Value> = Vec::new();
    for message in items(&body["messages"]) {
        let answered = results(message);
        for result in &answered {
            let id = result.get("tool_use_id").unwrap_or(&result["tool_call_id"]);
            open.remove(open.iter().position(|it| *it == id).ok_or(format!("{id} is no call"))?);
        }
        if answered.is_empty() && !open.is_empty() {
            break;
        }
        let uses = items(&message["content"]).iter().filter(|it| it["type"] == "tool_use");
        open.extend(uses.chain(items(&message["tool_calls"])).map(|call| &call["id"]));
    }
    open.first().map_or(Ok(()), |id| Err(format!("the call {id} has no result")))
}

fn read_request(stream: &TcpStream) -> Option<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|it| !it.is_empty()).map(|it| it.to_lowercase()).collect();
    let length =
        head.iter().find_map(|it| it.strip_prefix("content-length:"))?.trim().parse().ok()?;
    let body = serde_json::from_reader(reader.take(length)).ok()?;
    Some((head[0].split(' ').nth(1)?.into(), body))
}

fn respond(stream: &mut TcpStream, format: Format, number: usize, line: Result<Line, String>) {
    let head = |status, kind| {
        format!("HTTP/1.1 {status}\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n")
    };
    let response = match &line {
        Err(message) => {
            let body = json!({"error": {"type": "invalid_request_error", "message": message}});
            head("400 Bad Request", "application/json") + &body.to_string()
        }
        Ok(line) => {
            let [start, end] = if format == Format::OpenAi {
                openai(line, number)
            } else {
                anthropic(line, number)
            };
            let ends = matches!(line.ending, Ending::Whole | Ending::AtTokenLimit);
            head("200 OK", "text/event-stream") + &start + if ends { &end } else { "" }
        }
    };
    if stream.write_all(response.as_bytes()).is_ok()
        && line.is_ok_and(|line| line.ending == Ending::Hanging)
    {
        drop(stream.read_to_end(&mut Vec::new()));
    }
}

fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty())
}

/// The stream's content, and its ending. Each reply counts 100 tokens in and 10 out.
fn openai(line: &Line, number: usize) -> [String; 2] {
    let chunk = |delta: Value, reason: Option<&str>| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
        )
    };
    let mut start = chunk(json!({"role": "assistant"}), None);
    start.extend(halves(&line.text).map(|half| chunk(json!({"content": half}), None)));
    for (index, (name, arguments)) in line.calls.iter().enumerate() {
        let (id, function) =
            (format!("call_{number}_{index}"), json!({"name": name, "arguments": ""}));
        let opening = json!({"index": index, "id": id, "type": "function", "function": function});
        let rest =
            halves(arguments).map(|it| json!({"index": index, "function": {"arguments": it}}));
        start.extend(
            [opening].into_iter().chain(rest).map(|it| chunk(json!({"tool_calls": [it]}), None)),
        );
    }
    let reason = reason(line, ["length", "stop", "tool_calls"]);
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    let usage = json!({"choices": [], "usage": usage});
    [start, chunk(json!({}), Some(reason)) + &format!("data: {usage}\n\ndata: [DONE]\n\n")]
}

fn anthropic(line: &Line, number: usize) -> [String; 2] {
    let event =
        |data: Value| format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap());
    let message = json!({"role": "assistant", "content": [], "usage": {"input_tokens": 100, "output_tokens": 0}});
    let mut start = event(json!({"type": "message_start", "message": message}));
    let text = (!line.text.is_empty())
        .then(|| (json!({"type": "text", "text": ""}), "text_delta", "text", &line.text));
    let calls = line.calls.iter().enumerate().map(|(index, (name, arguments))| {
        let id = format!("toolu_{number}_{index}");
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        (block, "input_json_delta", "partial_json", arguments)
    });
    for (index, (block, kind, key, whole)) in text.into_iter().chain(calls).enumerate() {
        start +=
            &event(json!({"type": "content_block_start", "index": index, "content_block": block}));
        for half in halves(whole) {
            let delta = json!({"type": kind, key: half});
            start += &event(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        start += &event(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": reason(line, ["max_tokens", "end_turn", "tool_use"])});
    let end =
        event(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}));
    [start, end + &event(json!({"type": "message_stop"}))]
}

fn reason(line: &Line, [at_limit, answered, called]: [&'static str; 3]) -> &'static str {
    match line.ending {
        Ending::AtTokenLimit => at_limit,
        _ if line.calls.is_empty() => answered,
        _ => called,
    }
}
