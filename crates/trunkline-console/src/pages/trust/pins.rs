//! What is pinned, what was just approved, and taking a pin back.

use std::collections::HashSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use http::StatusCode;
use trunkline_gateway::admin::{PinList, PinnedItem};

use super::{PAGE, differing, lock_failed, look};
use crate::access::{Operator, Submitted};
use crate::site::Site;
use crate::view::{Frame, Page, Problem, Query, filters, render};

#[derive(Template)]
#[template(path = "pins.html")]
struct Pins<'a> {
    frame: Frame,
    search: &'a str,
    items: Vec<&'a PinnedItem>,
    total: usize,
    /// The address of the next page.
    more: Option<String>,
}

#[derive(Template)]
#[template(path = "pins_approved.html")]
struct Approved<'a> {
    frame: Frame,
    items: Vec<&'a PinnedItem>,
    waiting: usize,
}

#[derive(Template)]
#[template(path = "pins_revoked.html")]
struct Revoked<'a> {
    frame: Frame,
    /// `None` if the form's pin is no longer the lock's.
    item: Option<&'a PinnedItem>,
}

pub(crate) async fn list(
    State(site): State<Arc<Site>>,
    Operator(visitor): Operator,
    query: Query,
) -> Page {
    let (pins, search) = (read(&site).await?, query.get("q").trim());
    let wanted = search.to_lowercase();
    let is_found =
        |it: &&PinnedItem| format!("{}/{}", it.server, it.name).to_lowercase().contains(&wanted);
    let found: Vec<_> = pins.items().iter().filter(is_found).collect();
    let first = query.get("from").parse().ok().filter(|first| *first < found.len()).unwrap_or(0);
    let next =
        || site.address("/trust/pins", &[("q", search), ("from", &(first + PAGE).to_string())]);
    render(&Pins {
        frame: Frame::of(&site, &visitor, "Trust").await,
        search,
        total: found.len(),
        more: (first + PAGE < found.len()).then(next),
        items: found.into_iter().skip(first).take(PAGE).collect(),
    })
}

/// Where an approval leads.
pub(crate) async fn approved(
    State(site): State<Arc<Site>>,
    Operator(visitor): Operator,
    query: Query,
) -> Page {
    let (pins, review) = (read(&site).await?, look(&site).await?);
    render(&Approved {
        frame: Frame::of(&site, &visitor, "Trust").await,
        items: named(&pins, &query.all("item").iter().collect()),
        waiting: review.iter().flat_map(differing).count(),
    })
}

/// The form names the pin by its fingerprint, so sending it twice takes only one back.
pub(crate) async fn revoke(
    State(site): State<Arc<Site>>,
    Operator(visitor): Operator,
    Submitted(form): Submitted,
) -> Page {
    let pins = read(&site).await?;
    let item = pins.items().iter().find(|item| item.fingerprint == form.get("pin"));
    if let Some(item) = item {
        pins.revoke(&[item], &visitor.principal).await.map_err(lock_failed)?;
    }
    let page = render(&Revoked { frame: Frame::of(&site, &visitor, "Trust").await, item })?;
    Ok((if item.is_some() { StatusCode::OK } else { StatusCode::CONFLICT }, page).into_response())
}

/// Whether the lock already has all of these, as after a double tap.
pub(super) async fn are_approved(
    site: &Site,
    fingerprints: &HashSet<&String>,
) -> Result<bool, Problem> {
    let pins = read(site).await?;
    Ok(!fingerprints.is_empty() && named(&pins, fingerprints).len() == fingerprints.len())
}

fn named<'a>(pins: &'a PinList, fingerprints: &HashSet<&String>) -> Vec<&'a PinnedItem> {
    pins.items().iter().filter(|item| fingerprints.contains(&item.fingerprint)).collect()
}

async fn read(site: &Site) -> Result<PinList, Problem> {
    site.gateway.config().trust.as_ref().ok_or_else(Problem::not_found)?;
    PinList::of(&site.gateway).await.map_err(lock_failed)
}
