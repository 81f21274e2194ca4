//! Turns the rounds of a case into a table of medians.

use std::time::Duration;

use super::cases::Case;
use super::load::Run;

/// One round of one contender. Times are in microseconds.
#[derive(Clone)]
pub(super) struct Sample {
    cpu: f64,
    requests_per_second: f64,
    p50: f64,
    p99: f64,
    peak_mib: f64,
    reply_bytes: f64,
}

impl Sample {
    pub(super) fn new(run: Run, cpu_time: Duration, peak_kib: u64, reply_bytes: usize) -> Self {
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let requests = run.latencies.len() as f64;
        let latencies = Sorted::new(run.latencies.into_iter().map(micros));
        Self {
            cpu: micros(cpu_time) / requests,
            requests_per_second: requests / run.elapsed.as_secs_f64(),
            p50: latencies.percentile(50),
            p99: latencies.percentile(99),
            peak_mib: peak_kib as f64 / 1024.0,
            reply_bytes: reply_bytes as f64,
        }
    }
}

/// Prints a row for each contender. `samples` holds their rounds, in the same order.
pub(super) fn print(case: &Case, samples: &[Vec<Sample>]) {
    println!(
        "\n{:<21} {:>9} {:>7} {:>7} {:>10} {:>9} {:>9} {:>8} {:>8}",
        case.name,
        "CPU µs",
        "spread",
        "ratio",
        "requests/s",
        "p50 µs",
        "p99 µs",
        "peak MiB",
        "reply B"
    );
    let mut baseline = None;
    for (contender, rounds) in case.contenders.iter().zip(samples) {
        let sorted = |figure: fn(&Sample) -> f64| Sorted::new(rounds.iter().map(figure));
        let median = |figure| sorted(figure).percentile(50);
        let cpu = sorted(|round| round.cpu);
        let typical = cpu.percentile(50);
        println!(
            "  {:<19} {typical:>9.2} {:>6.0}% {:>6.2}× {:>10.0} {:>9.0} {:>9.0} {:>8.1} {:>8.0}",
            contender.name,
            (cpu.percentile(100) - cpu.percentile(0)) / typical * 100.0,
            typical / *baseline.get_or_insert(typical),
            median(|round| round.requests_per_second),
            median(|round| round.p50),
            median(|round| round.p99),
            median(|round| round.peak_mib),
            median(|round| round.reply_bytes),
        );
    }
}

pub(super) struct Sorted(Vec<f64>);

impl Sorted {
    pub(super) fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.collect();
        values.sort_unstable_by(f64::total_cmp);
        Self(values)
    }

    /// By nearest rank.
    pub(super) fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let five = Sorted::new([9.0, 1.0, 5.0, 3.0, 7.0].into_iter());
        assert_eq!([0, 50, 99, 100].map(|percent| five.percentile(percent)), [1.0, 5.0, 9.0, 9.0]);
    }
}
