//! Builds the connector for an instance from the server's entry in the configuration.

use std::path::Path;

use trunkline::auth::OAuth;
use trunkline::client::{Connector, Target};
use trunkline::{Error, Outcome, Program, Result};
use trunkline_redact::Redactor;

use super::Instances;
use crate::config::{ServerConfig, Transport, is_base_variable};
use crate::upstream::redaction;

/// Set for every child process, to the path of the gateway's configuration, after a line for each
/// gateway above it. A gateway that finds its own file there was started by itself, and can refuse
/// to go on.
#[doc(hidden)]
pub const PARENT_VARIABLE: &str = "MCP_UNDER_TRUNKLINE";

/// What a trace calls the gateway.
pub(crate) const TRACED_AS: &str = "gateway";

impl Instances {
    /// An error means that the entry itself is wrong, so trying again can't help.
    pub(in crate::upstream) fn connector(&self, instance: usize) -> Result<Connector> {
        let config = &self.config;
        let mut connector = Connector::new(self.target(instance)?);
        if let Some(tracer) = &self.settings.tracer {
            redaction::credentials(config).for_each(|secret| tracer.conceal(&secret));
            connector = connector.trace(tracer, TRACED_AS, &config.name);
        }
        let redactor = config.redactor();
        Ok(connector
            .name(&config.name)
            .redact(move |line| redactor.line(line))
            .info("trunkline", env!("CARGO_PKG_VERSION"))
            .era(config.era)
            .find_undeclared_lists(true)
            .capabilities(self.own_capabilities())
            .limits(self.settings.limits)
            .shared(config.shared)
            .sessions(config.sessions)
            .timeout(config.timeout)
            .max_time(config.max_time)
            .startup_timeout(config.startup_timeout))
    }

    /// Completes when someone logs in to this instance, from any process.
    pub(in crate::upstream) async fn next_login(&self, instance: usize) {
        match self.config.addresses().unwrap_or_default().get(instance) {
            Some(address) => self.oauth().next_login(address).await,
            None => std::future::pending().await,
        }
    }

    fn target(&self, instance: usize) -> Result<Target> {
        let unusable = |reason: &str| {
            let message = format!("server {:?} can't be used: {reason}", self.name());
            Error::new(Outcome::Transport, message)
        };
        match &self.config.transport {
            Transport::Stdio { .. } => {
                let program = self.config.program(self.settings.config_path.as_deref());
                Ok(program.ok_or_else(|| unusable("it has no command"))?.into())
            }
            Transport::Http { .. } => {
                let addresses = self.config.addresses().map_err(|it| unusable(it.message()))?;
                let address = addresses.into_iter().nth(instance);
                Ok(address.ok_or_else(|| unusable("it has no URL"))?.oauth(self.oauth()).into())
            }
            Transport::Supplied(supplier) => Ok(supplier.0()),
            Transport::Unusable { reason } => Err(unusable(reason)),
        }
    }

    fn oauth(&self) -> OAuth {
        self.config.oauth_client(&self.settings.state_dir)
    }
}

impl ServerConfig {
    /// The program as a gateway that serves `file` starts it. `None` unless the server is on stdio.
    #[doc(hidden)]
    pub fn program(&self, file: Option<&Path>) -> Option<Program> {
        let Transport::Stdio { command, args, env, inherit_env, cwd } = &self.transport else {
            return None;
        };
        let shown = self.command_line();
        let mut program =
            Program::new(command).args(args).shown_as(shown).withholding(&self.withheld_env);
        if !inherit_env {
            let base =
                std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_base_variable));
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

    /// Its command line, with what looks like a credential hidden.
    #[doc(hidden)]
    pub fn command_line(&self) -> String {
        redaction::command_line(self)
    }

    /// What takes this entry's secrets out of any text.
    pub fn redactor(&self) -> Redactor {
        redaction::redactor(self)
    }
}
