//! The official clients refuse the lists of a server with faulty definitions. Through the gateway
//! they get all of its items, and those of the server beside it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::ensure_text;
use super::sandbox::{Sandbox, stdio_entry};
use crate::era::Era;
use crate::install;
use crate::workspace::{read, source, trunkline};

const LISTS: &str = "interop/faulty_lists.json";

pub(super) fn run(sandbox: &Sandbox, script: &str, era: Era) -> Result<String> {
    let faulty = stdio_entry(install::script("listing_server.py").arg(source(LISTS)));
    let calls = json!([
        { "name": "demo__add", "arguments": { "a": "19", "b": 23 } },
        { "name": "faulty__output-pattern", "arguments": { "p": "a.txt" } },
        { "name": "faulty__output-name-2", "arguments": { "p": "its own schema" } },
    ]);
    let client = |log, server: &Value| {
        let job = json!({ "era": era, "server": server, "calls": calls, "listsAll": true });
        sandbox.run_job(log, script, job)
    };
    let refusal =
        client("direct", &faulty).err().context("the client takes these lists as they are")?;
    let refusal = format!("{refusal:#}");
    let is_about_the_list = ["invalid_", "undecodable text"].iter().any(|it| refusal.contains(it));
    ensure!(is_about_the_list, "it failed for another reason: {refusal}");

    let demo = stdio_entry(&trunkline(&["sample", "demo"]));
    let servers = json!({ "mcpServers": { "demo": demo, "faulty": faulty } });
    let config = sandbox.write("servers.json", servers)?;
    let gateway = stdio_entry(sandbox.gateway().args(["--stdio", "--config"]).arg(config));
    let report = client("client", &gateway)?;

    // serde_json too refuses a lone surrogate.
    let lists: Value = read(source(LISTS))?.replace(r"\ud83d", "").parse()?;
    let mut count = 0;
    for (list, items) in lists.as_object().context("the lists are no object")? {
        let listed = report[list].as_array().into_iter().flatten().filter_map(Value::as_str);
        let listed = listed.filter(|name| name.contains("faulty")).count();
        ensure!(items.as_array().map(Vec::len) == Some(listed), "{list}: {}", report[list]);
        count += listed;
    }
    for (index, expected) in ["The sum is 42", "a.txt", "its own schema"].iter().enumerate() {
        ensure_text(&report["results"][index], expected)?;
    }
    Ok(format!("{count} faulty items listed, 3 calls"))
}
