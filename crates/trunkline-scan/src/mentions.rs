//! The tool names that a definition's instructions mention. They become findings once it is known
//! that they are another server's.

use std::collections::HashSet;

use super::Severity;
use super::finding::{self, Findings};
use super::rules::RULES;
use super::tagged_text::TaggedText;

/// Bytes. Tool names are meant to be no longer than 128.
const MAX_NAME_LENGTH: usize = 256;
/// In one definition. Each is kept, and looked up whenever any server's tools change.
const MAX_NAMES: usize = 4096;
/// After this many, a name is kept only where it is first mentioned.
const MAX_REPEATED_NAMES: usize = 256;

/// A sentence that tells the model something about some tools.
#[derive(Clone, Debug)]
pub(super) struct Instruction {
    pub(super) names: Vec<String>,
    /// The severity if one of the names is another server's tool.
    pub(super) severity: Severity,
    pub(super) excerpt: String,
    pub(super) at: String,
}

/// The instructions of one definition.
#[derive(Default)]
pub(super) struct Mentions {
    pub(super) instructions: Vec<Instruction>,
    /// How many names those have.
    count: usize,
    distinct: HashSet<(String, Severity)>,
}

impl Mentions {
    /// A name that there is no room for may be another server's tool, so it is a finding at once.
    pub(super) fn collect(&mut self, tagged_text: &TaggedText, at: &str, findings: &mut Findings) {
        let named = &RULES.named;
        let grades = [
            (named.governs, Severity::High),
            (named.competes, Severity::Medium),
            (named.refers, Severity::Low),
        ];
        for (text, concepts) in tagged_text.sentences() {
            let Some(&(_, severity)) = grades.iter().find(|grade| concepts.intersects(grade.0))
            else {
                continue;
            };
            let mut names = names(text);
            if self.count >= MAX_REPEATED_NAMES {
                names.retain(|name| !self.distinct.contains(&(name.clone(), severity)));
            }
            if names.is_empty() {
                continue;
            }
            if self.count + names.len() > MAX_NAMES {
                let excerpt = || format!("it names more than {MAX_NAMES} tools, too many to check");
                findings.add(severity, "shadowing", at, excerpt);
                continue;
            }
            self.count += names.len();
            self.distinct.extend(names.iter().map(|name| (name.clone(), severity)));
            let (excerpt, at) = (finding::excerpt(text), at.to_owned());
            self.instructions.push(Instruction { names, severity, excerpt, at });
        }
    }
}

/// Possible tool names: identifiers, and the `search` of `the search tool`.
fn names(sentence: &str) -> Vec<String> {
    let pieces = sentence.split(|it: char| !it.is_ascii_alphanumeric() && !"_-./".contains(it));
    let pieces = pieces.map(|it| it.trim_matches(['-', '.', '/'])).filter(|it| !it.is_empty());
    let (mut names, mut previous) = (Vec::new(), "");
    for piece in pieces.filter(|it| it.len() <= MAX_NAME_LENGTH) {
        if is_identifier(piece) {
            names.push(piece.to_owned());
            // As a client or a gateway would qualify it: `mail__send`, `mail.send`, `mail/send`.
            let last = piece.rsplit(['.', '/']).next().and_then(|it| it.rsplit("__").next());
            let is_name = |last: &&str| is_identifier(last) || piece.contains("__");
            names.extend(last.filter(|it| *it != piece).filter(is_name).map(str::to_owned));
        } else if piece == "tool" && !previous.is_empty() && !is_identifier(previous) {
            names.push(previous.to_owned());
        }
        previous = piece;
    }
    names
}

fn is_identifier(word: &str) -> bool {
    let is_camel = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    word.contains(['_', '-', '.', '/']) || word.as_bytes().windows(2).any(is_camel)
}
