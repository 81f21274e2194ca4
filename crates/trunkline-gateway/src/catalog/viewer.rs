//! A caller with their policy. What they may never use looks exactly like what doesn't exist.

use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::work;
use trunkline_policy::{Action, Policy};

use crate::upstream::Upstream;

#[derive(Clone)]
pub(crate) struct Viewer {
    pub(crate) principal: Principal,
    policy: Option<Arc<Policy>>,
}

impl Viewer {
    pub(crate) fn new(principal: Principal, enforced: Option<Arc<Policy>>) -> Self {
        Self { principal, policy: enforced }
    }

    /// The policy that is enforced on this request.
    pub(crate) fn policy(&self) -> Option<&Policy> {
        self.policy.as_deref()
    }

    /// Whether some request for this item, under the server's own name for it, could be allowed.
    pub(crate) fn sees(&self, list: List, server: &Upstream, name: &str) -> bool {
        let (principal, server) = (&self.principal, server.name());
        self.policy().is_none_or(|policy| match list {
            List::Tools => policy.could_allow(principal, Action::Call, server, name),
            List::Prompts => policy.could_allow(principal, Action::Get, server, name),
            List::Resources => policy.could_allow(principal, Action::Read, server, name),
            List::Templates => policy.could_read_template(principal, server, name),
        })
    }

    /// [`Viewer::sees`], on another thread if it takes long.
    pub(super) async fn may_see(&self, list: List, server: &Arc<Upstream>, name: &str) -> bool {
        if let Some(sees) = work::try_inline(|| self.sees(list, server, name)) {
            return sees;
        }
        let (viewer, server, name) = (self.clone(), server.clone(), name.to_owned());
        let sees = move || viewer.sees(list, &server, &name);
        Box::pin(work::offload(self.principal.name(), sees)).await
    }

    /// [`Viewer::sees`], for many names of one server.
    pub(super) fn filter<'a>(&'a self, list: List, server: &'a Upstream) -> impl Fn(&str) -> bool {
        let action = match list {
            List::Tools => Action::Call,
            List::Prompts => Action::Get,
            List::Resources | List::Templates => Action::Read,
        };
        let access = self.policy().map(|it| it.access(&self.principal, action, server.name()));
        move |name| {
            access.as_ref().is_none_or(|access| match list {
                List::Templates => access.could_read_template(name),
                _ => access.could_allow(name),
            })
        }
    }

    pub(crate) fn uses(&self, server: &Upstream) -> bool {
        self.policy().is_none_or(|policy| policy.could_use_server(&self.principal, server.name()))
    }

    /// Those of these servers that it [uses](Viewer::uses), on another thread if that takes long.
    pub(super) async fn used(&self, servers: Vec<Arc<Upstream>>) -> Vec<Arc<Upstream>> {
        let used = work::compute(self.principal.name(), 0, self.clone(), move |viewer| {
            let servers = servers.iter().take_while(|_| work::spend(10).is_ok());
            servers.filter(|server| viewer.uses(server)).cloned().collect()
        });
        used.await.0
    }

    /// No rule can speak of a method that the guard doesn't know, so the server's entry has to.
    pub(super) fn may_send(&self, server: &Upstream, method: &str) -> bool {
        self.policy.is_none()
            || (self.uses(server) && server.config.methods.iter().any(|it| it == method))
    }
}
