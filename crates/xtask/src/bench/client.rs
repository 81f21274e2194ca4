//! One blocking connection, for cases that time single requests or hold connections open.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::framing::{Framing, split_response};
use super::testbed::Server;
use super::workload::{Checker, Workload};
use crate::process::TIMEOUT;

pub(super) struct Client {
    stream: TcpStream,
    unread: Vec<u8>,
}

impl Client {
    pub(super) fn connect_and_send(server: &Server, bytes: &[u8]) -> Result<Self> {
        let address = server.process.address()?;
        ensure!(address.ip().is_loopback(), "load goes only to loopback, not to {address}");
        let mut stream = TcpStream::connect(address)
            .context("connecting, which needs up to 20,000 descriptors")?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        stream.write_all(bytes)?;
        Ok(Self { stream, unread: Vec::new() })
    }

    /// Makes one request on a new connection, checks the reply, and returns how long it took.
    pub(super) fn time(server: &Server, work: &Workload) -> Result<Duration> {
        let (reply, elapsed) = Self::fetch(server, &Framing::to(server, work).one_request()?)?;
        Checker::new(work).check(&reply)?;
        Ok(elapsed)
    }

    /// The body of the response, which must be a 200, and how long it took on a new connection.
    pub(super) fn fetch(server: &Server, request: &[u8]) -> Result<(Vec<u8>, Duration)> {
        let start = Instant::now();
        let mut client = Self::connect_and_send(server, request)?;
        loop {
            client.read()?;
            if let Some((body, _)) = split_response(&client.unread)? {
                return Ok((body.into_owned(), start.elapsed()));
            }
        }
    }

    /// Reads past `wanted`, and returns what came before it.
    pub(super) fn expect(&mut self, wanted: &str) -> Result<Vec<u8>> {
        loop {
            let mut windows = self.unread.windows(wanted.len());
            if let Some(start) = windows.position(|window| window == wanted.as_bytes()) {
                return Ok(self.unread.drain(..start + wanted.len()).take(start).collect());
            }
            self.read().with_context(|| {
                format!("no {wanted} in: {:.500}", String::from_utf8_lossy(&self.unread))
            })?;
        }
    }

    fn read(&mut self) -> Result<()> {
        let mut buffer = [0; 16 << 10];
        let length = self.stream.read(&mut buffer)?;
        ensure!(length > 0, "the server hung up");
        self.unread.extend_from_slice(&buffer[..length]);
        Ok(())
    }
}
