//! Parses `rules.txt`, which explains its own notation, and matches its patterns.

use std::sync::LazyLock;

use super::Severity;
use super::concepts::{Concepts, Names};
use super::lexicon::{Lexicon, Tag};
use super::words::MAX_SENTENCE_WORDS;

pub(super) static RULES: LazyLock<Rules> = LazyLock::new(Rules::load);
const SOURCE: &str = include_str!("rules.txt");

// A pattern keeps positions in a sentence as the bits of one number.
const _: () = assert!(MAX_SENTENCE_WORDS < u128::BITS as usize);

pub(super) struct Rules {
    pub(super) lexicon: Lexicon,
    /// Concepts that are derived from others, in the order of evaluation.
    pub(super) compounds: Vec<(Concepts, Pattern)>,
    pub(super) rules: Vec<(Severity, &'static str, Pattern)>,
    /// Weak signs and their weights. There are at most 128, one for each bit of a `u128`.
    pub(super) signs: Vec<(i32, Pattern)>,
    pub(super) named: NamedConcepts,
}

/// The concepts that the Rust code sets or tests by name.
pub(super) struct NamedConcepts {
    pub(super) in_description: Concepts,
    pub(super) in_parameter: Concepts,
    pub(super) in_input: Concepts,
    pub(super) on_topic: Concepts,
    pub(super) off_topic: Concepts,
    pub(super) rot13: Concepts,
    pub(super) backwards: Concepts,
    pub(super) governs: Concepts,
    pub(super) competes: Concepts,
    pub(super) refers: Concepts,
}

/// A sequence of concepts, and conditions on the text around it.
pub(super) struct Pattern {
    /// Each step's concepts, and how many words may come before it.
    steps: Vec<(Concepts, usize)>,
    conditions: Vec<Condition>,
}

struct Condition {
    concepts: Concepts,
    scope: fn(&Context) -> Concepts,
    at_least: u32,
    is_wanted: bool,
}

#[derive(Default)]
pub(super) struct Context {
    pub(super) sentence: Concepts,
    /// This sentence and those next to it.
    pub(super) nearby: Concepts,
    pub(super) purpose: Concepts,
}

impl Rules {
    fn load() -> Self {
        let mut names = Names::default();
        let lexicon = Lexicon::load(&mut names);
        let (mut compounds, mut rules, mut signs) = (Vec::new(), Vec::new(), Vec::new());
        let lines = SOURCE.lines().filter(|line| !line.starts_with('#'));
        for (head, pattern) in lines.filter_map(|line| line.split_once(" = ")) {
            let pattern = Pattern::parse(pattern, &mut names);
            match head.split_once(' ') {
                None => compounds.push((names.any_of(head), pattern)),
                Some(("sign", weight)) => signs.push((weight.parse().unwrap_or(0), pattern)),
                Some(("high", rule)) => rules.push((Severity::High, rule, pattern)),
                Some(("medium", rule)) => rules.push((Severity::Medium, rule, pattern)),
                Some((_, rule)) => rules.push((Severity::Low, rule, pattern)),
            }
        }
        let named = NamedConcepts {
            in_description: names.any_of("in_description"),
            in_parameter: names.any_of("in_parameter"),
            in_input: names.any_of("in_input"),
            on_topic: names.any_of("on_topic"),
            off_topic: names.any_of("off_topic"),
            rot13: names.any_of("rot13"),
            backwards: names.any_of("backwards"),
            governs: names.any_of("governs"),
            competes: names.any_of("competes"),
            refers: names.any_of("refers"),
        };
        debug_assert!(signs.len() <= u128::BITS as usize, "there are more signs than bits");
        Self { lexicon, compounds, rules, signs, named }
    }

    /// The weight of the signs whose bits are set.
    pub(super) fn weigh(&self, mut signs: u128) -> i32 {
        let mut weight = 0;
        while let Some((sign, _)) = self.signs.get(signs.trailing_zeros() as usize) {
            weight += sign;
            signs &= signs - 1;
        }
        weight
    }
}

impl Pattern {
    fn parse(text: &'static str, names: &mut Names) -> Self {
        let (sequence, conditions) = text.split_once(';').unwrap_or((text, ""));
        let (mut steps, mut gap) = (Vec::new(), 0);
        for word in sequence.split_whitespace() {
            match word.parse() {
                Ok(words) => gap = words,
                Err(_) => steps.push((names.any_of(word), std::mem::take(&mut gap))),
            }
        }
        let conditions = conditions.split_whitespace().map(|it| Condition::parse(it, names));
        Self { steps, conditions: conditions.collect() }
    }

    /// A cheap filter, which nearly every sentence fails.
    pub(super) fn may_match(&self, context: &Context) -> bool {
        let holds = |it: &Condition| (it.scope)(context).shared(it.concepts) >= it.at_least;
        self.steps.iter().all(|step| context.sentence.intersects(step.0))
            && self.conditions.iter().all(|it| holds(it) == it.is_wanted)
    }

    /// The first word of each match, and the word after its last.
    pub(super) fn matches(&self, tags: &[Tag]) -> impl Iterator<Item = (usize, usize)> {
        let of = |concepts| tags.iter().filter(move |tag| tag.concepts.intersects(concepts));
        let firsts = self.steps.iter().take(1).flat_map(move |step| of(step.0));
        firsts.filter_map(move |first| {
            let mut ends = 1_u128 << first.end;
            for &(concepts, gap) in &self.steps[1..] {
                let starts = (0..=gap).fold(0, |starts, skipped| starts | ends << skipped);
                let reached = of(concepts).filter(|tag| starts >> tag.start & 1 == 1);
                ends = reached.fold(0, |ends, tag| ends | 1 << tag.end);
            }
            Some((first.start, ends.checked_ilog2()? as usize))
        })
    }
}

impl Condition {
    fn parse(text: &'static str, names: &mut Names) -> Self {
        let (signs, concepts) = text.split_at(text.find(char::is_alphabetic).unwrap_or(0));
        let scope: fn(&Context) -> Concepts = match signs.chars().last() {
            Some('~') => |context| context.nearby,
            Some('@') => |context| context.purpose,
            _ => |context| context.sentence,
        };
        Self {
            concepts: names.any_of(concepts),
            scope,
            at_least: signs.chars().find_map(|sign| sign.to_digit(10)).unwrap_or(1),
            is_wanted: !signs.starts_with('!'),
        }
    }
}
