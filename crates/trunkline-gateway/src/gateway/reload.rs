//! Reloading the configuration while calls run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome, Result};

use super::Gateway;
use super::generation::Generation;
use crate::config::{Config, ServerConfig};
use crate::upstream::{Servers, Upstream};

/// How long the old configuration serves on while new servers start.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// What a reload did to the servers, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reloaded {
    /// Those that are new.
    pub added: Vec<String>,
    /// Those whose entry differs, and which were started again.
    pub changed: Vec<String>,
    /// Those that are gone.
    pub removed: Vec<String>,
}

impl Gateway {
    /// Puts another configuration's servers, policy, rate and approval lifetime in force.
    ///
    /// A server whose entry is the same isn't touched. One that is changed or removed finishes the
    /// calls that it has. It fails, and changes nothing, if the policy can't be loaded or any other
    /// setting differs: half of an edit may let in what the whole keeps out.
    pub async fn reload(&self, config: Config) -> Result<Reloaded> {
        let _one_at_a_time = self.0.reloading.lock().await;
        let reloaded = self.replace(config).await;
        let (event, details) = match &reloaded {
            Ok(Reloaded { added, changed, removed }) => {
                let names = |names: &[String]| Raw::from_iter(names.iter().map(String::as_str));
                let details = Object::new().with("added", names(added));
                let details =
                    details.with("changed", names(changed)).with("removed", names(removed));
                let policy = self.guard().policy.summary().map_or(Value::Null.into(), Raw::from);
                ("config_loaded", details.with("policy", policy))
            }
            Err(error) => ("config_refused", Object::new().with("reason", error.message())),
        };
        self.audit().event(event, details).await;
        reloaded
    }

    async fn replace(&self, config: Config) -> Result<Reloaded> {
        let (inner, before) = (&*self.0, self.0.generation.load_full());
        require_same_settings(&before.config, &config)?;
        let guard = before.guard.reloaded(&before.config, &config)?;

        let old = self.upstreams();
        let (mut reloaded, mut to_retire) = (Reloaded::default(), RetireOnDrop(Vec::new()));
        let take = |entry: &ServerConfig| {
            match old.iter().find(|server| server.name() == entry.name) {
                Some(server) if *server.config == *entry => return server.clone(),
                Some(_) => reloaded.changed.push(entry.name.clone()),
                None => reloaded.added.push(entry.name.clone()),
            }
            let server = inner.launcher.start(entry);
            to_retire.0.push(server.clone());
            server
        };
        let servers: Servers = config.servers.iter().map(take).collect();
        let starting = join_all(to_retire.0.iter().map(|server| server.instances.settled()));
        let _they_join_later = tokio::time::timeout(START_TIMEOUT, starting).await;

        if !Arc::ptr_eq(&guard, &before.guard) {
            guard.policy.follow_edits(
                &inner.launcher,
                inner.servers.subscribe(),
                inner.audit.clone(),
            );
        }
        let next = Generation::new(config, &servers, guard, &inner.launcher, Some(&before));
        let names = old.iter().map(|server| server.name().to_owned());
        reloaded.removed =
            names.filter(|name| !next.views.contains_key(&Some(name.clone()))).collect();
        let is_gone = |old: &&Arc<Upstream>| !servers.iter().any(|it| Arc::ptr_eq(it, old));
        to_retire.0 = old.iter().filter(is_gone).cloned().collect();
        inner.generation.store(Arc::new(next));
        inner.servers.send_replace(servers);
        inner.launcher.events.status.send_replace(());
        Ok(reloaded)
    }
}

/// The old servers once a reload is done, or the new ones if it is cancelled.
struct RetireOnDrop(Vec<Arc<Upstream>>);

impl Drop for RetireOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|server| server.instances.retire());
    }
}

fn require_same_settings(old: &Config, new: &Config) -> Result<()> {
    let settings = [
        ("listen", old.listen == new.listen),
        ("public_url", old.public_url == new.public_url),
        ("allowed_origins", old.allowed_origins == new.allowed_origins),
        ("lenient", old.lenient == new.lenient),
        ("[auth]", old.auth == new.auth && old.anonymous == new.anonymous),
        ("[tls]", old.tls == new.tls),
        ("[limits]", old.limits == new.limits),
        ("[audit]", old.audit == new.audit),
        ("[trust]", old.trust == new.trust),
        ("[store]", old.store == new.store),
        ("[fleet]", old.fleet == new.fleet),
        ("[console]", old.console == new.console),
        ("[metrics]", old.metrics == new.metrics),
    ];
    let differing: Vec<_> =
        settings.iter().filter(|(_, is_same)| !is_same).map(|it| it.0).collect();
    if differing.is_empty() {
        return Ok(());
    }
    let message = format!("a change to {} needs a restart", differing.join(", "));
    let help = "restart the gateway, or undo that change and reload again";
    Err(Error::new(Outcome::Denied, message).with_detail("help", help))
}
