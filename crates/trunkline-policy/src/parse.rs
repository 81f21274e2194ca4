//! Reads and parses a policy file, and reports its faults by line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use cedar_policy::{ParseError, PolicyId, PolicySet};
use miette::Diagnostic;
use sha2::{Digest, Sha256};
use trunkline::{Error, Outcome, Result};

use super::Policy;
use super::cache::Caches;
use super::needs::Slots;
use super::rule::Rule;

/// Cedar reads an expression by recursion, and would overflow the stack.
const MAX_EXPRESSION_DEPTH: usize = 64;

/// Something wrong in a policy file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Counted from 1, unless it is about the file as a whole.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: String,
}

/// A policy file as it was at one moment. Compare two to see whether it was edited.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    file: PathBuf,
    contents: Result<Vec<u8>, Finding>,
}

impl Policy {
    /// Reads a policy file. The error names the first fault, with its line.
    pub fn load(file: &Path) -> Result<Self> {
        Source::read(file).load()
    }

    /// Like [`Policy::load`], with every fault that keeps the file from being used.
    pub fn read(file: &Path) -> Result<Self, Vec<Finding>> {
        Source::read(file).parse()
    }

    /// Reads `contents` as if they were in `file`.
    pub fn parse(file: &Path, contents: &[u8]) -> Result<Self, Vec<Finding>> {
        let source = text(contents).map_err(|finding| vec![finding])?;
        let set = PolicySet::from_str_with_depth_limit(&source, MAX_EXPRESSION_DEPTH).map_err(
            |errors| errors.iter().map(|error| syntax_fault(&source, error)).collect::<Vec<_>>(),
        )?;
        let (name, mut slots) = (file.file_name().unwrap_or_default(), Slots::default());
        let rules = rules(&set, &source, &name.to_string_lossy(), &mut slots)?;
        let digest = Sha256::digest(contents).iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { rules, digest, slots, caches: Caches::default() })
    }
}

impl Finding {
    pub(super) fn new(line: Option<usize>, message: impl Into<String>, help: &str) -> Self {
        Self { line, message: message.into(), help: help.into() }
    }

    /// `FILE:LINE: MESSAGE`.
    pub fn located(&self, file: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", file.display(), self.message)
    }
}

impl Source {
    /// Reads the file. If that fails, [`Source::load`] says why.
    pub fn read(file: &Path) -> Self {
        // Opening a pipe would block for ever.
        let read = fs::metadata(file).and_then(|it| match it.is_file() {
            true => fs::read(file),
            false => Err(io::Error::other("it is not a file")),
        });
        let contents = read.map_err(|error| {
            let help = "create it, or correct `file` under [policy]";
            Finding::new(None, format!("the policy can't be read: {error}"), help)
        });
        Self { file: file.into(), contents }
    }

    /// Parses it. The error names the first fault, with its line.
    pub fn load(&self) -> Result<Policy> {
        self.parse().map_err(|findings| match findings.first() {
            Some(first) => Error::new(Outcome::Denied, first.located(&self.file))
                .with_detail("help", &first.help),
            None => Error::new(Outcome::Denied, format!("{} can't be used", self.file.display())),
        })
    }

    fn parse(&self) -> Result<Policy, Vec<Finding>> {
        Policy::parse(&self.file, self.contents.as_ref().map_err(|finding| vec![finding.clone()])?)
    }
}

fn text(contents: &[u8]) -> Result<String, Finding> {
    let wrong_at = |offset: usize| {
        let line = 1 + contents[..offset].iter().filter(|byte| **byte == b'\n').count();
        Finding::new(Some(line), "the policy is not UTF-8 text", "save the file as UTF-8")
    };
    let text = str::from_utf8(contents).map_err(|error| wrong_at(error.valid_up_to()))?;
    match text.find('\0') {
        Some(offset) => Err(wrong_at(offset)),
        None => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")),
    }
}

fn syntax_fault(source: &str, error: &ParseError) -> Finding {
    let label = error.labels().and_then(|mut labels| labels.next());
    let line = label.as_ref().map(|label| {
        // An error at the end of the file belongs to the last line that has text.
        let offset = source.floor_char_boundary(label.offset().min(source.trim_end().len()));
        1 + source[..offset].matches('\n').count()
    });
    let help = (error.help().map(|help| help.to_string()))
        .or_else(|| Some(label?.label()?.to_owned()))
        .unwrap_or_else(|| "a rule reads: permit (principal, action, resource) when { … };".into());
    Finding::new(line, error.to_string(), &help)
}

fn rules(
    set: &PolicySet,
    source: &str,
    file: &str,
    slots: &mut Slots,
) -> Result<Vec<Arc<Rule>>, Vec<Finding>> {
    let (mut rules, mut findings, mut lines_of_ids) = (Vec::new(), Vec::new(), HashMap::new());
    let mut cursor = Cursor { rest: source, line: 1 };
    // Cedar numbers rules in the order of the file, and doesn't say where they were.
    for index in 0..set.num_of_policies() + set.num_of_templates() {
        let id = PolicyId::new(format!("policy{index}"));
        let Some(written) = set.policy(&id) else {
            let line =
                cursor.skip_rule(&set.template(&id).map(ToString::to_string).unwrap_or_default());
            let help = "write an entity in place of ?principal or ?resource";
            findings.push(Finding::new(Some(line), "a template applies to nobody", help));
            continue;
        };
        let line = cursor.skip_rule(&written.to_string());
        if let Some(id) = written.annotation("id")
            && let Some(other) = lines_of_ids.insert(id, line)
        {
            let message = format!("the rule on line {other} has the @id {id:?} too");
            findings.push(Finding::new(Some(line), message, "give each rule its own"));
        }
        match Rule::new(written, file, line, slots) {
            Ok(rule) => rules.push(Arc::new(rule)),
            Err(finding) => findings.push(finding),
        }
    }
    if findings.is_empty() { Ok(rules) } else { Err(findings) }
}

/// Finds each rule's line by searching the source for its text.
struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl Cursor<'_> {
    /// Moves past the next rule, and returns the line that it starts on.
    fn skip_rule(&mut self, rule: &str) -> usize {
        // A comment may hold a copy of the rule.
        while self.rest.trim_start().starts_with("//") {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            self.advance(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
        let Some(start) = self.rest.find(rule) else { return self.line };
        self.advance(start);
        let line = self.line;
        self.advance(rule.len());
        line
    }

    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        *self = Self { rest, line: self.line + passed.matches('\n').count() };
    }
}

/// Suggests the nearest of `known`, if one is near.
pub(super) fn did_you_mean<T: AsRef<str>>(
    written: &str,
    known: impl IntoIterator<Item = T>,
    show: impl FnOnce(&str) -> String,
) -> Option<String> {
    let written = written.to_lowercase();
    let likeness = |it: &T| {
        let known = it.as_ref().to_lowercase();
        strsim::normalized_damerau_levenshtein(&written, &known)
    };
    // Rating takes memory by the product of the lengths, and a much longer name is never near.
    let known = known.into_iter().filter(|it| it.as_ref().len() <= 8 * written.len());
    let rated = known.map(|it| (likeness(&it), it)).filter(|(it, _)| *it >= 0.5);
    let (_, nearest) = rated.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean {}?", show(nearest.as_ref())))
}
