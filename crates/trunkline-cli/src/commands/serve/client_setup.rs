//! The commands and JSON that `serve` prints for connecting each client to this gateway.

use std::path::Path;
use std::{env, io};

use serde_json::{Value, json};
use trunkline_config::{Config, Environment, ServerConfig, Transport};

use crate::settings::State;
use crate::target::token;
use crate::terminal::escape;

const NAME: &str = "trunkline";
const TOKEN_PLACEHOLDER: &str = "YOUR_TOKEN";
const NULL_DEVICE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// The command that starts this gateway on stdio, from any directory and without a shell.
pub(super) struct ClientSetup {
    program: String,
    args: Vec<String>,
    /// A desktop client lacks the shell's `PATH`, where servers find `npx`, `uvx` or `node`.
    search_path: Option<String>,
    config: Config,
}

impl ClientSetup {
    pub(super) fn new(config: &Config, server: Option<&str>, state: &State) -> io::Result<Self> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut args = vec!["serve".to_owned(), "--stdio".to_owned()];
        if let Some(path) = &config.path {
            args.extend(["--config".into(), text(path)]);
        }
        args.extend(server.map(|name| format!("--server={name}")));
        if state.is_chosen() {
            args.extend(["--state".into(), text(&state.directory()?)]);
        }
        let is_program =
            |server: &ServerConfig| matches!(server.transport, Transport::Stdio { .. });
        let searches = config.path.is_some() && config.servers.iter().any(is_program);
        Ok(Self {
            program: text(&env::current_exe()?),
            args,
            search_path: Environment::process().search_path().filter(|_| searches),
            config: config.clone(),
        })
    }

    /// With a `url`, the clients are pointed at it. Claude Desktop can only start a program.
    pub(super) fn instructions(&self, url: Option<&str>) -> String {
        let mut launched = json!({ "command": self.program, "args": self.args });
        if let Some(path) = &self.search_path {
            launched["env"] = json!({ "PATH": path });
        }
        let (claude, codex, cursor) = match url {
            // Each client reads the variable itself, so the token is written to no file.
            Some(url) if self.takes_only_tokens() => (
                format!(
                    "--transport http {NAME} {} --header 'Authorization: Bearer ${{TRUNKLINE_TOKEN}}'",
                    quote(url)
                ),
                format!("{NAME} --url {} --bearer-token-env-var TRUNKLINE_TOKEN", quote(url)),
                json!({ "url": url, "headers": { "Authorization": "Bearer ${env:TRUNKLINE_TOKEN}" } }),
            ),
            Some(url) => (
                format!("--transport http {NAME} {}", quote(url)),
                format!("{NAME} --url {}", quote(url)),
                json!({ "url": url }),
            ),
            None => {
                let words: Vec<_> =
                    [&self.program].into_iter().chain(&self.args).map(|it| quote(it)).collect();
                let command = format!("{NAME} -- {}", words.join(" "));
                (command.clone(), command, launched.clone())
            }
        };
        // A gateway of its own would need this one's files, and would know its caller only as `local`.
        let shared =
            url.filter(|_| self.config.auth.is_required() || self.config.public_url.is_some());
        let (how, desktop) = match shared {
            Some(url) => ("it starts a relay to this gateway", self.relay(url)),
            None => ("it starts a gateway of its own", launched),
        };
        let mut text = format!(
            "Claude Code:\n  claude mcp add {claude}\n\
             Codex:\n  codex mcp add {codex}\n\
             Cursor, in ~/.cursor/mcp.json:\n  {}\n\
             Claude Desktop, in claude_desktop_config.json ({how}):\n  {}\n",
            client_file(&cursor),
            client_file(&desktop),
        );
        if shared.is_some() {
            text += "  On another machine, \"command\" is the full path of trunkline there.\n";
        }
        if let Some(url) = url {
            text += &self.credentials(url);
        }
        if self.config.path.as_deref().is_some_and(is_client_file) {
            text += "\nThe client that owns this file would see each tool twice. For that client, \
                     serve a copy\nof the file, and leave only the gateway's entry in the original.\n";
        }
        text
    }

    fn takes_only_tokens(&self) -> bool {
        self.config.auth.tokens && self.config.auth.oidc.is_none()
    }

    /// An entry that relays stdio to `url`, using `tap` with its recording discarded.
    fn relay(&self, url: &str) -> Value {
        let args = ["tap", "--trace", NULL_DEVICE, "--url", url];
        let mut entry = json!({ "command": self.program, "args": args });
        if self.takes_only_tokens() {
            entry["env"] = json!({ token::VARIABLE: TOKEN_PLACEHOLDER, token::URL_VARIABLE: url });
        }
        entry
    }

    fn credentials(&self, url: &str) -> String {
        let mut text = String::new();
        if let Some(oidc) = &self.config.auth.oidc {
            text += &format!(
                "\nCallers sign in at {}: with /mcp in Claude Code, `codex mcp login {NAME}`,\n\
                 or for Claude Desktop `trunkline login {}`.\n",
                escape::line(&oidc.issuer),
                quote(url)
            );
        }
        if self.config.auth.tokens {
            text += "\n`trunkline token create USER`, with this gateway's state directory, issues a token.\n";
            text += &match self.config.auth.oidc {
                Some(_) => {
                    "A client sends it as the header `Authorization: Bearer TOKEN`.\n".into()
                }
                None => format!(
                    "Set TRUNKLINE_TOKEN to it where the client runs. For Claude Desktop, it \
                     replaces {TOKEN_PLACEHOLDER}.\n"
                ),
            };
        }
        if self.config.tls.is_some() {
            text += "\nFor a private certificate, name its issuer's PEM file in NODE_EXTRA_CA_CERTS for \
                     Claude Code,\nor in SSL_CERT_FILE for trunkline.\n";
        }
        text
    }
}

fn is_client_file(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "json") || path.ends_with(".codex/config.toml")
}

fn client_file(entry: &Value) -> String {
    escape::json(&json!({ "mcpServers": { NAME: entry } }).to_string())
}

/// Only a NUL can't be quoted, and no argument or path holds one.
fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
