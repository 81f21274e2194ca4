//! What differs from its pin, for an operator to read and approve.

mod marks;
pub(crate) mod pins;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use http::StatusCode;
use trunkline::Error;
use trunkline_gateway::admin::{PinStatus, Review, ReviewItem, UncheckedServer};
use trunkline_scan::{Finding, Severity};

use self::marks::Row;
use crate::access::{Operator, Submitted, Visitor};
use crate::site::{Site, blocking};
use crate::view::{Badge, Frame, Page, Problem, Query, filters, render};

const PAGE: usize = 25;
/// How long one server may hold up the page.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Template)]
#[template(path = "trust.html")]
struct Trust {
    frame: Frame,
    /// `None` for a gateway that keeps no pins.
    lock: Option<String>,
    pinned: usize,
    changes: Vec<Change>,
    total: usize,
    more: Option<usize>,
    unchecked: Vec<UncheckedServer>,
    /// It answers a tap, so it has no buttons for a second one to hit.
    is_stale: bool,
}

struct Change {
    item: ReviewItem,
    sections: Vec<(bool, Vec<Row>)>,
}

pub(crate) async fn review(
    State(site): State<Arc<Site>>,
    Operator(visitor): Operator,
    query: Query,
) -> Page {
    let first = query.get("from").parse().unwrap_or(0);
    render(&Trust::of(&site, &visitor, look(&site).await?.as_ref(), first).await?)
}

/// The form names each item by its fingerprint, so only what was read can be approved.
pub(crate) async fn approve(
    State(site): State<Arc<Site>>,
    Operator(visitor): Operator,
    Submitted(form): Submitted,
) -> Page {
    let review = look(&site).await?.ok_or_else(Problem::not_found)?;
    let shown: HashSet<_> = form.all("item").iter().collect();
    let items: Vec<_> = differing(&review).filter(|it| shown.contains(&it.fingerprint())).collect();
    if !items.is_empty() && items.len() == shown.len() {
        review.approve(&items, &visitor.principal).await.map_err(lock_failed)?;
    } else if !pins::are_approved(&site, &shown).await? {
        let page = Trust { is_stale: true, ..Trust::of(&site, &visitor, Some(&review), 0).await? };
        return Ok((StatusCode::CONFLICT, render(&page)?).into_response());
    }
    // Not back to the list, where the next item's button would be under the finger.
    let approved: Vec<_> = shown.iter().map(|fingerprint| ("item", fingerprint.as_str())).collect();
    Ok(site.redirect("/trust/approved", &approved))
}

async fn look(site: &Site) -> Result<Option<Review>, Problem> {
    if site.gateway.config().trust.is_none() {
        return Ok(None);
    }
    Review::within(&site.gateway, PATIENCE).await.map(Some).map_err(lock_failed)
}

fn differing(review: &Review) -> impl Iterator<Item = &ReviewItem> {
    review.items().iter().filter(|item| item.status != PinStatus::Pinned)
}

fn lock_failed(error: Error) -> Problem {
    let help = error.details().find(|(label, _)| *label == "help").map_or("", |(_, help)| help);
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, error.message(), help)
}

impl Trust {
    async fn of(
        site: &Site,
        visitor: &Visitor,
        review: Option<&Review>,
        first: usize,
    ) -> Result<Self, Problem> {
        let mut items: Vec<_> = review.into_iter().flat_map(differing).collect();
        items.sort_by_key(|item| !item.is_withheld);
        let first = if first < items.len() { first } else { 0 };
        let (total, next) = (items.len(), first.saturating_add(PAGE));
        let shown: Vec<ReviewItem> = items.into_iter().skip(first).take(PAGE).cloned().collect();
        let change = |item| Change { sections: marks::sections(&item), item };
        Ok(Self {
            frame: Frame::of(site, visitor, "Trust").await,
            lock: review.map(|review| review.lock().display().to_string()),
            pinned: review.map_or(0, |review| review.items().len() - total),
            changes: blocking(move || shown.into_iter().map(change).collect()).await?,
            total,
            more: (next < total).then_some(next),
            unchecked: review.map(|review| review.unchecked().into()).unwrap_or_default(),
            is_stale: false,
        })
    }

    fn has_harmless(&self) -> bool {
        !self.changes.iter().all(Change::is_alarming)
    }
}

impl Change {
    fn badge(&self) -> Badge {
        let (tone, word) = match self.item.status {
            PinStatus::Changed => ("warn", "changed"),
            PinStatus::Flagged => ("bad", "flagged"),
            PinStatus::Missing => ("calm", "missing"),
            _ => ("warn", "new"),
        };
        Badge { tone, word }
    }

    fn findings(&self) -> impl Iterator<Item = (Badge, &Finding)> {
        self.item.findings.iter().map(|finding| {
            let (tone, word) = match finding.severity {
                Severity::High => ("bad", "high"),
                Severity::Medium => ("warn", "medium"),
                Severity::Low => ("calm", "low"),
            };
            (Badge { tone, word }, finding)
        })
    }

    fn is_alarming(&self) -> bool {
        self.item.findings.iter().any(|finding| finding.severity == Severity::High)
    }
}
