//! A signed-in user's session. Their credential is checked again on every request.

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

use super::cookie::{Cookie, SESSION};
use super::form;
use crate::app::App;
use crate::pages::trace;
use crate::view::{Layout, Problem};

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) app: Arc<App>,
    pub(crate) principal: Principal,
    pub(crate) is_operator: bool,
    pub(super) key: String,
}

/// Extracts the session only if it is an operator's.
pub(crate) struct Operator(pub(crate) Session);

/// What the user signed in with, as it is stored. It has no `Debug`, since it may hold a token.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Credential {
    Link,
    Token(String),
    Provider { issuer: String, name: String, groups: Option<Vec<String>> },
}

/// Lets a request through only with a session.
pub(crate) async fn require(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let session = match Session::of(&app, request.headers()).await {
        Ok(Some(session)) => session,
        Ok(None) => return require_sign_in(&app, &request),
        Err(error) => return Problem::from(error).into_response(),
    };
    let (mut head, body) = request.into_parts();
    head.extensions.insert(session.clone());
    let is_upload = head.uri.path().strip_prefix(CONSOLE_PATH) == Some("/trace");
    let limit = if is_upload { trace::MAX_BYTES } else { app.gateway.config().limits.message_size };
    let response = match form::read(&head, Some(&session.principal), body, limit).await {
        // The bytes are kept, so that they count for as long as the page works on copies of them.
        Ok(bytes) => next.run(Request::from_parts(head, bytes.clone().into())).await,
        Err(problem) => problem.into_response(),
    };
    Problem::render_page(response, async || Layout::of(&session, "").await).await
}

fn require_sign_in(app: &App, request: &Request) -> Response {
    let wanted =
        request.uri().path_and_query().and_then(|it| it.as_str().strip_prefix(CONSOLE_PATH));
    match wanted.filter(|wanted| request.method().is_safe() && *wanted != "/events") {
        Some(wanted) => app.redirect("/sign-in", &[("next", wanted)]),
        None => Problem::signed_out().into_response(),
    }
}

impl Session {
    pub(super) async fn of(app: &Arc<App>, request: &HeaderMap) -> Result<Option<Self>> {
        let Some(key) = Cookie::new(SESSION, app, request).value() else { return Ok(None) };
        Self::resume(app, key).await
    }

    /// Gateways with different configurations may share a store, so each checks the credential.
    async fn resume(app: &Arc<App>, key: &str) -> Result<Option<Self>> {
        let (config, content) = (app.gateway.config(), app.store().session(key).await?);
        let credential = content.and_then(|content| serde_json::from_slice(&content).ok());
        let is_owner = matches!(credential, Some(Credential::Link));
        let principal = match credential {
            Some(Credential::Link) if !config.auth.is_required() => Principal::local(),
            Some(Credential::Token(token)) => match app.identity.principal_of(&token).await {
                Err(error) if error.outcome() == Outcome::Auth => return Ok(None),
                principal => principal?,
            },
            Some(Credential::Provider { issuer, name, groups })
                if app.provider.is_some()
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
        Ok(Some(Self { app: app.clone(), principal, is_operator, key: key.into() }))
    }

    pub(crate) async fn is_still_signed_in(&self) -> Result<bool> {
        Ok(Self::resume(&self.app, &self.key).await?.is_some())
    }

    pub(crate) fn name(&self) -> &str {
        self.principal.name()
    }

    /// Derived from the session's key, so that no other site can know it.
    pub(crate) fn csrf_token(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(["form ", &self.key].concat()))
    }

    pub(crate) fn check_csrf(&self, token: &str) -> Result<(), Problem> {
        // Compared as hashes, so that the time taken says nothing about the token.
        if Sha256::digest(token) == Sha256::digest(self.csrf_token()) {
            return Ok(());
        }
        let message = "This form isn't from your session, so nothing was done.";
        Err(Problem::new(StatusCode::FORBIDDEN, message, "Load the page again, and repeat it."))
    }
}

impl<S: Sync> FromRequestParts<S> for Session {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        request.extensions.get().cloned().ok_or_else(Problem::signed_out)
    }
}

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        let session = Session::from_request_parts(request, state).await?;
        let help = "They are the group that `operators` names under [console] in trunkline.toml.";
        let refusal = || Problem::new(StatusCode::FORBIDDEN, "This page is for operators.", help);
        session.is_operator.then_some(Self(session)).ok_or_else(refusal)
    }
}
