//! What the pages share: their frame, their failures, and how values are put into words.

pub(crate) mod filters;
mod frame;
mod problem;
mod query;
mod values;

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use trunkline::{Error, Outcome};

pub(crate) use self::frame::Frame;
pub(crate) use self::problem::Problem;
pub(crate) use self::query::Query;
pub(crate) use self::values::{Badge, When, brief, count, duration, pretty};

/// What a handler returns.
pub(crate) type Page = Result<Response, Problem>;

pub(crate) fn render(template: &impl Template) -> Page {
    html(template).map(IntoResponse::into_response)
}

pub(crate) fn html(template: &impl Template) -> Result<Html<String>, Problem> {
    let failed = |error| Error::new(Outcome::Protocol, format!("can't draw the page: {error}"));
    Ok(Html(template.render().map_err(failed)?))
}
