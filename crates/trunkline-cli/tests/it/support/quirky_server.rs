//! A legacy server on HTTP that works with forgiving clients, despite the quirks that it is given.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::http::{listen, read_message};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    /// It compresses with gzip whatever it is told, and calls that by this name.
    Compresses(&'static str),
    /// The status for `server/discover`.
    FailsTheProbe(u16),
    /// It answers in event streams.
    Streams,
    /// Its tool's result is `café` in Latin-1.
    WritesLatin1,
    /// It knows a session only by the cookie `node`.
    NeedsItsCookie,
    DeclaresNothing,
    /// The cursor on its only page.
    EndsListsWith(&'static str),
}

/// It has the tool `work` and the prompt `greet`. Returns its URL.
pub(crate) fn serve(quirks: &[Quirk]) -> String {
    let quirks = quirks.to_vec();
    listen(move |mut stream| {
        let (head, body) = read_message(&stream);
        let request = serde_json::from_str(&body).unwrap_or_default();
        let _ = stream.write_all(&response(&quirks, &head, &request));
    })
}

fn response(quirks: &[Quirk], head: &str, request: &Value) -> Vec<u8> {
    let method = request["method"].as_str().unwrap_or_default();
    let mut status = if head.starts_with("post") { 200 } else { 405 };
    let (mut headers, mut kind) = ("Mcp-Session-Id: one\r\n".to_owned(), "application/json");
    let mut message = answer(method, request["params"]["name"] == "work");
    (message["jsonrpc"], message["id"]) = (json!("2.0"), request["id"].clone());
    for quirk in quirks {
        match (quirk, method) {
            (Quirk::FailsTheProbe(with), "server/discover") => status = *with,
            (Quirk::NeedsItsCookie, "initialize") => headers += "Set-Cookie: node=walnut-7\r\n",
            (Quirk::NeedsItsCookie, _) if !head.contains("cookie: node=walnut-7") => status = 404,
            (Quirk::DeclaresNothing, "initialize") => message["result"]["capabilities"] = json!({}),
            (Quirk::EndsListsWith(cursor), "tools/list") => {
                message["result"]["nextCursor"] = json!(cursor);
            }
            _ => {}
        }
    }
    let mut text = message.to_string();
    if status != 200 || request["id"].is_null() {
        (status, text) = (status.max(202), String::new());
    } else if quirks.contains(&Quirk::Streams) {
        (kind, text) = ("text/event-stream", format!("data: {text}\n\n"));
    }
    let mut body = match quirks.contains(&Quirk::WritesLatin1) {
        true => text.chars().map(|it| u8::try_from(it).unwrap()).collect(),
        false => text.into_bytes(),
    };
    for quirk in quirks {
        if let Quirk::Compresses(name) = quirk {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body).unwrap();
            body = encoder.finish().unwrap();
            headers += &format!("Content-Encoding: {name}\r\n");
        }
    }
    let head = format!(
        "HTTP/1.1 {status} Status\r\nConnection: close\r\nContent-Type: {kind}\r\n{headers}\
         Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), &body].concat()
}

fn answer(method: &str, is_for_work: bool) -> Value {
    let tool =
        json!({ "name": "work", "description": "Works", "inputSchema": { "type": "object" } });
    let result = match method {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {}, "prompts": {} },
            "serverInfo": { "name": "awkward", "version": "1" },
        }),
        "tools/list" => json!({ "tools": [tool] }),
        "prompts/list" => json!({ "prompts": [{ "name": "greet" }] }),
        "tools/call" if is_for_work => json!({ "content": [{ "type": "text", "text": "café" }] }),
        "tools/call" => return json!({ "error": { "code": -32602, "message": "Unknown tool" } }),
        _ => return json!({ "error": { "code": -32601, "message": "Method not found" } }),
    };
    json!({ "result": result })
}
