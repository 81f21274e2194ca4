//! A gateway with mock servers and many users, and those users' requests.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::bench::gateway::{POLICY_FILE, token};
use crate::bench::testbed::{Server, Testbed};
use crate::era::Era;
use crate::http::{self, Message};
use crate::process::server_table;
use crate::workspace::empty_dir;

/// The text of `trunkline.toml`'s server tables, and that of the policy.
pub(super) struct Deployment<'a> {
    testbed: &'a Testbed,
    pub(super) servers: String,
    pub(super) policy: String,
}

impl<'a> Deployment<'a> {
    pub(super) fn new(testbed: &'a Testbed) -> Self {
        Self { testbed, servers: String::new(), policy: String::new() }
    }

    /// Adds a mock server on the load's core. The group of the same name may use it.
    pub(super) fn mock(&mut self, name: &str, kind: &str, settings: &str) -> Result<()> {
        let mut command = self.testbed.load_core.command(env::current_exe()?);
        self.servers += &server_table(name, command.args(["mock-server", kind]));
        self.servers += &format!("{settings}\n");
        self.permit(name);
        Ok(())
    }

    pub(super) fn http(&mut self, name: &str, server: &Server) -> Result<()> {
        self.servers += &format!("[servers.{name}]\nurl = {:?}\n", server.process.url()?);
        self.permit(name);
        Ok(())
    }

    fn permit(&mut self, name: &str) {
        self.policy += &format!(
            "permit (principal in Group::{name:?}, action, resource in Server::{name:?});\n"
        );
    }

    /// Writes the files, and gives the arguments to `trunkline`, the program or a wrapper of it.
    pub(super) fn command(&self, mut trunkline: Command) -> Result<Command> {
        let (testbed, servers) = (self.testbed, &self.servers);
        empty_dir(&testbed.path("gateway"))?;
        fs::write(testbed.path(POLICY_FILE), &self.policy)?;
        let config = format!(
            "[trust]\nlock = \"gateway/trunkline.lock\"\n[auth]\ntokens = true\n\
             [policy]\nfile = {POLICY_FILE:?}\n{servers}"
        );
        fs::write(testbed.path("trunkline.toml"), config)?;
        testbed.serve_arguments(&mut trunkline, &testbed.path("trunkline.toml"));
        Ok(trunkline)
    }

    pub(super) fn start(&self) -> Result<Server> {
        self.testbed.start_gateway(&mut self.command(self.testbed.server_core.trunkline()?)?)
    }

    pub(super) fn user(&self, gateway: &Server, name: &str, groups: &[&str]) -> Result<User> {
        let token = token(self.testbed, &mut self.testbed.load_core.trunkline()?, name, groups)?;
        User::new(gateway, &token)
    }
}

#[derive(Clone)]
pub(super) struct User {
    address: SocketAddr,
    authorization: String,
}

/// What came back: an outcome's name or an HTTP status, and the message that held it.
pub(super) struct Answer {
    pub(super) outcome: String,
    pub(super) message: Value,
}

impl User {
    pub(super) fn new(gateway: &Server, token: &str) -> Result<Self> {
        Ok(Self { address: gateway.process.address()?, authorization: format!("Bearer {token}") })
    }

    /// Sends a call, and leaves its answer unread.
    pub(super) fn begin(&self, tool: &str, arguments: &str) -> Result<TcpStream> {
        self.send("tools/call", tool, &format!(r#""name":"{tool}","arguments":{arguments},"#))
    }

    pub(super) fn call(&self, tool: &str, arguments: &str) -> Result<Answer> {
        Answer::read(self.begin(tool, arguments)?)
    }

    /// The number of tools, on all pages.
    pub(super) fn list(&self) -> Result<usize> {
        let (mut count, mut params) = (0, String::new());
        loop {
            let page = Answer::read(self.send("tools/list", "", &params)?)?.require("ok")?;
            count += page["result"]["tools"].as_array().map_or(0, Vec::len);
            let Some(cursor) = page["result"].get("nextCursor") else { return Ok(count) };
            params = format!(r#""cursor":{cursor},"#);
        }
    }

    pub(super) fn subscribe(&self) -> Result<TcpStream> {
        let params = r#""notifications":{"toolsListChanged":true},"#;
        self.send("subscriptions/listen", "", params)
    }

    fn send(&self, method: &str, name: &str, params: &str) -> Result<TcpStream> {
        let revision = Era::Modern.revision();
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": revision,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params}"_meta":{meta}}}}}"#
        );
        let mut headers = vec![
            ("Authorization", &*self.authorization),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
            ("MCP-Protocol-Version", revision),
            ("Mcp-Method", method),
        ];
        headers.extend((!name.is_empty()).then_some(("Mcp-Name", name)));
        http::write(self.address, "POST /mcp", &headers, &body)
    }
}

impl Answer {
    pub(super) fn read(stream: TcpStream) -> Result<Self> {
        Self::of(Message::read(stream)?)
    }

    pub(super) fn of(mut response: Message) -> Result<Self> {
        let message = response.next_json()?;
        let (result, error) = (&message["result"], &message["error"]);
        let named = [&result["_meta"], &error["data"]].map(|it| it["trunkline/outcome"].as_str());
        let outcome = match (response.status(), named[0].or(named[1])) {
            (200, Some(outcome)) => outcome.into(),
            (200, None) if result.is_object() && result["isError"] != true => "ok".into(),
            (200, None) => format!("error {}", error["code"]),
            (status, _) => status.to_string(),
        };
        Ok(Self { outcome, message })
    }

    pub(super) fn require(self, outcome: &str) -> Result<Value> {
        ensure!(self.outcome == outcome, "expected {outcome}: {:.500}", self.message.to_string());
        Ok(self.message)
    }
}
