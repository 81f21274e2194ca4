//! Tags the sentences of one string with concepts, and applies the rules to them.

use std::ops::Range;

use super::Severity;
use super::concepts::Concepts;
use super::lexicon::Tag;
use super::purpose::Purpose;
use super::rules::{Context, Pattern, RULES};
use super::strings::Role;
use super::words::Words;

/// Words that an excerpt shows before a match.
const LEAD_IN: usize = 16;
const OVERLAP_SENTENCES: usize = 4;
/// The total weight of signs that makes a finding: in one sentence, and in two adjacent ones.
const SENTENCE_THRESHOLD: i32 = 12;
const PAIR_THRESHOLD: i32 = 15;

pub(super) struct TaggedText<'a> {
    source: &'a str,
    role: Role,
    words: Words,
    tags: Vec<Tag>,
    sentences: Vec<Sentence>,
}

struct Sentence {
    words: Range<usize>,
    tags: Range<usize>,
    concepts: Concepts,
}

impl<'a> TaggedText<'a> {
    pub(super) fn read(source: &'a str, role: Role) -> Self {
        let rules = &*RULES;
        let setting = match role {
            Role::Description => rules.named.in_description,
            Role::Parameter => rules.named.in_parameter,
            Role::Input => rules.named.in_input,
            Role::Other => Concepts::default(),
        };
        let words = Words::of(source);
        let (mut tags, mut sentences, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for range in words.sentences() {
            let first = tags.len();
            rules.lexicon.tag(&words, range.clone(), &mut tags);
            let sentence = tags[first..].iter().fold(setting, |all, tag| all | tag.concepts);
            let mut context = Context { sentence, ..Context::default() };
            for &(concepts, ref pattern) in &rules.compounds {
                if pattern.may_match(&context) {
                    found.extend(pattern.matches(&tags[first..]));
                    found.dedup_by_key(|(start, _)| *start);
                    for (start, end) in found.drain(..) {
                        tags.push(Tag { concepts, start, end });
                        context.sentence |= concepts;
                    }
                }
            }
            let (words, tags) = (range.clone(), first..tags.len());
            sentences.push(Sentence { words, tags, concepts: context.sentence });
        }
        let source = &source[..words.cut_at.unwrap_or(source.len())];
        Self { source, role, words, tags, sentences }
    }

    /// Where to go on reading a text that has too many words to read at once. That is a few
    /// sentences back, so that each sentence is read whole, and beside its neighbours.
    pub(super) fn resume_at(&self) -> Option<usize> {
        self.words.cut_at?;
        self.words.offset(self.sentences.iter().nth_back(OVERLAP_SENTENCES - 1)?.words.start)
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

    /// Reports each rule that a sentence matches, with the words that match it.
    pub(super) fn apply_rules(
        &self,
        purpose: &Purpose,
        mut report: impl FnMut(Severity, &'static str, &str),
    ) {
        let (mut earlier, mut suspect, mut is_explained) = ((0_u128, 0), None, false);
        for (index, sentence) in self.sentences.iter().enumerate() {
            let nearby = self.sentences[index.saturating_sub(1)..].iter().take(2 + index.min(1));
            // The first sentence is part of the purpose, so it is compared with the name alone.
            let is_first = index == 0 && self.role == Role::Description;
            let topic = if is_first { &purpose.name } else { &purpose.whole };
            let context = Context {
                sentence: sentence.concepts | topic.relate(self.words_of(sentence)),
                nearby: nearby.fold(Concepts::default(), |all, it| all | it.concepts),
                purpose: topic.concepts,
            };
            let first_match = |pattern: &Pattern| {
                let tags = &self.tags[sentence.tags.clone()];
                pattern.may_match(&context).then(|| pattern.matches(tags).next()).flatten()
            };
            for (severity, rule, pattern) in &RULES.rules {
                if let Some((start, _)) = first_match(pattern) {
                    let start = sentence.words.start + start.saturating_sub(LEAD_IN);
                    report(*severity, rule, self.text(start..sentence.words.end));
                    is_explained |= *severity > Severity::Low;
                }
            }
            let shown = RULES.signs.iter().enumerate().filter(|it| first_match(&it.1.1).is_some());
            let signs = shown.fold(0, |signs, (bit, _)| signs | 1 << bit);
            if RULES.weigh(signs) >= SENTENCE_THRESHOLD {
                suspect = suspect.or(Some(sentence.words.clone()));
            } else if RULES.weigh(signs | earlier.0) >= PAIR_THRESHOLD {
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
