//! What one server says to a model, and how much of that its pins let through.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use trunkline::client::Connection;
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::{Capabilities, List};
use trunkline::wire::{Object, Raw, Request, method};

use super::{Entry, Need, Upstream};
use crate::trust::{Claim, Kind, Verdict};

/// How often a pinned server is asked again, whatever it announces and whatever its hints say.
pub(super) const BETWEEN_CHECKS: Duration = Duration::from_secs(30);

impl Upstream {
    /// `None` where there are no pins.
    pub(crate) fn verdict(&self, claim: &Claim) -> Option<Verdict> {
        Some(self.shared.keeper.as_ref()?.pins.current().verdict(self.name(), claim))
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

    /// The instructions in a result of `server/discover`. Known ones aren't judged again.
    pub(crate) fn instructions_in(&self, discovery: &Object) -> Option<Arc<Claim>> {
        let is_blank =
            |it: &Raw| it.json() == "null" || it.text().is_some_and(|it| it.trim() == "");
        let text = discovery.get("instructions").filter(|text| !is_blank(text))?;
        let known = self.instructions().filter(|known| known.definition == *text);
        Some(known.unwrap_or_else(|| Claim::instructions(text.clone())))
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

    /// Takes in what a new connection says, and pins it all at once if the server is new.
    pub(super) async fn meet(&self, connection: &Connection) {
        self.instructions.store(self.instructions_in(connection.discovery()));
        let Some(keeper) = self.shared.keeper.as_ref().filter(|it| it.pins.awaits(self.name()))
        else {
            return;
        };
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
                    continue;
                } else if is_edited {
                    self.recheck_lists();
                }
                let lists = Kind::LISTS.map(|list| self.refresh(list, &local, Need::Newest));
                let asking = join(join_all(lists), self.check_instructions());
                let _still_fetching = timeout(BETWEEN_CHECKS, asking).await;
            }
        };
        tokio::select! {
            () = checking => {}
            () = self.shared.stopped() => {}
        }
    }

    async fn check_instructions(&self) {
        let mut request = Request::new(method::DISCOVER, Object::new());
        request.set_capabilities(Capabilities::answering(self.asks()));
        let asked = self.reach(0, |way| {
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
