//! Middleware that refuses cross-site requests and sets the security headers.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, HOST, ORIGIN};
use http::{HeaderValue, StatusCode};
use url::Url;

use crate::app::App;
use crate::view::{Layout, Problem};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         media-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With no referrer at all, a browser would hide the origin of our own forms too.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(crate) async fn protect(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let response = if is_from_another_site(&app, &request) {
        let message = "Pages of other sites may not use the console.";
        Problem::new(StatusCode::FORBIDDEN, message, "Open it directly.").into_response()
    } else {
        next.run(request).await
    };
    let mut response = Problem::render_page(response, async || Layout::signed_out(&app)).await;
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// Following a link is the one thing that another site may make a browser do. Another port of this
/// host is another site here, though it shares the cookies.
fn is_from_another_site(app: &App, request: &Request) -> bool {
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    match header("sec-fetch-site") {
        Some("same-origin" | "none") => false,
        Some(_) => !(request.method().is_safe() && header("sec-fetch-dest") == Some("document")),
        // Browsers send no `Sec-Fetch-*` over plain HTTP, except to loopback.
        None => header(ORIGIN.as_str()).is_some_and(|origin| {
            let own =
                Url::parse(app.identity.base_url()).map(|it| it.origin().ascii_serialization());
            let host = origin.split_once("://").map(|(_, host)| host);
            own.as_deref() != Ok(origin) && (host.is_none() || host != header(HOST.as_str()))
        }),
    }
}
