//! A minimal blocking HTTP client. It speaks HTTP/1.0, which has no chunked encoding to decode.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::process::TIMEOUT;

/// A request or a response whose head has been read.
pub(crate) struct Message {
    head: String,
    pub(crate) body: BufReader<TcpStream>,
}

/// Sends one request on a new connection. `line` is its method and path.
pub(crate) fn send(
    address: SocketAddr,
    line: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<Message> {
    Message::read(write(address, line, headers, body)?)
}

/// As [`send`], but leaves the response unread.
pub(crate) fn write(
    address: SocketAddr,
    line: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address).with_context(|| format!("reaching {address}"))?;
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = body.len();
    let head = format!("{line} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {length}\r\n");
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(format!("{head}{headers}\r\n{body}").as_bytes())?;
    Ok(stream)
}

impl Message {
    pub(crate) fn read(stream: TcpStream) -> Result<Self> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            let read = body.read_line(&mut head).context("waiting for headers")?;
            ensure!(read > 0, "the connection closed before the headers ended");
        }
        Ok(Self { head, body })
    }

    pub(crate) fn first_line(&self) -> &str {
        self.head.lines().next().unwrap_or_default()
    }

    pub(crate) fn status(&self) -> u16 {
        self.first_line().split(' ').nth(1).and_then(|code| code.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        let length = self.header("Content-Length").map_or(Ok(u64::MAX), str::parse)?;
        let mut text = String::new();
        self.body.by_ref().take(length).read_to_string(&mut text)?;
        Ok(text)
    }

    /// The next JSON-RPC request or response, whether the body is one or a stream of them.
    pub(crate) fn next_json(&mut self) -> Result<Value> {
        if self.header("Content-Type").is_some_and(|it| it.starts_with("text/event-stream")) {
            for line in self.body.by_ref().lines() {
                let line = line.context("reading a stream")?;
                let data = line.strip_prefix("data:").unwrap_or_default().trim();
                if !data.is_empty() {
                    let message: Value = serde_json::from_str(data).context(line.clone())?;
                    if message.get("id").is_some() {
                        return Ok(message);
                    }
                }
            }
            bail!("the stream ended with no answer");
        }
        let text = self.text()?;
        serde_json::from_str(&text).ok().with_context(|| format!("got {}", self.first_line()))
    }
}
