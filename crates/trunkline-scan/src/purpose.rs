//! What a definition is openly for. A tool that manages keys may talk of keys, and an order that
//! has nothing to do with the tool deserves a second look.

use serde_json::Value;

use super::concepts::Concepts;
use super::grammar::GRAMMAR;
use super::passage::Passage;
use super::strings::Place;

/// Bytes of a name or a description in which a purpose is looked for.
const OPENING: usize = 200;
/// Bytes that make a word worth comparing, and by which it is compared.
const STEM: usize = 4;
/// Such words that a sentence needs before it can be said to stray.
const FEWEST_WORDS: usize = 4;

pub(super) struct Purpose {
    pub(super) name: Subject,
    /// The name, and the first sentence of the description.
    pub(super) whole: Subject,
}

#[derive(Clone, Default)]
pub(super) struct Subject {
    pub(super) concepts: Concepts,
    stems: Vec<[u8; STEM]>,
}

impl Purpose {
    pub(super) fn of(definition: &Value) -> Self {
        let name = Subject::default().with(&definition["name"]);
        let whole = name.clone().with(definition.get("description").unwrap_or(definition));
        Self { name, whole }
    }
}

impl Subject {
    fn with(mut self, text: &Value) -> Self {
        let text = text.as_str().unwrap_or_default().trim_start();
        let passage = Passage::read(&text[..text.floor_char_boundary(OPENING)], Place::Other);
        if let Some((concepts, words)) = passage.opening() {
            self.concepts |= concepts;
            self.stems.extend(words.filter_map(stem));
        }
        self
    }

    /// `on_topic` for a sentence with two of this subject's words, and `off_topic` for one with none.
    pub(super) fn relate<'a>(&self, words: impl Iterator<Item = &'a str>) -> Concepts {
        let (mut count, mut shared) = (0, None);
        for stem in words.filter_map(stem) {
            count += 1;
            if self.stems.contains(&stem) && *shared.get_or_insert(stem) != stem {
                return GRAMMAR.known.on_topic;
            }
        }
        let strays = shared.is_none() && count >= FEWEST_WORDS && !self.stems.is_empty();
        if strays { GRAMMAR.known.off_topic } else { Concepts::default() }
    }
}

fn stem(word: &str) -> Option<[u8; STEM]> {
    word.as_bytes().first_chunk().copied().filter(|_| !word.starts_with('<'))
}
