//! [`Program`]: the command that starts a server as a child process, and errors in starting it.

mod group;
mod process;
mod supervise;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use tokio::process::Command;

pub use self::process::{Pipes, Process};
pub(crate) use self::supervise::describe_exit;
use self::supervise::supervise;
use super::link::{Label, Link};
use super::multiplexer::Multiplexer;
use super::stream_link::StreamLink;
use crate::trace::{Event, Recorder, Side};
use crate::{Error, Result};

/// The command that starts a server on stdio.
///
/// The server inherits this process's environment, except for variables named `TRUNKLINE_*`.
#[derive(Clone)]
#[must_use]
pub struct Program {
    command: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    inherits_env: bool,
    withheld_env: Vec<OsString>,
    directory: Option<PathBuf>,
    shown_as: Option<String>,
}

impl Program {
    /// A program, by its path or by its name on `PATH`. No shell reads it.
    pub fn new(command: impl Into<OsString>) -> Self {
        Self {
            command: command.into(),
            args: Vec::new(),
            env: Vec::new(),
            inherits_env: true,
            withheld_env: Vec::new(),
            directory: None,
            shown_as: None,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Passes only the variables set with [`Program::env`].
    pub fn without_inherited_env(mut self) -> Self {
        self.inherits_env = false;
        self
    }

    /// Keeps these variables from being inherited. [`Program::env`] can still set them.
    pub fn withholding(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.withheld_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets the working directory.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// What errors show in place of the command line, for one that holds a secret.
    pub fn shown_as(mut self, command_line: impl Into<String>) -> Self {
        self.shown_as = Some(command_line.into());
        self
    }

    /// The program's file name.
    pub(crate) fn name(&self) -> String {
        std::path::Path::new(&self.command).file_name().unwrap_or_default().display().to_string()
    }

    /// Starts the program without speaking MCP to it, for a tool that relays or checks its bytes.
    ///
    /// The `recorder` gets the command line, and any failure to start. Record the traffic with
    /// [`Recorder::transcript`].
    pub fn start(&self, recorder: Option<&Recorder>) -> Result<(Process, Pipes)> {
        self.start_as(&Label::default(), recorder)
    }

    pub(crate) fn spawn(&self, label: &Label, limit: usize) -> Result<Arc<dyn Link>> {
        let link = label.trace.as_ref().map(|it| it.link());
        let (process, pipes) = self.start_as(label, link.as_ref())?;
        let multiplexer = Multiplexer::new(label.clone(), limit);
        tokio::spawn(supervise(process, pipes, multiplexer.clone(), self.to_string(), link));
        Ok(Arc::new(StreamLink(multiplexer)))
    }

    fn start_as(&self, label: &Label, link: Option<&Recorder>) -> Result<(Process, Pipes)> {
        if let Some(link) = link {
            let target = self.shown_as.clone().unwrap_or_else(|| self.quoted());
            link.record(Side::Client, Event::Open { transport: "stdio".into(), target });
        }
        let executable = self.executable();
        let was_looked_up = cfg!(unix) && executable != self.command;
        let started = match Process::spawn(self.command(executable)) {
            // Only the system's own search runs a script that has no `#!` line.
            Err(_) if was_looked_up => Process::spawn(self.command(self.command.clone().into())),
            started => started,
        };
        let started = started.map_err(|error| self.not_started(label, &error));
        if let (Some(link), Err(error)) = (link, &started) {
            link.record(Side::Client, Event::Unsent(error.message().into()));
        }
        started
    }

    fn command(&self, executable: PathBuf) -> Command {
        let mut command = Command::new(executable);
        #[cfg(unix)]
        command.arg0(&self.command);
        command.args(&self.args).env_clear().kill_on_drop(true);
        let is_ours = |name: &OsString| name.as_encoded_bytes().starts_with(b"TRUNKLINE_");
        command.envs(std::env::vars_os().filter(|(name, _)| self.inherits_env && !is_ours(name)));
        for name in &self.withheld_env {
            command.env_remove(name);
        }
        command.envs(self.env.iter().cloned());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Given a bare name the standard library forks, which stops every thread while it copies the
    /// page tables of a large process. Given a path, it doesn't.
    #[cfg(unix)]
    fn executable(&self) -> PathBuf {
        let command = self.command(PathBuf::new());
        let path = command.as_std().get_envs().find(|(name, _)| *name == "PATH");
        let path = path.and_then(|(_, path)| path);
        let is_bare = !self.command.as_encoded_bytes().contains(&b'/');
        let directories = path.filter(|_| is_bare).into_iter().flat_map(std::env::split_paths);
        // A relative directory is the child's to resolve.
        let mut files =
            directories.take_while(|it| it.is_absolute()).map(|it| it.join(&self.command));
        files.find(|file| file.is_file()).unwrap_or_else(|| self.command.clone().into())
    }

    /// `npx` is `npx.cmd`, which only a search with `PATHEXT` finds. The standard library quotes a
    /// script's arguments for `cmd.exe`.
    #[cfg(windows)]
    fn executable(&self) -> PathBuf {
        let own_path = self.env.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let path = own_path.map(|(_, it)| it.clone()).or_else(|| std::env::var_os("PATH"));
        let directory = std::path::absolute(self.directory.as_deref().unwrap_or(".".as_ref()));
        let found = directory.ok().and_then(|it| which::which_in(&self.command, path, it).ok());
        found.unwrap_or_else(|| self.command.clone().into())
    }

    /// The command line with shell quoting, so that a secret argument can be found whole.
    fn quoted(&self) -> String {
        let quote = |word: &OsString| match word.to_string_lossy() {
            word if !word.is_empty() && !word.contains([' ', '\t', '\n', '\'', '"', '\\', '#']) => {
                word.into_owned()
            }
            word => format!("'{}'", word.replace('\'', r"'\''")),
        };
        std::iter::once(&self.command).chain(&self.args).map(quote).collect::<Vec<_>>().join(" ")
    }

    fn not_started(&self, label: &Label, error: &io::Error) -> Error {
        let (cause, help) = match error.kind() {
            _ if self.directory.as_ref().is_some_and(|it| !it.is_dir()) => (
                "its working directory doesn't exist".into(),
                "correct `cwd`, or create the directory",
            ),
            ErrorKind::NotFound => (
                format!("the command {:?} was not found", self.command),
                "install it, or give its full path; arguments go in `args`, not in the command",
            ),
            _ => (error.to_string(), "check that the file is a program that this user may run"),
        };
        Error::transport(format!("{label} couldn't start: {cause}"))
            .with_detail("command", self.to_string())
            .with_detail("help", help)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(shown) = &self.shown_as {
            return f.write_str(shown);
        }
        write!(f, "{}", self.command.display())?;
        self.args.iter().try_for_each(|arg| write!(f, " {}", arg.display()))
    }
}

debug_struct!(Program, command);
