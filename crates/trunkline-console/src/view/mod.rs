//! What the pages share: layout, errors, query parsing and formatting.

mod error;
pub(crate) mod filters;
mod format;
mod layout;
mod query;

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use trunkline::{Error, Outcome};

pub(crate) use self::error::Problem;
pub(crate) use self::format::{Badge, Timestamp, count, duration, pretty, truncate};
pub(crate) use self::layout::Layout;
pub(crate) use self::query::{Paged, Query};

/// What a handler returns.
pub(crate) type Page = Result<Response, Problem>;

pub(crate) fn render(template: &impl Template) -> Page {
    html(template).map(IntoResponse::into_response)
}

pub(crate) fn render_as(status: StatusCode, template: &impl Template) -> Page {
    Ok((status, html(template)?).into_response())
}

pub(crate) fn html(template: &impl Template) -> Result<Html<String>, Problem> {
    let failed = |error| Error::new(Outcome::Protocol, format!("can't draw the page: {error}"));
    Ok(Html(template.render().map_err(failed)?))
}
