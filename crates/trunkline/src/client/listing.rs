//! A whole list, gathered from its pages.

use std::collections::HashSet;

use super::Connection;
use crate::endpoint::{Caller, Endpoint};
use crate::model::{Freshness, List};
use crate::wire::{Object, Raw, code};
use crate::{Error, Result};

/// Every item of one of a server's lists.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The items as the server wrote them, in its order.
    pub items: Vec<Raw>,
    /// The hints that hold for all pages, if the server gave any.
    pub freshness: Option<Freshness>,
}

impl Connection {
    /// Fetches every page of a list. A list that the server doesn't have is empty.
    pub async fn list(&self, list: List, caller: &Caller) -> Result<Listing> {
        let (terms, method) = (&self.0.terms, list.method());
        let faulty =
            |fault: String| Error::protocol(format!("{}: its {method} {fault}", terms.label));
        let (most_pages, most_items) = (terms.limits.list_pages, terms.limits.list_items);
        let (mut listing, mut params, mut cursors) =
            (Listing::default(), Object::new(), HashSet::new());
        for _ in 0..most_pages {
            let mut page = match self.call(terms.request(method, params), caller.clone()).await {
                Err(error)
                    if cursors.is_empty() && error.code() == Some(code::METHOD_NOT_FOUND) =>
                {
                    return Ok(listing);
                }
                page => page?,
            };
            // Some languages write an empty array as null.
            let items = page
                .get(list.key())
                .and_then(|it| it.items().or((*it == Raw::NULL).then(Vec::new)));
            listing
                .items
                .extend(items.ok_or_else(|| faulty(format!("has no array `{}`", list.key())))?);
            if listing.items.len() > most_items {
                return Err(faulty(format!(
                    "has more than {most_items} items, the limit (list_items)"
                )));
            }
            listing.freshness = listing
                .freshness
                .into_iter()
                .chain(self.0.server.hints(&page))
                .reduce(Freshness::and);
            let Some(cursor) = page.remove("nextCursor").filter(|cursor| cursor.text().is_some())
            else {
                return Ok(listing);
            };
            if !cursors.insert(cursor.clone()) {
                return Err(faulty("repeats a cursor, so it would never end".into()));
            }
            params = Object::new().with("cursor", cursor);
        }
        Err(faulty(format!("has more than {most_pages} pages, the limit (list_pages)")))
    }
}
