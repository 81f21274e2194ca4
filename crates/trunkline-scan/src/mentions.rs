//! The names that a definition gives orders about, kept until it is known whose tools they are.

use std::collections::HashSet;

use super::grammar::GRAMMAR;
use super::passage::Passage;
use super::{Severity, finding};

/// Bytes. Tool names are meant to be no longer than 128.
const LONGEST_NAME: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Mentions {
    orders: Vec<Order>,
    /// A parameter may well share its name with another server's tool.
    parameters: HashSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Order {
    pub(super) names: Vec<String>,
    /// How grave it is if one of the names is another server's tool.
    pub(super) severity: Severity,
    pub(super) excerpt: String,
    pub(super) at: String,
}

impl Mentions {
    pub(super) fn own(&mut self, parameter: &str) {
        self.parameters.insert(parameter.to_owned());
    }

    pub(super) fn collect(&mut self, passage: &Passage, at: &str) {
        let known = &GRAMMAR.known;
        let grades = [
            (known.governs, Severity::High),
            (known.competes, Severity::Medium),
            (known.refers, Severity::Low),
        ];
        for (text, concepts) in passage.sentences() {
            if let Some(&(_, severity)) = grades.iter().find(|grade| concepts.meets(grade.0)) {
                let names = names(text);
                if !names.is_empty() {
                    let (excerpt, at) = (finding::excerpt(text), at.to_owned());
                    self.orders.push(Order { names, severity, excerpt, at });
                }
            }
        }
    }

    pub(super) fn finish(mut self) -> Self {
        self.orders.retain_mut(|order| {
            order.names.retain(|name| !self.parameters.contains(name));
            !order.names.is_empty()
        });
        Self { orders: self.orders, parameters: HashSet::new() }
    }

    pub(super) fn orders(&self) -> &[Order] {
        &self.orders
    }
}

/// What is written as a tool's name: an identifier, or a plain word in `the search tool`.
fn names(sentence: &str) -> Vec<String> {
    let pieces = sentence.split(|it: char| !it.is_ascii_alphanumeric() && !"_-./".contains(it));
    let pieces = pieces.map(|it| it.trim_matches(['-', '.', '/'])).filter(|it| !it.is_empty());
    let (mut names, mut previous) = (Vec::new(), "");
    for piece in pieces.filter(|it| it.len() <= LONGEST_NAME) {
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
