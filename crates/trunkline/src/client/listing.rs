//! Fetching every page of a list, from servers whose cursors may be faulty.

use std::collections::HashSet;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{SeqAccess, Visitor};
use sha2::{Digest, Sha256};

use super::connection::Inner;
use super::{Connection, undeclared_lists};
use crate::endpoint::{Caller, Endpoint};
use crate::model::{Freshness, List};
use crate::wire::{Object, Raw, Reply, code};
use crate::{Era, Error, Result, work};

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
/// For all pages together, unless one message may be larger.
const MAX_BYTES: usize = 64 << 20;

/// The items of the pages so far.
#[derive(Default)]
struct Found {
    items: Vec<Raw>,
    earlier: HashSet<Raw>,
    names: HashSet<Raw>,
    repeated_pages: usize,
}

impl Connection {
    /// Fetches every page of a list. A list that the server doesn't have is empty.
    ///
    /// An item that an earlier page had is left out, and a cursor that repeats ends the list. A
    /// list that the server doesn't declare is waited for only briefly, and is empty if it fails.
    /// It fails past the limits on pages and items, or past 64 MiB.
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
        let max_bytes = MAX_BYTES.max(options.limits.message_size);
        let (mut found, mut cursors, mut bytes) = (Found::default(), HashSet::new(), 0);
        let (mut freshness, owner) = (None, options.label.to_string());
        loop {
            bytes += page.size();
            if bytes > max_bytes {
                let limit = max_bytes >> 20;
                return Err(faulty(format!("is larger than {limit} MiB, the limit for one list")));
            }
            let array = array(list, &page)
                .ok_or_else(|| faulty(format!("has no array `{}`", list.key())))?;
            let hints = freshness.into_iter().chain(self.0.server.hints(&page));
            freshness = hints.reduce(Freshness::and);
            let has_more = page.get("nextCursor").is_some();
            // Splitting a page into small items costs several passes over it.
            let cost = 4 * array.json().len();
            let add = move || found.with_page(list, &array, max_items, has_more);
            found = work::offload_if_large(&owner, cost, add)
                .await
                .ok_or_else(|| over_limit(max_items, "items"))?;

            let Some(cursor) = page.text("nextCursor").map(String::from) else { break };
            // Some SDKs write "" for no cursor. Only in 2026-07-28 is it a valid cursor.
            let is_empty = cursor.is_empty();
            if (is_empty && self.era() == Era::Legacy)
                || found.repeated_pages == MAX_REPEATED_PAGES
                || !cursors.insert(Sha256::digest(&cursor))
            {
                break;
            }
            if cursors.len() >= max_pages {
                return Err(over_limit(max_pages, "pages"));
            }
            let cursor = page.remove("nextCursor").unwrap_or(Raw::NULL);
            let request = options.request(method, Object::new().with("cursor", cursor));
            page = match self.call(request, caller.clone()).await {
                Err(error) if is_empty && error.code().is_some() => break,
                Ok(page) if is_empty && page.get(list.key()).is_none() => break,
                page => page?,
            };
        }
        Ok(Listing { items: found.items, freshness })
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

impl Found {
    /// `None` if there would be more than `max_items`.
    fn with_page(
        mut self,
        list: List,
        array: &Raw,
        max_items: usize,
        has_more: bool,
    ) -> Option<Self> {
        let mut page = serde_json::Deserializer::from_str(array.json());
        let mut items = page.deserialize_seq(CopiedItems { max_items }).ok()?;
        let is_known = |item: &Raw| self.names.contains(&name(list, item));
        let is_repeated = !self.names.is_empty() && !items.is_empty() && items.iter().all(is_known);
        self.repeated_pages = if is_repeated { self.repeated_pages + 1 } else { 0 };
        // A different definition under a known name is kept, for the scanner to see.
        items.retain(|item| !self.earlier.contains(item));
        if has_more {
            self.names.extend(items.iter().map(|item| name(list, item)));
            self.earlier.extend(items.iter().cloned());
        }
        self.items.extend(items);
        (self.items.len() <= max_items).then_some(self)
    }
}

/// Copies each item, so that one which is kept doesn't keep its whole message in memory. It stops
/// just past the limit, since a page of tiny items has millions.
struct CopiedItems {
    max_items: usize,
}

impl<'de> Visitor<'de> for CopiedItems {
    type Value = Vec<Raw>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<Raw>, A::Error> {
        let items = std::iter::from_fn(|| array.next_element().transpose());
        items.take(self.max_items.saturating_add(1)).collect()
    }
}

/// The array of a page's items.
pub(super) fn array(list: List, page: &Reply) -> Option<Raw> {
    match page.get(list.key())? {
        // Some languages write an empty array as null.
        null if *null == Raw::NULL => Some(Raw::literal("[]")),
        array => array.json().starts_with('[').then(|| array.clone()),
    }
}

/// Identifies an item across pages. A repeated page may differ in a count or a date, not in names.
fn name(list: List, item: &Raw) -> Raw {
    item.object().and_then(|it| it.get(list.identifier()).cloned()).unwrap_or_else(|| item.clone())
}
