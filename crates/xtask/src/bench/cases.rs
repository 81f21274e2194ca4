//! What is measured, and how each contender starts.

use std::fs;
use std::net::TcpListener;

use anyhow::{Context, Result};

use super::gateway::Plan;
use super::stage::{Server, Stage, Transport};
use super::work::Work;
use crate::workspace::{read, source};

pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) transport: Transport,
    pub(super) work: Work,
    /// Tools that `demo` offers besides its own two.
    pub(super) extra_tools: usize,
    /// The report compares each with the first.
    pub(super) contenders: Vec<Contender>,
}

pub(super) struct Contender {
    pub(super) name: &'static str,
    pub(super) start: fn(&Stage, &Case) -> Result<Server>,
}

const TRUNKLINE: Contender = Contender { name: "trunkline", start: trunkline };
const HYPER: Contender = Contender { name: "bare-hyper", start: hyper };
const GATEWAY: Contender =
    Contender { name: "trunkline", start: |stage, case| gateway(stage, case, None) };
const GUARDED: Contender =
    Contender { name: "trunkline-guarded", start: |stage, case| gateway(stage, case, Some("")) };
const GUARDED_BY_ARGUMENTS: Contender = Contender {
    name: "trunkline-guarded-arguments",
    start: |stage, case| {
        gateway(stage, case, Some(r#"when { context.arguments.a.lessThan(decimal("100.0")) }"#))
    },
};
const NGINX: Contender = Contender { name: "nginx", start: nginx };

// Which runtime suits rmcp depends on the work, so both run.
const RMCP_CURRENT_THREAD: Contender = Contender {
    name: "rmcp-current-thread",
    start: |stage, case| rmcp(stage, case, "current-thread"),
};
const RMCP_MULTI_THREAD: Contender =
    Contender { name: "rmcp-multi-thread", start: |stage, case| rmcp(stage, case, "multi-thread") };

pub(super) fn all() -> Vec<Case> {
    vec![
        Case {
            name: "add-http",
            transport: Transport::Http,
            work: Work::add(),
            extra_tools: 0,
            contenders: vec![TRUNKLINE, RMCP_CURRENT_THREAD, RMCP_MULTI_THREAD, HYPER],
        },
        Case {
            name: "add-stdio",
            transport: Transport::Stdio,
            work: Work::add(),
            extra_tools: 0,
            contenders: vec![TRUNKLINE, RMCP_CURRENT_THREAD, RMCP_MULTI_THREAD],
        },
        Case {
            name: "list-502",
            transport: Transport::Http,
            work: Work::list(502),
            extra_tools: 500,
            contenders: vec![TRUNKLINE, RMCP_CURRENT_THREAD, RMCP_MULTI_THREAD, HYPER],
        },
        Case {
            name: "gateway",
            transport: Transport::Http,
            work: Work::add(),
            extra_tools: 0,
            contenders: vec![NGINX, GATEWAY, GUARDED, GUARDED_BY_ARGUMENTS],
        },
    ]
}

fn trunkline(stage: &Stage, case: &Case) -> Result<Server> {
    stage.demo(stage.server_core, case.transport, case.extra_tools)
}

fn rmcp(stage: &Stage, case: &Case, runtime: &str) -> Result<Server> {
    let transport = match case.transport {
        Transport::Http => "http",
        Transport::Stdio => "stdio",
    };
    let mut rmcp = stage.peer("rmcp-peer")?;
    stage.start("rmcp", rmcp.args([transport, runtime]).arg(stage.tools_file()), case.transport)
}

fn hyper(stage: &Stage, _: &Case) -> Result<Server> {
    stage.start("hyper", stage.peer("hyper-peer")?.arg(stage.reply_file()), Transport::Http)
}

fn gateway(stage: &Stage, case: &Case, condition: Option<&str>) -> Result<Server> {
    Plan { condition, ..Plan::guarded(case.extra_tools) }.start(stage)
}

fn nginx(stage: &Stage, case: &Case) -> Result<Server> {
    let upstream = stage.demo(stage.load_core, Transport::Http, case.extra_tools)?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?; // nginx can't pick a port
    let config = read(source("bench/nginx.conf"))?
        .replace("@LISTEN@", &address.to_string())
        .replace("@UPSTREAM@", &upstream.address()?.to_string());
    fs::write(stage.path("nginx.conf"), config)?;
    let mut nginx = stage.server_core.command("/usr/sbin/nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(stage.path(""));
    let proxy = stage.start_at("nginx", &mut nginx, address);
    Ok(proxy.context("this case needs Debian's nginx package")?.in_front_of(upstream, ""))
}
