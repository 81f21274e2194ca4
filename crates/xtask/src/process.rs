//! Runs other programs, either to completion or as servers that are killed on drop.
//!
//! Output goes to files, not pipes. A process that wrongly outlives its parent would hold a pipe
//! open, and the files are there to read after a failure.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::http;
use crate::workspace::read;

/// How long a server may take to start or stop, on a loaded machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs a command on this terminal, and fails if it does.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs a command, keeping its output in `LOG.out` and `LOG.err`, and returns the former.
pub(crate) fn output(command: &mut Command, log: &Path) -> Result<String> {
    let mut process = Process::start(command, log)?;
    let status = process.child.wait()?;
    ensure!(status.success(), "{} ended with {status}\n{}", process.name(), process.output_tail()?);
    process.stdout()
}

/// A command's program and arguments, for a client that starts it.
pub(crate) fn argv(command: &Command) -> Vec<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.display().to_string()).collect()
}

/// A command as a server's table in `trunkline.toml`. JSON's strings and lists are TOML too.
pub(crate) fn server_table(name: &str, command: &Command) -> String {
    let words = argv(command);
    format!("[servers.{name}]\ncommand = {}\nargs = {}\n", json!(words[0]), json!(words[1..]))
}

/// Polls until `probe` yields a value. `None` means that `limit` passed first.
pub(crate) fn wait_for<T>(
    limit: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let deadline = Instant::now() + limit;
    loop {
        let found = probe()?;
        if found.is_some() || Instant::now() > deadline {
            return Ok(found);
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// A running program, which is killed when this is dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    /// Where it listens, if it is a server on TCP.
    pub(crate) address: Option<SocketAddr>,
    log: PathBuf,
}

impl Process {
    /// Starts a command with no input, and its output in `LOG.out` and `LOG.err`.
    pub(crate) fn start(command: &mut Command, log: &Path) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(File::create(log.with_added_extension("out"))?);
        Self::spawn(command, log)
    }

    /// Starts a server that is set to listen at `address`, and waits until it does.
    pub(crate) fn start_at(command: &mut Command, log: &Path, address: SocketAddr) -> Result<Self> {
        let mut server = Self::start(command, log)?;
        server.wait_for_listener(address).map(|()| server)
    }

    /// Starts a server, and waits until it prints its URL.
    pub(crate) fn start_http(command: &mut Command, log: &Path) -> Result<Self> {
        let mut server = Self::start(command, log)?;
        let address = server.wait_until("print its URL", |it| Ok(address_in(&it.stderr()?)))?;
        server.address = Some(address);
        Ok(server)
    }

    /// Starts a gateway, and waits until it has tried all its servers.
    pub(crate) fn start_gateway(command: &mut Command, log: &Path) -> Result<Self> {
        let mut gateway = Self::start_http(command, log)?;
        let address = gateway.address()?;
        gateway.wait_until("try its servers", |_| {
            let mut readiness = http::send(address, "GET /readyz", &[], "")?;
            Ok((readiness.status() == 200 || readiness.text()?.starts_with("no server"))
                .then_some(()))
        })?;
        Ok(gateway)
    }

    /// Starts a gateway whose standard error is a pipe that nobody reads once it has given its URL.
    pub(crate) fn start_gateway_unread(command: &mut Command, log: &Path) -> Result<Self> {
        let mut kept = File::create(log.with_added_extension("err"))?;
        let child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn();
        let child = child.with_context(|| cannot_start(command))?;
        let mut gateway = Self { child, address: None, log: log.to_owned() };
        for line in gateway.child.stderr.iter_mut().flat_map(|pipe| BufReader::new(pipe).lines()) {
            let line = line?;
            writeln!(kept, "{line}")?;
            gateway.address = address_in(&line);
            if gateway.address.is_some() {
                break;
            }
        }
        gateway.wait_for_ready("/readyz").map(|()| gateway)
    }

    /// Starts a command whose standard input and output are pipes.
    pub(crate) fn start_piped(command: &mut Command, log: &Path) -> Result<Self> {
        Self::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()), log)
    }

    fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        command.stderr(File::create(log.with_added_extension("err"))?);
        let child = command.spawn().with_context(|| cannot_start(command))?;
        Ok(Self { child, address: None, log: log.to_owned() })
    }

    pub(crate) fn address(&self) -> Result<SocketAddr> {
        self.address.with_context(|| format!("{} has no address", self.name()))
    }

    pub(crate) fn url(&self) -> Result<String> {
        Ok(format!("http://{}/mcp", self.address()?))
    }

    /// Waits for a server that was told its address to accept connections.
    pub(crate) fn wait_for_listener(&mut self, address: SocketAddr) -> Result<()> {
        self.address = Some(address);
        self.wait_until("listen", |_| Ok(TcpStream::connect(address).ok().map(drop)))
    }

    /// Waits until a server answers 200 at `path`.
    pub(crate) fn wait_for_ready(&mut self, path: &str) -> Result<()> {
        let (address, request) = (self.address()?, format!("GET {path}"));
        self.wait_until("get ready", |_| {
            Ok((http::send(address, &request, &[], "")?.status() == 200).then_some(()))
        })
    }

    /// Waits for the program to write `text` on its standard error.
    pub(crate) fn wait_for_log(&mut self, text: &str) -> Result<()> {
        self.wait_until(&format!("say {text:?}"), |it| Ok(it.stderr()?.find(text))).map(drop)
    }

    /// Polls until `probe` yields a value, and gives up at once if the program ends.
    fn wait_until<T>(
        &mut self,
        goal: &str,
        probe: impl Fn(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let found = wait_for(TIMEOUT, || match self.child.try_wait()? {
            Some(status) => bail!("it ended with {status}"),
            None => probe(self),
        });
        let why = match found {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => format!("{TIMEOUT:?} passed"),
            Err(error) => format!("{error:#}"),
        };
        bail!("{} didn't {goal}: {why}\n{}", self.name(), self.output_tail()?)
    }

    /// Waits for the program to end by itself.
    pub(crate) fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        wait_for(limit, || Ok(self.child.try_wait()?))?
            .with_context(|| format!("{} still runs after {limit:?}", self.name()))
    }

    /// Sends SIGTERM to a server that must still be running, and waits for it to end.
    pub(crate) fn stop(mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.wait(TIMEOUT).map(drop)
    }

    /// Signals a program that must still be running.
    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!("{} ended early with {status}\n{}", self.name(), self.output_tail()?);
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub(crate) fn stdout(&self) -> Result<String> {
        read(self.log.with_added_extension("out"))
    }

    pub(crate) fn stderr(&self) -> Result<String> {
        read(self.log.with_added_extension("err"))
    }

    fn name(&self) -> String {
        self.log.file_name().unwrap_or_default().display().to_string()
    }

    fn output_tail(&self) -> Result<String> {
        // A piped program has no file for its standard output.
        let output = self.stdout().unwrap_or_default() + &self.stderr()?;
        let lines: Vec<&str> = output.lines().collect();
        Ok(lines[lines.len().saturating_sub(25)..].join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn cannot_start(command: &Command) -> String {
    format!("can't start {}: is it installed or built?", command.get_program().display())
}

/// The address in the first `http://ADDRESS/mcp`.
fn address_in(text: &str) -> Option<SocketAddr> {
    text.split_once("http://")?.1.split_once("/mcp")?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_url_is_not_an_address() {
        assert_eq!(address_in("listening on http://127.0.0.1:40"), None);
        let both = "on http://127.0.0.1:4012/mcp\nand http://127.0.0.1:1/mcp/demo";
        assert_eq!(address_in(both), Some(SocketAddr::from(([127, 0, 0, 1], 4012))));
    }
}
