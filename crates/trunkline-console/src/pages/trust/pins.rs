//! Lists and revokes pins, and confirms an approval.

use std::collections::HashSet;

use askama::Template;
use http::StatusCode;
use trunkline_gateway::admin::{PinList, PinnedItem};

use super::{PAGE_SIZE, differing, load_review, lock_failed};
use crate::access::{Form, Operator};
use crate::app::App;
use crate::view::{Layout, Page, Paged, Problem, Query, filters, render, render_as};

#[derive(Template)]
#[template(path = "pins.html")]
struct Pins<'a> {
    layout: Layout,
    search: &'a str,
    page: Paged<&'a PinnedItem>,
}

#[derive(Template)]
#[template(path = "pins_approved.html")]
struct Approved<'a> {
    layout: Layout,
    items: Vec<&'a PinnedItem>,
    waiting: usize,
}

#[derive(Template)]
#[template(path = "pins_revoked.html")]
struct Revoked<'a> {
    layout: Layout,
    /// `None` if the form's pin is no longer the lock's.
    item: Option<&'a PinnedItem>,
}

pub(crate) async fn list(Operator(session): Operator, query: Query) -> Page {
    let (pins, search) = (read(&session.app).await?, query.get("q").trim());
    let wanted = search.to_lowercase();
    let is_found =
        |it: &&PinnedItem| format!("{}/{}", it.server, it.name).to_lowercase().contains(&wanted);
    let found = pins.items().iter().filter(is_found).collect();
    let url = session.app.address("/trust/pins", &[("q", search)]);
    let page = Paged::new(found, query.get("from"), PAGE_SIZE, &url);
    render(&Pins { layout: Layout::of(&session, "Trust").await, search, page })
}

/// The confirmation page that an approval redirects to.
pub(crate) async fn approved(Operator(session): Operator, query: Query) -> Page {
    let (pins, review) = (read(&session.app).await?, load_review(&session.app).await?);
    render(&Approved {
        layout: Layout::of(&session, "Trust").await,
        items: named(&pins, &query.all("item").iter().collect()),
        waiting: review.iter().flat_map(differing).count(),
    })
}

/// The form names the pin by its fingerprint, so sending it twice revokes only one.
pub(crate) async fn revoke(Operator(session): Operator, Form(form): Form) -> Page {
    let pins = read(&session.app).await?;
    let item = pins.items().iter().find(|item| item.fingerprint == form.get("pin"));
    if let Some(item) = item {
        pins.revoke(&[item], &session.principal).await.map_err(lock_failed)?;
    }
    let status = if item.is_some() { StatusCode::OK } else { StatusCode::CONFLICT };
    render_as(status, &Revoked { layout: Layout::of(&session, "Trust").await, item })
}

/// Whether the lock already has all of these, as after a double tap.
pub(super) async fn are_approved(
    app: &App,
    fingerprints: &HashSet<&String>,
) -> Result<bool, Problem> {
    let pins = read(app).await?;
    Ok(!fingerprints.is_empty() && named(&pins, fingerprints).len() == fingerprints.len())
}

fn named<'a>(pins: &'a PinList, fingerprints: &HashSet<&String>) -> Vec<&'a PinnedItem> {
    pins.items().iter().filter(|item| fingerprints.contains(&item.fingerprint)).collect()
}

async fn read(app: &App) -> Result<PinList, Problem> {
    app.gateway.config().trust.as_ref().ok_or_else(Problem::not_found)?;
    PinList::of(&app.gateway).await.map_err(lock_failed)
}
