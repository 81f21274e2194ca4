//! The three ways in, and the way out.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode};
use trunkline::endpoint::Principal;
use trunkline::wire::Object;
use trunkline::{Error, Outcome};
use trunkline_gateway::CONSOLE_PATH;

use super::cookie::Cookie;
use super::visitor::Proof;
use super::{Submitted, Visitor, link, submission};
use crate::site::Site;
use crate::view::{Frame, Page, Problem, Query, filters, render};

/// Room for the longest token that is taken.
const LARGEST_FORM: usize = 80 << 10;
const LONGEST_NEXT: usize = 1024;
const ATTEMPT: &str = "console attempt";
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    frame: Frame,
    next: &'a str,
    takes_links: bool,
    takes_issued_tokens: bool,
    /// Where signing in with the provider begins.
    provider: Option<String>,
    refusal: Option<Error>,
}

pub(crate) async fn show(State(site): State<Arc<Site>>, query: Query) -> Page {
    page(&site, query.get("next"), None)
}

pub(crate) async fn with_token(State(site): State<Arc<Site>>, head: HeaderMap, body: Body) -> Page {
    let form = submission::read(body, LARGEST_FORM).await?;
    let (token, next) = (form.get("token").trim(), form.get("next"));
    let token = token.strip_prefix("Bearer ").unwrap_or(token);
    match site.identity.principal_of(token).await {
        Ok(principal) => admit(&site, &head, &principal, &Proof::Token(token.into()), next).await,
        Err(error) => {
            site.gateway.audit().auth_failure(&format!("at the console, {}", error.message()));
            page(&site, next, Some(error))
        }
    }
}

pub(crate) async fn with_link(
    State(site): State<Arc<Site>>,
    Path(link): Path<String>,
    head: HeaderMap,
) -> Page {
    let takes_links = !site.gateway.config().auth.is_required();
    if takes_links && link::use_up(site.gateway.state(), &link).await? {
        return admit(&site, &head, &Principal::local(), &Proof::Link, "").await;
    }
    // People click the link in their terminal again, to find the console.
    if Visitor::of(&site, &head).await?.is_some() {
        return Ok(site.redirect("", &[]));
    }
    let reason = "the link is already used, has expired, or isn't for this gateway";
    site.gateway.audit().auth_failure(&format!("at the console, {reason}"));
    page(&site, "", Some(Error::new(Outcome::Auth, reason)))
}

pub(crate) async fn go_to_provider(
    State(site): State<Arc<Site>>,
    query: Query,
    head: HeaderMap,
) -> Page {
    let next = within_console(query.get("next"));
    let (address, secret) =
        match site.provider.as_ref().ok_or_else(Problem::not_found)?.begin().await {
            Ok(begun) => begun,
            Err(error) => return provider_failed(&site, next, error),
        };
    let attempt = link::seal(site.gateway.state(), ATTEMPT, &(secret, next), ATTEMPT_LIFETIME)?;
    let response = Redirect::to(&address).into_response();
    Ok(Cookie::attempt(&site, &head).set(&attempt, ATTEMPT_LIFETIME, response))
}

pub(crate) async fn back_from_provider(
    State(site): State<Arc<Site>>,
    RawQuery(answer): RawQuery,
    head: HeaderMap,
) -> Page {
    let (config, cookie) = (site.gateway.config(), Cookie::attempt(&site, &head));
    let (provider, oidc) =
        site.provider.as_ref().zip(config.auth.oidc.as_ref()).ok_or_else(Problem::not_found)?;
    let attempt = cookie.value().and_then(|it| link::open(site.gateway.state(), ATTEMPT, it));
    let Some((secret, next)): Option<(String, String)> = attempt else {
        let reason = "this browser began no sign-in in the last ten minutes";
        return page(&site, "", Some(Error::new(Outcome::Auth, reason)));
    };
    let response = match provider.finish(&secret, &answer.unwrap_or_default()).await {
        Ok(principal) => {
            let (name, groups) = (principal.name().into(), principal.all_groups().map(Vec::from));
            let proof = Proof::Provider { issuer: oidc.issuer.clone(), name, groups };
            admit(&site, &head, &principal, &proof, &next).await?
        }
        Err(error) => provider_failed(&site, &next, error)?,
    };
    Ok(cookie.clear(response))
}

pub(crate) async fn sign_out(
    State(site): State<Arc<Site>>,
    visitor: Visitor,
    head: HeaderMap,
    _: Submitted,
) -> Page {
    site.store().close_session(&visitor.session).await?;
    Ok(Cookie::session(&site, &head).clear(site.redirect("/sign-in", &[])))
}

async fn admit(
    site: &Site,
    head: &HeaderMap,
    principal: &Principal,
    proof: &Proof,
    next: &str,
) -> Page {
    let (cookie, lifetime) =
        (Cookie::session(site, head), site.gateway.config().console.session_lifetime);
    if let Some(earlier) = cookie.value() {
        site.store().close_session(earlier).await?;
    }
    let content = serde_json::json!(proof).to_string();
    let session = site.store().open_session(content.as_bytes(), lifetime).await?;
    let way = match proof {
        Proof::Link => "link",
        Proof::Token(_) => "token",
        Proof::Provider { .. } => "provider",
    };
    let details = Object::new().with("principal", principal.name()).with("with", way);
    site.gateway.audit().event("console_signed_in", details).await;
    Ok(cookie.set(&session, lifetime, site.redirect(within_console(next), &[])))
}

/// It is put after the console's root, so it can't lead to another site.
fn within_console(next: &str) -> &str {
    let is_plain = next.len() <= LONGEST_NEXT && next.bytes().all(|byte| byte.is_ascii_graphic());
    if is_plain && next.starts_with('/') { next } else { "" }
}

/// The error may quote the address that the browser came with, so the audit log doesn't get it.
fn provider_failed(site: &Site, next: &str, error: Error) -> Page {
    site.gateway.audit().auth_failure("at the console, signing in with the provider failed");
    page(site, next, Some(error))
}

fn page(site: &Site, next: &str, refusal: Option<Error>) -> Page {
    let status = match refusal.as_ref().map(Error::outcome) {
        None => StatusCode::OK,
        Some(Outcome::Auth) => StatusCode::UNAUTHORIZED,
        Some(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    // On the host that the provider sends people back to, where the attempt's cookie must be.
    let base = site.identity.base_url();
    let page = SignInPage {
        frame: Frame::signed_out(site),
        next: within_console(next),
        takes_links: !site.gateway.config().auth.is_required(),
        takes_issued_tokens: site.identity.takes_issued_tokens(),
        provider: site.provider.as_ref().map(|_| format!("{base}{CONSOLE_PATH}/sign-in/provider")),
        refusal,
    };
    Ok((status, render(&page)?).into_response())
}
