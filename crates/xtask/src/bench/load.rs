//! The load generator: one thread that keeps a fixed number of requests in flight.
//!
//! Over HTTP that is usually one request on each of many connections, and on stdio many on one pipe.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

use super::framing::Framing;
use super::testbed::Server;
use super::workload::{Checker, Workload};

const HTTP_CONNECTIONS: usize = 32;
const STDIO_PIPELINE: usize = 512;
const MAX_REQUESTS: usize = 10_000_000;
const REPLY_TIMEOUT: Timespec = Timespec { tv_sec: 30, tv_nsec: 0 };

pub(super) struct Load<'a> {
    channels: Vec<Channel>,
    framing: Framing<'a>,
    pub(super) checker: Checker<'a>,
}

/// The measurements of one [`Load::run`].
pub(super) struct LoadResult {
    pub(super) elapsed: Duration,
    /// One for each request.
    pub(super) latencies: Vec<Duration>,
}

impl<'a> Load<'a> {
    pub(super) fn connect(server: &mut Server, work: &'a Workload) -> Result<Self> {
        let mut channels = Vec::new();
        if let Some(address) = server.process.address {
            ensure!(address.ip().is_loopback(), "load goes only to loopback, not to {address}");
            for _ in 0..HTTP_CONNECTIONS {
                let stream = TcpStream::connect(address)?;
                stream.set_nodelay(true)?;
                channels.push(Channel::new(stream.try_clone()?.into(), stream.into(), work.depth)?);
            }
        } else {
            let child = &mut server.process.child;
            let pipes = child.stdout.take().zip(child.stdin.take());
            let (replies, requests) = pipes.context("the server's pipes are taken")?;
            channels.push(Channel::new(replies.into(), requests.into(), STDIO_PIPELINE)?);
        }
        Ok(Self { channels, framing: Framing::to(server, work), checker: Checker::new(work) })
    }

    /// Fills every channel, keeps them full for `duration`, then waits for the last replies.
    pub(super) fn run(&mut self, duration: Duration) -> Result<LoadResult> {
        let started = Instant::now();
        let mut latencies = Vec::new();
        let mut buffer = vec![0; 1 << 20];
        for channel in &mut self.channels {
            channel.fill(&mut self.framing)?;
            channel.flush()?;
        }
        while self.channels.iter().any(|channel| !channel.in_flight.is_empty()) {
            let ready = self.ready_channels()?;
            let more = started.elapsed() < duration && latencies.len() < MAX_REQUESTS;
            for index in ready {
                let channel = &mut self.channels[index];
                channel.read(&mut buffer)?;
                channel.take_replies(&self.framing, &mut self.checker, &mut latencies)?;
                if more {
                    channel.fill(&mut self.framing)?;
                }
                channel.flush()?;
            }
        }
        Ok(LoadResult { elapsed: started.elapsed(), latencies })
    }

    fn ready_channels(&self) -> Result<Vec<usize>> {
        let mut watched = Vec::new();
        for channel in &self.channels {
            let writable =
                if channel.unsent.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
            watched.push(PollFd::new(&channel.replies, PollFlags::IN));
            watched.push(PollFd::new(&channel.requests, writable));
        }
        let ready = poll(&mut watched, Some(&REPLY_TIMEOUT))?;
        ensure!(ready > 0, "no reply for {} s", REPLY_TIMEOUT.tv_sec);
        let is_ready = |pair: &[PollFd]| pair.iter().any(|fd| !fd.revents().is_empty());
        Ok((0..self.channels.len()).filter(|index| is_ready(&watched[2 * index..][..2])).collect())
    }
}

/// A connection, or a pair of pipes.
struct Channel {
    replies: File,
    requests: File,
    capacity: usize,
    /// When each request was sent, by its id.
    in_flight: HashMap<u64, Instant>,
    unsent: Vec<u8>,
    unread: Vec<u8>,
}

impl Channel {
    fn new(replies: OwnedFd, requests: OwnedFd, capacity: usize) -> Result<Self> {
        ioctl_fionbio(&replies, true)?;
        ioctl_fionbio(&requests, true)?;
        Ok(Self {
            replies: replies.into(),
            requests: requests.into(),
            capacity,
            in_flight: HashMap::new(),
            unsent: Vec::new(),
            unread: Vec::new(),
        })
    }

    fn fill(&mut self, framing: &mut Framing) -> Result<()> {
        let now = Instant::now();
        while self.in_flight.len() < self.capacity {
            self.in_flight.insert(framing.write_request(&mut self.unsent)?, now);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty()
            && let Some(written) = unless_blocked(self.requests.write(&self.unsent))?
        {
            self.unsent.drain(..written);
        }
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        if let Some(length) = unless_blocked(self.replies.read(buffer))? {
            ensure!(length > 0, "the server hung up");
            self.unread.extend_from_slice(&buffer[..length]);
        }
        Ok(())
    }

    fn take_replies(
        &mut self,
        framing: &Framing,
        checker: &mut Checker,
        latencies: &mut Vec<Duration>,
    ) -> Result<()> {
        let now = Instant::now();
        let mut rest = self.unread.as_slice();
        while let Some((reply, after)) = framing.split_reply(rest)? {
            let id = checker.check(&reply)?;
            let sent = self.in_flight.remove(&id);
            latencies.push(now - sent.with_context(|| format!("no request has the id {id}"))?);
            rest = after;
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Ok(())
    }
}

fn unless_blocked(transfer: std::io::Result<usize>) -> Result<Option<usize>> {
    match transfer {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        transfer => Ok(Some(transfer?)),
    }
}
