//! An HTTP server on loopback that gives set responses in order, and keeps the requests.

#![allow(dead_code, reason = "two crates' tests share this file")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

#[derive(Clone)]
pub(crate) struct Response {
    bytes: String,
    stays_open: bool,
}

impl Response {
    /// `headers` are whole lines. The body ends where the connection does.
    pub(crate) fn new(status: u16, headers: &[&str], body: impl ToString) -> Self {
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} \r\nconnection: close\r\n{headers}\r\n");
        Self { bytes: head + &body.to_string(), stays_open: false }
    }

    pub(crate) fn ok(frames: &[String]) -> Self {
        Self::new(200, &[], frames.concat())
    }

    /// The connection closes without a byte.
    pub(crate) fn none() -> Self {
        Self { bytes: String::new(), stays_open: false }
    }

    /// The connection stays open until the client leaves.
    pub(crate) fn left_open(self) -> Self {
        Self { stays_open: true, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    /// The path and the query.
    pub(crate) target: String,
    headers: Vec<(String, String)>,
    pub(crate) body: Value,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut head =
            reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let target = head.next()?.strip_prefix("POST ")?.split(' ').next()?.to_owned();
        let header =
            |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.into()));
        let request =
            Self { target, headers: head.filter_map(header).collect(), body: Value::Null };
        let length = request.header("content-length")?.parse().ok()?;
        Some(Self { body: serde_json::from_reader(reader.take(length)).ok()?, ..request })
    }
}

pub(crate) struct Endpoint {
    pub(crate) origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Endpoint {
    pub(crate) fn start(responses: impl IntoIterator<Item = Response>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let (mut responses, seen) = (Vec::from_iter(responses).into_iter(), requests.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = Request::read(&stream) else { continue };
                seen.lock().unwrap().push(request);
                let response = responses.next().unwrap_or(Response::new(400, &[], "one too many"));
                if stream.write_all(response.bytes.as_bytes()).is_ok() && response.stays_open {
                    drop(stream.read_to_end(&mut Vec::new()));
                }
            }
        });
        Self { origin, requests }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
