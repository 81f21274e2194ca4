//! The routes. All but those of signing in and the assets need a session.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use trunkline_gateway::CONSOLE_PATH;

use crate::access::{duplicate_forms, security, session, sign_in};
use crate::app::{App, CALLBACK};
use crate::pages::{approvals, call, calls, catalog, invoke, overview, trace, trust};
use crate::view::Problem;
use crate::{assets, events};

pub(crate) fn router(app: &Arc<App>) -> Router {
    let at = |path: &str| [CONSOLE_PATH, path].concat();
    let upload = post(trace::upload).layer(DefaultBodyLimit::max(trace::MAX_BYTES));
    let to_end = from_fn(duplicate_forms::run_to_end);
    Router::new()
        .route(&at(""), get(overview::show))
        .route(&at("/"), get(overview::show))
        .route(&at("/catalog"), get(catalog::search))
        .route(&at("/catalog/{kind}"), get(invoke::show).post(invoke::run))
        .route(&at("/calls"), get(calls::list))
        .route(&at("/calls/{chain}/{sequence}"), get(call::show))
        .route(&at("/trace"), upload.get(trace::choose))
        .route(&at("/trace/recording"), get(trace::recording))
        .route(&at("/approvals"), get(approvals::list))
        .route(
            &at("/approvals/{id}"),
            post(approvals::decide).layer(to_end.clone()).get(approvals::show),
        )
        .route(&at("/trust"), post(trust::approve).layer(to_end.clone()).get(trust::review))
        .route(&at("/trust/approved"), get(trust::pins::approved))
        .route(&at("/trust/pins"), post(trust::pins::revoke).layer(to_end).get(trust::pins::list))
        .route(&at("/events"), get(events::stream))
        .route(&at("/sign-out"), post(sign_in::sign_out))
        .fallback(async || Problem::not_found())
        .layer(from_fn_with_state(app.clone(), session::require))
        .route(&at("/sign-in"), get(sign_in::show).post(sign_in::with_token))
        .route(&at("/sign-in/provider"), get(sign_in::go_to_provider))
        .route(&at(CALLBACK), get(sign_in::back_from_provider))
        .route(&at("/enter/{link}"), get(sign_in::with_link).head(async || ()))
        .route(&at("/assets/{name}"), get(assets::serve))
        .layer(from_fn_with_state(app.clone(), security::protect))
        .with_state(app.clone())
}
