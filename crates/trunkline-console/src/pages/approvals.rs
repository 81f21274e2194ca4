//! The requests for approval, and the form that decides one.

use askama::Template;
use axum::extract::Path;
use http::StatusCode;
use trunkline::wire::method;
use trunkline::{Error, Result, work};
use trunkline_gateway::admin::approvals;
use trunkline_gateway::store::{Approval, ApprovalStatus, Decision};

use crate::access::{Form, Session};
use crate::view::{Badge, Layout, Page, Problem, Timestamp, filters, pretty, render, render_as};

/// The limit for pending requests, and separately for decided ones.
const MAX_LISTED: usize = 50;
/// Longer arguments are shown only on the request's own page, and it is decided only there.
const MAX_LISTED_BYTES: usize = 4096;

#[derive(Template)]
#[template(path = "approvals.html")]
struct Approvals {
    layout: Layout,
    waiting: Vec<Card>,
    unlisted: usize,
    decided: Vec<Card>,
}

#[derive(Template)]
#[template(path = "approval.html")]
struct ApprovalPage {
    layout: Layout,
    card: Card,
    refusal: Option<Error>,
}

struct Card {
    request: Approval,
    /// `None` if they are too long for this page, or can't be shown to this user.
    arguments: Option<String>,
    is_long: bool,
    may_approve: bool,
    may_deny: bool,
    has_approved: bool,
    /// The note that the user typed, kept if their decision was refused.
    note: String,
}

/// The requests that this user may see, without their arguments.
pub(crate) async fn visible(session: &Session) -> Result<Vec<Approval>> {
    let mut requests = session.app.store().approvals_without_arguments().await?;
    requests.retain(|request| may_see(session, request));
    Ok(requests)
}

pub(crate) fn waiting_for(session: &Session, requests: &[Approval]) -> usize {
    requests.iter().filter(|request| request.waits_for(&session.principal)).count()
}

pub(crate) async fn list(session: Session) -> Page {
    let requests = visible(&session).await?.into_iter();
    let (mut pending, decided): (Vec<_>, Vec<_>) =
        requests.partition(|request| request.status() == ApprovalStatus::Pending);
    pending.sort_by_key(|request| !request.waits_for(&session.principal));
    let unlisted = pending.len().saturating_sub(MAX_LISTED);
    pending.truncate(MAX_LISTED);
    let short = pending.iter().filter(|it| it.size <= MAX_LISTED_BYTES).map(|it| it.id.clone());
    let mut whole = session.app.store().approvals_with_ids(&Vec::from_iter(short)).await?;
    let waiting = pending.into_iter().filter_map(|request| match request.size {
        // One may have expired since.
        ..=MAX_LISTED_BYTES => whole.extract_if(.., |it| it.id == request.id).next(),
        _ => Some(request),
    });
    let waiting = waiting.map(|request| Card::new(&session, request, MAX_LISTED_BYTES)).collect();
    let decided = decided.into_iter().rev().take(MAX_LISTED);
    render(&Approvals {
        layout: Layout::of(&session, "Approvals").await,
        waiting,
        unlisted,
        decided: decided.map(|request| Card::new(&session, request, 0)).collect(),
    })
}

pub(crate) async fn show(session: Session, Path(id): Path<String>) -> Page {
    let card = Card::whole(&session, find(&session, &id).await?).await;
    let layout = Layout::of(&session, "Approvals").await;
    render(&ApprovalPage { layout, card, refusal: None })
}

pub(crate) async fn decide(session: Session, Path(id): Path<String>, Form(form): Form) -> Page {
    // `withdraw` is only on a page rendered after the user approved, so a double tap can't send it.
    let (decision, approves) = match form.get("decision") {
        "approve" => (Decision::APPROVE.unless_approved(), true),
        "deny" => (Decision::DENY.unless_approved(), false),
        "withdraw" => (Decision::DENY, false),
        _ => {
            let message = "The form says neither yes nor no.";
            return Err(Problem::new(StatusCode::BAD_REQUEST, message, "Use one of its buttons."));
        }
    };
    let (decision, approver) = (decision.with_note(form.get("note")), session.principal.clone());
    let decided = || Ok(session.app.redirect(&format!("/approvals/{id}"), &[]));
    let (store, audit) = (session.app.store(), session.app.gateway.audit());
    let Err(refusal) = approvals::decide(store, audit, &id, Ok(approver), decision).await else {
        return decided();
    };
    let request = find(&session, &id).await?;
    if is_repeat(&session, &request, approves, form.get("note").trim()) {
        return decided();
    }
    let mut card = Card::whole(&session, request).await;
    card.note = form.get("note").into();
    let layout = Layout::of(&session, "Approvals").await;
    render_as(StatusCode::CONFLICT, &ApprovalPage { layout, card, refusal: Some(refusal) })
}

async fn find(session: &Session, id: &str) -> Result<Approval, Problem> {
    let found = session.app.store().approvals_with_ids(&[id.into()]).await?.pop();
    found.filter(|request| may_see(session, request)).ok_or_else(Problem::not_found)
}

/// Whether the same decision is already stored, as after a double tap.
fn is_repeat(session: &Session, request: &Approval, approves: bool, note: &str) -> bool {
    let is_stored = match &request.denied_by {
        Some(name) => !approves && name == session.name(),
        None => approves && request.is_approved_by(&session.principal),
    };
    let is_noted = request.notes.iter().any(|it| it.by == session.name() && it.text == note);
    is_stored && (note.is_empty() || is_noted)
}

fn may_see(session: &Session, request: &Approval) -> bool {
    let is_in = |group| session.principal.groups().contains(group);
    session.is_operator || request.principal == session.name() || request.groups.iter().any(is_in)
}

impl Card {
    async fn whole(session: &Session, request: Approval) -> Self {
        if request.size <= MAX_LISTED_BYTES {
            return Self::new(session, request, usize::MAX);
        }
        let viewer = session.clone();
        work::offload(session.name(), move || Self::new(&viewer, request, usize::MAX)).await
    }

    /// Approvers and the caller see the exact arguments. Others see them redacted.
    fn new(session: &Session, request: Approval, max_bytes: usize) -> Self {
        let may_deny = request.may_decide(&session.principal);
        let is_exact =
            may_deny || request.principal == session.name() || request.arguments.is_none();
        let arguments = match is_exact {
            true => Some(request.arguments_or_empty()),
            false => session.app.gateway.redacted_arguments(&request),
        };
        let is_long = request.size > max_bytes
            || arguments.as_ref().is_some_and(|it| it.json().len() > max_bytes);
        Self {
            is_long,
            arguments: arguments.filter(|_| !is_long).map(|it| pretty(it.json())),
            may_approve: request.waits_for(&session.principal),
            may_deny,
            has_approved: request.is_approved_by(&session.principal),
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
