//! Whether a server may take a value for one that a rule names, though to Cedar they differ.

use super::glob::Glob;
use super::spelling::{Spellings, Text, fold, trim};

/// Stands for `*` while a pattern is respelt. It is no character, so no rule has it.
const WILDCARD: char = '\u{ffff}';

/// A string or a `like` pattern in a rule.
pub(super) struct Named {
    written: Glob,
    folded: Glob,
    /// What it is as a path.
    paths: Vec<Glob>,
    /// The same paths, from each of the folders above them.
    relative_paths: Vec<Glob>,
    /// Whether it says which folder a path starts in.
    names_a_folder: bool,
    /// Whether a path that fits it may lead out of it again.
    can_be_left: bool,
}

/// How a value may come to be read as what a rule names, or as something else.
#[derive(Clone, Copy)]
pub(super) enum Nearness {
    Spelling,
    Path,
    /// It has a `..` part.
    Climbs,
}

impl Named {
    pub(super) fn new(written: Glob) -> Self {
        let text = written.text_with(WILDCARD);
        // Trimming `" *"` would leave a pattern that everything fits.
        let folded = match written.is_exact() {
            true => Text::from(&*text).spellings().trimmed().to_owned(),
            false => fold(&text),
        };
        let path = as_path(&folded);
        let (paths, relative_paths) = path.as_deref().map(paths).unwrap_or_default();
        let start = text.split(WILDCARD).next().unwrap_or_default();
        let has_parts = text.contains(['/', '\\']);
        let is_only_an_ending = !has_parts && text.rfind(WILDCARD) == Some(0);
        let glob = |text: &String| Glob::with_wildcard(text, WILDCARD);
        Self {
            folded: glob(&folded),
            paths: paths.iter().map(glob).collect(),
            relative_paths: relative_paths.iter().map(glob).collect(),
            names_a_folder: path.is_some() && start.contains(['/', '\\']),
            can_be_left: !written.is_exact()
                && !is_only_an_ending
                && (has_parts || !text.contains(char::is_whitespace)),
            written,
        }
    }

    pub(super) fn written(&self) -> &Glob {
        &self.written
    }

    /// Whether a server may read `value` as this, whether or not it is so spelt.
    pub(super) fn may_be(&self, value: &Text) -> Option<Nearness> {
        let value = value.spellings();
        let (path, fits) = (value.path(), |it: &Glob| it.matches(value.path()));
        if self.folded.matches(value.trimmed()) || self.folded.matches(&value.folded) {
            Some(Nearness::Spelling)
        } else if self.paths.iter().any(fits)
            || (!path.starts_with('/') && self.relative_paths.iter().any(fits))
        {
            Some(Nearness::Path)
        } else {
            (value.climbs && self.names_a_folder).then_some(Nearness::Climbs)
        }
    }

    /// Whether a server may read `value` as something else, though it is so spelt.
    pub(super) fn may_not_be(&self, value: &Text) -> Option<Nearness> {
        (self.can_be_left && value.spellings().climbs).then_some(Nearness::Climbs)
    }

    /// Tells an honest caller what to change in the value that `subject` names.
    pub(super) fn explain(&self, nearness: Nearness, subject: &str) -> String {
        let written = trunkline_redact::escape::quoted(&self.written.text());
        let named = if self.written.is_exact() { written } else { format!("one like {written}") };
        match nearness {
            Nearness::Spelling => format!(
                "A server may take {subject} for {named}, since the two differ only in case, \
                 surrounding space or Unicode form. Send the plain value."
            ),
            Nearness::Path => format!(
                "A server may resolve {subject} to {named}. Send the whole path, plainly written."
            ),
            Nearness::Climbs => format!(
                "There is a `..` in {subject}, which may lead anywhere. Send the path without it."
            ),
        }
    }
}

/// `None` for a text that is about spelling, such as `*//*` or `*%2e*`. As a path it would say
/// something else.
fn as_path(folded: &str) -> Option<String> {
    let is_a_lone_backslash = folded.starts_with(WILDCARD) && folded.matches('\\').count() == 1;
    let is_about_spelling = !folded.contains(char::is_alphanumeric)
        || trim(folded) != folded
        || folded.contains(char::is_control)
        || (folded.starts_with(WILDCARD) && folded.contains('%'))
        || is_a_lone_backslash;
    let spellings = Spellings::of(folded.into());
    (!is_about_spelling && !spellings.climbs).then(|| spellings.path().to_owned())
}

/// The paths that lead to `path`, and the relative ones that may.
fn paths(path: &str) -> (Vec<String>, Vec<String>) {
    let mut paths = vec![path.to_owned()];
    // `/srv/hr/` fits `/srv/hr/*`, and is `/srv/hr`.
    let folder = path.strip_suffix(WILDCARD).and_then(|it| it.strip_suffix('/'));
    paths.extend(folder.filter(|it| !it.ends_with([WILDCARD, '/'])).map(String::from));
    let mut relative = Vec::new();
    for path in paths.clone() {
        if let Some((_, address)) = path.split_once("://") {
            relative.push(address.to_owned());
        } else if path.starts_with('/') {
            let endings = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
            let names_a_part = |ending: &&str| {
                ending.split('/').any(|part| part.starts_with(|first| first != WILDCARD))
            };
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
