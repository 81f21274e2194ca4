//! Turning a schema into rules. Every failure here is the keyword that makes the schema not plain.

use std::collections::HashMap;

use serde_json::{Map, Value};

#[cfg(feature = "full-schema")]
use super::extended;
use super::keywords::{ORDER, assertion, is_annotation};
use super::{Branches, Members, Plain, Rule, SchemaId};
use crate::schema::Resolver;

const DRAFT_7: &str = "http://json-schema.org/draft-07/schema";
const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";

/// Branches and references that may follow one another at one level of a value. This bounds the
/// stack that a check takes, and rules out a circle of references.
pub(super) const MAX_CHAIN: usize = 6;

/// `None` if it declares neither draft 7 nor 2020-12.
pub(in crate::schema) fn is_draft_7(root: &Value) -> Option<bool> {
    let uri = root.get("$schema").map_or(Some(DRAFT_2020), Value::as_str)?;
    let uri = uri.strip_suffix('#').unwrap_or(uri);
    [DRAFT_2020, DRAFT_7].contains(&uri).then_some(uri == DRAFT_7)
}

impl Plain {
    pub(in crate::schema) fn compile(root: &Value) -> Result<Self, &str> {
        let is_draft_7 = is_draft_7(root).ok_or("$schema")?;
        let plain = Compiler { is_draft_7, ..Compiler::default() }.compile(root)?;
        let mut chains = vec![None; plain.schemas.len()];
        for id in 0..plain.schemas.len() {
            plain.chain(id, MAX_CHAIN, &mut chains)?;
        }
        Ok(plain)
    }

    /// For a schema that `lenient` has rewritten. Its chains may have any length, or be circles.
    #[cfg(feature = "full-schema")]
    pub(in crate::schema) fn compile_rewritten(root: &Value) -> Result<Self, &str> {
        let mut plain = Compiler { is_rewritten: true, ..Compiler::default() }.compile(root)?;
        plain.may_loop = true;
        // A subschema that only refers to another is stepped over, so such chains take no stack.
        // Each round doubles the distance that a reference covers.
        for _ in 0..=plain.schemas.len().ilog2() {
            for id in 0..plain.schemas.len() {
                if let [Rule::Ref(target)] = plain.schemas[id][..]
                    && let [Rule::Ref(further)] = plain.schemas[target][..]
                {
                    plain.schemas[id][0] = Rule::Ref(further);
                }
            }
        }
        Ok(plain)
    }

    /// The length of the longest chain from a subschema, which must be within `budget`.
    fn chain(
        &self,
        id: SchemaId,
        budget: usize,
        known: &mut [Option<usize>],
    ) -> Result<usize, &'static str> {
        if let Some(length) = known[id].filter(|length| *length <= budget) {
            return Ok(length);
        }
        let mut longest = 0;
        for rule in &self.schemas[id] {
            for &branch in rule.branches() {
                let budget = budget.checked_sub(1).ok_or(match rule {
                    Rule::AllOf(_) => "allOf",
                    Rule::AnyOf(_) => "anyOf",
                    Rule::OneOf(_) => "oneOf",
                    Rule::Not(_) => "not",
                    _ => "$ref",
                })?;
                longest = longest.max(1 + self.chain(branch, budget, known)?);
            }
        }
        known[id] = Some(longest);
        Ok(longest)
    }
}

#[derive(Default)]
pub(super) struct Compiler<'a> {
    is_draft_7: bool,
    is_rewritten: bool,
    schemas: Vec<Vec<Rule>>,
    ids: HashMap<*const Value, SchemaId>,
    referrers: Vec<(SchemaId, &'a Value)>,
}

impl<'a> Compiler<'a> {
    fn compile(mut self, root: &'a Value) -> Result<Plain, &'a str> {
        self.add(root, "type")?;
        self.link(root).ok_or("$ref")?;
        let mut plain = Plain::new(self.schemas, root);
        plain.index_branches();
        Ok(plain)
    }

    /// Adds the subschema that stands under `keyword`.
    pub(super) fn add(&mut self, schema: &'a Value, keyword: &'a str) -> Result<SchemaId, &'a str> {
        let id = self.schemas.len();
        self.schemas.push(Vec::new());
        self.ids.insert(schema, id);
        self.schemas[id] = match schema {
            Value::Bool(true) => Vec::new(),
            Value::Bool(false) => vec![Rule::Never],
            Value::Object(keywords) => {
                self.referrers.extend(keywords.contains_key("$ref").then_some((id, schema)));
                self.rules(id, keywords)?
            }
            _ => return Err(keyword),
        };
        Ok(id)
    }

    fn add_each(&mut self, list: &'a Value, keyword: &'a str) -> Result<Vec<SchemaId>, &'a str> {
        let list = list.as_array().filter(|list| !list.is_empty()).ok_or(keyword)?;
        list.iter().map(|schema| self.add(schema, keyword)).collect()
    }

    fn rules(
        &mut self,
        id: SchemaId,
        keywords: &'a Map<String, Value>,
    ) -> Result<Vec<Rule>, &'a str> {
        let mut ranked = Vec::new();
        for (keyword, value) in keywords {
            let keyword = keyword.as_str();
            match (keyword, ORDER.iter().position(|it| *it == keyword)) {
                (_, Some(rank)) => ranked.push((rank, keyword, value)),
                ("$ref", _) => {}
                ("$defs" | "definitions", _) => {
                    for definition in value.as_object().ok_or(keyword)?.values() {
                        self.add(definition, keyword)?;
                    }
                }
                ("$schema", _) if id == super::ROOT => {}
                _ if is_annotation(keyword, value) => {}
                #[cfg(feature = "full-schema")]
                _ if self.is_rewritten && extended::has(keyword) => {}
                _ => return Err(keyword),
            }
        }
        ranked.sort_unstable_by_key(|(rank, ..)| *rank);
        let mut rules = Vec::with_capacity(ranked.len());
        for (_, keyword, value) in ranked {
            let rule = match keyword {
                "properties" | "patternProperties" | "additionalProperties" => {
                    let mut members = match rules.pop_if(|last| matches!(last, Rule::Members(_))) {
                        Some(Rule::Members(members)) => members,
                        _ => Members::default(),
                    };
                    self.add_members(&mut members, keyword, value)?;
                    Rule::Members(members)
                }
                "prefixItems" if !self.is_draft_7 => {
                    Rule::Items { first: self.add_each(value, keyword)?, rest: None }
                }
                "items" => {
                    let first = match rules.pop_if(|last| matches!(last, Rule::Items { .. })) {
                        Some(Rule::Items { first, .. }) => first,
                        _ => Vec::new(),
                    };
                    Rule::Items { first, rest: Some(self.add(value, keyword)?) }
                }
                "allOf" => Rule::AllOf(self.add_each(value, keyword)?),
                "anyOf" => Rule::AnyOf(Branches::new(self.add_each(value, keyword)?)),
                "oneOf" => Rule::OneOf(Branches::new(self.add_each(value, keyword)?)),
                "not" => Rule::Not(self.add(value, keyword)?),
                "uniqueItems" if value == false => continue,
                _ => assertion(keyword, value, self.is_rewritten).ok_or(keyword)?,
            };
            rules.push(rule);
        }
        #[cfg(feature = "full-schema")]
        if self.is_rewritten {
            for keyword in extended::ORDER.into_iter().filter(|it| keywords.contains_key(*it)) {
                let rule = self.extended(id, keywords, keyword).ok_or(keyword)?;
                rules.push(Rule::Extended(rule.into()));
            }
        }
        Ok(rules)
    }

    fn add_members(
        &mut self,
        members: &mut Members,
        keyword: &'a str,
        value: &'a Value,
    ) -> Result<(), &'a str> {
        if keyword == "additionalProperties" {
            members.others = Some(self.add(value, keyword)?);
            return Ok(());
        }
        for (name, schema) in value.as_object().ok_or(keyword)? {
            let id = self.add(schema, keyword)?;
            // A key must have one schema at most.
            let is_alone = members.named.is_empty() && members.numbered.is_none();
            match (keyword, name.as_str()) {
                ("properties", _) => _ = members.named.insert(name.clone(), id),
                #[cfg(feature = "full-schema")]
                _ if self.is_rewritten => {
                    members.patterns.push((crate::schema::pattern::Pattern::new(name, false), id));
                }
                (_, r"^\d+$") if is_alone => members.numbered = Some(("", id)),
                (_, r"^-?\d+$") if is_alone => members.numbered = Some(("-", id)),
                _ => return Err(keyword),
            }
        }
        Ok(())
    }

    /// Resolves references. Each must be a pointer, with nothing to unescape, to a subschema.
    fn link(&mut self, root: &'a Value) -> Option<()> {
        let is_literal = |byte: u8| byte.is_ascii_alphanumeric() || b"/$_-.".contains(&byte);
        let resolver = Resolver::new(root);
        for &(id, schema) in &self.referrers {
            let reference = resolver.references(schema).next()?;
            let pointer = reference.text.strip_prefix('#')?;
            let target = self.ids.get(&std::ptr::from_ref(*reference.targets.first()?))?;
            // Draft 7 ignores what stands beside a reference.
            if !pointer.bytes().all(is_literal) || self.is_draft_7 && !self.schemas[id].is_empty() {
                return None;
            }
            self.schemas[id].reserve_exact(1);
            self.schemas[id].push(Rule::Ref(*target));
        }
        Some(())
    }
}
