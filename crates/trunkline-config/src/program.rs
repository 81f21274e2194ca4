//! The child process of a stdio server, with the environment that its entry gives it.

use std::path::Path;

use trunkline::Program;

use crate::error::usage_error;
use crate::variables::inheritance::is_base;
use crate::{Config, ServerConfig, Transport};

/// The variable that lists, one a line, the configuration files of the gateways above a process. It
/// lets a gateway [detect](Config::check_not_nested) that it started itself.
pub const PARENT_VARIABLE: &str = "MCP_UNDER_TRUNKLINE";

impl ServerConfig {
    /// The program as a gateway that serves `file` starts it. `None` unless the server is on stdio.
    pub fn program(&self, file: Option<&Path>) -> Option<Program> {
        let Transport::Stdio { command, args, env, inherit_env, cwd } = &self.transport else {
            return None;
        };
        let shown = self.command_line();
        let mut program =
            Program::new(command).args(args).shown_as(shown).withholding(&self.withheld_env);
        if !inherit_env {
            let base = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_base));
            let bare = program.without_inherited_env();
            program = base.fold(bare, |program, (name, value)| program.env(name, value));
        }
        program = env.iter().fold(program, |program, (name, value)| program.env(name, value));
        if let Some(directory) = cwd {
            program = program.directory(directory);
        }
        let mut parents = std::env::var_os(PARENT_VARIABLE).unwrap_or_default();
        parents.push(if parents.is_empty() { "" } else { "\n" });
        parents.push(file.unwrap_or(Path::new("")));
        Some(program.env(PARENT_VARIABLE, parents))
    }
}

impl Config {
    /// Fails if [`PARENT_VARIABLE`] shows that a gateway for this same file started this process.
    pub fn check_not_nested(&self) -> trunkline::Result<()> {
        let Some(own) = self.path.as_ref().and_then(|it| it.canonicalize().ok()) else {
            return Ok(());
        };
        let parents = std::env::var_os(PARENT_VARIABLE).unwrap_or_default();
        let is_own = |file: &str| Path::new(file).canonicalize().is_ok_and(|it| it == own);
        if !parents.to_string_lossy().lines().any(is_own) {
            return Ok(());
        }
        let message = format!(
            "a gateway that serves {own:?} started this one, which would do the same without end"
        );
        Err(usage_error(message, "remove or disable the entry in that file that runs trunkline"))
    }
}
