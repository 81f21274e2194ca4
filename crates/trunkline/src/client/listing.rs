//! Fetching every page of a list, from servers whose cursors may be faulty.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::connection::Inner;
use super::{Connection, undeclared_lists};
use crate::endpoint::{Caller, Endpoint};
use crate::model::{Freshness, List};
use crate::wire::{Object, Raw, Reply, code};
use crate::{Era, Error, Result};

/// Every item of one of a server's lists.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The items as the server wrote them, in its order.
    pub items: Vec<Raw>,
    /// The cache hints that hold for all pages, if the server gave any.
    pub freshness: Option<Freshness>,
}

/// After this many pages in a row with nothing new, the server is assumed to ignore the cursor.
const MAX_REPEATED_PAGES: usize = 3;

impl Connection {
    /// Fetches every page of a list. A list that the server doesn't have is empty.
    ///
    /// An item that an earlier page had is left out, and a cursor that repeats ends the list. A
    /// list that the server doesn't declare is waited for only briefly, and is empty if it fails.
    pub async fn list(&self, list: List, caller: &Caller) -> Result<Listing> {
        let (options, method) = (&self.0.options, list.method());
        let faulty =
            |fault: String| Error::protocol(format!("{}: its {method} {fault}", options.label));
        let over_limit =
            |max, what| faulty(format!("has more than {max} {what}, the limit (list_{what})"));
        let (max_pages, max_items) = (options.limits.list_pages, options.limits.list_items);
        let Some(mut page) = self.first_page(list, caller).await? else {
            return Ok(Listing::default());
        };
        let (mut listing, mut cursors) = (Listing::default(), HashSet::new());
        let (mut earlier, mut names, mut repeated_pages) = (HashSet::new(), HashSet::new(), 0);
        loop {
            let mut items = items(list, &page)
                .ok_or_else(|| faulty(format!("has no array `{}`", list.key())))?;
            let is_known = |item: &Raw| names.contains(&name(list, item));
            let is_repeated = !names.is_empty() && !items.is_empty() && items.iter().all(is_known);
            repeated_pages = if is_repeated { repeated_pages + 1 } else { 0 };
            // A different definition under a known name is kept, for the scanner to see.
            items.retain(|item| !earlier.contains(item));
            let new_items = listing.items.len()..;
            listing.items.extend(items);
            if listing.items.len() > max_items {
                return Err(over_limit(max_items, "items"));
            }
            let hints = listing.freshness.into_iter().chain(self.0.server.hints(&page));
            listing.freshness = hints.reduce(Freshness::and);

            let Some(cursor) = page.text("nextCursor").map(String::from) else {
                return Ok(listing);
            };
            // Some SDKs write "" for no cursor. Only in 2026-07-28 is it a valid cursor.
            let is_empty = cursor.is_empty();
            if (is_empty && self.era() == Era::Legacy)
                || repeated_pages == MAX_REPEATED_PAGES
                || !cursors.insert(Sha256::digest(&cursor))
            {
                return Ok(listing);
            }
            if cursors.len() >= max_pages {
                return Err(over_limit(max_pages, "pages"));
            }
            for item in &listing.items[new_items] {
                names.insert(name(list, item));
                earlier.insert(item.clone());
            }
            let cursor = page.remove("nextCursor").unwrap_or(Raw::NULL);
            let request = options.request(method, Object::new().with("cursor", cursor));
            page = match self.call(request, caller.clone()).await {
                Err(error) if is_empty && error.code().is_some() => return Ok(listing),
                Ok(page) if is_empty && page.get(list.key()).is_none() => return Ok(listing),
                page => page?,
            };
        }
    }

    /// `None` if the server has no such list.
    async fn first_page(&self, list: List, caller: &Caller) -> Result<Option<Reply>> {
        let Inner { server, options, undeclared, .. } = &*self.0;
        if !undeclared.is_expected(list, &server.discovery) {
            return undeclared_lists::first_page(self, &server.discovery, options, list, caller)
                .await;
        }
        match self.call(options.request(list.method(), Object::new()), caller.clone()).await {
            Err(error) if error.code() == Some(code::METHOD_NOT_FOUND) => Ok(None),
            page => page.map(Some),
        }
    }
}

pub(super) fn items(list: List, page: &Reply) -> Option<Vec<Raw>> {
    // Some languages write an empty array as null.
    page.get(list.key()).and_then(|it| it.items().or((*it == Raw::NULL).then(Vec::new)))
}

/// Identifies an item across pages. A repeated page may differ in a count or a date, not in names.
fn name(list: List, item: &Raw) -> Raw {
    item.object().and_then(|it| it.get(list.identifier()).cloned()).unwrap_or_else(|| item.clone())
}
