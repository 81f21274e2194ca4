//! The cases that run under load, and how to start each contender.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result};

use super::gateway::GatewaySetup;
use super::policy::Policy;
use super::testbed::{REPLY_FILE, Server, TOOLS_FILE, Testbed, Transport, peer_binary};
use super::workload::Workload;
use crate::install::{NODE_PEERS, PYTHON_PEERS, typescript_dir};
use crate::process::Process;
use crate::workspace::{read, source};

pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) transport: Transport,
    pub(super) work: Workload,
    /// Tools that `demo` offers besides its own two.
    pub(super) extra_tools: usize,
    /// The report compares each with the first.
    pub(super) contenders: Vec<Contender>,
}

pub(super) struct Contender {
    pub(super) name: &'static str,
    pub(super) start: fn(&Testbed, &Case) -> Result<Server>,
    pub(super) warm_up: Duration,
}

impl Contender {
    const fn new(name: &'static str, start: fn(&Testbed, &Case) -> Result<Server>) -> Self {
        Self { name, start, warm_up: Duration::from_millis(200) }
    }

    /// Whether it runs in an interpreter, on the packages of `interop/pins`.
    pub(super) fn is_script(&self) -> bool {
        [PYTHON.name, TYPESCRIPT.name].contains(&self.name)
    }
}

const TRUNKLINE: Contender = Contender::new("trunkline", trunkline);
const HYPER: Contender = Contender::new("bare-hyper", hyper);
const PYTHON: Contender =
    Contender { warm_up: Duration::from_secs(2), ..Contender::new("python", python) };
// Node's JIT keeps lowering its cost for about ten seconds.
const TYPESCRIPT: Contender =
    Contender { warm_up: Duration::from_secs(15), ..Contender::new("typescript", typescript) };

// Which runtime suits rmcp depends on the work, so both run.
const RMCP_CURRENT_THREAD: Contender =
    Contender::new("rmcp-current-thread", |testbed, case| rmcp(testbed, case, "current-thread"));
const RMCP_MULTI_THREAD: Contender =
    Contender::new("rmcp-multi-thread", |testbed, case| rmcp(testbed, case, "multi-thread"));

const NGINX: Contender = Contender::new("nginx", nginx);
const NO_POLICY: Contender = Contender::new("no-policy", |testbed, _| gateway(testbed, None));
const GUARDED: Contender =
    Contender::new("guarded", |testbed, _| gateway(testbed, Some(Policy::ByGroup)));
const TEN_RULES: Contender = Contender::new("arguments-among-ten", |testbed, _| {
    gateway(testbed, Some(Policy::ByArguments { rules: 10 }))
});
const THOUSAND_RULES: Contender = Contender::new("arguments-among-1000", |testbed, _| {
    gateway(testbed, Some(Policy::ByArguments { rules: 1000 }))
});

const ECHOED_BYTES: usize = 256 << 10;
const ESCAPED: &[u8] = b"\"\n";

pub(super) fn all() -> Vec<Case> {
    let rust = || vec![TRUNKLINE, RMCP_CURRENT_THREAD, RMCP_MULTI_THREAD, HYPER];
    let sdks = || vec![TRUNKLINE, RMCP_CURRENT_THREAD, RMCP_MULTI_THREAD, TYPESCRIPT, PYTHON];
    let proxies = vec![NGINX, NO_POLICY, GUARDED, TEN_RULES, THOUSAND_RULES];
    vec![
        http("add-http", Workload::add(), sdks().into_iter().chain([HYPER]).collect()),
        Case { transport: Transport::Stdio, ..http("add-stdio", Workload::add(), sdks()) },
        Case { extra_tools: 500, ..http("list-502", Workload::list(502), rust()) },
        http("echo-plain", Workload::echo(random_text(b" ")), rust()),
        http("echo-escaped", Workload::echo(random_text(ESCAPED)), rust()),
        http("gateway", Workload::add(), proxies),
    ]
}

/// The cases that run on one core and then on two. Each has a single contender.
pub(super) fn on_two_cores() -> Vec<Case> {
    vec![
        http("cores-add", Workload::add().pipelined(), vec![TRUNKLINE]),
        http("cores-echo", Workload::echo(random_text(ESCAPED)), vec![TRUNKLINE]),
        http("cores-guard", Workload::denied_add().pipelined(), vec![THOUSAND_RULES]),
        http("cores-gateway", Workload::add(), vec![THOUSAND_RULES]),
    ]
}

fn http(name: &'static str, work: Workload, contenders: Vec<Contender>) -> Case {
    Case { name, transport: Transport::Http, work, extra_tools: 0, contenders }
}

/// Letters with one of `separators` for every eighth, irregularly, to defeat branch prediction.
fn random_text(separators: &[u8]) -> String {
    let character = |index: usize| {
        let [kind, choice, ..] =
            BuildHasherDefault::<DefaultHasher>::new().hash_one(index).to_le_bytes();
        let choices = if kind.is_multiple_of(8) { separators } else { b"etaoinshrdlu" };
        char::from(choices[usize::from(choice) % choices.len()])
    };
    (0..ECHOED_BYTES).map(character).collect()
}

fn trunkline(testbed: &Testbed, case: &Case) -> Result<Server> {
    testbed.demo(testbed.server_core, case.transport, case.extra_tools)
}

fn rmcp(testbed: &Testbed, case: &Case, runtime: &str) -> Result<Server> {
    let mut rmcp = testbed.server_core.command(peer_binary("rmcp-peer"));
    rmcp.args([case.transport.name(), runtime]).arg(testbed.path(TOOLS_FILE));
    testbed.start("rmcp", &mut rmcp, case.transport)
}

fn python(testbed: &Testbed, case: &Case) -> Result<Server> {
    let mut python = testbed.server_core.command(PYTHON_PEERS.program("python"));
    python.arg(source("interop/python/adder.py")).arg(case.transport.name());
    testbed.start("python", &mut python, case.transport)
}

fn typescript(testbed: &Testbed, case: &Case) -> Result<Server> {
    let mut node = testbed.server_core.command(NODE_PEERS.program("node"));
    node.arg(typescript_dir().join("adder.ts")).arg(case.transport.name());
    testbed.start("typescript", node.env("NODE_ENV", "production"), case.transport)
}

fn hyper(testbed: &Testbed, _: &Case) -> Result<Server> {
    let mut hyper = testbed.server_core.command(peer_binary("hyper-peer"));
    testbed.start("hyper", hyper.arg(testbed.path(REPLY_FILE)), Transport::Http)
}

fn gateway(testbed: &Testbed, policy: Option<Policy>) -> Result<Server> {
    GatewaySetup { policy, ..GatewaySetup::guarded(0) }.start(testbed)
}

fn nginx(testbed: &Testbed, case: &Case) -> Result<Server> {
    let upstream = testbed.demo(testbed.load_core, Transport::Http, case.extra_tools)?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?; // nginx can't pick a port
    let config = read(source("bench/nginx.conf"))?
        .replace("@LISTEN@", &address.to_string())
        .replace("@UPSTREAM@", &upstream.process.address()?.to_string());
    fs::write(testbed.path("nginx.conf"), config)?;
    let mut nginx = testbed.server_core.command("/usr/sbin/nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(testbed.path(""));
    let proxy = Process::start_at(&mut nginx, &testbed.path("nginx"), address);
    let proxy = proxy.context("this case needs Debian's nginx package")?;
    Ok(Server::new(proxy).in_front_of(upstream, ""))
}
