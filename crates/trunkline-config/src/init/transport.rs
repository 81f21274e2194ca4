//! An entry's command or URL as keys of `trunkline.toml`, with its variables left as references.

use std::path::{Path, is_separator};

use serde_json::{Map, Value};

use crate::clients::{Client, json};
use crate::transport::Target;
use crate::variables::placeholders::{Dialect, Segment};
use crate::variables::references::Reference;
use crate::variables::{is_name_character, is_variable_name, looks_like_variable, split_name};
use crate::{Environment, Node, Syntax};

/// Variables that only an editor knows, or that would mean another folder in the gateway.
const EDITOR_VARIABLES: [&str; 7] = [
    "workspaceFolder",
    "workspaceRoot",
    "workspaceFolderBasename",
    "cwd",
    "input",
    "command",
    "config",
];

type Table = Vec<(&'static str, Value)>;

pub(super) fn table(
    client: Client,
    node: &Node,
    environment: &Environment,
) -> Result<Table, String> {
    let reader = TransportReader { client, node, environment };
    match if client == Client::Codex { Target::of(node, &["url"])? } else { json::target(node)? } {
        Target::Command(command) => reader.program(command),
        Target::Url(url) => reader.remote(url),
    }
}

struct TransportReader<'a> {
    client: Client,
    node: &'a Node,
    environment: &'a Environment,
}

impl TransportReader<'_> {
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

    /// The text with its variables in the syntax of `trunkline.toml`, and none expanded. Those in
    /// `left_to_server` are for the server to expand.
    fn text(&self, node: &Node, left_to_server: &[&str]) -> Result<String, String> {
        let (text, syntax) = (node.scalar()?, self.client.syntax());
        if syntax == Syntax::Literal {
            return Ok(text.replace("${", "$${"));
        } else if let Syntax::Only(dialect) = syntax {
            return rewrite_placeholders(text, dialect);
        }
        if text.contains("$${") {
            return Err("it has `$${`, which means something else in trunkline.toml".into());
        }
        let mut pieces = text.split('$');
        let mut output = pieces.next().unwrap_or_default().to_owned();
        for ((at, _), piece) in text.match_indices('$').zip(pieces) {
            let is_braced = piece.starts_with('{');
            let (name, rest) = split_name(&piece[usize::from(is_braced)..]);
            if is_braced && EDITOR_VARIABLES.contains(&name) && rest.starts_with([':', '}']) {
                let more = if rest.starts_with(':') { ":…" } else { "" };
                return Err(format!("only the client can fill in ${{{name}{more}}}"));
            }
            let is_servers = left_to_server.contains(&name);
            let is_bare_variable = syntax == Syntax::Gemini
                && !is_braced
                && !is_servers
                && (looks_like_variable(name, output.ends_with(is_name_character))
                    || (is_variable_name(name) && self.environment.var_os(name).is_some()));
            if is_bare_variable && output.ends_with('$') {
                return Err(
                    "it has `$$` before a variable, which trunkline.toml can't spell".into()
                );
            } else if is_bare_variable {
                output += &format!("${{{name}}}{rest}");
            } else {
                let stays_text = is_braced
                    && ((is_servers && rest.starts_with('}'))
                        || !Reference::at(&text[at + 2..]).is_known());
                output.extend([if stays_text { "$$" } else { "$" }, piece]);
            }
        }
        Ok(output)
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

fn rewrite_placeholders(text: &str, dialect: Dialect) -> Result<String, String> {
    let mut output = String::new();
    for piece in dialect.pieces(text) {
        let (name, default) = match piece {
            Segment::Text(text) => {
                output += &text.replace("${", "$${");
                continue;
            }
            Segment::Variable(name) => (name, ""),
            Segment::OptionalVariable(name) => (name, ":-"),
            Segment::File(_) => return Err("only the client can fill in what a file holds".into()),
            Segment::Input(_) => return Err("only the client can fill in its inputs".into()),
            Segment::Workspace => {
                return Err("only the client can fill in ${workspaceFolder}".into());
            }
        };
        if output.ends_with('$') || !is_variable_name(name) {
            return Err("it has a variable that trunkline.toml can't spell".into());
        }
        let is_plain = Reference::at(&format!("{name}}}")).variable().is_some();
        output += &format!("${{{}{name}{default}}}", if is_plain { "" } else { "env:" });
    }
    Ok(output)
}
