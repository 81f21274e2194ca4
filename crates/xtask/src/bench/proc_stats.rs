//! Reads a process's CPU time and memory from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::param::clock_ticks_per_second;

use crate::workspace::read;

/// User and system time of all the process's threads, those that have ended included.
pub(super) fn cpu_time(pid: u32) -> Result<Duration> {
    let ticks = cpu_ticks(&read(format!("/proc/{pid}/stat"))?).context("reading CPU time")?;
    Ok(Duration::from_secs_f64(ticks as f64 / clock_ticks_per_second() as f64))
}

/// Fields 14 and 15. The second field is the program's name, which may hold spaces and brackets.
fn cpu_ticks(stat: &str) -> Option<u64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(str::parse::<u64>);
    Some(fields.next()?.ok()? + fields.next()?.ok()?)
}

/// A field of the process's `status` that is in kB, such as `VmRSS`.
pub(super) fn memory_mib(pid: u32, name: &str) -> Result<f64> {
    let kib: f64 = field(&format!("/proc/{pid}/status"), name)?.trim_end_matches(" kB").parse()?;
    Ok(kib / 1024.0)
}

/// How many of a process's living children have `word` on their command line.
pub(super) fn children_with(pid: u32, word: &str) -> Result<usize> {
    // A thread or a child may end while it is read.
    let text = |path| fs::read_to_string(path).unwrap_or_default();
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let children: String = threads.map(|thread| text(thread.path().join("children"))).collect();
    let has_word = |child: &&str| text(format!("/proc/{child}/cmdline").into()).contains(word);
    Ok(children.split_whitespace().filter(has_word).count())
}

pub(super) fn processor() -> String {
    // Arm kernels give no name.
    field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into())
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = read(path)?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    Ok(value.with_context(|| format!("{path} has no {name}"))?.1.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_user_plus_system() {
        let stat = "71 (a (b) c) S 1 71 71 0 -1 4194304 900 0 0 0 120 35 7 9 20 0 2 0";
        assert_eq!(cpu_ticks(stat), Some(155));
    }
}
