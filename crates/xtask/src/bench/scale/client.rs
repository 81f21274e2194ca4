//! One blocking connection, for cases that go step by step.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::bench::load::split_response;
use crate::bench::stage::Server;
use crate::bench::work::{Checker, Work};

const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Client {
    stream: TcpStream,
    unread: Vec<u8>,
}

impl Client {
    pub(super) fn sending(server: &Server, bytes: &[u8]) -> Result<Self> {
        let address = server.address()?;
        ensure!(address.ip().is_loopback(), "load goes only to loopback, not to {address}");
        let mut stream = TcpStream::connect(address)
            .context("connecting, which needs up to 20,000 descriptors")?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(bytes)?;
        Ok(Self { stream, unread: Vec::new() })
    }

    /// Makes one request on a new connection, checks the reply, and returns how long it took.
    pub(super) fn time(server: &Server, work: &Work) -> Result<Duration> {
        let request = work.http_request(server, 1, server.address()?);
        let start = Instant::now();
        let mut client = Self::sending(server, request.as_bytes())?;
        loop {
            client.read()?;
            if let Some((reply, _)) = split_response(&client.unread)? {
                let elapsed = start.elapsed();
                Checker::new(work).check(reply)?;
                return Ok(elapsed);
            }
        }
    }

    /// Reads up to `wanted`, and forgets what came before.
    pub(super) fn expect(&mut self, wanted: &str) -> Result<()> {
        loop {
            let mut windows = self.unread.windows(wanted.len());
            if let Some(start) = windows.position(|window| window == wanted.as_bytes()) {
                self.unread.drain(..start + wanted.len());
                return Ok(());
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
