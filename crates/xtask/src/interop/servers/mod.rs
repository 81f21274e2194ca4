//! Widely used public servers, each used directly and then through the gateway by an official
//! client. The two must agree wherever `interop/servers.json` gives no reason.

mod compare;
mod table;

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Value, json};

use self::table::{Call, CallTarget, SITE_PORT, Server, Service, Table};
use super::Check;
use super::sandbox::{Sandbox, stdio_entry};
use crate::install::{Pins, script};
use crate::process::{Process, server_table};
use crate::workspace::empty_dir;

/// The server's folder and home. Each run finds it as `setup` leaves it.
const FOLDER: &str = "work";
const PID_FILE: &str = "server.pids";

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Direct,
    /// The first gateway, which pins the server.
    OwnView,
    /// A second gateway, on the lock and the state of the first. The server is killed during this run.
    Catalog,
}

pub(super) fn checks() -> Result<Vec<Check>> {
    let names = Table::read(FOLDER.as_ref())?.servers.into_keys();
    Ok(names.map(|name| Check::new(format!("server/{name}"), move |it| check(it, &name))).collect())
}

fn check(sandbox: &Sandbox, name: &str) -> Result<String> {
    let table = Table::read(&sandbox.path(FOLDER))?;
    let tested = ServerUnderTest { sandbox, name, server: &table.servers[name] };
    let (mut site, address) = (script("site.ts"), (Ipv4Addr::LOCALHOST, SITE_PORT).into());
    let _site = Process::start_at(site.arg(SITE_PORT.to_string()), &sandbox.path("site"), address)?;
    let service = tested.server.service.as_ref().map(|it| start(sandbox, it)).transpose()?;
    sandbox.write("trunkline.toml", tested.configuration())?;

    let (mut faults, mut tools) = (Vec::new(), 0);
    for (era, route) in [("modern", Route::OwnView), ("legacy", Route::Catalog)] {
        let direct = tested.observe(era, Route::Direct)?;
        let gateway = tested.observe(era, route)?;
        let found = tested.faults(&direct, &gateway)?;
        faults.extend(found.iter().map(|fault| format!("{era} client, {fault:#}")));
        tools = direct[0]["tools"].as_array().map_or(0, Vec::len);
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    ensure!(sandbox.path("trunkline.lock").is_file(), "the gateway pinned nothing");
    service.map(Process::stop).transpose()?;

    let calls = &tested.server.calls;
    let differing = calls.iter().filter(|call| call.gateway.is_some()).count();
    Ok(format!("{tools} tools, {} calls, {differing} differ for a reason", calls.len()))
}

fn start(sandbox: &Sandbox, service: &Service) -> Result<Process> {
    let mut process = Process::start(&mut shell(&service.command), &sandbox.path("service"))?;
    process.wait_for_log(&service.ready).map(|()| process)
}

fn shell(line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]);
    shell
}

struct ServerUnderTest<'a> {
    sandbox: &'a Sandbox,
    name: &'a str,
    server: &'a Server,
}

impl ServerUnderTest<'_> {
    /// A shell records its process id, so that the check can kill it, and then execs the server.
    fn command(&self) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"echo $$ >> "$0" && exec "$@""#]).arg(self.sandbox.path(PID_FILE));
        shell.arg(Pins(&self.server.pins).program(&self.server.command)).args(&self.server.args);
        shell
    }

    /// A `trunkline.toml` with only the server's command.
    fn configuration(&self) -> String {
        let (table, cwd) = (server_table(self.name, &self.command()), self.sandbox.path(FOLDER));
        let env = self.server.env.iter().map(|(name, it)| format!("env.{name} = {}\n", json!(it)));
        format!("{table}cwd = {}\n{}", json!(cwd), String::from_iter(env))
    }

    fn launch(&self, route: Route) -> Value {
        if route == Route::Direct {
            let mut entry = stdio_entry(&self.command());
            entry["env"] = json!(self.server.env);
            entry["cwd"] = json!(self.sandbox.path(FOLDER));
            return entry;
        }
        let mut gateway = self.sandbox.gateway();
        gateway.args(["--stdio", "--config"]).arg(self.sandbox.path("trunkline.toml"));
        if route == Route::OwnView {
            gateway.args(["--server", self.name]);
        }
        stdio_entry(&gateway)
    }

    /// The lists, the calls and the lists again. The catalog's run goes on with a crash, the first
    /// call and the lists once more.
    fn steps(&self, route: Route) -> Result<Vec<Value>> {
        let list = json!({ "action": "list" });
        let calls: Vec<_> = self.server.calls.iter().map(|call| self.step(call, route)).collect();
        let first = calls.first().context("the table has no call")?;
        let mut steps = [vec![list.clone()], calls.clone(), vec![list.clone()]].concat();
        if route == Route::Catalog {
            let pid_file = self.sandbox.path(PID_FILE);
            steps.extend([json!({ "action": "crash", "pidFile": pid_file, "retry": first }), list]);
        }
        Ok(steps)
    }

    fn step(&self, call: &Call, route: Route) -> Value {
        let server = self.name;
        let (action, own_name, in_catalog) = match &call.target {
            CallTarget::Tool(name) => ("tool", name, format!("{server}__{name}")),
            CallTarget::Prompt(name) => ("prompt", name, format!("{server}__{name}")),
            CallTarget::Resource(uri) => match uri.strip_prefix("ui://") {
                Some(page) => ("resource", uri, format!("ui://{server}/{page}")),
                None => ("resource", uri, format!("trunkline://{server}/{uri}")),
            },
        };
        let name = if route == Route::Catalog { &in_catalog } else { own_name };
        let mut step = json!({ "action": action, "name": name });
        if let Some(arguments) = &call.arguments {
            step["arguments"] = arguments.clone();
        }
        step
    }

    /// Runs the steps, and returns the result of each.
    fn observe(&self, era: &str, route: Route) -> Result<Vec<Value>> {
        let (sandbox, folder) = (self.sandbox, self.sandbox.path(FOLDER));
        empty_dir(&folder)?;
        sandbox.output("setup", shell(&self.server.setup).current_dir(folder))?;
        sandbox.write(PID_FILE, "")?;

        let log = format!("{era}-{}", if route == Route::Direct { "direct" } else { "gateway" });
        let (server, steps) = (self.launch(route), self.steps(route)?);
        let job =
            json!({ "era": era, "server": server, "steps": steps, "answer": { "name": "Ada" } });
        let mut seen: Vec<Value> =
            serde_json::from_value(sandbox.run_job(&log, "observe.ts", job)?)?;
        let (got, expected) = (seen.len(), steps.len());
        ensure!(got == expected, "{log}: {got} results of {expected} steps");
        for seen in &mut seen {
            if route == Route::Catalog {
                compare::undo_catalog_names(seen, self.name)?;
            }
            compare::drop_revision_fields(seen, era == "modern");
        }
        Ok(seen)
    }

    fn faults(&self, direct: &[Value], gateway: &[Value]) -> Result<Vec<anyhow::Error>> {
        let calls = &self.server.calls;
        let varies: Vec<_> =
            self.server.varies.iter().map(|it| Regex::new(it)).collect::<Result<_, _>>()?;
        let end = calls.len() + 1;
        let lists = |direct, gateway| compare::lists(direct, gateway, &varies);
        let mut verdicts = vec![lists(&direct[0], &gateway[0]).context("the first lists")];
        for (call, at) in calls.iter().zip(1..) {
            let verdict = compare::results(call, &direct[at], &gateway[at], &varies);
            verdicts.push(verdict.with_context(|| format!("call {at}, {:?}", call.target)));
        }
        verdicts.push(lists(&direct[end], &gateway[end]).context("the last lists"));
        if let [result, relisted] = &gateway[end + 1..] {
            let verdict = compare::results(&calls[0], &direct[1], result, &varies);
            verdicts.push(verdict.context("the call after a crash"));
            verdicts.push(lists(&direct[0], relisted).context("the lists after a crash"));
        }
        Ok(verdicts.into_iter().filter_map(Result::err).collect())
    }
}
