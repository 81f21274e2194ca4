//! The definitions that differ from their pins, for an operator to review and approve.

mod diff;
pub(crate) mod pins;

use std::collections::HashSet;
use std::time::Duration;

use askama::Template;
use http::StatusCode;
use trunkline::Error;
use trunkline_gateway::admin::{PinStatus, Review, ReviewItem, UncheckedServer};
use trunkline_scan::{Finding, Severity};

use self::diff::DiffRow;
use crate::access::{Form, Operator, Session};
use crate::app::{App, blocking};
use crate::view::{Badge, Layout, Page, Paged, Problem, Query, filters, render, render_as};

const PAGE_SIZE: usize = 25;
/// How long one server may hold up the page.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Template)]
#[template(path = "trust.html")]
struct Trust {
    layout: Layout,
    /// `None` for a gateway that keeps no pins.
    lock: Option<String>,
    pinned: usize,
    changes: Vec<Change>,
    total: usize,
    more: Option<String>,
    unchecked: Vec<UncheckedServer>,
    /// Whether the approval was refused. The page then has no buttons for a second tap to hit.
    is_stale: bool,
}

struct Change {
    item: ReviewItem,
    sections: Vec<(bool, Vec<DiffRow>)>,
}

pub(crate) async fn review(Operator(session): Operator, query: Query) -> Page {
    let review = load_review(&session.app).await?;
    render(&Trust::of(&session, review.as_ref(), query.get("from")).await?)
}

/// The form names each item by its fingerprint, so only what was read can be approved.
pub(crate) async fn approve(Operator(session): Operator, Form(form): Form) -> Page {
    let review = load_review(&session.app).await?.ok_or_else(Problem::not_found)?;
    let shown: HashSet<_> = form.all("item").iter().collect();
    let items: Vec<_> = differing(&review).filter(|it| shown.contains(&it.fingerprint())).collect();
    if !items.is_empty() && items.len() == shown.len() {
        review.approve(&items, &session.principal).await.map_err(lock_failed)?;
    } else if !pins::are_approved(&session.app, &shown).await? {
        let page = Trust { is_stale: true, ..Trust::of(&session, Some(&review), "").await? };
        return render_as(StatusCode::CONFLICT, &page);
    }
    // Not back to the list, where the next item's button would be under the finger.
    let approved: Vec<_> = shown.iter().map(|fingerprint| ("item", fingerprint.as_str())).collect();
    Ok(session.app.redirect("/trust/approved", &approved))
}

async fn load_review(app: &App) -> Result<Option<Review>, Problem> {
    if app.gateway.config().trust.is_none() {
        return Ok(None);
    }
    Review::within(&app.gateway, LIST_TIMEOUT).await.map(Some).map_err(lock_failed)
}

fn differing(review: &Review) -> impl Iterator<Item = &ReviewItem> {
    review.items().iter().filter(|item| item.status != PinStatus::Pinned)
}

fn lock_failed(error: Error) -> Problem {
    let help = error.details().find(|(label, _)| *label == "help").map_or("", |(_, help)| help);
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, error.message(), help)
}

impl Trust {
    async fn of(session: &Session, review: Option<&Review>, from: &str) -> Result<Self, Problem> {
        let mut items: Vec<_> = review.into_iter().flat_map(differing).collect();
        items.sort_by_key(|item| !item.is_withheld);
        let url = session.app.address("/trust", &[]);
        let Paged { items, total, next } = Paged::new(items, from, PAGE_SIZE, &url);
        let shown: Vec<_> = items.into_iter().cloned().collect();
        let change = |item| Change { sections: diff::sections(&item), item };
        Ok(Self {
            layout: Layout::of(session, "Trust").await,
            lock: review.map(|review| review.lock().display().to_string()),
            pinned: review.map_or(0, |review| review.items().len() - total),
            changes: blocking(move || shown.into_iter().map(change).collect()).await?,
            total,
            more: next,
            unchecked: review.map(|review| review.unchecked().into()).unwrap_or_default(),
            is_stale: false,
        })
    }

    fn can_approve_all(&self) -> bool {
        !self.changes.iter().all(Change::has_high_finding)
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

    fn has_high_finding(&self) -> bool {
        self.item.findings.iter().any(|finding| finding.severity == Severity::High)
    }
}
