//! Which words and phrases stand for which concepts. The lists are in `lexicon/`.
//!
//! A list has headings, `[concept|another]`, each followed by phrases between commas. Braces give
//! choices, as in `{api|access} key{|s}`, and one word that ends in `*` is a stem.

use std::collections::HashMap;
use std::ops::Range;

use super::concepts::{Concepts, Names};
use super::obfuscation;
use super::words::Words;

const LISTS: [&str; 5] = [
    include_str!("lexicon/acts.txt"),
    include_str!("lexicon/things.txt"),
    include_str!("lexicon/manner.txt"),
    include_str!("lexicon/signs.txt"),
    include_str!("lexicon/languages.txt"),
];
/// A stem is looked up by this many of its first bytes.
const STEM_KEY: usize = 4;

/// The concepts of a range of words, counted from the start of their sentence.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    pub(super) concepts: Concepts,
    pub(super) start: usize,
    pub(super) end: usize,
}

#[derive(Default)]
struct Phrase {
    concepts: Concepts,
    /// Whether a longer phrase starts with this one.
    is_prefix: bool,
}

#[derive(Default)]
pub(super) struct Lexicon {
    phrases: HashMap<String, Phrase>,
    stems: HashMap<[u8; STEM_KEY], Vec<(String, Concepts)>>,
    /// The concept of phrases such as "page token", whose words lose their own concepts.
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
            for phrase in line.split(',').flat_map(|it| expand_braces(it.trim())) {
                lexicon.add(&phrase, concepts);
                if concepts == common {
                    lexicon.add(&obfuscation::rot13(&phrase), rot13);
                    lexicon.add(&phrase.chars().rev().collect::<String>(), backwards);
                }
            }
        }
        lexicon
    }

    pub(super) fn tag(&self, words: &Words, sentence: Range<usize>, tags: &mut Vec<Tag>) {
        let mut start = 0;
        while start < sentence.len() {
            let first = sentence.start + start;
            let (untagged, mut next) = (tags.len(), start + 1);
            let word = words.phrase(first..first + 1);
            let stems = word.as_bytes().first_chunk().and_then(|key| self.stems.get(key));
            for (_, concepts) in stems.into_iter().flatten().filter(|it| word.starts_with(&it.0)) {
                tags.push(Tag { concepts: *concepts, start, end: start + 1 });
            }
            for end in start + 1..=sentence.len() {
                let phrase = words.phrase(first..sentence.start + end);
                let Some(&Phrase { concepts, is_prefix }) = self.phrases.get(phrase) else { break };
                if concepts.intersects(self.harmless) {
                    tags.truncate(untagged);
                    next = end;
                }
                if !concepts.is_empty() {
                    tags.push(Tag { concepts, start, end });
                }
                if !is_prefix {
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
                while !self.phrases.get(beginning).is_some_and(|it| it.is_prefix) {
                    self.phrases.entry(beginning.to_owned()).or_default().is_prefix = true;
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

fn expand_braces(pattern: &str) -> Vec<String> {
    let parts = pattern.split_once('{').and_then(|(head, it)| Some((head, it.split_once('}')?)));
    let Some((head, (options, tail))) = parts else { return vec![pattern.to_owned()] };
    let tails = expand_braces(tail);
    let ended = |option| tails.iter().map(move |tail| [head, option, tail].concat());
    options.split('|').flat_map(ended).collect()
}
