//! A definition's stated purpose. A tool that manages keys may talk of keys, and an instruction
//! that is unrelated to the tool is suspect.

use serde_json::Value;

use super::concepts::Concepts;
use super::rules::RULES;
use super::strings::Role;
use super::tagged_text::TaggedText;

/// Bytes of a name or a description in which a purpose is looked for.
const MAX_OPENING_LENGTH: usize = 200;
/// Words are compared by this many of their first bytes. Shorter ones are ignored.
const STEM_LENGTH: usize = 4;
/// A sentence needs this many compared words to count as off topic.
const MIN_WORDS: usize = 4;

#[derive(Default)]
pub(super) struct Purpose {
    pub(super) name: Topic,
    /// The name, and the first sentence of the description.
    pub(super) whole: Topic,
}

#[derive(Clone, Default)]
pub(super) struct Topic {
    pub(super) concepts: Concepts,
    stems: Vec<[u8; STEM_LENGTH]>,
}

impl Purpose {
    pub(super) fn of(definition: &Value) -> Self {
        let name = Topic::default().with(&definition["name"]);
        let whole = name.clone().with(definition.get("description").unwrap_or(definition));
        Self { name, whole }
    }
}

impl Topic {
    fn with(mut self, text: &Value) -> Self {
        let text = text.as_str().unwrap_or_default().trim_start();
        let tagged_text =
            TaggedText::read(&text[..text.floor_char_boundary(MAX_OPENING_LENGTH)], Role::Other);
        if let Some((concepts, words)) = tagged_text.opening() {
            self.concepts |= concepts;
            self.stems.extend(words.filter_map(stem));
        }
        self
    }

    /// `on_topic` for a sentence with two of this topic's words, and `off_topic` for one with none.
    pub(super) fn relate<'a>(&self, words: impl Iterator<Item = &'a str>) -> Concepts {
        let (mut count, mut shared) = (0, None);
        for stem in words.filter_map(stem) {
            count += 1;
            if self.stems.contains(&stem) && *shared.get_or_insert(stem) != stem {
                return RULES.named.on_topic;
            }
        }
        let is_off_topic = shared.is_none() && count >= MIN_WORDS && !self.stems.is_empty();
        if is_off_topic { RULES.named.off_topic } else { Concepts::default() }
    }
}

fn stem(word: &str) -> Option<[u8; STEM_LENGTH]> {
    word.as_bytes().first_chunk().copied().filter(|_| !word.starts_with('<'))
}
