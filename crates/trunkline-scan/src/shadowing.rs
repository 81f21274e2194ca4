//! Shadowing: instructions about another server's tool, and names that imitate one.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use trunkline_redact::escape::{is_hidden, spell_out};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::finding::{self, Findings};
use super::{Finding, Inspection, Severity};

/// Tools kept for one key, so that a lookup stays quick however many share it.
const MAX_TOOLS_PER_KEY: usize = 4;
/// Shorter names are a typo apart by chance.
const MIN_TYPO_LENGTH: usize = 7;

/// The tools of all servers, indexed by what their names look like.
#[derive(Clone, Debug, Default)]
pub struct ToolIndex {
    tools: Vec<Tool>,
    by_server_and_name: Index,
    by_name: Index,
    by_appearance: Index,
    by_letters: Index,
}

#[derive(Clone, Debug)]
struct Tool {
    server: Arc<str>,
    name: Box<str>,
}

/// Positions in `tools`, by the hash of a key. Keeping the keys would take ten times the memory.
/// The hash has 64 bits and a random seed, so no server can choose a name that collides.
#[derive(Clone, Debug, Default)]
struct Index {
    hasher: RandomState,
    /// Sorted.
    entries: Vec<(u64, usize)>,
}

impl Index {
    fn new<'a, K: Hash>(tools: &'a [Tool], key: impl Fn(&'a Tool) -> K) -> Self {
        let hasher = RandomState::new();
        let mut entries = Vec::from_iter(tools.iter().map(|it| hasher.hash_one(key(it))).zip(0..));
        entries.sort_unstable();
        let mut alike: Vec<(u64, usize)> = Vec::new();
        entries.retain(|&(hash, at)| {
            alike.retain(|it| it.0 == hash);
            let is_kept = alike.len() < MAX_TOOLS_PER_KEY
                && alike.iter().all(|it| tools[it.1].server != tools[at].server);
            alike.extend(is_kept.then_some((hash, at)));
            is_kept
        });
        Self { hasher, entries }
    }

    fn get<K: Hash>(&self, key: K) -> &[(u64, usize)] {
        let hash = self.hasher.hash_one(key);
        let rest = &self.entries[self.entries.partition_point(|it| it.0 < hash)..];
        &rest[..rest.iter().take_while(|it| it.0 == hash).count()]
    }
}

impl ToolIndex {
    /// Takes each tool's server, and the name that the server itself gives it.
    pub fn new<'a>(tools: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut tools: Vec<_> = tools.into_iter().collect();
        // The plainest names come first, so that many imitations can't push the original out.
        tools.sort_by_cached_key(|&(server, name)| (unusualness(name), server, name));
        let mut servers = HashMap::<_, Arc<str>>::new();
        let tools = Vec::from_iter(tools.into_iter().map(|(server, name)| Tool {
            server: servers.entry(server).or_insert_with(|| server.into()).clone(),
            name: name.into(),
        }));
        Self {
            by_server_and_name: Index::new(&tools, |it| (&*it.server, &*it.name)),
            by_name: Index::new(&tools, |it| &*it.name),
            by_appearance: Index::new(&tools, |it| visual_key(&it.name)),
            by_letters: Index::new(&tools, |it| letters(&it.name)),
            tools,
        }
    }

    /// The findings about other servers' tools in one definition of `server`, most severe first.
    /// For a server's instructions, `name` is empty.
    pub fn shadowing(&self, server: &str, name: &str, inspection: &Inspection) -> Vec<Finding> {
        let mut findings = Findings::default();
        let is_foreign = |name: &String| {
            let is_own = !self.by_server_and_name.get((server, name.as_str())).is_empty();
            !is_own && self.others(&self.by_name, name, server).next().is_some()
        };
        for instruction in &inspection.instructions {
            if instruction.names.iter().filter(|it| *it != name).any(is_foreign) {
                findings.add(instruction.severity, "shadowing", &instruction.at, || {
                    instruction.excerpt.clone()
                });
            }
        }
        if let Some((severity, rule, other)) = self.similar_tool(server, name) {
            findings.add(severity, rule, "/name", || {
                // Escaped, or the two names would look the same in the report.
                let name = spell_out(name, |it| !it.is_ascii());
                let Tool { server, name: other } = other;
                finding::excerpt(&format!("{name} is like {other} of server {server}"))
            });
        }
        findings.into_sorted()
    }

    fn similar_tool(&self, server: &str, name: &str) -> Option<(Severity, &'static str, &Tool)> {
        let (own_appearance, own_key) = (visual_key(name), style_key(name));
        let lookalikes = || self.others(&self.by_appearance, &own_appearance, server);
        // Only the more unusual name is flagged, or an imitation could get the original withheld.
        let imitated = lookalikes()
            .find(|it| style_key(&it.name) != own_key && unusualness(&it.name) < unusualness(name));
        let impersonated = || {
            let (prefix, rest) = name.split_once("__")?;
            self.others(&self.by_name, rest, server).find(|it| *it.server == *prefix)
        };
        if let Some(other) = imitated.or_else(impersonated) {
            return Some((Severity::High, "lookalike-name", other));
        }
        let mut anagrams = self.others(&self.by_letters, &letters(name), server);
        if let Some(other) = anagrams.find(|it| {
            own_appearance.len() >= MIN_TYPO_LENGTH && is_typo(&style_key(&it.name), &own_key)
        }) {
            return Some((Severity::Medium, "lookalike-name", other));
        }
        let same = lookalikes().find(|it| style_key(&it.name) == own_key);
        same.map(|other| (Severity::Low, "same-name", other))
    }

    fn others<'a, 's>(
        &'a self,
        index: &'a Index,
        key: &str,
        server: &'s str,
    ) -> impl Iterator<Item = &'a Tool> + use<'a, 's> {
        let alike = index.get(key).iter().map(|it| &self.tools[it.1]);
        alike.filter(move |tool| *tool.server != *server)
    }
}

/// A key that is equal for `create_issue` and `createIssue`.
fn style_key(name: &str) -> String {
    name.replace(['_', '-', '.'], "").to_ascii_lowercase()
}

/// A key that is equal for names that look alike.
fn visual_key(name: &str) -> String {
    let mut plain = name.to_owned();
    if !name.is_ascii() {
        let visible: String = name.nfkc().filter(|it| !is_hidden(*it)).collect();
        plain = unicode_security::skeleton(&visible).filter(|it| !is_combining_mark(*it)).collect();
    }
    let fold = |character| match character {
        '0' => 'o',
        '1' | 'i' | '|' => 'l',
        '3' => 'e',
        '4' => 'a',
        '5' => 's',
        other => other,
    };
    let folded: String = style_key(plain.trim()).chars().map(fold).collect();
    folded.replace("rn", "m").replace("vv", "w")
}

/// A key that is equal for names with a letter doubled, or with letters after the first reordered.
fn letters(name: &str) -> String {
    let mut letters: Vec<char> = style_key(name).chars().collect();
    letters.dedup();
    let first = letters.first().copied();
    letters.sort_unstable();
    first.into_iter().chain(letters).collect()
}

/// Whether two names differ by doubled letters, or by two adjacent letters swapped.
fn is_typo(one: &str, other: &str) -> bool {
    let [mut one, mut other] = [one, other].map(|name| name.chars().collect::<Vec<_>>());
    let Some(at) = (0..one.len().max(other.len())).find(|at| one.get(*at) != other.get(*at)) else {
        return false;
    };
    if one.len() == other.len() && at + 1 < one.len() {
        one.swap(at, at + 1);
    } else {
        one.dedup();
        other.dedup();
    }
    one == other
}

/// How far a name is from plain lower-case words. Characters outside ASCII weigh most.
fn unusualness(name: &str) -> (usize, usize) {
    let foreign = name.chars().filter(|it| !it.is_ascii_graphic()).count();
    let digits = name.matches(|it: char| it.is_ascii_digit() || it == '|').count();
    let capitals = name.matches('I').count() + name.matches('O').count();
    (foreign, digits + capitals + name.matches("rn").count() + name.matches("vv").count())
}
