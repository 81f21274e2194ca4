//! Each gateway's metrics are valid for Prometheus, and count the calls that nginx gave it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::era::Era;
use crate::fleet::cluster::{CheckEnv, Fleet, programs};
use crate::http;

/// By tool and outcome.
type Counts = BTreeMap<(String, String), u64>;

pub(super) fn counts(env: &CheckEnv) -> Result<String> {
    let fleet = Fleet::start(env, Era::Modern)?;
    let mut client = fleet.client(Era::Modern, &fleet.token("ada", "helpdesk")?)?;
    let calls = [
        (10, "search_kb", json!({ "query": "vpn" }), "ok"),
        (5, "search_kb", json!({ "query": 7 }), "invalid_arguments"),
        (4, "run_remediation", json!({ "handle": "none" }), "tool_failed"),
        (2, "reset_password", json!({ "user": "ceo" }), "denied"),
    ];
    let mut expected = [Counts::new(), Counts::new(), Counts::new()];
    for (times, tool, arguments, outcome) in &calls {
        for _ in 0..*times {
            client.sent.clear();
            client.call(&format!("desk__{tool}"), arguments.clone())?.must_be(outcome, "")?;
            for gateway in fleet.nginx.gateways_of(&client.sent)? {
                *expected[gateway].entry(((*tool).into(), (*outcome).into())).or_default() += 1;
            }
        }
    }
    for number in 0..6 {
        client.call(&format!("desk__invented_{number}"), json!({}))?;
    }

    let mut unknown = 0;
    for ((number, address), expected) in (1..).zip(env.metrics()).zip(&expected) {
        let text = http::send(address, "GET /metrics", &[], "")?.text()?;
        let file = env.dir.join(format!("gateway-{number}.metrics"));
        fs::write(&file, &text)?;
        let mut promtool = Command::new(programs::find(programs::PROMTOOL)?);
        let verdict = promtool.args(["check", "metrics"]).stdin(File::open(file)?).output()?;
        ensure!(verdict.status.success(), "promtool: {}", String::from_utf8_lossy(&verdict.stderr));

        ensure!(!text.contains("invented"), "a caller's own word became a label");
        let mut counted = calls_in(&text)?;
        let of_no_tool = counted.extract_if(.., |(_, outcome), _| outcome == "unknown_tool");
        unknown += of_no_tool.map(|(_, count)| count).sum::<u64>();
        ensure!(counted == *expected, "gateway {number} counts {counted:?}, not {expected:?}");
    }
    ensure!(unknown == 6, "6 calls of unknown tools were counted as {unknown}");
    Ok("promtool accepts all 3, and each counts the calls that it took".into())
}

fn calls_in(metrics: &str) -> Result<Counts> {
    let mut counts = Counts::new();
    for line in metrics.lines().filter_map(|line| line.strip_prefix("trunkline_calls_total{")) {
        let (labels, count) = line.rsplit_once("} ").with_context(|| format!("reading {line}"))?;
        let labels = labels.split(',').filter_map(|label| label.split_once('='));
        let labels: BTreeMap<_, _> = labels.map(|(key, it)| (key, it.trim_matches('"'))).collect();
        let label = |key| labels.get(key).copied().unwrap_or_default();
        if label("method") == "tools/call" && count != "0" {
            ensure!(label("server") == "desk" || label("outcome") == "unknown_tool", "{line}");
            let key = (label("tool").into(), label("outcome").into());
            *counts.entry(key).or_default() += count.parse::<u64>()?;
        }
    }
    Ok(counts)
}
