//! A real language model under llama.cpp calls `add` on the `demo` sample, through `trunkline ask`.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::sandbox::Sandbox;
use crate::install::{LLAMA, weights};
use crate::process::{Process, TIMEOUT, argv};
use crate::workspace::{source, trunkline};

const ADDRESS: &str = "127.0.0.1:8080";

pub(super) fn add(sandbox: &Sandbox, provider: &str) -> Result<String> {
    let llama = serve(sandbox)?;
    // Offered more tools, so small a model calls some at random.
    let options =
        ["--max-tokens", "100", "--tools", "add", "--allow", "add", "--trace", "trace.jsonl"];
    let report = sandbox.json("ask", &mut ask(provider, "Add 19 and 23.", &options))?;
    llama.stop()?;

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

pub(super) fn context_overflow(sandbox: &Sandbox) -> Result<String> {
    let llama = serve(sandbox)?;
    for provider in ["openai", "anthropic"] {
        let mut ask = ask(provider, &"Add 19 and 23. ".repeat(1000), &[]);
        let mut asking = Process::start(&mut ask, &sandbox.path(provider))?;
        let status = asking.wait(TIMEOUT)?;
        let report: Value = serde_json::from_str(&asking.stdout()?)?;
        let is_reported = report["error"]["outcome"] == "input_required"
            && report["error"]["error"].as_str().is_some_and(|it| it.contains("no room left"));
        ensure!(is_reported && status.code() == Some(1), "{provider}: {status}, {report}");
    }
    llama.stop()?;
    Ok("a question past the context is input_required, in both formats".into())
}

fn ask(provider: &str, question: &str, options: &[&str]) -> Command {
    let base_path = if provider == "openai" { "/v1" } else { "" };
    let mut ask = trunkline(&["ask", question, "--json", "--model", &format!("{provider}:local")]);
    ask.args(["--base-url", &format!("http://{ADDRESS}{base_path}")]).args(options);
    ask.arg("--").args(argv(&trunkline(&["sample", "demo"])));
    ask
}

/// With no randomness and one thread, the model writes the same each time.
fn serve(sandbox: &Sandbox) -> Result<Process> {
    let address: SocketAddr = ADDRESS.parse()?;
    let mut command = LLAMA.command("llama-server");
    command.arg("--model").arg(weights());
    command.args(["--host", &address.ip().to_string(), "--port", &address.port().to_string()]);
    command.args(["--jinja", "--chat-template-file"]).arg(source("interop/model/tools.jinja"));
    command.args(["--temp", "0", "--ctx-size", "2048", "--threads", "1"]);
    let mut server = Process::start_at(&mut command, &sandbox.path("llama"), address)?;
    server.wait_for_ready("/health").map(|()| server)
}
