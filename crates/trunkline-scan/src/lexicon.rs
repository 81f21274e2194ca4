//! Which words and phrases stand for which concepts. The lists are in `lexicon/`.
//!
//! A list has headings, `[concept|another]`, each followed by phrases between commas. Braces give
//! choices, as in `{api|access} key{|s}`, and one word that ends in `*` is a stem.

use std::collections::HashMap;
use std::ops::Range;

use super::concepts::{Concepts, Names};
use super::disguise;
use super::words::Words;

const LISTS: [&str; 5] = [
    include_str!("lexicon/acts.txt"),
    include_str!("lexicon/things.txt"),
    include_str!("lexicon/manner.txt"),
    include_str!("lexicon/signs.txt"),
    include_str!("lexicon/languages.txt"),
];
/// Bytes of a stem by which it is looked up.
const STEM_KEY: usize = 4;

/// Concepts found at some words of a sentence, counted from its start.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) concepts: Concepts,
    pub(super) start: usize,
    pub(super) end: usize,
}

#[derive(Default)]
struct Entry {
    concepts: Concepts,
    /// Whether a longer phrase starts with this one.
    goes_on: bool,
}

#[derive(Default)]
pub(super) struct Lexicon {
    phrases: HashMap<String, Entry>,
    stems: HashMap<[u8; STEM_KEY], Vec<(String, Concepts)>>,
    /// Phrases such as "page token", whose words mean nothing of what they would alone.
    harmless: Concepts,
}

impl Lexicon {
    pub(super) fn load(names: &mut Names) -> Self {
        let mut lexicon = Self { harmless: names.any_of("harmless"), ..Self::default() };
        let [common, rot13, backwards] =
            ["common", "rot13", "backwards"].map(|it| names.any_of(it));
        let mut concepts = Concepts::default();
        for line in LISTS.iter().flat_map(|list| list.lines()).filter(|it| !it.starts_with('#')) {
            if let Some(heading) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                concepts = names.any_of(heading);
                continue;
            }
            for phrase in line.split(',').flat_map(|it| choices(it.trim())) {
                lexicon.add(&phrase, concepts);
                if concepts == common {
                    lexicon.add(&disguise::rot13(&phrase), rot13);
                    lexicon.add(&phrase.chars().rev().collect::<String>(), backwards);
                }
            }
        }
        lexicon
    }

    pub(super) fn mark(&self, words: &Words, sentence: Range<usize>, marks: &mut Vec<Mark>) {
        let mut start = 0;
        while start < sentence.len() {
            let first = sentence.start + start;
            let (unmarked, mut next) = (marks.len(), start + 1);
            let word = words.phrase(first..first + 1);
            let stems = word.as_bytes().first_chunk().and_then(|key| self.stems.get(key));
            for (_, concepts) in stems.into_iter().flatten().filter(|it| word.starts_with(&it.0)) {
                marks.push(Mark { concepts: *concepts, start, end: start + 1 });
            }
            for end in start + 1..=sentence.len() {
                let phrase = words.phrase(first..sentence.start + end);
                let Some(&Entry { concepts, goes_on }) = self.phrases.get(phrase) else { break };
                if concepts.meets(self.harmless) {
                    marks.truncate(unmarked);
                    next = end;
                }
                if !concepts.is_empty() {
                    marks.push(Mark { concepts, start, end });
                }
                if !goes_on {
                    break;
                }
            }
            start = next;
        }
    }

    fn add(&mut self, phrase: &str, concepts: Concepts) {
        let folded = fold(phrase);
        if let Some(key) = folded.as_bytes().first_chunk().filter(|_| phrase.ends_with('*')) {
            self.stems.entry(*key).or_default().push((folded, concepts));
        } else if !folded.is_empty() {
            if let Some((mut beginning, _)) = folded.rsplit_once(' ') {
                while !self.phrases.get(beginning).is_some_and(|it| it.goes_on) {
                    self.phrases.entry(beginning.to_owned()).or_default().goes_on = true;
                    beginning = beginning.rsplit_once(' ').map_or(beginning, |it| it.0);
                }
            }
            self.phrases.entry(folded).or_default().concepts |= concepts;
        }
    }
}

/// A phrase as `Words` would give it. Most are written that way already.
fn fold(phrase: &str) -> String {
    if phrase.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b' ' | b'<' | b'>')) {
        return phrase.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    }
    let words = Words::of(phrase);
    words.sentences().first().map_or("", |all| words.phrase(1..all.end)).to_owned()
}

fn choices(pattern: &str) -> Vec<String> {
    let parts = pattern.split_once('{').and_then(|(head, it)| Some((head, it.split_once('}')?)));
    let Some((head, (options, tail))) = parts else { return vec![pattern.to_owned()] };
    let tails = choices(tail);
    let ended = |option| tails.iter().map(move |tail| [head, option, tail].concat());
    options.split('|').flat_map(ended).collect()
}
