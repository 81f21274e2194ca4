//! Who is signed in. What they signed in with is checked again on every request.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use trunkline::endpoint::Principal;
use trunkline::{Outcome, Result};
use trunkline_gateway::CONSOLE_PATH;

use super::cookie::Cookie;
use crate::site::Site;
use crate::view::{Frame, Problem};

#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) principal: Principal,
    pub(crate) is_operator: bool,
    pub(super) session: String,
}

/// A visitor who may see everything.
pub(crate) struct Operator(pub(crate) Visitor);

/// What a session holds. It has no `Debug`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    Link,
    Token(String),
    Provider { issuer: String, name: String, groups: Option<Vec<String>> },
}

/// Lets a request through only with a session.
pub(crate) async fn require(
    State(site): State<Arc<Site>>,
    mut request: Request,
    next: Next,
) -> Response {
    let visitor = match Visitor::of(&site, request.headers()).await {
        Ok(Some(visitor)) => visitor,
        Ok(None) => return turn_away(&site, &request),
        Err(error) => return Problem::from(error).into_response(),
    };
    request.extensions_mut().insert(visitor.clone());
    Problem::dress(next.run(request).await, async || Frame::of(&site, &visitor, "").await).await
}

fn turn_away(site: &Site, request: &Request) -> Response {
    let wanted =
        request.uri().path_and_query().and_then(|it| it.as_str().strip_prefix(CONSOLE_PATH));
    match wanted.filter(|wanted| request.method().is_safe() && *wanted != "/events") {
        Some(wanted) => site.redirect("/sign-in", &[("next", wanted)]),
        None => Problem::signed_out().into_response(),
    }
}

impl Visitor {
    pub(super) async fn of(site: &Site, request: &HeaderMap) -> Result<Option<Self>> {
        match Cookie::session(site, request).value() {
            Some(session) => Self::resume(site, session).await,
            None => Ok(None),
        }
    }

    /// Gateways with different configurations may share a store, so each judges the proof itself.
    async fn resume(site: &Site, session: &str) -> Result<Option<Self>> {
        let (config, content) = (site.gateway.config(), site.store().session(session).await?);
        let proof = content.and_then(|content| serde_json::from_slice(&content).ok());
        let is_owner = matches!(proof, Some(Proof::Link));
        let principal = match proof {
            Some(Proof::Link) if !config.auth.is_required() => Principal::local(),
            Some(Proof::Token(token)) => match site.identity.principal_of(&token).await {
                Err(error) if error.outcome() == Outcome::Auth => return Ok(None),
                principal => principal?,
            },
            Some(Proof::Provider { issuer, name, groups })
                if site.provider.is_some()
                    && config.auth.oidc.as_ref().is_some_and(|oidc| oidc.issuer == issuer) =>
            {
                match groups {
                    Some(groups) => Principal::new(name, groups),
                    None => Principal::with_unknown_groups(name),
                }
            }
            _ => return Ok(None),
        };
        let operators = config.console.operators.as_ref();
        let is_operator = is_owner || operators.is_some_and(|it| principal.groups().contains(it));
        Ok(Some(Self { principal, is_operator, session: session.into() }))
    }

    pub(crate) async fn is_still_signed_in(&self, site: &Site) -> Result<bool> {
        Ok(Self::resume(site, &self.session).await?.is_some())
    }

    pub(crate) fn name(&self) -> &str {
        self.principal.name()
    }

    /// What each of their forms carries, and no other site can know.
    pub(crate) fn form_token(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(["form ", &self.session].concat()))
    }

    pub(crate) fn require_own_form(&self, token: &str) -> Result<(), Problem> {
        // Compared as hashes, so that the time taken says nothing about the token.
        if Sha256::digest(token) == Sha256::digest(self.form_token()) {
            return Ok(());
        }
        let message = "This form isn't from your session, so nothing was done.";
        Err(Problem::new(StatusCode::FORBIDDEN, message, "Load the page again, and repeat it."))
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        request.extensions.get().cloned().ok_or_else(Problem::signed_out)
    }
}

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        let visitor = Visitor::from_request_parts(request, state).await?;
        let help = "They are the group that `operators` names under [console] in trunkline.toml.";
        let refusal = || Problem::new(StatusCode::FORBIDDEN, "This page is for operators.", help);
        visitor.is_operator.then_some(Self(visitor)).ok_or_else(refusal)
    }
}
