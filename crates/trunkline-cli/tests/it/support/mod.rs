//! What the tests share: a home to run the binary in, and peers for it to talk to.

pub(crate) mod http;
mod process;
pub(crate) mod quirky_server;
mod script;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use self::process::{Finished, Process, eventually};
pub(crate) use self::script::Script;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_trunkline");
pub(crate) const MODERN: &str = "2026-07-28";

/// Asserts that a text, or a JSON string, contains each of the others.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = serde_json::json!($text);
        let text = text.as_str().unwrap_or_else(|| panic!("{text} is not text"));
        $(assert!(text.contains(&*$part), "{:?} is not in:\n{text}", $part);)+
    }};
}
pub(crate) use assert_has;

/// An empty directory that is the home and the working directory of the commands run in it.
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A new home, [configured](Self::configure) with these servers.
    pub(crate) fn with_servers(servers: &[(&str, &str)]) -> Self {
        let home = Self::new();
        home.configure(servers);
        home
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents.to_string()).unwrap();
    }

    /// Empty if there is no such file yet.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes `trunkline.toml`, with a command line for each server.
    pub(crate) fn configure(&self, servers: &[(&str, &str)]) {
        let entry = |(name, line): &(&str, &str)| {
            let words = shlex::split(line).unwrap();
            format!(
                "[servers.{name}]\ncommand = {}\nargs = {}\n",
                json!(words[0]),
                json!(words[1..])
            )
        };
        self.write("trunkline.toml", servers.iter().map(entry).collect::<String>());
    }

    /// Appends to `trunkline.toml`.
    pub(crate) fn add_settings(&self, settings: &str) {
        self.write("trunkline.toml", self.read("trunkline.toml") + settings);
    }

    /// A command line as a user would type it, with the binary under test as `trunkline`.
    pub(crate) fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let binaries = PathBuf::from(BINARY).with_file_name("");
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.path("")).env_clear();
        command
            .env("HOME", self.path(""))
            .env("PATH", format!("{}:/usr/bin:/bin", binaries.display()));
        command
    }

    pub(crate) fn start(&self, line: &str) -> Process {
        Process::start(&mut self.command(line))
    }

    /// Runs a command that gets no input.
    pub(crate) fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    /// Starts a server on a free port, and returns it with the URL that it announced.
    pub(crate) fn listen(&self, line: &str) -> (Process, String) {
        let server = self.start(&format!("{line} --listen 127.0.0.1:0"));
        let url = server.url();
        (server, url)
    }
}

/// A request that stands on its own, from a client that answers forms.
pub(crate) fn request(method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
    });
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

pub(crate) fn call(tool: &str, arguments: Value) -> Value {
    request("tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// The handshake of a legacy client.
pub(crate) fn initialize(version: &str, capabilities: Value) -> Value {
    let info = json!({ "name": "old", "version": "1" });
    let params =
        json!({ "protocolVersion": version, "capabilities": capabilities, "clientInfo": info });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) fn names(items: &Value) -> Vec<&str> {
    let items = items.as_array().unwrap_or_else(|| panic!("{items} is not a list"));
    items.iter().map(|item| item["name"].as_str().unwrap()).collect()
}
