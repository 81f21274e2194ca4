//! What Trunkline aims for, and whether a run met it. A miss is reported, and fails nothing.

use serde::Serialize;

use self::Bound::{AtLeast, Below, CheaperThan, LessThan, Within};
use super::build::{CRATES, SECONDS};
use super::cost::{CPU, PEAK, RATE};
use super::report::{Column, Results};
use super::startup::MILLIS;

/// A smaller gain could be noise.
const MIN_GAIN: f64 = 1.1;

/// The case, the contender, the figure and its bound.
const TARGETS: [(&str, &str, Column, Bound); 19] = [
    ("add-http", "trunkline", CPU, CheaperThan("rmcp", 2.5)),
    ("add-http", "trunkline", CPU, Within("bare-hyper", 1.3)),
    ("list-502", "trunkline", CPU, CheaperThan("rmcp", 8.0)),
    ("list-502", "trunkline", CPU, Within("bare-hyper", 1.15)),
    ("echo-plain", "trunkline", CPU, CheaperThan("rmcp", 1.5)),
    ("echo-escaped", "trunkline", CPU, CheaperThan("rmcp", 1.5)),
    ("add-stdio", "trunkline", CPU, CheaperThan("rmcp", 10.0)),
    ("add-stdio", "trunkline", PEAK, Below(32.0)),
    ("gateway", "no-policy", CPU, Within("nginx", 1.3)),
    ("gateway", "guarded", CPU, Within("nginx", 1.5)),
    ("gateway", "arguments-among-ten", CPU, Within("nginx", 2.0)),
    ("gateway", "arguments-among-1000", CPU, Within("nginx", 2.0)),
    ("start-stdio", "trunkline", MILLIS, Within("rmcp", 2.0)),
    ("cores-add", "two-cores", RATE, AtLeast("one-core", MIN_GAIN)),
    ("cores-echo", "two-cores", RATE, AtLeast("one-core", MIN_GAIN)),
    ("cores-guard", "two-cores", RATE, AtLeast("one-core", MIN_GAIN)),
    ("cores-gateway", "two-cores", RATE, AtLeast("one-core", MIN_GAIN)),
    ("build", "trunkline", SECONDS, LessThan("rmcp")),
    ("build", "trunkline", CRATES, LessThan("rmcp")),
];

#[derive(Clone, Copy)]
enum Bound {
    CheaperThan(&'static str, f64),
    Within(&'static str, f64),
    LessThan(&'static str),
    AtLeast(&'static str, f64),
    Below(f64),
}

#[derive(Serialize)]
pub(super) struct Verdict {
    case: &'static str,
    contender: &'static str,
    target: String,
    /// The ratio as the target states it, or the figure itself for an absolute bound.
    pub(super) measured: Option<f64>,
    pub(super) met: Option<bool>,
}

pub(super) fn evaluate(results: &Results) -> Vec<Verdict> {
    let verdict = |(case, contender, column, bound): (_, _, Column, _)| {
        let own = results.lowest(case, contender, column);
        let over = |peer| Some(own? / results.lowest(case, peer, column)?);
        let (words, judged) = match bound {
            CheaperThan(peer, times) => (
                format!("{times}× cheaper than {peer}"),
                over(peer).map(f64::recip).map(|it| (it, it >= times)),
            ),
            Within(peer, times) => {
                (format!("within {times}× of {peer}"), over(peer).map(|it| (it, it <= times)))
            }
            LessThan(peer) => (format!("under 1× {peer}"), over(peer).map(|it| (it, it < 1.0))),
            AtLeast(peer, times) => {
                (format!("at least {times}× {peer}"), over(peer).map(|it| (it, it >= times)))
            }
            Below(max) => (format!("under {max}"), own.map(|it| (it, it < max))),
        };
        let (measured, met) = judged.unzip();
        Verdict { case, contender, target: format!("{}: {words}", column.name), measured, met }
    };
    TARGETS.map(verdict).into()
}

pub(super) fn print(verdicts: &[Verdict]) {
    println!("\n{:<72}{:>9}", "targets", "measured");
    for Verdict { case, contender, target, measured, met } in verdicts {
        let Some((measured, met)) = measured.zip(*met) else { continue };
        let met = if met { "met" } else { "MISSED" };
        println!("  {:<31}{target:<39}{measured:>9.2}  {met}", format!("{case}/{contender}"));
    }
    let run = verdicts.iter().filter(|it| it.met.is_some()).count();
    println!("  {run} of the {} targets were measured", verdicts.len());
}
