//! Calls a tool, gets a prompt or reads a resource, through the guard, as the signed-in user.
//!
//! The state between the rounds of a call is sealed in the form, so any instance can continue it.
//! Each form has an id, and the store lets it through only once.

mod content;
mod elicitation;
mod inputs;
mod item;
mod round;

use askama::Template;
use axum::extract::Path;
use axum::response::IntoResponse;
use sha2::{Digest, Sha256};
use trunkline::Outcome;
use trunkline::model::List;
use trunkline::wire::Raw;
use trunkline_gateway::store::random_hex;

use self::content::ContentBlock;
use self::inputs::{Control, Input};
use self::item::CatalogItem;
use self::round::{CallState, Round};
use crate::access::{Form, Session, sealed};
use crate::view::{Badge, Layout, Page, Problem, Query, filters, html, pretty, render};

const ARGUMENTS: &str = "arguments";

#[derive(Template)]
#[template(path = "invoke.html")]
struct InvokePage {
    layout: Layout,
    item: CatalogItem,
    inputs: Vec<Input>,
    /// The arguments as JSON, when the fields can't hold them.
    json: String,
    /// Why nothing was sent.
    error: Option<String>,
    round: Option<Round>,
    /// The sealed state for the next round.
    call_state: String,
    form_id: String,
}

pub(crate) async fn show(session: Session, Path(kind): Path<String>, query: Query) -> Page {
    let item = CatalogItem::find(&session, &kind, &query).await?;
    render(&InvokePage::new(&session, item, None).await?)
}

pub(crate) async fn run(
    session: Session,
    Path(kind): Path<String>,
    query: Query,
    Form(form): Form,
) -> Page {
    let item = CatalogItem::find(&session, &kind, &query).await?;
    // It binds the sealed state to this session and this item.
    let purpose = [&*session.csrf_token(), &item.address].concat();
    let state = match form.get("progress") {
        "" => item.arguments(&form).map(CallState::begin),
        sealed => sealed::open(session.app.gateway.state(), &purpose, sealed)
            .ok_or_else(|| "The question has expired. Start the call again.".into()),
    };
    let state = match state {
        Ok(state) => state,
        Err(error) => {
            let mut page = InvokePage::new(&session, item, None).await?;
            inputs::refill(&mut page.inputs, &form);
            (page.json, page.error) = (form.get("json").into(), Some(error));
            return render(&page);
        }
    };
    let (app, nonce) = (session.app.clone(), form_nonce(&form, &purpose, &state));
    let send = async move {
        // The form is good for as long as its session.
        let lifetime = session.app.gateway.config().console.session_lifetime;
        if let Some(nonce) = nonce
            && !session.app.store().consume_nonce_of(&session.principal, &nonce, lifetime).await?
        {
            let page = InvokePage::new(&session, item, Some(&state.arguments)).await?;
            let error = "This form was already sent once, and Calls shows what came of that. \
                         To make the call again, use the button below.";
            return html(&InvokePage { error: Some(error.into()), ..page });
        }
        let (gateway, arguments) = (&session.app.gateway, state.arguments.clone());
        let endpoint = gateway.endpoint(Some(&item.server))?;
        let round = state.advance(&form, item.request(&arguments), endpoint, &session).await;
        let page = InvokePage::new(&session, item, Some(&arguments)).await?;
        let lifetime = gateway.config().limits.state_lifetime;
        let seal = |_| sealed::seal(gateway.state(), &purpose, &round.call_state, lifetime);
        let call_state = round.elicitations.as_ref().map(seal).transpose()?.unwrap_or_default();
        html(&InvokePage { round: Some(round), call_state, ..page })
    };
    let page = match nonce {
        Some(nonce) => app.in_flight_forms.join(nonce, send).await,
        None => send.await,
    };
    page.map(IntoResponse::into_response)
}

/// Identifies duplicates. New arguments from the same page make a new call, but an elicitation is
/// answered only once. `None` for a form with no id, which no page rendered.
fn form_nonce(form: &Query, purpose: &str, state: &CallState) -> Option<[u8; 16]> {
    let id = Some(form.get("form_id")).filter(|id| !id.is_empty())?;
    let parts = [purpose, id, form.get("progress"), state.arguments.json()];
    Sha256::digest(serde_json::json!(parts).to_string()).first_chunk().copied()
}

impl InvokePage {
    /// With the form filled in from `arguments`, or else from the schema's defaults.
    async fn new(
        session: &Session,
        item: CatalogItem,
        arguments: Option<&Raw>,
    ) -> Result<Self, Problem> {
        let inputs =
            inputs::of(&item.schema(), ARGUMENTS, arguments.and_then(Raw::object).as_ref());
        let is_lost = |it: &&Raw| !inputs::can_hold(&inputs, it);
        Ok(Self {
            layout: Layout::of(session, "Catalog").await,
            json: arguments.filter(is_lost).map(|it| pretty(it.json())).unwrap_or_default(),
            item,
            inputs,
            error: None,
            round: None,
            call_state: String::new(),
            form_id: random_hex::<16>()?,
        })
    }
}
