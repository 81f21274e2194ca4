//! The servers, and the last hour's calls.

mod activity;
mod chart;

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use trunkline::Era;
use trunkline_config::Config;
use trunkline_gateway::{ServerState, ServerStatus};

pub(crate) use self::activity::Activity;
use self::chart::Chart;
use crate::access::Visitor;
use crate::site::Site;
use crate::view::{Badge, Frame, Page, When, filters, render};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    endpoint: String,
    charts: [Chart; 3],
    is_counting: bool,
    is_partial: bool,
    servers: Vec<Server>,
    config: Arc<Config>,
    warnings: Vec<String>,
}

struct Server {
    status: ServerStatus,
    badge: Badge,
    is_down: bool,
    /// Its era and revision, and how many tools it has.
    offer: Option<(String, usize)>,
}

pub(crate) async fn show(State(site): State<Arc<Site>>, visitor: Visitor) -> Page {
    let frame = Frame::of(&site, &visitor, "Overview").await;
    if !visitor.is_operator {
        return Ok(site.redirect(if frame.waiting > 0 { "/approvals" } else { "/calls" }, &[]));
    }
    let (hour, config) = (site.activity.last_hour().await?, site.gateway.config());
    render(&Overview {
        frame,
        endpoint: format!("{}/mcp", site.identity.base_url()),
        charts: Chart::all(&hour),
        is_counting: !hour.is_complete,
        is_partial: site.has_part_of_the_log(),
        servers: site.gateway.servers().into_iter().map(Server::from).collect(),
        warnings: [config.warnings.clone(), site.gateway.policy_faults(), site.gateway.warnings()]
            .concat(),
        config,
    })
}

impl From<ServerStatus> for Server {
    fn from(status: ServerStatus) -> Self {
        let (tone, word, offer) = match &status.state {
            ServerState::Ready { era, version, tools, .. } => {
                let era = if *era == Era::Legacy { "legacy" } else { "modern" };
                ("good", "ready", Some((format!("{era} · {version}"), *tools)))
            }
            ServerState::Down(_) => ("bad", "down", None),
            _ => ("calm", "starting", None),
        };
        let is_down = matches!(status.state, ServerState::Down(_));
        Self { status, badge: Badge { tone, word }, is_down, offer }
    }
}
