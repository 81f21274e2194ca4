//! Lists that a server serves without declaring their capability.
//!
//! A server needn't answer for such a list, so an error or a timeout means that it has none.

use std::future::pending;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::ConnectOptions;
use super::listing::array;
use crate::endpoint::{Caller, Endpoint, Principal};
use crate::legacy::outbound::Established;
use crate::model::{Discovery, List};
use crate::time::timeout;
use crate::wire::{Object, Raw, Reply};
use crate::{Outcome, Result};

const TOOLS_TIMEOUT: Duration = Duration::from_secs(1);
/// Most servers have only tools, so waiting for another list is seldom worth it.
const OTHER_LISTS_TIMEOUT: Duration = Duration::from_millis(250);
/// For a server that answers no other request meanwhile, and so may only be busy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
/// After a list that took this long, the rest are asked for at once.
const SLOW_ANSWER: Duration = Duration::from_secs(1);

/// The lists that were found to have items, though the server doesn't declare them.
#[derive(Clone, Default)]
pub(super) struct UndeclaredLists(Vec<List>);

impl UndeclaredLists {
    pub(super) async fn find(
        server: &Established,
        options: &ConnectOptions,
        is_http: bool,
    ) -> Self {
        let caller = Caller::new(Principal::local());
        let probe = async |list: List| {
            let page = first_page(&*server.remote, &server.discovery, options, list, &caller).await;
            let page = page.ok()??;
            let has_more = page.text("nextCursor").is_some_and(|it| !it.is_empty());
            (has_more || !array(list, &page)?.json()[1..].trim_start().starts_with(']'))
                .then_some(list)
        };
        let mut lists = Vec::from(List::ALL);
        lists.retain(|list| !server.discovery.offers(*list));
        let (mut lists, mut found, mut in_turn) = (lists.into_iter(), Vec::new(), is_http);
        // Requests at once would each open a connection, whose memory is slow to come back.
        while in_turn && let Some(list) = lists.next() {
            let asked = Instant::now();
            found.extend(probe(list).await);
            in_turn = asked.elapsed() < SLOW_ANSWER;
        }
        found.extend(join_all(lists.map(probe)).await.into_iter().flatten());
        Self(found)
    }

    /// Adds the capabilities of these lists to a result of `server/discover`.
    pub(super) fn declare(&self, discovery: &mut Object) {
        let mut capabilities = discovery.object("capabilities").unwrap_or_default();
        for list in &self.0 {
            if !capabilities.get(list.capability()).is_some_and(Raw::is_object) {
                capabilities.insert(list.capability(), Raw::EMPTY_OBJECT);
                discovery.insert("capabilities", &capabilities);
            }
        }
    }

    /// Whether the server must answer for this list. Resources and templates share a capability, so
    /// finding one says nothing of the other.
    pub(super) fn is_expected(&self, list: List, discovery: &Discovery) -> bool {
        let is_declared_here = self.0.iter().any(|it| it.capability() == list.capability());
        self.0.contains(&list) || (discovery.offers(list) && !is_declared_here)
    }
}

/// The first page of a list that may not exist. Fails only if the server wasn't reached, or
/// requires a sign-in for its tools.
pub(super) async fn first_page(
    server: &dyn Endpoint,
    discovery: &Discovery,
    options: &ConnectOptions,
    list: List,
    caller: &Caller,
) -> Result<Option<Reply>> {
    let ask =
        |list: List| server.call(options.request(list.method(), Object::new()), caller.clone());
    // If the server answers a later request first, it has ignored this one and isn't just slow.
    let is_ignored = async {
        sleep(if list == List::Tools { TOOLS_TIMEOUT } else { OTHER_LISTS_TIMEOUT }).await;
        let declared = List::ALL.into_iter().find(|it| discovery.offers(*it));
        match declared.or(Some(List::Tools)).filter(|other| *other != list) {
            Some(other) => drop(ask(other).await),
            None => pending().await,
        }
    };
    let page = tokio::select! {
        biased;
        page = ask(list) => page,
        _ = timeout(BUSY_TIMEOUT, is_ignored) => return Ok(None),
    };
    match page {
        Ok(page) => Ok(Some(page).filter(|page| array(list, page).is_some())),
        Err(error) => match error.outcome() {
            Outcome::Transport if error.http_status().is_none() => Err(error),
            Outcome::Auth if list == List::Tools => Err(error),
            _ => Ok(None),
        },
    }
}
