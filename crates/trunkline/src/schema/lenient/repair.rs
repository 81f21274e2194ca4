//! Rewrites a faulty schema as a valid one of draft 2020-12 that allows all that its author may
//! have meant.
//!
//! A subschema is *widened* if it may allow more than its author meant. Where that would make the
//! whole refuse more, as under `not`, the keyword above it is loosened too.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::Unchecked;
use super::keywords::Draft;
use super::patterns::Patterns;
use crate::schema::Resolver;
use crate::schema::faults::MAX_SHOWN;
use crate::schema::limits::{MAX_SCHEMA_BYTES, decoded_bytes, too_large};
use crate::schema::walk::{address, parts};
use crate::wire::excerpt;

/// Faults that are put into words. Many may come out the same.
const MAX_REMARKS: usize = 200;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) faults: Vec<String>,
    pub(super) is_unportable: bool,
    pub(super) unchecked: Unchecked,
}

pub(super) struct Repairer<'a> {
    pub(super) resolver: Resolver<'a>,
    pub(super) patterns: Patterns,
    pub(super) draft: Draft,
    /// The keys that lead to what is being rewritten.
    pub(super) path: Vec<String>,
    /// Grows whenever something is widened.
    pub(super) widenings: usize,
    pub(super) is_portable: bool,
    faults: Vec<String>,
    remarks: usize,
    /// The memory of what is rewritten. A target within another is rewritten twice.
    bytes: usize,
    /// The root, and then each subschema that a reference leads to.
    targets: Vec<Target<'a>>,
    /// Indices in `targets`, by address.
    indices: HashMap<usize, usize>,
    current: usize,
    /// The root's `properties` that nothing has widened.
    whole_arguments: BTreeSet<String>,
    /// The widenings that are within one of those `properties`, and so say nothing of the others.
    argument_widenings: usize,
}

struct Target<'a> {
    schema: &'a Value,
    path: Vec<String>,
    is_widened: bool,
    /// Indices in `targets`.
    referrers: HashSet<usize>,
}

/// It fails if the result would be too large.
pub(super) fn repair(root: &Value, patterns: Patterns) -> Result<(Value, Findings), String> {
    let declared = root.get("$schema").map(|uri| uri.as_str().and_then(Draft::named));
    let mut repairer = Repairer {
        resolver: Resolver::new(root),
        patterns,
        draft: declared.flatten().unwrap_or(Draft::Of2020),
        path: Vec::new(),
        widenings: 0,
        is_portable: !has_names(root) && !has_cycle(root),
        faults: Vec::new(),
        remarks: 0,
        bytes: 0,
        targets: Vec::new(),
        indices: HashMap::new(),
        current: 0,
        whole_arguments: BTreeSet::new(),
        argument_widenings: 0,
    };
    if declared == Some(None) {
        repairer.report("$schema", "names no draft that is known");
    }
    repairer.index_of(root, "#");
    let mut schema = repairer.rewrite_targets();
    // A reference is met before its target is known to be widened.
    if repairer.grow(0) && repairer.widen_referrers() {
        schema = repairer.rewrite_targets();
    }
    if !repairer.grow(0) {
        return Err(too_large());
    }
    let except = repairer.targets[0].is_widened.then(|| repairer.whole_arguments.into());
    let unchecked = Unchecked { except, ..Unchecked::default() };
    let is_unportable = !repairer.is_portable;
    Ok((schema, Findings { faults: repairer.faults, is_unportable, unchecked }))
}

impl<'a> Repairer<'a> {
    /// Notes a fault in a keyword of the current subschema.
    pub(super) fn report(&mut self, keyword: &str, fault: &str) {
        self.is_portable = false;
        self.remark(keyword, fault);
    }

    /// Notes a keyword that can't be used.
    pub(super) fn skip(&mut self, keyword: &str, fault: &str) {
        self.widenings += 1;
        self.report(keyword, fault);
    }

    /// Notes a keyword that is valid, and still isn't checked in full.
    pub(super) fn loosen(&mut self, keyword: &str, remark: &str) {
        self.widenings += 1;
        self.remark(keyword, remark);
    }

    /// Notes a member of the current `properties`, which was rewritten after `before` widenings.
    pub(super) fn note_property(&mut self, name: &str, before: usize) {
        if self.current == 0 && self.path.len() == 2 {
            self.argument_widenings += self.widenings - before;
            self.whole_arguments.extend((self.widenings == before).then(|| name.into()));
        }
    }

    fn remark(&mut self, keyword: &str, remark: &str) {
        self.remarks += 1;
        if self.faults.len() > MAX_SHOWN || self.remarks > MAX_REMARKS {
            return;
        }
        let keys =
            self.path.iter().map(String::as_str).chain([keyword]).filter(|it| !it.is_empty());
        let fault = match Vec::from_iter(keys.map(excerpt)).join(".") {
            place if place.is_empty() => format!("it {remark}"),
            place => format!("`{}` {remark}", excerpt(&place)),
        };
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    /// Counts memory, and says whether to go on.
    pub(super) fn grow(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.bytes <= MAX_SCHEMA_BYTES
    }

    /// A reference to `target` in the repaired schema.
    pub(super) fn refer_to(&mut self, target: &'a Value, written: &str) -> Value {
        let place = self.index_of(target, written);
        self.targets[place].referrers.insert(self.current);
        self.widenings += usize::from(self.targets[place].is_widened);
        json!({ "$ref": if place == 0 { "#".into() } else { format!("#/$defs/{place}") } })
    }

    fn index_of(&mut self, schema: &'a Value, written: &str) -> usize {
        *self.indices.entry(address(schema)).or_insert_with(|| {
            let path = vec![written.trim_start_matches(['#', '/']).replace('/', ".")];
            let referrers = HashSet::new();
            self.targets.push(Target { schema, path, is_widened: false, referrers });
            self.targets.len() - 1
        })
    }

    fn rewrite_targets(&mut self) -> Value {
        let mut rewritten = Vec::new();
        (self.whole_arguments, self.argument_widenings, self.bytes) = Default::default();
        while let Some(Target { schema, path, .. }) = self.targets.get(rewritten.len()) {
            let (schema, before) = (*schema, self.widenings);
            (self.current, self.path) = (rewritten.len(), path.clone());
            if !self.grow(decoded_bytes(&schema.into())) {
                break;
            }
            rewritten.push(self.rewrite(schema));
            self.targets[self.current].is_widened |= self.widenings > before;
            if self.current == 0 && self.widenings - before > self.argument_widenings {
                self.whole_arguments.clear();
            }
        }
        let mut rewritten = rewritten.into_iter().enumerate();
        let mut root = rewritten.next().unwrap_or_default().1;
        let definitions: Map<_, _> = rewritten.map(|(place, it)| (place.to_string(), it)).collect();
        if let Some(root) = root.as_object_mut().filter(|_| !definitions.is_empty()) {
            root.insert("$defs".into(), definitions.into());
        }
        root
    }

    /// Marks each target that leads to a widened one, and says whether there is any.
    fn widen_referrers(&mut self) -> bool {
        let widened = self.targets.iter().filter(|target| target.is_widened);
        let mut unmarked: Vec<_> = widened.flat_map(|it| it.referrers.iter().copied()).collect();
        let is_any = !unmarked.is_empty();
        while let Some(place) = unmarked.pop() {
            let target = &mut self.targets[place];
            if !std::mem::replace(&mut target.is_widened, true) {
                unmarked.extend(&target.referrers);
            }
        }
        is_any
    }
}

/// Ajv keeps the names of all its schemas in one table, and looks for them in unused parts too.
fn has_names(value: &Value) -> bool {
    ["$id", "$anchor", "$dynamicAnchor"].iter().any(|keyword| value[keyword].is_string())
        || parts(value).any(has_names)
}

/// Whether some `$ref` leads only to references, which overflows Ajv's stack.
fn has_cycle<'a>(root: &'a Value) -> bool {
    const MAX_CHAIN: usize = 32;
    let (resolver, mut unread) = (Resolver::new(root), vec![root]);
    while let Some(value) = unread.pop() {
        let follow =
            |schema: &&'a Value| resolver.references(schema).next()?.targets.first().copied();
        if std::iter::successors(Some(value), follow).nth(MAX_CHAIN).is_some() {
            return true;
        }
        unread.extend(parts(value));
    }
    false
}
