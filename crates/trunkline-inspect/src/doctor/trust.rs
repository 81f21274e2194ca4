//! The trust layer: what a gateway for this file would withhold because of its pins.

use trunkline_config::Config;

use super::report::{Check, Layer, Report};
use crate::Status;
use crate::text::{counted, help_of};

/// What a gateway's pins would do to one server.
#[derive(Debug, Clone)]
pub struct PinEffects {
    /// The server's name in the configuration.
    pub server: String,
    /// A line for each item that is withheld until approved.
    pub withheld: Vec<String>,
    /// A line for each changed item that is served as it was pinned.
    pub kept: Vec<String>,
    /// Why the server couldn't be compared with its pins, if so.
    pub unchecked: Option<String>,
    /// The command that shows the differences.
    pub diff_command: String,
}

/// Adds checks to the report of each server that could be listed, or a failure to the file's own.
pub(super) async fn check(
    config: &Config,
    preview_pins: &impl AsyncFn(Config) -> trunkline::Result<Vec<PinEffects>>,
    reports: &mut [Report],
) {
    let mut config = config.clone();
    let is_listed = |report: &Report| {
        report.checks.iter().any(|it| it.layer == Layer::Lists && it.status != Status::Skip)
    };
    config.servers.retain(|server| {
        reports.iter().any(|it| it.server.as_ref() == Some(&server.name) && is_listed(it))
    });
    if config.servers.is_empty() || config.trust.is_none() {
        return;
    }
    let servers = match preview_pins(config).await {
        Ok(servers) => servers,
        Err(error) => {
            let check = Layer::Trust.fail("unusable", "A gateway for this file wouldn't start");
            let check = check.evidence([error.message()]).advice(help_of(&error).unwrap_or(""));
            return reports.iter_mut().take(1).for_each(|file| file.checks.push(check.clone()));
        }
    };
    for effects in servers {
        let report = reports.iter_mut().rfind(|it| it.server.as_ref() == Some(&effects.server));
        let Some(report) = report else { continue };
        // No layer passes above a failed one, though a gateway tolerates many failures.
        let has_failed = report.checks.iter().any(|it| it.status == Status::Fail);
        let checks = checks_of(&effects).into_iter();
        report.checks.extend(checks.filter(|it| !has_failed || it.status == Status::Warn));
    }
}

fn checks_of(
    PinEffects { withheld, kept, unchecked, diff_command, .. }: &PinEffects,
) -> Vec<Check> {
    let warn = |name, what: &str, items: &[String]| {
        let summary = format!("A gateway {what} until approved: {}", counted(items.len(), "item"));
        let check = Layer::Trust.warn(name, summary).evidence(items).for_display(&str::to_owned);
        (!items.is_empty()).then(|| check.advice(format!("See why with `{diff_command}`.")))
    };
    let mut checks = Vec::from_iter(warn("withheld", "withholds", withheld));
    checks.extend(warn("kept", "serves as pinned", kept));
    checks.extend(unchecked.iter().map(|why| Layer::Trust.skip(format!("Not checked: {why}"))));
    if checks.is_empty() { vec![Layer::Trust.pass("A gateway withholds nothing")] } else { checks }
}
