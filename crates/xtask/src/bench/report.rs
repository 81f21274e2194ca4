//! The medians of a run: printed as tables, and saved as JSON and as a chart.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::testbed::Testbed;
use super::{chart, proc_stats, targets};
use crate::workspace::{empty_dir, target};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) name: &'static str,
    decimals: usize,
}

impl Column {
    pub(super) const fn new(name: &'static str, decimals: usize) -> Self {
        Self { name, decimals }
    }
}

pub(super) struct Results {
    pub(super) processor: String,
    divisor: usize,
    pub(super) rows: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) case: &'static str,
    pub(super) contender: &'static str,
    /// By the name of their column.
    pub(super) medians: BTreeMap<&'static str, f64>,
    /// The first column, in each round.
    pub(super) rounds: Vec<f64>,
}

impl Results {
    pub(super) fn new(testbed: &Testbed) -> Self {
        let (processor, divisor) = (proc_stats::processor(), testbed.divisor);
        match divisor {
            1 => println!("{processor}"),
            _ => println!("{processor}, with counts divided by {divisor}"),
        }
        Self { processor, divisor, rows: Vec::new() }
    }

    /// Prints a row for each contender's rounds. The spread and the ratio are of the first column.
    pub(super) fn add<const N: usize>(
        &mut self,
        case: &'static str,
        columns: [Column; N],
        contenders: impl Iterator<Item = (&'static str, Vec<[f64; N]>)>,
    ) {
        let print = |name: &str, cells: [String; N], spread: &str, ratio: &str| {
            let cells = cells.map(|cell| format!("{cell:>11}"));
            println!("{name:<23}{}{spread:>7}{ratio:>9}{}", cells[0], cells[1..].concat());
        };
        println!();
        print(case, columns.map(|column| column.name.into()), "spread", "ratio");
        let mut baseline = None;
        for (contender, rounds) in contenders {
            let values = |column: usize| Vec::from_iter(rounds.iter().map(|round| round[column]));
            let medians: [f64; N] = std::array::from_fn(|column| median(values(column)));
            let range = percentile(&mut values(0), 100) - percentile(&mut values(0), 0);
            print(
                &format!("  {contender}"),
                std::array::from_fn(|at| format!("{:.*}", columns[at].decimals, medians[at])),
                &format!("{:.0}%", range / medians[0] * 100.0),
                &format!("{:.2}×", medians[0] / *baseline.get_or_insert(medians[0])),
            );
            let medians = columns.iter().map(|column| column.name).zip(medians).collect();
            self.rows.push(Row { case, contender, medians, rounds: values(0) });
        }
    }

    /// The lowest among the contenders with this prefix, so that a peer is compared at its best.
    pub(super) fn lowest(&self, case: &str, contender: &str, column: Column) -> Option<f64> {
        let rows =
            self.rows.iter().filter(|it| it.case == case && it.contender.starts_with(contender));
        rows.filter_map(|row| row.medians.get(column.name).copied()).min_by(f64::total_cmp)
    }

    /// Prints the targets, and replaces the files of the last run that had any rows.
    pub(super) fn publish(&self) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let verdicts = targets::evaluate(self);
        targets::print(&verdicts);
        let json = json!({
            "version": FORMAT_VERSION,
            "processor": self.processor,
            "divisor": self.divisor,
            "rows": self.rows,
            "targets": verdicts,
        });
        let dir = target("bench-results");
        empty_dir(&dir)?;
        fs::write(dir.join("results.json"), format!("{json:#}\n"))?;
        fs::write(dir.join("performance.svg"), chart::draw(self)?)?;
        println!("\nresults.json and performance.svg are in {}", dir.display());
        Ok(())
    }
}

pub(super) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub(super) fn median(mut values: Vec<f64>) -> f64 {
    percentile(&mut values, 50)
}

/// By nearest rank.
pub(super) fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let rank = (values.len() * percent).div_ceil(100);
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::cost::CPU;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let found = [0, 50, 99, 100].map(|at| percentile(&mut [9.0, 1.0, 5.0, 3.0, 7.0], at));
        assert_eq!(found, [1.0, 5.0, 9.0, 9.0]);
    }

    #[test]
    fn a_target_is_judged_against_the_peers_best_row_and_only_if_both_ran() {
        let mut results = Results { processor: String::new(), divisor: 1, rows: Vec::new() };
        let rows = [("trunkline", 10.0), ("rmcp-a", 30.0), ("rmcp-b", 20.0), ("bare-hyper", 8.0)];
        let rounds = rows.into_iter().map(|(name, cpu)| (name, vec![[cpu]]));
        results.add("add-http", [CPU], rounds.clone());
        results.add("list-502", [CPU], rounds.take(1));
        let verdicts = targets::evaluate(&results).into_iter();
        let judged: Vec<_> = verdicts.filter_map(|it| it.measured.zip(it.met)).collect();
        assert_eq!(judged, [(2.0, false), (1.25, true)]);
    }
}
