//! A PostgreSQL cluster that lasts for one run, and logs each statement that changes a schema.

use std::cell::{Cell, RefCell};
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::CheckEnv;
use super::programs::{PGBOUNCER, ProcessTree, child_command, find, is_root, postgres_dir};
use crate::process::{self, Process};
use crate::workspace::read;

const USER: &str = "trunkline";

pub(crate) struct Postgres {
    // Declared before `data`, so that it is dropped first.
    server: RefCell<Option<ProcessTree>>,
    data: TempDir,
    logs: PathBuf,
    port: u16,
    starts: Cell<usize>,
    databases: Cell<usize>,
}

impl Postgres {
    pub(crate) fn create(logs: &Path) -> Result<Self> {
        // Below the ports that outgoing connections get, so that none takes it during an outage.
        let mut ports = 15_000 + (std::process::id() % 10_000) as u16..32_000;
        let port = ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
        let postgres = Self {
            server: RefCell::default(),
            data: TempDir::new()?,
            logs: logs.into(),
            port: port.context("no free port for PostgreSQL")?,
            starts: Cell::new(0),
            databases: Cell::new(0),
        };
        let mut initdb = postgres.program("initdb")?;
        initdb.args(["--username", USER, "--auth=trust", "--encoding=UTF8", "--no-sync", "."]);
        process::output(&mut initdb, &logs.join("initdb"))?;
        postgres.start()?;
        Ok(postgres)
    }

    /// Does nothing if it is running.
    pub(crate) fn start(&self) -> Result<()> {
        if self.server.borrow().is_some() {
            return Ok(());
        }
        let mut command = self.program("postgres")?;
        command.args(["-D", ".", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        command.args(["--fsync=off", "--log_statement=ddl", "--max_connections=300"]);
        self.starts.set(self.starts.get() + 1);
        let mut server = ProcessTree(Process::start(&mut command, &self.log_path())?);
        server.0.wait_for_log("ready to accept connections")?;
        self.server.replace(Some(server));
        Ok(())
    }

    pub(crate) fn stop(&self) {
        self.server.take();
    }

    /// Suspends the server until a second after `connect`, so that the connections all begin at once.
    pub(crate) fn pause_during(&self, connect: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut server = self.server.borrow_mut();
        let ProcessTree(server) = server.as_mut().context("PostgreSQL is stopped")?;
        server.signal(Signal::STOP)?;
        let connected = connect();
        std::thread::sleep(Duration::from_secs(1));
        server.signal(Signal::CONT).and(connected)
    }

    /// Returns the URL of an empty database.
    pub(super) fn new_database(&self) -> Result<String> {
        let name = format!("fleet_{}", self.databases.replace(self.databases.get() + 1));
        self.query(&self.url("postgres"), &format!("CREATE DATABASE {name}"))?;
        Ok(self.url(&name))
    }

    pub(crate) fn url(&self, database: &str) -> String {
        format!("postgres://{USER}@127.0.0.1:{}/{database}", self.port)
    }

    /// Starts PgBouncer with its defaults, which include session mode. Returns it, and the URL of
    /// the same database through it.
    pub(crate) fn pooler(&self, env: &CheckEnv, url: &str) -> Result<(Process, String)> {
        let at = env.address(30, 6432);
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = {}\n\
             listen_port = {}\nunix_socket_dir =\nauth_file = users.txt\n",
            self.port,
            at.ip(),
            at.port(),
        );
        fs::write(self.data.path.join("pgbouncer.ini"), config)?;
        fs::write(self.data.path.join("users.txt"), format!("\"{USER}\" \"pooled\"\n"))?;
        let mut command = child_command(&find(PGBOUNCER)?, "KILL", owner())?;
        command.current_dir(&self.data.path).arg("pgbouncer.ini");
        let pooler = Process::start_at(&mut command, &env.dir.join("pgbouncer"), at)?;
        let (_, database) = url.rsplit_once('/').context("the URL names no database")?;
        Ok((pooler, format!("postgres://{USER}:pooled@{at}/{database}")))
    }

    pub(crate) fn query(&self, url: &str, sql: &str) -> Result<String> {
        let mut psql = self.program("psql")?;
        psql.args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url]);
        process::output(&mut psql, &self.logs.join("psql"))
    }

    /// The server's log since it last started.
    pub(crate) fn log(&self) -> Result<String> {
        read(self.log_path().with_added_extension("err"))
    }

    fn log_path(&self) -> PathBuf {
        self.logs.join(format!("postgres.{}", self.starts.get()))
    }

    fn program(&self, name: &str) -> Result<Command> {
        let mut command = child_command(&postgres_dir()?.join(name), "QUIT", owner())?;
        command.current_dir(&self.data.path);
        Ok(command)
    }
}

/// PostgreSQL and PgBouncer refuse to run as root.
fn owner() -> Option<&'static str> {
    is_root().then_some("postgres")
}

/// A directory in `/tmp`, since the user `postgres` may not be able to read the checkout. A shell
/// removes it when its input ends, and so also after Ctrl-C.
struct TempDir {
    path: PathBuf,
    shell: Child,
}

impl TempDir {
    fn new() -> Result<Self> {
        const SCRIPT: &str = r#"trap '' INT TERM HUP
            dir=$(mktemp --directory --tmpdir trunkline-fleet.XXXXXX) && echo "$dir" || exit
            read -r _; rm -rf "$dir" || { sleep 2; rm -rf "$dir"; }"#;
        let mut shell = child_command(Path::new("/bin/sh"), "clear", owner())?;
        shell.args(["-c", SCRIPT]).current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut shell, mut path) = (shell.spawn()?, String::new());
        BufReader::new(shell.stdout.take().context("no pipe")?).read_line(&mut path)?;
        let dir = Self { path: path.trim_end().into(), shell };
        ensure!(dir.path.is_dir(), "can't make a directory in /tmp for PostgreSQL");
        Ok(dir)
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.shell.wait();
    }
}
