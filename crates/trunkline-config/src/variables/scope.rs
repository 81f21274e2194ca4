//! Expands the variables and relative paths in one file's values.
//!
//! The clients that have `${NAME}` don't conflict in their other forms, so all forms are read in
//! any such file. The exception is a bare `$NAME`: a variable to Gemini CLI and Copilot CLI, and
//! part of a password to everyone else.

use std::collections::{BTreeMap, HashMap};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use trunkline_redact::escape;

use crate::document::read_text;
use crate::environment::path_text;
use crate::error::FaultKind;
use crate::variables::placeholders::{Dialect, Segment};
use crate::variables::{
    is_name_character, is_variable_name, looks_like_variable, references, split_name,
};
use crate::{Environment, Fault, Node};

/// How deep `${A:-${B:-…}}` may go.
const MAX_DEFAULT_DEPTH: usize = 8;
const PLUGIN_OPTION: &str = "user_config.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// `${…}`, and `$${` for a literal `${`.
    Native,
    /// `${…}`.
    Braced,
    /// `${…}` and `$NAME`.
    Gemini,
    /// Only the placeholders of one client.
    Only(Dialect),
    /// No variables, as in Codex.
    Literal,
}

#[derive(Clone)]
pub(crate) struct Scope<'a> {
    pub(crate) environment: &'a Environment,
    pub(crate) syntax: Syntax,
    /// Where relative paths start.
    pub(crate) base: PathBuf,
    /// The folder that the file's servers run in. A client's user-level file has none.
    pub(crate) project: Option<PathBuf>,
    /// The default answers to VS Code's `${input:ID}`.
    pub(crate) inputs: HashMap<&'a str, &'a str>,
    /// The folder of the file itself, where `{file:PATH}` starts.
    pub(crate) directory: PathBuf,
    /// Variables that the client sets for the file, and for its servers.
    pub(crate) exported: BTreeMap<String, String>,
    /// Variables from the client's own files of secrets.
    pub(crate) secrets: BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(environment: &'a Environment, syntax: Syntax, project: &Path) -> Self {
        let (base, directory, project) = (project.into(), project.into(), Some(project.into()));
        let (inputs, exported, secrets) = Default::default();
        Self { environment, syntax, base, project, inputs, directory, exported, secrets }
    }

    /// The node's text with its variables expanded.
    pub(crate) fn text(&self, node: &Node) -> Result<String, Fault> {
        self.argument(node, &BTreeMap::new())
    }

    /// Like `text`, but a variable that only the server's own `env` sets is left for the server to
    /// expand. `mcp-remote` is set up that way, to keep a token out of the process list.
    pub(crate) fn argument(
        &self,
        node: &Node,
        server_env: &BTreeMap<String, String>,
    ) -> Result<String, Fault> {
        let text = Expansion { scope: self, node, server_env }.expand(node.scalar()?, 0)?;
        if text.contains('\0') {
            return Err(node.invalid("remove the NUL character"));
        }
        Ok(text)
    }

    /// The node as an absolute path.
    pub(crate) fn path(&self, node: &Node) -> Result<PathBuf, Fault> {
        self.resolve(node, &self.base, &self.text(node)?)
    }

    pub(crate) fn resolve(&self, node: &Node, base: &Path, path: &str) -> Result<PathBuf, Fault> {
        self.environment.resolve(base, Path::new(path)).ok_or_else(|| unset_variable(node, "HOME"))
    }

    /// The project's folder. For a user-level file that is the current directory, unless it is `/`
    /// or the home, where desktop clients start the gateway.
    fn workspace(&self) -> Option<&Path> {
        let current = self.environment.current_dir.as_path();
        let is_project = || current.parent().is_some() && !self.environment.is_home(current);
        self.project.as_deref().or_else(|| is_project().then_some(current))
    }
}

pub(crate) fn unset_variable(node: &Node, name: &str) -> Fault {
    let message = format!("the variable {name} is not set");
    node.fault(message, "set it in the gateway's environment").of_kind(FaultKind::Unset)
}

struct Expansion<'a> {
    scope: &'a Scope<'a>,
    node: &'a Node,
    server_env: &'a BTreeMap<String, String>,
}

impl Expansion<'_> {
    /// Expands in one pass: a variable's value is never expanded again.
    fn expand(&self, text: &str, depth: usize) -> Result<String, Fault> {
        let syntax = self.scope.syntax;
        if syntax == Syntax::Literal {
            return Ok(text.into());
        } else if let Syntax::Only(dialect) = syntax {
            return dialect.pieces(text).into_iter().map(|segment| self.segment(segment)).collect();
        }
        if depth > MAX_DEFAULT_DEPTH {
            return Err(self.node.invalid(format!("nest at most {MAX_DEFAULT_DEPTH} defaults")));
        }

        let (mut expanded, mut rest) = (String::new(), text);
        while let Some(dollar) = rest.find('$') {
            expanded.push_str(&rest[..dollar]);
            rest = &rest[dollar..];
            let (length, value) = if syntax == Syntax::Native && rest.starts_with("$${") {
                (3, Some("${".into()))
            } else if rest.starts_with("${") {
                let Some(close) = closing_brace(rest) else {
                    if syntax == Syntax::Native {
                        return Err(references::unknown(self.node, None));
                    }
                    break;
                };
                (close + 1, self.braced(&rest[2..close], depth)?)
            } else if syntax == Syntax::Gemini {
                let (name, _) = split_name(&rest[1..]);
                (1 + name.len(), self.bare(name, expanded.ends_with(is_name_character))?)
            } else {
                (1, None)
            };
            expanded.push_str(value.as_deref().unwrap_or(&rest[..length]));
            rest = &rest[length..];
        }
        Ok(expanded + rest)
    }

    fn segment(&self, segment: Segment<'_>) -> Result<String, Fault> {
        match segment {
            Segment::Text(text) => Ok(text.into()),
            Segment::Variable(name) => self.variable(name),
            Segment::OptionalVariable(name) => Ok(self.variable(name).unwrap_or_default()),
            Segment::Input(id) => self.input(id),
            Segment::Workspace => self.workspace().map(path_text),
            Segment::File(path) => {
                let path = self.scope.resolve(self.node, &self.scope.directory, path)?;
                let text = read_text(&path).map_err(|it| self.unset(it.message, &it.help))?;
                Ok(text.trim().into())
            }
        }
    }

    /// The value of `${reference}`, or `None` if it is text in a client's file, like a script's `${1}`.
    fn braced(&self, reference: &str, depth: usize) -> Result<Option<String>, Fault> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = match name.split_once(':').unwrap_or(("", name)) {
            ("", "workspaceFolder" | "workspaceRoot") => self.workspace().map(path_text),
            ("", "workspaceFolderBasename") => self
                .workspace()
                .map(|path| path_text(path.file_name().unwrap_or_default().as_ref())),
            ("", "userHome") => (self.scope.environment.home.as_deref().map(path_text))
                .ok_or_else(|| unset_variable(self.node, "HOME")),
            ("", "cwd") => Ok(path_text(&self.scope.environment.current_dir)),
            ("", "pathSeparator" | "/") => Ok(MAIN_SEPARATOR_STR.into()),
            // An option that a plugin of Claude Code asks its user for.
            ("", name) if name.starts_with(PLUGIN_OPTION) && !self.scope.exported.is_empty() => {
                self.input(&name[PLUGIN_OPTION.len()..])
            }
            ("", name) if !is_variable_name(name) => return Ok(None),
            ("" | "env", name) => self.variable(name),
            ("input", id) => self.input(id),
            (kind @ ("command" | "config" | "workspaceFolder"), _) => Err(self.unset(
                format!("only the editor can resolve ${{{kind}:…}}"),
                "write the value, or use ${env:NAME}",
            )),
            _ => return Ok(None),
        };
        match (value, default) {
            (Ok(value), default) if !value.is_empty() || default.is_none() => Ok(Some(value)),
            (_, Some(default)) => self.expand(default, depth + 1).map(Some),
            _ if self.server_env.contains_key(name) => Ok(None),
            (value, None) => value.map(Some),
        }
    }

    /// The value of `$name`. Gemini CLI leaves an unset one as text, so `pa$sword` works there. So
    /// it is an error only if it clearly is a variable.
    fn bare(&self, name: &str, mid_word: bool) -> Result<Option<String>, Fault> {
        let is_variable =
            looks_like_variable(name, mid_word) && !self.server_env.contains_key(name);
        match self.variable(name) {
            Err(fault) if is_variable => Err(fault),
            value => Ok(value.ok()),
        }
    }

    fn variable(&self, name: &str) -> Result<String, Fault> {
        let Scope { exported, secrets, environment, .. } = self.scope;
        let own = exported.get(name).or(secrets.get(name)).cloned();
        let value = own.or_else(|| environment.var(name).map(str::to_owned));
        value.ok_or_else(|| unset_variable(self.node, &escape::line(name)))
    }

    /// The value of an input that the editor would prompt for. A gateway has nobody to ask.
    fn input(&self, id: &str) -> Result<String, Fault> {
        let suffix = id.replace(|c| !is_name_character(c), "_").to_ascii_uppercase();
        let variable = format!("TRUNKLINE_INPUT_{suffix}");
        let value = self.scope.environment.var(&variable).or(self.scope.inputs.get(id).copied());
        value.map(str::to_owned).ok_or_else(|| {
            self.unset(
                format!("${{input:{}}} has no value", escape::line(id)),
                &format!("set {variable} in the gateway's environment"),
            )
        })
    }

    fn workspace(&self) -> Result<&Path, Fault> {
        self.scope.workspace().ok_or_else(|| {
            let help = "start the gateway in the project's folder, or write the path";
            self.unset("${workspaceFolder} has no value outside a project".into(), help)
        })
    }

    fn unset(&self, message: String, help: &str) -> Fault {
        self.node.fault(message, help).of_kind(FaultKind::Unset)
    }
}

/// The offset of the brace that closes the first one in `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0_usize;
    text.bytes().position(|byte| {
        match byte {
            b'{' => open += 1,
            b'}' => open = open.saturating_sub(1),
            _ => return false,
        }
        open == 0
    })
}
