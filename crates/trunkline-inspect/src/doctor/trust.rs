//! What a gateway for this file would withhold.

use std::path::Path;

use trunkline_gateway::config::Config;
use trunkline_gateway::trust::{Item, Review};

use super::report::{Check, Layer, Report, counted};
use crate::Status;

/// Adds a verdict to the report of each server that could be listed, or else to the file's own.
pub(super) async fn check(config: &Config, state: &Path, reports: &mut [Report]) {
    let mut config = config.clone();
    config.servers.retain(|server| {
        let is_listed = |report: &Report| {
            report.checks.iter().any(|it| it.layer == Layer::Lists && it.status != Status::Skip)
        };
        reports.iter().any(|it| it.server.as_ref() == Some(&server.name) && is_listed(it))
    });
    let names: Vec<_> = config.servers.iter().map(|server| server.name.clone()).collect();
    if names.is_empty() || config.trust.is_none() {
        return;
    }
    let review = match Review::preview(config, state).await {
        Ok(review) => review,
        Err(error) => {
            let help = error.details().find(|(label, _)| *label == "help").map_or("", |it| it.1);
            let check = Layer::Trust.fail("unusable", "A gateway for this file wouldn't start");
            let check = check.showing([error.message()]).advising(help);
            return reports.iter_mut().take(1).for_each(|file| file.checks.push(check.clone()));
        }
    };
    for name in names {
        let report = reports.iter_mut().rfind(|it| it.server.as_ref() == Some(&name));
        let Some(report) = report else { continue };
        // Nothing passes above a failure, though a gateway forgives many.
        let has_failed = report.checks.iter().any(|it| it.status == Status::Fail);
        let verdicts = verdicts(&review, &name).into_iter();
        report.checks.extend(verdicts.filter(|it| !has_failed || it.status == Status::Warn));
    }
}

fn verdicts(review: &Review, server: &str) -> Vec<Check> {
    let advice = format!("See why with `{}`.", review.command("diff", Some(server)));
    let warn = |name, what: &str, is_meant: fn(&Item) -> bool| {
        let items = review.items().iter().filter(|item| item.server == server && is_meant(item));
        let items: Vec<_> =
            items.map(|it| format!("{} {} {}", it.status, it.kind, it.name)).collect();
        let summary = format!("A gateway {what} until approved: {}", counted(items.len(), "item"));
        let check = Layer::Trust.warn(name, summary).showing(&items).fit_to_show(&str::to_owned);
        (!items.is_empty()).then(|| check.advising(&advice))
    };
    let withheld = warn("withheld", "withholds", |item| item.is_withheld);
    let kept = warn("kept", "serves as pinned", |item| item.is_kept);
    let mut checks: Vec<_> = withheld.into_iter().chain(kept).collect();
    match review.unchecked().iter().find(|it| it.server == server) {
        Some(unchecked) => {
            checks.push(Layer::Trust.skip(format!("Not checked: {}", unchecked.reason)))
        }
        None if checks.is_empty() => checks.push(Layer::Trust.pass("A gateway withholds nothing")),
        None => {}
    }
    checks
}
