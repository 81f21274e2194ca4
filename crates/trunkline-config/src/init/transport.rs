//! An entry's command or URL as keys of `trunkline.toml`, with its variables left as references.

use std::path::{Path, is_separator};

use serde_json::{Map, Value};

use super::rewrite_variables::rewrite;
use crate::Environment;
use crate::clients::{Client, json};
use crate::node::Node;
use crate::transport::Target;
use crate::variables::looks_like_variable;

type Table = Vec<(&'static str, Value)>;

pub(super) fn table(
    client: Client,
    node: &Node,
    environment: &Environment,
) -> Result<Table, String> {
    let reader = Reader { client, node, environment };
    match if client == Client::Codex { Target::of(node, &["url"])? } else { json::target(node)? } {
        Target::Command(command) => reader.program(command),
        Target::Url(url) => reader.remote(url),
    }
}

struct Reader<'a> {
    client: Client,
    node: &'a Node,
    environment: &'a Environment,
}

impl Reader<'_> {
    fn program(&self, command: &Node) -> Result<Table, String> {
        let env = self.pairs("env")?;
        // As in `mcp-remote --header "Authorization:${TOKEN}"`, with TOKEN in the entry's `env`.
        let is_servers = |name: &&str| {
            self.environment.var_os(name).is_none()
                && !env[*name].to_string().contains(&format!("{name}}}"))
        };
        let left_to_server: Vec<_> = env.keys().map(String::as_str).filter(is_servers).collect();

        let mut words = words(&self.text(command, &[])?);
        for argument in self.node.items_of("args")? {
            words.push(self.text(argument, &left_to_server)?);
        }
        let cwd = self.node.get("cwd").map(|cwd| self.text(cwd, &[])).transpose()?;
        let (command, args) = (words.remove(0), words);

        // Another client starts the gateway in another folder, and a desktop client in `/`.
        let is_anchored =
            |path: &str| Path::new(path).is_absolute() || path.starts_with(['~', '$']);
        let is_relative =
            |word: &String| matches!(word.split(['/', '\\']).next(), Some("." | ".."));
        if (command.contains(is_separator) && !is_anchored(&command))
            || cwd.as_deref().map_or(args.iter().any(is_relative), |cwd| !is_anchored(cwd))
        {
            return Err("it has a relative path, which starts wherever the client runs".into());
        }
        Ok(vec![
            ("command", command.into()),
            ("args", args.into()),
            ("env", env.into()),
            ("cwd", cwd.as_deref().unwrap_or("${cwd}").into()),
        ])
    }

    fn remote(&self, url: &Node) -> Result<Table, String> {
        let key = if self.client == Client::Codex { "http_headers" } else { "headers" };
        let mut headers = self.pairs(key)?;
        if let Some(variable) = self.node.read("bearer_token_env_var", Node::text)? {
            if !looks_like_variable(variable, false) {
                return Err("its `bearer_token_env_var` is not an upper-case name".into());
            }
            headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
            headers.insert("Authorization".into(), format!("Bearer ${{{variable}}}").into());
        }
        Ok(vec![("url", self.text(url, &[])?.into()), ("headers", headers.into())])
    }

    fn pairs(&self, key: &str) -> Result<Map<String, Value>, String> {
        let pair = |node: &Node| Ok((node.key.to_string(), self.text(node, &[])?.into()));
        self.node.members_of(key)?.iter().map(pair).collect()
    }

    fn text(&self, node: &Node, left_to_server: &[&str]) -> Result<String, String> {
        rewrite(node.scalar()?, self.client.syntax(), self.environment, left_to_server)
    }
}

/// `npx -y server` as three words, but a path with spaces as one. Never empty.
fn words(command: &str) -> Vec<String> {
    let first = command.split_whitespace().next();
    match first.is_none_or(|it| it.contains(['/', '\\', '='])) || command.contains(['"', '\'', '$'])
    {
        true => vec![command.trim().into()],
        false => command.split_whitespace().map(String::from).collect(),
    }
}
