//! `trunkline ask` and `trunkline chat`, with a scripted model.

mod bad_input;
mod chat;
mod consent;
mod guard;
mod lists;
mod printing;
mod scenarios;

use std::process::Command;

use serde_json::{Value, json};

use crate::scripted::{Format, Line, Scripted};
use crate::support::{Finished, Home, Process, Script};

const DEMO: &str = "-- trunkline sample demo";
const SCRIPT: &str = "-- sh server";
const CONFIG: &str = "--config trunkline.toml";
/// No rule of redaction knows this shape.
const KEY: &str = "orange-teapot-42";

/// A home, and a model that the commands run there talk to.
struct Fixture {
    home: Home,
    model: Scripted,
}

impl Fixture {
    fn new(script: impl IntoIterator<Item = Line>) -> Self {
        Self::with_format(Format::OpenAi, script)
    }

    fn with_format(format: Format, script: impl IntoIterator<Item = Line>) -> Self {
        Self { home: Home::new(), model: Scripted::start(format, script) }
    }

    /// Saves the server that [`SCRIPT`] starts.
    fn with(self, server: Script) -> Self {
        server.save(&self.home, "server");
        self
    }

    /// `line` starts with `ask` or `chat`.
    fn command(&self, launcher: &str, line: &str) -> Command {
        let (verb, rest) = line.split_once(' ').unwrap();
        let (model, url) = (self.model.model(), self.model.base_url());
        let line = format!("{launcher} trunkline {verb} --model {model} --base-url {url} {rest}");
        let mut command = self.home.command(&line);
        command.env(self.model.key_variable(), KEY).env("NO_COLOR", "1");
        command.env(self.model.key_variable().replace("API_KEY", "BASE_URL"), url);
        command
    }

    fn start(&self, line: &str) -> Process {
        Process::start(&mut self.command("", line))
    }

    fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    fn run_with_input(&self, input: &str, line: &str) -> Finished {
        let mut process = self.start(line);
        process.type_in(input);
        process.finish()
    }

    /// On a controlling terminal, where Ctrl-C is a signal.
    fn on_screen(&self, line: &str) -> Process {
        Process::on_screen(self.command("setsid --ctty", line))
    }

    /// How many calls the server of [`SCRIPT`] has read.
    fn calls_received(&self) -> usize {
        self.home.received("server", "tools/call").len()
    }

    /// The messages of the model's last request, as JSON text.
    fn conversation(&self) -> String {
        self.model.requests().pop().unwrap()["messages"].to_string()
    }
}

impl Process {
    /// Waits for `prompt`, types a line, and returns what was shown.
    #[track_caller]
    fn answer(&mut self, prompt: &str, line: &str) -> String {
        let shown = self.says(prompt);
        self.type_in(&format!("{line}\n"));
        shown
    }
}

fn working_server() -> Script {
    Script::replying(&json!({ "content": [{ "type": "text", "text": "worked" }] }))
}

fn outcomes(calls: &Value) -> Vec<&str> {
    calls.as_array().unwrap().iter().map(|call| call["outcome"].as_str().unwrap()).collect()
}
