//! `scale-slow-clients`: clients that stop halfway, while a good one must still be served.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::bench::client::Client;
use crate::bench::framing::Framing;
use crate::bench::gateway::GatewaySetup;
use crate::bench::testbed::{Server, Testbed};
use crate::bench::workload::Workload;

const MAX_MIB: f64 = 512.0;
const MAX_GOOD_CALL: Duration = Duration::from_secs(5);
const GOOD_CALLS: usize = 50;

const HALF_SENT_BODIES: usize = 1_000;
const HALF_SENT_HEADERS: usize = 16_000;
const SLOW_READERS: usize = 500;

pub(super) fn measure(testbed: &Testbed) -> Result<()> {
    let share = |count: usize| count.div_ceil(testbed.divisor);
    half_sent_bodies(testbed, share(HALF_SENT_BODIES)).context("half-sent bodies")?;
    half_sent_headers(testbed, share(HALF_SENT_HEADERS)).context("half-sent headers")?;
    slow_readers(testbed, share(SLOW_READERS)).context("slow readers")
}

fn half_sent_bodies(testbed: &Testbed, count: usize) -> Result<()> {
    let gateway = GatewaySetup::guarded(0).start(testbed)?;
    let request =
        Framing::to(&gateway, &Workload::echo("x".repeat((16 << 20) - 1024))).one_request()?;
    let open = || Client::connect_and_send(&gateway, &request[..15 << 20]);
    let mut clients = hold_connections(&gateway, count, "clients 15 MiB into a 16 MiB body", open)?;
    clients[0].expect("(receive_memory)").map(drop)
}

/// The limit is set, since its default depends on the machine's descriptors.
fn half_sent_headers(testbed: &Testbed, count: usize) -> Result<()> {
    let limits = format!("connections = {}\nheader_timeout = \"60s\"", count.div_ceil(2));
    let gateway = GatewaySetup { limits: &limits, ..GatewaySetup::guarded(0) }.start(testbed)?;
    let open = || Client::connect_and_send(&gateway, b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n");
    let mut clients =
        hold_connections(&gateway, count, "clients halfway through their headers", open)?;
    clients[0].expect("(connections)").map(drop)
}

fn slow_readers(testbed: &Testbed, count: usize) -> Result<()> {
    let gateway = GatewaySetup::guarded(0).start(testbed)?;
    let request = Framing::to(&gateway, &Workload::echo("x".repeat(4 << 20))).one_request()?;
    let open = || {
        let mut client = Client::connect_and_send(&gateway, &request)?;
        client.expect("HTTP/1.1 200")?;
        client.expect("xxxx")?;
        Ok(client)
    };
    hold_connections(&gateway, count, "clients that leave a 4 MiB reply unread", open).map(drop)
}

/// Opens `count` connections and keeps them, with calls from a good client in between.
fn hold_connections(
    gateway: &Server,
    count: usize,
    label: &str,
    open: impl Fn() -> Result<Client>,
) -> Result<Vec<Client>> {
    let (add, mut clients, mut slowest) = (Workload::add(), Vec::new(), Duration::ZERO);
    for left in (0..count).rev() {
        clients.push(open()?);
        if left.is_multiple_of(count.div_ceil(GOOD_CALLS)) {
            slowest = slowest.max(Client::time(gateway, &add).context("the good client")?);
            let peak = gateway.peak_mib()?;
            let opened = clients.len();
            ensure!(peak < MAX_MIB, "{opened} took {peak:.0} MiB; the bound is {MAX_MIB}");
        }
    }
    let peak = gateway.peak_mib()?;
    println!("  {count} {label}: peak {peak:.1} MiB, slowest good call {slowest:.1?}");
    ensure!(slowest < MAX_GOOD_CALL, "a good call took longer than {MAX_GOOD_CALL:?}");
    Ok(clients)
}
