//! The calls that wait for someone's yes.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use http::StatusCode;
use trunkline::wire::method;
use trunkline::{Error, Result};
use trunkline_gateway::admin::approvals;
use trunkline_gateway::store::{Approval, ApprovalStatus, Decision};

use crate::access::{Submitted, Visitor};
use crate::site::Site;
use crate::view::{Badge, Frame, Page, Problem, When, filters, pretty, render};

/// Of those that wait, and of those that don't.
const MOST_LISTED: usize = 50;
/// Longer arguments are shown only on the request's own page, and it is decided only there.
const LONGEST_LISTED: usize = 4096;

#[derive(Template)]
#[template(path = "approvals.html")]
struct Approvals {
    frame: Frame,
    waiting: Vec<Card>,
    unlisted: usize,
    decided: Vec<Card>,
}

#[derive(Template)]
#[template(path = "approval.html")]
struct ApprovalPage {
    frame: Frame,
    card: Card,
    refusal: Option<Error>,
}

struct Card {
    request: Approval,
    /// `None` if they aren't all there to be read.
    arguments: Option<String>,
    is_long: bool,
    may_approve: bool,
    may_deny: bool,
    has_approved: bool,
    /// What the visitor had written, if their decision was refused.
    note: String,
}

/// The requests that a visitor made or may decide, without their arguments.
pub(crate) async fn visible(site: &Site, visitor: &Visitor) -> Result<Vec<Approval>> {
    let mut requests = site.store().approvals_without_arguments().await?;
    requests.retain(|request| may_see(visitor, request));
    Ok(requests)
}

pub(crate) fn waiting_for(visitor: &Visitor, requests: &[Approval]) -> usize {
    requests.iter().filter(|request| request.waits_for(&visitor.principal)).count()
}

pub(crate) async fn list(State(site): State<Arc<Site>>, visitor: Visitor) -> Page {
    let requests = visible(&site, &visitor).await?.into_iter();
    let (mut pending, decided): (Vec<_>, Vec<_>) =
        requests.partition(|request| request.status() == ApprovalStatus::Pending);
    pending.sort_by_key(|request| !request.waits_for(&visitor.principal));
    let mut waiting = Vec::new();
    for request in pending.iter().take(MOST_LISTED) {
        // One may have expired since.
        let whole = site.store().approval(&request.id).await;
        waiting.extend(whole.map(|request| Card::new(&site, &visitor, request, LONGEST_LISTED)));
    }
    let decided = decided.into_iter().rev().take(MOST_LISTED);
    render(&Approvals {
        frame: Frame::of(&site, &visitor, "Approvals").await,
        waiting,
        unlisted: pending.len().saturating_sub(MOST_LISTED),
        decided: decided.map(|request| Card::new(&site, &visitor, request, 0)).collect(),
    })
}

pub(crate) async fn show(
    State(site): State<Arc<Site>>,
    visitor: Visitor,
    Path(id): Path<String>,
) -> Page {
    let card = Card::new(&site, &visitor, find(&site, &visitor, &id).await?, usize::MAX);
    let frame = Frame::of(&site, &visitor, "Approvals").await;
    render(&ApprovalPage { frame, card, refusal: None })
}

pub(crate) async fn decide(
    State(site): State<Arc<Site>>,
    visitor: Visitor,
    Path(id): Path<String>,
    Submitted(form): Submitted,
) -> Page {
    // Only a page that was drawn after the visitor's own yes has the button that takes it back.
    let (decision, approves) = match form.get("decision") {
        "approve" => (Decision::APPROVE.unless_approved(), true),
        "deny" => (Decision::DENY.unless_approved(), false),
        "withdraw" => (Decision::DENY, false),
        _ => {
            let message = "The form says neither yes nor no.";
            return Err(Problem::new(StatusCode::BAD_REQUEST, message, "Use one of its buttons."));
        }
    };
    let (decision, approver) = (decision.with_note(form.get("note")), visitor.principal.clone());
    let decided = || Ok(site.redirect(&format!("/approvals/{id}"), &[]));
    let (store, audit) = (site.store(), site.gateway.audit());
    let Err(refusal) = approvals::decide(store, audit, &id, Ok(approver), decision).await else {
        return decided();
    };
    let request = find(&site, &visitor, &id).await?;
    if is_repeat(&visitor, &request, approves, form.get("note").trim()) {
        return decided();
    }
    let mut card = Card::new(&site, &visitor, request, usize::MAX);
    card.note = form.get("note").into();
    let frame = Frame::of(&site, &visitor, "Approvals").await;
    let page = render(&ApprovalPage { frame, card, refusal: Some(refusal) })?;
    Ok((StatusCode::CONFLICT, page).into_response())
}

async fn find(site: &Site, visitor: &Visitor, id: &str) -> Result<Approval, Problem> {
    if !visible(site, visitor).await?.iter().any(|request| request.id == id) {
        return Err(Problem::not_found());
    }
    Ok(site.store().approval(id).await?)
}

/// Whether this very decision already stands, as after a double tap.
fn is_repeat(visitor: &Visitor, request: &Approval, approves: bool, note: &str) -> bool {
    let stands = match &request.denied_by {
        Some(name) => !approves && name == visitor.name(),
        None => approves && request.is_approved_by(&visitor.principal),
    };
    let is_noted = request.notes.iter().any(|it| it.by == visitor.name() && it.text == note);
    stands && (note.is_empty() || is_noted)
}

fn may_see(visitor: &Visitor, request: &Approval) -> bool {
    let is_in = |group| visitor.principal.groups().contains(group);
    visitor.is_operator || request.principal == visitor.name() || request.groups.iter().any(is_in)
}

impl Card {
    /// Whoever says yes must see exactly what to. Nobody else needs the caller's secrets.
    fn new(site: &Site, visitor: &Visitor, request: Approval, longest: usize) -> Self {
        let may_deny = request.may_decide(&visitor.principal);
        let is_exact =
            may_deny || request.principal == visitor.name() || request.arguments.is_none();
        let arguments = match is_exact {
            true => Some(request.arguments_or_empty()),
            false => site.gateway.redacted_arguments(&request),
        };
        Self {
            is_long: arguments.as_ref().is_some_and(|it| it.json().len() > longest),
            arguments: arguments
                .filter(|it| it.json().len() <= longest)
                .map(|it| pretty(it.json())),
            may_approve: request.waits_for(&visitor.principal),
            may_deny,
            has_approved: request.is_approved_by(&visitor.principal),
            note: String::new(),
            request,
        }
    }

    fn badge(&self) -> Badge {
        let status = self.request.status();
        let tone = match status {
            ApprovalStatus::Pending => "warn",
            ApprovalStatus::Denied => "bad",
            ApprovalStatus::Approved | ApprovalStatus::Used => "good",
            _ => "calm",
        };
        Badge { tone, word: status.as_str() }
    }

    fn verb(&self) -> &'static str {
        match &*self.request.method {
            method::READ_RESOURCE => "read",
            method::GET_PROMPT => "get the prompt",
            _ => "run",
        }
    }
}
