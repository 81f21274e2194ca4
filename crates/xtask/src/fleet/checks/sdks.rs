//! The official TypeScript and Python clients, of both eras, answer an elicitation through nginx.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::era::{ERAS, Era};
use crate::fleet::client::Reply;
use crate::fleet::cluster::tools::{DIAGNOSE, REMEDIATE};
use crate::fleet::cluster::{CheckEnv, Fleet};
use crate::{interop, process};

pub(super) fn official_clients(env: &CheckEnv, desks: Era) -> Result<String> {
    let fleet = Fleet::without_gateways(env, desks)?;
    // The scripts send no token.
    fleet.edit_config(|config| config.replace("tokens = true", "anonymous = true"))?;
    let fleet = fleet.with_gateways()?;
    let server = json!({ "url": format!("http://{}/mcp", fleet.nginx.address) });
    let mut client = fleet.client(Era::Modern, "")?;
    for era in ERAS {
        for (language, script) in interop::SDK_CLIENTS {
            let name = format!("{language}-{era}");
            let handle = client.call(DIAGNOSE, json!({ "host": name }))?.data()?;
            let job = json!({
                "era": era.to_string(),
                "server": server,
                "calls": [{ "name": REMEDIATE, "arguments": handle }],
                "answer": { "approve": true },
            });
            let (log, file) = (env.dir.join(&name), env.dir.join(format!("{name}.json")));
            fs::write(&file, job.to_string())?;
            let mut script = script()?;
            script.arg(file).env_clear().env("PYTHONDONTWRITEBYTECODE", "1");
            let report: Value = serde_json::from_str(&process::output(&mut script, &log)?)?;
            ensure!(report["protocolVersion"] == era.revision(), "{name}: {report}");
            Reply(json!({ "result": report["results"][0] })).must_be("ok", &name)?;
        }
    }
    Ok("4 clients had their repairs applied".into())
}
