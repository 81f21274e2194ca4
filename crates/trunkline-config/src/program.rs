//! The child process of a stdio server, with the environment that its entry gives it.

use std::path::Path;

use trunkline::Program;

use crate::variables::is_base;
use crate::{ServerConfig, Transport};

/// Set for every child process, to the path of the gateway's configuration, after a line for each
/// gateway above it. A gateway that finds its own file there was started by itself, and can refuse
/// to go on.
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
