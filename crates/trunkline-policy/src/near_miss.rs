//! Near misses: values that differ from a rule's string for Cedar, and that a server may take for
//! it, such as `"CEO "` for `"ceo"` or `/srv/./hr` for `/srv/hr`.

use std::collections::BTreeSet;

use foldhash::HashMap;
use trunkline_redact::escape;

use super::budget;
use super::glob::Glob;
use super::spelling::{Spellings, Text, fold, origin, trim};

/// Stands for `*` while a pattern is normalised. It is a Unicode noncharacter, so no rule has it.
const WILDCARD: char = '\u{ffff}';

/// A string or a `like` pattern in a rule.
pub(super) struct RuleText {
    pub(super) written: Glob,
    folded: Glob,
    as_path: Option<PathPattern>,
    /// Whether a matching path may escape it with `..`.
    is_escapable: bool,
}

/// A [`RuleText`] read as a path or a URL.
struct PathPattern {
    /// Resolved, with [`WILDCARD`].
    text: String,
    paths: Vec<Glob>,
    /// The same paths, from each of the folders above them.
    relative_paths: Vec<Glob>,
    /// Matches [`Spellings::loose_parts`] if its own segments are among them, in order.
    loose_parts: Glob,
    /// Whether it says which folder a path starts in.
    names_a_folder: bool,
}

/// Why a server may read a value differently from Cedar.
#[derive(Clone, Copy)]
pub(super) enum NearMiss {
    Spelling,
    Path,
    /// It has a `..` segment.
    ParentSegment,
}

impl RuleText {
    pub(super) fn new(written: Glob) -> Self {
        let text = written.text_with(WILDCARD);
        // Trimming `" *"` would leave a pattern that everything fits.
        let folded = match written.is_exact() {
            true => Text::from(&*text).spellings().trimmed().to_owned(),
            false => fold(&text, true),
        };
        let has_parts = text.contains(['/', '\\']);
        let is_only_an_ending = !has_parts && text.rfind(WILDCARD) == Some(0);
        Self {
            folded: glob(&folded),
            as_path: PathPattern::of(&folded),
            is_escapable: !written.is_exact()
                && !is_only_an_ending
                && (has_parts || !text.contains(char::is_whitespace)),
            written,
        }
    }

    /// Whether a server may take `value` for a match, however it is spelt.
    pub(super) fn may_match(&self, value: &Text) -> Option<NearMiss> {
        let value = value.spellings();
        let is_padded = value.trimmed().len() < value.folded.len();
        if self.folded.matches(value.trimmed()) || (is_padded && self.folded.matches(&value.folded))
        {
            return Some(NearMiss::Spelling);
        }
        self.as_path.as_ref()?.may_match(value)
    }

    /// Whether a server may resolve `value`, which matches as written, to something that doesn't.
    pub(super) fn may_escape(&self, value: &Text) -> Option<NearMiss> {
        (self.is_escapable && value.spellings().loose_parts.is_some())
            .then_some(NearMiss::ParentSegment)
    }

    /// Tells an honest caller what to change in the value that `subject` names.
    pub(super) fn explain(&self, near_miss: NearMiss, subject: &str) -> String {
        let written = escape::quoted(&self.written.text());
        let named = if self.written.is_exact() { written } else { format!("one like {written}") };
        match near_miss {
            NearMiss::Spelling => format!(
                "A server may take {subject} for {named}, since the two differ only in case, \
                 surrounding space or Unicode form. Send the plain value."
            ),
            NearMiss::Path => format!(
                "A server may resolve {subject} to {named}. Send the whole path, plainly written."
            ),
            NearMiss::ParentSegment => format!(
                "There is a `..` in {subject}, which may lead anywhere. Send the path without it."
            ),
        }
    }
}

impl PathPattern {
    /// `None` for a pattern that is meant to catch a spelling, such as `*//*` or `*%2e*`. Resolving
    /// it as a path would change its meaning.
    fn of(folded: &str) -> Option<Self> {
        let starts_anywhere = folded.starts_with(WILDCARD);
        let is_about_spelling = trim(folded) != folded
            || folded.contains(char::is_control)
            || (starts_anywhere && (folded.contains('%') || folded.matches('\\').count() == 1));
        // In `file://*` the wildcard is the path too, and not only a host.
        let url = folded.replace(&format!("FILE://{WILDCARD}"), &format!("FILE:{WILDCARD}"));
        let spelt = Spellings::of(url);
        let text = spelt.path().to_owned();
        let says_something = text.contains(char::is_alphanumeric) || folded.starts_with("FILE:");
        if is_about_spelling || !says_something || spelt.loose_parts.is_some() {
            return None;
        }
        let (paths, relative_paths) = paths(&text);
        let parts = text.split('/').filter(|part| !part.trim_matches(WILDCARD).is_empty());
        let parts = String::from_iter(parts.map(|part| format!("/{part}/{WILDCARD}")));
        let start = folded.split(WILDCARD).next().and_then(|start| start.split_once(['/', '\\']));
        Some(Self {
            paths: paths.iter().map(|it| glob(it)).collect(),
            relative_paths: relative_paths.iter().map(|it| glob(it)).collect(),
            loose_parts: glob(&format!("{WILDCARD}{parts}")),
            // `rm -rf /*` is a command.
            names_a_folder: start.is_some_and(|(first, _)| !first.contains(char::is_whitespace)),
            text,
        })
    }

    fn may_match(&self, value: &Spellings) -> Option<NearMiss> {
        let fits = |path: &str| {
            let is_relative = || !path.starts_with('/') && origin(path).is_none();
            self.paths.iter().any(|it| it.matches(path))
                || (self.relative_paths.iter().any(|it| it.matches(path)) && is_relative())
        };
        if value.paths().any(fits) || (value.is_in_a_home && self.text.starts_with('/')) {
            return Some(NearMiss::Path);
        }
        // A link before the `..` may lead to any folder, though to no other host.
        let parts = value.loose_parts.as_ref()?;
        let has_the_origin = || {
            value.paths().any(|path| match (origin(&self.text), origin(path)) {
                (Some(own), Some(other)) => glob(own).matches(other),
                (own, other) => own == other,
            })
        };
        ((self.names_a_folder && has_the_origin()) || self.loose_parts.matches(parts))
            .then_some(NearMiss::ParentSegment)
    }
}

/// The strings and patterns of one comparison, indexed so that a long list costs no more to try
/// than a short one.
#[derive(Default)]
pub(super) struct RuleTexts {
    all: Vec<RuleText>,
    patterns: Vec<usize>,
    /// The exact strings that say which folder they start in.
    in_a_folder: Vec<usize>,
    /// Every exact string, by its last path segment.
    by_name: HashMap<String, Vec<usize>>,
}

impl RuleTexts {
    pub(super) fn add(&mut self, written: Glob) {
        let (named, index) = (RuleText::new(written), self.all.len());
        if named.written.is_exact() {
            let path = named.as_path.as_ref();
            self.in_a_folder.extend(path.filter(|it| it.names_a_folder).map(|_| index));
            for text in [&named.folded.text()].into_iter().chain(path.map(|it| &it.text)) {
                self.by_name.entry(last_part(text).into()).or_default().push(index);
            }
        } else {
            self.patterns.push(index);
        }
        self.all.push(named);
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &RuleText> {
        self.patterns.iter().take_while(|_| budget::spend(1).is_ok()).map(|index| &self.all[*index])
    }

    /// Those for which [`RuleText::may_match`] may hold.
    pub(super) fn candidates(&self, value: &Text) -> impl Iterator<Item = &RuleText> {
        let mut exact = BTreeSet::<usize>::new();
        if !self.by_name.is_empty() {
            let value = value.spellings();
            let parts = value.loose_parts.iter().flat_map(|parts| parts.split('/'));
            let names = value.paths().chain([value.trimmed()]).map(last_part).chain(parts);
            let names = names.take_while(|name| budget::spend(2 + name.len() / 32).is_ok());
            let found = names.filter_map(|name| self.by_name.get(name));
            exact.extend(found.inspect(|it| budget::count(2 * it.len())).flatten());
            if value.loose_parts.is_some() || value.is_in_a_home {
                budget::count(2 * self.in_a_folder.len());
                exact.extend(&self.in_a_folder);
            }
        }
        let exact = exact.into_iter().take_while(|_| !budget::is_spent());
        self.patterns().chain(exact.map(|index| &self.all[index]))
    }
}

fn glob(text: &str) -> Glob {
    Glob::with_wildcard(text, WILDCARD)
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Patterns for the other ways to write `path`: the absolute ones, and the relative ones.
fn paths(path: &str) -> (Vec<String>, Vec<String>) {
    let mut paths = vec![path.to_owned()];
    // `/srv/hr/` fits `/srv/hr/*`, and is `/srv/hr`.
    let folder = path.strip_suffix(WILDCARD).and_then(|it| it.strip_suffix('/'));
    let is_named = |it: &&str| !it.is_empty() && !it.ends_with([WILDCARD, '/']);
    paths.extend(folder.filter(is_named).map(String::from));
    // On Windows `\hr` is on the present drive.
    let on_the_drive = |it: &String| it.get(1..)?.strip_prefix(":/").map(|rest| format!("/{rest}"));
    paths.extend(Vec::from_iter(paths.iter().filter_map(on_the_drive)));
    let names_a_part =
        |ending: &&str| ending.split('/').any(|part| part.starts_with(|first| first != WILDCARD));
    let mut relative = Vec::new();
    for path in paths.clone() {
        if let Some((_, address)) = origin(&path).and(path.split_once("://")) {
            relative.extend(address.contains(char::is_alphanumeric).then(|| address.to_owned()));
        } else if path.starts_with('/') {
            let endings = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
            relative.extend(endings.filter(names_a_part).map(String::from));
        } else if !path.starts_with(WILDCARD) {
            // The rule's path starts in some folder of the server's.
            paths.extend([format!("/{path}"), format!("/{WILDCARD}/{path}")]);
        } else if let Some(inner) = path[WILDCARD.len_utf8()..].strip_prefix('/') {
            // `.ssh/key` is `./.ssh/key`, which fits `*/.ssh/*`.
            relative.extend((!inner.starts_with(WILDCARD)).then(|| inner.to_owned()));
        }
    }
    (paths, relative)
}
