//! What is measured, and how each contender starts.

use std::fs;
use std::net::TcpListener;

use anyhow::{Context, Result, ensure};

use super::stage::{Server, Stage, Transport};
use super::work::Work;
use crate::workspace::{empty_dir, read, source};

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
const GATEWAY: Contender = Contender { name: "trunkline", start: gateway };
const GUARDED: Contender =
    Contender { name: "trunkline-guarded", start: |stage, case| guarded_gateway(stage, case, "") };
const GUARDED_BY_ARGUMENTS: Contender = Contender {
    name: "trunkline-guarded-arguments",
    start: |stage, case| {
        guarded_gateway(stage, case, r#"when { context.arguments.a.lessThan(decimal("100.0")) }"#)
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

fn gateway(stage: &Stage, case: &Case) -> Result<Server> {
    gateway_with(stage, case, "")
}

/// With tokens and a policy of ten rules. The one that decides ends in `condition`.
fn guarded_gateway(stage: &Stage, case: &Case, condition: &str) -> Result<Server> {
    let rule = |group: &str, condition: &str| {
        format!(
            "permit (principal in Group::\"{group}\", action, resource in Server::\"demo\") {condition};\n"
        )
    };
    let others = (1..10).map(|team| rule(&format!("team-{team}"), ""));
    fs::write(stage.path("policy.cedar"), String::from_iter(others) + &rule("adders", condition))?;
    let sections = "[auth]\ntokens = true\n[policy]\nfile = \"policy.cedar\"\n";
    let mut gateway = gateway_with(stage, case, sections)?;
    let mut create = stage.load_core.trunkline()?;
    create.args(["token", "create", "ada", "--group", "adders", "--state"]);
    let created = create.arg(stage.path("gateway/state")).output()?;
    ensure!(created.status.success(), "no token: {}", String::from_utf8_lossy(&created.stderr));
    gateway.token = Some(String::from_utf8(created.stdout)?.trim().to_owned());
    Ok(gateway)
}

fn gateway_with(stage: &Stage, case: &Case, sections: &str) -> Result<Server> {
    let upstream = stage.demo(stage.load_core, Transport::Http, case.extra_tools)?;
    let (config, url) = (stage.path("trunkline.toml"), upstream.address()?);
    // The cases have different tools, so none may meet the pins of another.
    let trust = "[trust]\nlock = \"gateway/trunkline.lock\"\n";
    fs::write(&config, format!("{sections}{trust}[servers.demo]\nurl = \"http://{url}/mcp\"\n"))?;
    empty_dir(&stage.path("gateway"))?; // each round writes tens of megabytes of audit log
    let mut gateway = stage.server_core.trunkline()?;
    gateway.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(config);
    gateway.arg("--state").arg(stage.path("gateway/state"));
    let mut gateway = stage.start("serve", &mut gateway, Transport::Http)?;
    let address = gateway.address()?;
    gateway.process.wait_for_ready(address, "/readyz")?;
    Ok(gateway.in_front_of(upstream, "demo__"))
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
