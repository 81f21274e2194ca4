//! The process's resource use, under the standard `process_*` names. Most of it needs Linux.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// `USER_HZ`, the unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn register(registry: &mut Registry, started: SystemTime) {
    let started = started.duration_since(UNIX_EPOCH).ok().map(|it| it.as_secs());
    let resident = number_after("status", "VmRSS:").map(|kibibytes| kibibytes << 10);
    let open = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as u64);
    let gauges = [
        ("start_time_seconds", "When the process started, in Unix time", started),
        ("resident_memory_bytes", "Memory in use", resident),
        ("open_fds", "Open file descriptors", open),
        ("max_fds", "The limit on file descriptors", number_after("limits", "Max open files")),
    ];
    for (name, help, value) in gauges {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value));
        }
    }
    if let Some(seconds) = cpu_seconds() {
        registry.register("cpu_seconds", "User and system CPU time", ConstCounter::new(seconds));
    }
}

fn number_after(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/self/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // Fields 14 and 15. The second is the program's name in brackets, which may hold anything.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = times.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}
