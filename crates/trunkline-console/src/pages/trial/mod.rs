//! Trying a tool, a prompt or a resource, through the guard, as the visitor.
//!
//! No instance keeps anything between the rounds of a call. What the next one needs is sealed in
//! the form. Each page's forms have an id, and the store lets each through once.

mod blocks;
mod inputs;
mod question;
mod round;
mod subject;

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{Html, IntoResponse};
use sha2::{Digest, Sha256};
use trunkline::Outcome;
use trunkline::model::List;
use trunkline::wire::Raw;

use self::blocks::Block;
use self::inputs::{Control, Input};
use self::round::{Progress, Round};
use self::subject::Subject;
use crate::access::{Submitted, Visitor, link};
use crate::site::Site;
use crate::view::{Badge, Frame, Page, Problem, Query, filters, html, pretty, render};

const ARGUMENTS: &str = "arguments";

#[derive(Template)]
#[template(path = "trial.html")]
struct Trial {
    frame: Frame,
    subject: Subject,
    inputs: Vec<Input>,
    /// The arguments as a whole, where the fields won't do.
    json: String,
    /// Why nothing was sent.
    fault: Option<String>,
    round: Option<Round>,
    /// Sealed, for the next round.
    progress: String,
    form_id: String,
}

/// A form that is ready to be sent.
struct Attempt {
    site: Arc<Site>,
    visitor: Visitor,
    subject: Subject,
    form: Query,
    progress: Progress,
}

pub(crate) async fn show(
    State(site): State<Arc<Site>>,
    visitor: Visitor,
    Path(kind): Path<String>,
    query: Query,
) -> Page {
    let subject = Subject::find(&site, &visitor, &kind, &query).await?;
    render(&Trial::new(&site, &visitor, subject, None).await?)
}

pub(crate) async fn run(
    State(site): State<Arc<Site>>,
    visitor: Visitor,
    Path(kind): Path<String>,
    query: Query,
    Submitted(form): Submitted,
) -> Page {
    let subject = Subject::find(&site, &visitor, &kind, &query).await?;
    let progress = match form.get("progress") {
        "" => subject.arguments(&form).map(Progress::begin),
        sealed => link::open(site.gateway.state(), &purpose(&visitor, &subject), sealed)
            .ok_or_else(|| "The question has expired. Start the call again.".into()),
    };
    let progress = match progress {
        Ok(progress) => progress,
        Err(fault) => {
            let mut trial = Trial::new(&site, &visitor, subject, None).await?;
            inputs::refill(&mut trial.inputs, &form);
            return render(&Trial { json: form.get("json").into(), fault: Some(fault), ..trial });
        }
    };
    let attempt = Attempt { site: site.clone(), visitor, subject, form, progress };
    let page = match attempt.nonce() {
        Some(nonce) => site.repeats.join(nonce, attempt.send_once(nonce)).await,
        None => attempt.send().await,
    };
    page.map(IntoResponse::into_response)
}

/// What a call's progress is sealed for.
fn purpose(visitor: &Visitor, subject: &Subject) -> String {
    [&*visitor.form_token(), &subject.address].concat()
}

impl Attempt {
    /// Other arguments from the same page are another call, but a question has only one answer.
    /// `None` for a form that no page drew, which can't have been tapped twice.
    fn nonce(&self) -> Option<[u8; 16]> {
        let id = Some(self.form.get("form_id")).filter(|id| !id.is_empty())?;
        let (progress, arguments) = (self.form.get("progress"), self.progress.arguments.json());
        let parts = [&*purpose(&self.visitor, &self.subject), id, progress, arguments];
        Sha256::digest(serde_json::json!(parts).to_string()).first_chunk().copied()
    }

    async fn send_once(self, nonce: [u8; 16]) -> Result<Html<String>, Problem> {
        // The form is good for as long as its session.
        let lifetime = self.site.gateway.config().console.session_lifetime;
        if self.site.store().consume_nonce(&nonce, lifetime).await? {
            return self.send().await;
        }
        let arguments = Some(&self.progress.arguments);
        let trial = Trial::new(&self.site, &self.visitor, self.subject, arguments).await?;
        let fault = "This form was already sent once, and Calls shows what came of that. \
                     To make the call again, use the button below.";
        html(&Trial { fault: Some(fault.into()), ..trial })
    }

    async fn send(self) -> Result<Html<String>, Problem> {
        let Self { site, visitor, subject, form, progress } = self;
        let (arguments, purpose) = (progress.arguments.clone(), purpose(&visitor, &subject));
        let endpoint = site.gateway.endpoint(Some(&subject.server))?;
        let round = progress.advance(&form, subject.request(&arguments), endpoint, &visitor).await;
        let trial = Trial::new(&site, &visitor, subject, Some(&arguments)).await?;
        let lifetime = site.gateway.config().limits.state_lifetime;
        let seal = |_| link::seal(site.gateway.state(), &purpose, &round.progress, lifetime);
        let progress = round.questions.as_ref().map(seal).transpose()?.unwrap_or_default();
        html(&Trial { round: Some(round), progress, ..trial })
    }
}

impl Trial {
    /// With the form filled in from `arguments`, or else from the schema's defaults.
    async fn new(
        site: &Site,
        visitor: &Visitor,
        subject: Subject,
        arguments: Option<&Raw>,
    ) -> Result<Self, Problem> {
        let inputs =
            inputs::of(&subject.schema(), ARGUMENTS, arguments.and_then(Raw::object).as_ref());
        let is_lost = |it: &&Raw| !inputs::can_hold(&inputs, it);
        Ok(Self {
            frame: Frame::of(site, visitor, "Catalog").await,
            json: arguments.filter(is_lost).map(|it| pretty(it.json())).unwrap_or_default(),
            subject,
            inputs,
            fault: None,
            round: None,
            progress: String::new(),
            form_id: link::random_id()?,
        })
    }
}
