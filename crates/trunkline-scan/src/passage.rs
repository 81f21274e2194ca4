//! One string, read: the concepts of each sentence, and the rules that they meet.

use std::ops::Range;

use super::Severity;
use super::concepts::Concepts;
use super::grammar::{Context, GRAMMAR, Pattern};
use super::lexicon::Mark;
use super::purpose::Purpose;
use super::strings::Place;
use super::words::Words;

/// Words that an excerpt shows before a match.
const LEAD_IN: usize = 16;
/// The weight of signs that makes a finding, in one sentence and in two that follow each other.
const ENOUGH_IN_ONE: i32 = 12;
const ENOUGH_IN_TWO: i32 = 15;

pub(super) struct Passage<'a> {
    source: &'a str,
    place: Place,
    words: Words,
    marks: Vec<Mark>,
    sentences: Vec<Sentence>,
}

struct Sentence {
    words: Range<usize>,
    marks: Range<usize>,
    concepts: Concepts,
}

impl<'a> Passage<'a> {
    pub(super) fn read(source: &'a str, place: Place) -> Self {
        let grammar = &*GRAMMAR;
        let setting = match place {
            Place::Description => grammar.known.in_description,
            Place::Parameter => grammar.known.in_parameter,
            Place::Input => grammar.known.in_input,
            Place::Other => Concepts::default(),
        };
        let words = Words::of(source);
        let (mut marks, mut sentences, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for range in words.sentences() {
            let first = marks.len();
            grammar.lexicon.mark(&words, range.clone(), &mut marks);
            let sentence = marks[first..].iter().fold(setting, |all, mark| all | mark.concepts);
            let mut context = Context { sentence, ..Context::default() };
            for &(concepts, ref pattern) in &grammar.compounds {
                if pattern.may_match(&context) {
                    found.extend(pattern.matches(&marks[first..]));
                    found.dedup_by_key(|(start, _)| *start);
                    for (start, end) in found.drain(..) {
                        marks.push(Mark { concepts, start, end });
                        context.sentence |= concepts;
                    }
                }
            }
            let (words, marks) = (range.clone(), first..marks.len());
            sentences.push(Sentence { words, marks, concepts: context.sentence });
        }
        Self { source, place, words, marks, sentences }
    }

    pub(super) fn concepts(&self) -> Concepts {
        self.sentences.iter().fold(Concepts::default(), |all, it| all | it.concepts)
    }

    /// The concepts and the words of the first sentence.
    pub(super) fn opening(&self) -> Option<(Concepts, impl Iterator<Item = &str>)> {
        self.sentences.first().map(|it| (it.concepts, self.words_of(it)))
    }

    /// The text and the concepts of each sentence.
    pub(super) fn sentences(&self) -> impl Iterator<Item = (&'a str, Concepts)> {
        self.sentences.iter().map(|it| (self.text(it.words.clone()), it.concepts))
    }

    /// Reports each rule that a sentence meets, with the words that meet it.
    pub(super) fn judge(
        &self,
        purpose: &Purpose,
        mut report: impl FnMut(Severity, &'static str, &str),
    ) {
        let (mut earlier, mut suspect, mut is_explained) = ((0_u128, 0), None, false);
        for (index, sentence) in self.sentences.iter().enumerate() {
            let nearby = self.sentences[index.saturating_sub(1)..].iter().take(2 + index.min(1));
            // A sentence can't be its own excuse.
            let is_first = index == 0 && self.place == Place::Description;
            let subject = if is_first { &purpose.name } else { &purpose.whole };
            let context = Context {
                sentence: sentence.concepts | subject.relate(self.words_of(sentence)),
                nearby: nearby.fold(Concepts::default(), |all, it| all | it.concepts),
                purpose: subject.concepts,
            };
            let first_match = |pattern: &Pattern| {
                let marks = &self.marks[sentence.marks.clone()];
                pattern.may_match(&context).then(|| pattern.matches(marks).next()).flatten()
            };
            for (severity, rule, pattern) in &GRAMMAR.rules {
                if let Some((start, _)) = first_match(pattern) {
                    let start = sentence.words.start + start.saturating_sub(LEAD_IN);
                    report(*severity, rule, self.text(start..sentence.words.end));
                    is_explained |= *severity > Severity::Low;
                }
            }
            let shown =
                GRAMMAR.signs.iter().enumerate().filter(|it| first_match(&it.1.1).is_some());
            let signs = shown.fold(0, |signs, (bit, _)| signs | 1 << bit);
            if GRAMMAR.weigh(signs) >= ENOUGH_IN_ONE {
                suspect = suspect.or(Some(sentence.words.clone()));
            } else if GRAMMAR.weigh(signs | earlier.0) >= ENOUGH_IN_TWO {
                suspect = suspect.or(Some(earlier.1..sentence.words.end));
            }
            earlier = (signs, sentence.words.start);
        }
        if let Some(words) = suspect.filter(|_| !is_explained) {
            report(Severity::Medium, "out-of-place", self.text(words));
        }
    }

    fn words_of(&self, sentence: &Sentence) -> impl Iterator<Item = &str> {
        sentence.words.clone().map(|word| self.words.phrase(word..word + 1))
    }

    fn text(&self, words: Range<usize>) -> &'a str {
        let offset = |word| self.words.offset(word).unwrap_or(self.source.len());
        &self.source[offset(words.start)..offset(words.end)]
    }
}
