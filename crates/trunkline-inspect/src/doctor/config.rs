//! Checks every server of a configuration file, each as its entry would start or reach it.

use std::path::Path;

use futures_util::{StreamExt, stream};
use trunkline_config::{Config, ServerConfig, Transport};

use super::report::{Check, Layer, Report};
use super::target::Target;
use super::{Call, Options, PinEffects, trust};
use crate::text::counted;

/// With more, starting servers would compete for the CPU and be reported as slow.
const MAX_CONCURRENT: usize = 16;

/// A report on the file itself, and then one for each server and each skipped entry.
///
/// The servers are reached directly, with no policy or audit, and `state` holds their logins. Those
/// that work are passed to `preview_pins`. A call goes to the server whose prefix its name has. An
/// entry that starts a gateway for another file is followed to that file.
pub async fn examine_file(
    config: &Config,
    state: &Path,
    options: &Options,
    preview_pins: impl AsyncFn(Config) -> trunkline::Result<Vec<PinEffects>>,
) -> Vec<Report> {
    let examine_one = async |config: &Config, options: &Options| {
        let subject = config.path.as_deref().unwrap_or(Path::new("")).display().to_string();
        let mut reports =
            vec![Report { server: None, subject, checks: file_checks(config, options) }];
        let servers = config.servers.iter().map(|entry| examine(config, entry, state, options));
        reports.extend(stream::iter(servers).buffered(MAX_CONCURRENT).concat().await);
        trust::check(config, &preview_pins, &mut reports).await;
        reports.extend(config.skipped.iter().map(|entry| {
            entry_report(&entry.name, Layer::Config.skip(format!("Left out: {}", entry.reason)))
        }));
        reports
    };
    let (mut options, mut followed) = (options.clone(), Vec::new());
    for entry in &config.skipped {
        match entry.serves.as_deref().map(Config::load) {
            Some(Ok(served)) => {
                let has_prefix = |call: &mut Call| {
                    served.owner_of(&call.tool).is_some_and(|(_, tool)| tool != call.tool)
                };
                let calls = options.calls.extract_if(.., has_prefix).collect();
                let options = Options { calls, ..options.clone() };
                followed.extend(examine_one(&served, &options).await);
            }
            Some(Err(error)) => {
                let check = Layer::Config.fail("unusable", "The gateway's file can't be used");
                let advice = "Correct that file, or run `trunkline init --undo` if `init` made it.";
                let check = check.evidence(error.to_string().lines()).advice(advice);
                followed.push(entry_report(&entry.name, check));
            }
            None => {}
        }
    }
    let mut reports = examine_one(config, &options).await;
    reports.extend(followed);
    reports
}

fn file_checks(config: &Config, options: &Options) -> Vec<Check> {
    let warn = |warning: &String| {
        Layer::Config.warn("warning", warning).advice("Correct the file, and check it again.")
    };
    let mut checks: Vec<_> = config.warnings.iter().map(warn).collect();
    let has_gateway = config.skipped.iter().any(|it| it.serves.is_some());
    if config.servers.is_empty() && !has_gateway && checks.is_empty() {
        let advice = "Add one or enable one, or check that this is the file your client reads.";
        checks.push(Layer::Config.warn("empty", "It has no server to check").advice(advice));
    }
    for call in options.calls.iter().filter(|call| config.owner_of(&call.tool).is_none()) {
        let summary = format!("{:?} wasn't called, since it names no server", call.tool);
        let advice = "Write it as SERVER__TOOL, or add --server.";
        checks.push(Layer::Config.fail("call", summary).advice(advice));
    }
    if checks.is_empty() {
        let servers = counted(config.servers.len(), "server");
        checks.push(Layer::Config.pass(format!("The file is sound, with {servers} to check")));
    }
    checks
}

async fn examine(
    config: &Config,
    entry: &ServerConfig,
    state: &Path,
    options: &Options,
) -> Vec<Report> {
    let targets = match &entry.transport {
        Transport::Unusable { reason } => Err(reason.clone()),
        _ => Target::instances(entry, config.path.as_deref(), state).map_err(|it| it.to_string()),
    };
    let targets = match targets {
        Ok(targets) => targets,
        Err(reason) => {
            let check = Layer::Config.fail("unusable", "The entry can't be used");
            let advice = "Correct the entry, or set the variable that it names.";
            return vec![entry_report(&entry.name, check.evidence(reason.lines()).advice(advice))];
        }
    };
    let default = ServerConfig::new("", entry.transport.clone()).startup_timeout;
    let own = |call: &Call| {
        let (_, tool) =
            config.owner_of(&call.tool).filter(|(owner, _)| owner.name == entry.name)?;
        Some(Call { tool: tool.into(), is_disabled: !entry.offers_tool(tool), ..call.clone() })
    };
    let mut options = Options {
        era: options.era.or(Some(entry.era)),
        timeout: options.timeout.or(Some(entry.startup_timeout).filter(|it| *it != default)),
        calls: options.calls.iter().filter_map(own).collect(),
    };
    let mut reports = Vec::new();
    for target in targets {
        let report = target.examine(&options).await;
        reports.push(Report { server: Some(entry.name.clone()), ..report });
        // A tool may change something, so only the first instance runs it.
        options.calls.clear();
    }
    reports
}

fn entry_report(name: &str, check: Check) -> Report {
    Report { server: Some(name.into()), subject: String::new(), checks: vec![check] }
}
