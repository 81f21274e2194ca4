//! The servers, and the last hour's calls.

mod activity;
mod chart;

use std::sync::Arc;

use askama::Template;
use trunkline::Era;
use trunkline_config::Config;
use trunkline_gateway::{ServerState, ServerStatus};

pub(crate) use self::activity::Activity;
use self::chart::Chart;
use crate::access::Session;
use crate::app::blocking;
use crate::view::{Layout, Page, Timestamp, filters, render};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    layout: Layout,
    endpoint: String,
    charts: [Chart; 3],
    is_counting: bool,
    is_partial: bool,
    servers: Vec<ServerStatus>,
    config: Arc<Config>,
    warnings: Vec<String>,
}

pub(crate) async fn show(session: Session) -> Page {
    let (app, layout) = (&session.app, Layout::of(&session, "Overview").await);
    if !session.is_operator {
        return Ok(app.redirect(if layout.waiting > 0 { "/approvals" } else { "/calls" }, &[]));
    }
    let (hour, gateway) = (app.activity.last_hour().await?, &app.gateway);
    let (config, own) = (gateway.config(), gateway.clone());
    let (servers, warnings) = blocking(move || (own.servers(), own.warnings())).await?;
    render(&Overview {
        layout,
        endpoint: format!("{}/mcp", app.identity.base_url()),
        charts: Chart::all(&hour),
        is_counting: !hour.is_complete,
        is_partial: app.has_partial_log(),
        servers,
        warnings: [config.warnings.clone(), gateway.policy_faults(), warnings].concat(),
        config,
    })
}
