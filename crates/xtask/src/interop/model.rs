//! A real language model under llama.cpp calls `add` on the `demo` sample, through `trunkline ask`.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Check;
use super::sandbox::{Sandbox, argv, built};
use crate::install::{LLAMA, weights};
use crate::process::Process;
use crate::workspace::source;

pub(super) fn checks() -> Vec<Check> {
    vec![
        Check::new("model/openai", |sandbox| add(sandbox, "openai", "/v1")),
        Check::new("model/anthropic", |sandbox| add(sandbox, "anthropic", "")),
        Check::new("model/outgrown", outgrow),
    ]
}

fn add(sandbox: &Sandbox, provider: &str, base_path: &str) -> Result<String> {
    // The sandbox has a network of its own, so any port is free.
    let address = SocketAddr::from(([127, 0, 0, 1], 8080));
    let llama = serve(sandbox, address)?;
    let mut ask = built("trunkline")?;
    ask.args(["ask", "Add 19 and 23.", "--json", "--max-tokens", "100"]);
    ask.args(["--model", &format!("{provider}:local")]);
    ask.args(["--base-url", &format!("http://{address}{base_path}")]);
    // Offered more tools, so small a model calls some at random.
    ask.args(["--tools", "add", "--allow", "add", "--trace"]).arg(sandbox.path("trace.jsonl"));
    ask.arg("--").args(argv(built("trunkline")?.args(["sample", "demo"])));
    let output = sandbox.output("ask", &mut ask)?;
    llama.stop()?;

    let report: Value =
        serde_json::from_str(&output).with_context(|| format!("not JSON: {output}"))?;
    let is_the_sum = |call: &Value| {
        let (a, b) = (call["arguments"]["a"].as_f64(), call["arguments"]["b"].as_f64());
        call["tool"] == "add" && call["outcome"] == "ok" && (a, b) == (Some(19.0), Some(23.0))
    };
    let calls = report["calls"].as_array().map(Vec::as_slice);
    ensure!(matches!(calls, Some([call]) if is_the_sum(call)), "not one call of add: {report}");
    let answer = report["answer"].as_str().unwrap_or_default();
    ensure!(answer.contains("42"), "the answer lacks the sum: {report}");
    ensure!(report["usage"]["output"].as_u64() > Some(0), "no tokens were counted: {report}");
    Ok(format!("the model called add, and said {answer:?}"))
}

fn outgrow(sandbox: &Sandbox) -> Result<String> {
    let address = SocketAddr::from(([127, 0, 0, 1], 8080));
    let llama = serve(sandbox, address)?;
    for (provider, base_path) in [("openai", "/v1"), ("anthropic", "")] {
        let mut ask = built("trunkline")?;
        ask.args(["ask", &"Add 19 and 23. ".repeat(1000), "--json"]);
        ask.args(["--model", &format!("{provider}:local")]);
        ask.args(["--base-url", &format!("http://{address}{base_path}")]);
        ask.arg("--").args(argv(built("trunkline")?.args(["sample", "demo"])));
        let mut asking = Process::start(&mut ask, &sandbox.path(provider))?;
        let status = asking.wait(Duration::from_secs(60))?;
        let report: Value = serde_json::from_str(&asking.stdout()?)?;
        let is_reported = report["error"]["outcome"] == "input_required"
            && report["error"]["error"].as_str().is_some_and(|it| it.contains("no room left"));
        ensure!(is_reported && status.code() == Some(1), "{provider}: {status}, {report}");
    }
    llama.stop()?;
    Ok("a question past the context is input_required, in both formats".into())
}

/// With no randomness and one thread, the model writes the same each time.
fn serve(sandbox: &Sandbox, address: SocketAddr) -> Result<Process> {
    let mut command = Command::new(LLAMA.program("llama-server")?);
    command.arg("--model").arg(weights()?);
    command.args(["--host", &address.ip().to_string(), "--port", &address.port().to_string()]);
    command.args(["--jinja", "--chat-template-file"]).arg(source("interop/model/tools.jinja"));
    command.args(["--temp", "0", "--ctx-size", "2048", "--threads", "1"]);
    let mut server = Process::start(&mut command, &sandbox.path("llama"))?;
    server.wait_for_listener(address)?;
    server.wait_for_ready(address, "/health")?;
    Ok(server)
}
