//! What one server says to a model, and how much of that its pins let through.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use trunkline::Result;
use trunkline::client::Connection;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::{Capabilities, Discovery, Filter, List};
use trunkline::wire::{Object, Raw, Request, method};

use super::{Aim, Entry, Health, Need, RESTART_PATIENCE, Repeat, Upstream, redaction};
use crate::trust::{Claim, Keeper, Kind, Verdict};

/// How often a pinned server is asked again, whatever it announces and whatever its hints say.
pub(super) const BETWEEN_CHECKS: Duration = Duration::from_secs(30);
/// How long after the handshake a server may still be adding to its lists.
const SETTLING: Duration = Duration::from_millis(500);

impl Upstream {
    /// `None` where there are no pins.
    pub(crate) fn verdict(&self, claim: &Claim) -> Option<Verdict> {
        let pins = &self.shared.keeper.as_ref()?.pins;
        Some(pins.current().verdict(self.name(), pins.mode_of(&self.config), claim))
    }

    /// What a model gets for it: itself, its pinned form, or nothing.
    pub(crate) fn served(&self, claim: &Arc<Claim>) -> Option<Arc<Claim>> {
        match self.verdict(claim) {
            Some(Verdict { is_withheld: true, .. }) => None,
            Some(Verdict { is_kept: true, .. }) => {
                self.shared.keeper.as_ref()?.pins.current().kept(self.name(), claim)
            }
            _ => Some(claim.clone()),
        }
    }

    /// The same for an item of a list. Calls are checked against what this returns.
    pub(crate) fn served_entry(&self, list: List, entry: &Arc<Entry>) -> Option<Arc<Entry>> {
        let Some(claim) = &entry.claim else { return Some(entry.clone()) };
        let served = self.served(claim)?;
        if Arc::ptr_eq(claim, &served) {
            return Some(entry.clone());
        }
        let (definition, limits) = (served.definition.clone(), &self.shared.limits);
        let mut kept = Entry::read(list, definition, &self.config, &Arc::default(), limits).ok()?;
        // A call that is refused for a new argument is audited, and that argument may be a secret.
        (kept.claim, kept.secrets) = (Some(served), entry.secrets.clone());
        Some(Arc::new(kept))
    }

    pub(crate) fn withholds(&self, claim: &Claim) -> bool {
        self.verdict(claim).is_some_and(|verdict| verdict.is_withheld)
    }

    pub(crate) fn withholds_entry(&self, entry: &Entry) -> bool {
        entry.claim.as_ref().is_some_and(|claim| self.withholds(claim))
    }

    /// Withheld or not.
    pub(crate) fn instructions(&self) -> Option<Arc<Claim>> {
        self.instructions.load_full()
    }

    /// The same, or those of its last run while it is starting.
    pub(crate) fn listed_instructions(&self) -> Option<Arc<Claim>> {
        self.remembered_instructions().or_else(|| self.instructions())
    }

    /// The instructions in a result of `server/discover`. Known ones aren't judged again.
    pub(crate) fn instructions_in(&self, discovery: &Object) -> Option<Arc<Claim>> {
        let is_blank =
            |it: &Raw| it.json() == "null" || it.text().is_some_and(|it| it.trim() == "");
        let text = discovery.get("instructions").filter(|text| !is_blank(text))?;
        let known = self.instructions().filter(|known| known.definition == *text);
        Some(known.unwrap_or_else(|| {
            Claim::instructions(text.clone(), redaction::unpinned(&self.config))
        }))
    }

    /// All that it has said to the gateway itself.
    pub(crate) fn claims(&self) -> Vec<Arc<Claim>> {
        let lists = Kind::LISTS.map(|list| self.inventory(list, &Principal::local()));
        let entries = lists.iter().flatten().flat_map(|inventory| &inventory.entries);
        entries.filter_map(|entry| entry.claim.clone()).chain(self.instructions()).collect()
    }

    /// Whether it has ever said what it has of this kind.
    pub(crate) fn has_listed(&self, kind: Kind) -> bool {
        match kind.list() {
            Some(list) => self.inventory(list, &Principal::local()).is_some(),
            None => self.first_ready().is_some(),
        }
    }

    /// Holds up the list that will be pinned. No client has seen the server, so none is misled.
    pub(super) async fn settle_before_first_use(&self, connection: &Connection) {
        if self.awaiting_keeper().is_some() && may_grow(connection.discovery()) {
            sleep(SETTLING).await;
        }
    }

    /// Gives a server that is pinned already the same time, so that a review finds the same items.
    pub(crate) async fn settle_before_review(&self) {
        if let Some(since) = self.first_ready()
            && self.discovery().as_ref().is_some_and(may_grow)
        {
            sleep_until(since + SETTLING).await;
        }
    }

    /// Whether its items are withheld only because their first pins are still to be written.
    pub(crate) fn is_about_to_be_pinned(&self) -> bool {
        self.awaiting_keeper().is_some() && self.has_listed(Kind::Tool)
    }

    /// The same while it is still coming up, when that is nothing to tell a caller.
    pub(crate) fn is_too_early_to_report(&self) -> bool {
        !self.is_ready() && self.is_about_to_be_pinned()
    }

    /// Waits for those pins. It fails if the server doesn't come up.
    pub(crate) async fn first_pins(&self) -> Result<()> {
        let Some(keeper) = self.awaiting_keeper().filter(|_| self.has_listed(Kind::Tool)) else {
            return Ok(());
        };
        let mut health = self.health.subscribe();
        if timeout(RESTART_PATIENCE, health.wait_for(Health::is_ready)).await.is_err() {
            return Err(self.down());
        }
        let _the_keeper_tries_again_and_reports = keeper.first_use(self).await;
        Ok(())
    }

    fn awaiting_keeper(&self) -> Option<&Arc<Keeper>> {
        self.shared.keeper.as_ref().filter(|keeper| keeper.pins.awaits(&self.config))
    }

    /// Takes in what a new connection says, and pins it all at once if the server is new.
    pub(super) async fn meet(&self, connection: &Connection) {
        self.instructions.store(self.instructions_in(connection.discovery()));
        let Some(keeper) = self.awaiting_keeper() else { return };
        join_all([List::Prompts, List::Templates].map(|list| self.stock(list, connection))).await;
        let _the_keeper_tries_again_and_reports = keeper.first_use(self).await;
    }

    /// Finds the changes that aren't announced. After an edit of the pins it looks at once, since
    /// what was approved may be newer than the gateway's copy.
    pub(crate) async fn keep_checking(self: Arc<Self>, mut edits: watch::Receiver<()>) {
        let checking = async {
            let (local, mut next) = (Principal::local(), Instant::now() + BETWEEN_CHECKS);
            loop {
                let is_edited = tokio::select! {
                    () = sleep_until(next) => false,
                    Ok(()) = edits.changed() => true,
                };
                next = Instant::now() + BETWEEN_CHECKS;
                if !self.is_ready() {
                    // The keeper notes a start that has taken too long.
                    self.shared.news.send_if_modified(|()| self.is_starting());
                    continue;
                } else if is_edited {
                    self.recheck_lists();
                }
                let lists = Kind::LISTS.map(|list| self.refresh(list, &local, Need::Check));
                let asking = join(join_all(lists), self.check_instructions());
                let _still_fetching = timeout(BETWEEN_CHECKS, asking).await;
            }
        };
        tokio::select! {
            () = checking => {}
            () = self.stopped() => {}
        }
    }

    async fn check_instructions(&self) {
        let mut request = Request::new(method::DISCOVER, Object::new());
        request.set_capabilities(self.with_apps(Capabilities::answering(self.asks())));
        let asked = self.reach(Aim::First, Repeat::Once, |way| {
            let request = request.clone();
            async move { way.connection.call(request, Caller::new(Principal::local())).await }
        });
        let Ok(discovery) = asked.await else { return };
        let now = self.instructions_in(&discovery);
        let before = self.instructions.swap(now.clone());
        if before.as_ref().map(Arc::as_ptr) != now.as_ref().map(Arc::as_ptr) {
            self.shared.news.send_replace(());
        }
    }
}

fn may_grow(discovery: &Discovery) -> bool {
    !discovery.supported_changes(&Filter::lists()).is_empty()
}
