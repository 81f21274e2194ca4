//! Builds the connector for an instance from the server's entry in the configuration.

use trunkline::auth::OAuth;
use trunkline::client::{Connector, Target};
use trunkline::{Error, Outcome, Result};

use super::Instances;
use crate::config::Transport;

/// What a trace calls the gateway.
pub(crate) const TRACED_AS: &str = "gateway";

impl Instances {
    /// An error means that the entry itself is wrong, so trying again can't help.
    pub(in crate::upstream) fn connector(&self, instance: usize) -> Result<Connector> {
        let config = &self.config;
        let mut connector = Connector::new(self.target(instance)?);
        if let Some(tracer) = &self.settings.tracer {
            config.credentials().for_each(|secret| tracer.conceal(&secret));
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
            Transport::Supplied(supplier) => Ok(supplier.target()),
            Transport::Unusable { reason } => Err(unusable(reason)),
            _ => Err(unusable("its transport is unknown")),
        }
    }

    fn oauth(&self) -> OAuth {
        self.config.oauth_client(&self.settings.state_dir)
    }
}
