//! Signing in with a token, a one-time link or an identity provider, and signing out.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Redirect};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use trunkline::endpoint::Principal;
use trunkline::wire::Object;
use trunkline::{Error, Outcome};
use trunkline_gateway::CONSOLE_PATH;

use super::cookie::{ATTEMPT, Cookie, SESSION};
use super::session::Credential;
use super::{Form, Session, form, sealed};
use crate::app::App;
use crate::view::{Layout, Page, Problem, Query, filters, render_as};

/// Enough for the longest token that the gateway accepts.
const MAX_FORM_BYTES: usize = 80 << 10;
const MAX_FORM_FIELDS: usize = 16;
const MAX_NEXT_BYTES: usize = 1024;
/// By one user in [`SIGN_IN_WINDOW`], since each leaves a session in the store and a record in the log.
pub(crate) const MAX_SIGN_INS: usize = 100;
const SIGN_IN_WINDOW: Duration = Duration::from_secs(3600);
const ATTEMPT_PURPOSE: &str = "console attempt";
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    layout: Layout,
    next: &'a str,
    accepts_links: bool,
    takes_issued_tokens: bool,
    /// The URL that starts a sign-in with the identity provider.
    provider: Option<String>,
    refusal: Option<Error>,
}

pub(crate) async fn show(State(app): State<Arc<App>>, query: Query) -> Page {
    page(&app, query.get("next"), None)
}

pub(crate) async fn with_token(State(app): State<Arc<App>>, head: Parts, body: Body) -> Page {
    let form =
        Query::parse(&form::read(&head, None, body, MAX_FORM_BYTES).await?, MAX_FORM_FIELDS)?;
    let (token, next) = (form.get("token").trim(), form.get("next"));
    let token = token.strip_prefix("Bearer ").unwrap_or(token);
    match app.identity.principal_of(token).await {
        Ok(principal) => {
            start_session(&app, &head.headers, &principal, &Credential::Token(token.into()), next)
                .await
        }
        Err(error) => {
            app.gateway.audit().auth_failure(&format!("at the console, {}", error.message()));
            page(&app, next, Some(error))
        }
    }
}

pub(crate) async fn with_link(
    State(app): State<Arc<App>>,
    Path(link): Path<String>,
    headers: HeaderMap,
) -> Page {
    let accepts_links = !app.gateway.config().auth.is_required();
    if accepts_links && sealed::redeem_link(app.gateway.state(), &link).await? {
        return start_session(&app, &headers, &Principal::local(), &Credential::Link, "").await;
    }
    // People click the link in their terminal again, to find the console.
    if Session::of(&app, &headers).await?.is_some() {
        return Ok(app.redirect("", &[]));
    }
    let reason = "the link is already used, has expired, or isn't for this gateway";
    app.gateway.audit().auth_failure(&format!("at the console, {reason}"));
    page(&app, "", Some(Error::new(Outcome::Auth, reason)))
}

pub(crate) async fn go_to_provider(
    State(app): State<Arc<App>>,
    query: Query,
    headers: HeaderMap,
) -> Page {
    let next = safe_next(query.get("next"));
    let provider = app.provider.as_ref().ok_or_else(Problem::not_found)?;
    let (address, secret) = match provider.begin().await {
        Ok(begun) => begun,
        Err(error) => return provider_failed(&app, next, error),
    };
    let attempt =
        sealed::seal(app.gateway.state(), ATTEMPT_PURPOSE, &(secret, next), ATTEMPT_LIFETIME)?;
    let response = Redirect::to(&address).into_response();
    Ok(Cookie::new(ATTEMPT, &app, &headers).set(&attempt, ATTEMPT_LIFETIME, response))
}

pub(crate) async fn back_from_provider(
    State(app): State<Arc<App>>,
    RawQuery(answer): RawQuery,
    headers: HeaderMap,
) -> Page {
    let (config, cookie) = (app.gateway.config(), Cookie::new(ATTEMPT, &app, &headers));
    let (provider, oidc) =
        app.provider.as_ref().zip(config.auth.oidc.as_ref()).ok_or_else(Problem::not_found)?;
    let attempt =
        cookie.value().and_then(|it| sealed::open(app.gateway.state(), ATTEMPT_PURPOSE, it));
    let Some((secret, next)): Option<(String, String)> = attempt else {
        let reason = "this browser began no sign-in in the last ten minutes";
        return page(&app, "", Some(Error::new(Outcome::Auth, reason)));
    };
    let response = match provider.finish(&secret, &answer.unwrap_or_default()).await {
        Ok(principal) => {
            let (name, groups) = (principal.name().into(), principal.all_groups().map(Vec::from));
            let credential = Credential::Provider { issuer: oidc.issuer.clone(), name, groups };
            start_session(&app, &headers, &principal, &credential, &next).await?
        }
        Err(error) => provider_failed(&app, &next, error)?,
    };
    Ok(cookie.clear(response))
}

pub(crate) async fn sign_out(session: Session, headers: HeaderMap, _: Form) -> Page {
    let app = &session.app;
    app.store().close_session(&session.key).await?;
    Ok(Cookie::new(SESSION, app, &headers).clear(app.redirect("/sign-in", &[])))
}

async fn start_session(
    app: &App,
    headers: &HeaderMap,
    principal: &Principal,
    credential: &Credential,
    next: &str,
) -> Page {
    let Some(counted) = app.sign_ins.take(principal) else {
        let message = format!("You have signed in {MAX_SIGN_INS} times within an hour, the limit.");
        let help = "Use a session that you have, or try again later.";
        return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, message, help));
    };
    tokio::spawn(async move {
        tokio::time::sleep(SIGN_IN_WINDOW).await;
        drop(counted);
    });
    let (cookie, lifetime) =
        (Cookie::new(SESSION, app, headers), app.gateway.config().console.session_lifetime);
    if let Some(earlier) = cookie.value() {
        app.store().close_session(earlier).await?;
    }
    let content = serde_json::json!(credential).to_string();
    let key = app.store().open_session(principal, content.as_bytes(), lifetime).await?;
    let method = match credential {
        Credential::Link => "link",
        Credential::Token(_) => "token",
        Credential::Provider { .. } => "provider",
    };
    let details = Object::new().with("principal", principal.name()).with("with", method);
    app.gateway.audit().event("console_signed_in", details).await;
    Ok(cookie.set(&key, lifetime, app.redirect(safe_next(next), &[])))
}

/// The result is appended to the console's root, so it can't redirect to another site.
fn safe_next(next: &str) -> &str {
    let is_plain = next.len() <= MAX_NEXT_BYTES && next.bytes().all(|byte| byte.is_ascii_graphic());
    if is_plain && next.starts_with('/') { next } else { "" }
}

/// The error may quote the address that the browser came with, so the audit log doesn't get it.
fn provider_failed(app: &App, next: &str, error: Error) -> Page {
    app.gateway.audit().auth_failure("at the console, signing in with the provider failed");
    page(app, next, Some(error))
}

fn page(app: &App, next: &str, refusal: Option<Error>) -> Page {
    let status = match refusal.as_ref().map(Error::outcome) {
        None => StatusCode::OK,
        Some(Outcome::Auth) => StatusCode::UNAUTHORIZED,
        Some(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    // The sign-in must start on the host that the provider redirects to, so that its cookie is
    // sent.
    let base = app.identity.base_url();
    let page = SignInPage {
        layout: Layout::signed_out(app),
        next: safe_next(next),
        accepts_links: !app.gateway.config().auth.is_required(),
        takes_issued_tokens: app.identity.takes_issued_tokens(),
        provider: app.provider.as_ref().map(|_| format!("{base}{CONSOLE_PATH}/sign-in/provider")),
        refusal,
    };
    render_as(status, &page)
}
