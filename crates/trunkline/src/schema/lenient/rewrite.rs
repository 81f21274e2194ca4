//! Rewriting one subschema, keyword by keyword. Unknown keywords are left out.

use serde_json::{Map, Value, json};

use super::keywords::{self, Draft};
use super::patterns::Pattern;
use super::repair::Repairer;
use crate::schema::Subschemas::{self, ByName, List, One};
use crate::schema::pattern::BACKTRACKING;

const INVALID: &str = "is invalid";
const OLDER: &str = "is in the form of an older draft";
const BAD_PATTERN: &str = "is not a JavaScript pattern, or is too large";
const REPEATS_A_CAPTURE: &str = "has both a backreference and a repeated group";
const OVER_BUDGET: &str = "is past the limit on the size of all its patterns together";

const BYTES_PER_REFERENCE: usize = 512;

/// A subschema as far as it is rewritten.
#[derive(Default)]
struct Rewritten<'a> {
    keywords: Map<String, Value>,
    /// The written keywords that were skipped or widened.
    widened: Vec<&'a str>,
    /// Whether it isn't known which members `additionalProperties` is for.
    has_unknown_members: bool,
}

impl<'a> Repairer<'a> {
    pub(super) fn rewrite(&mut self, schema: &'a Value) -> Value {
        let Some(written) = schema.as_object() else {
            if schema.is_boolean() {
                return schema.clone();
            }
            self.skip("", "is not a schema");
            return json!({});
        };
        let mut new = Rewritten::default();
        // The old drafts ignore what stands beside a reference.
        let only_refers = self.draft <= Draft::Seven && schema["$ref"].is_string();
        self.is_portable &= keywords::are_portable(written);
        for (keyword, value) in written {
            let before = self.widenings;
            match keywords::annotation(keyword, value) {
                Some(true) => new.set(keyword, value.clone()),
                Some(false) => self.report(keyword, INVALID),
                // Ajv reads them all the same, and their author meant them.
                None if only_refers || self.draft.predates(keyword) => {
                    let mut ignored = Rewritten::default();
                    self.keyword(schema, keyword, value, &mut ignored);
                    if !ignored.keywords.is_empty() {
                        self.loosen(keyword, "is ignored there by the draft that is declared");
                    }
                }
                None => self.keyword(schema, keyword, value, &mut new),
            }
            new.widened.extend((self.widenings > before).then_some(keyword.as_str()));
        }
        self.references(schema, &mut new);
        new.loosen_dependents();
        if schema["nullable"] == true {
            self.widenings += 1;
            return or_null(new.keywords);
        }
        new.keywords.into()
    }

    fn keyword(&mut self, schema: &Value, keyword: &str, value: &'a Value, new: &mut Rewritten) {
        let is_tuple = schema["items"].get(0).is_some() && !schema["prefixItems"].is_array();
        let holds = Subschemas::under(keyword);
        match (keyword, value) {
            ("type", _) => self.tidied(keyword, value, keywords::types(value), new),
            ("required", _) => self.tidied(keyword, value, keywords::names(value), new),
            ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(is_exclusive)) => {
                self.is_portable = false;
                if self.draft > Draft::Four {
                    self.report(keyword, OLDER);
                }
                let bound = &schema[keyword.replace("exclusiveM", "m")];
                if *is_exclusive && bound.is_number() {
                    new.set(keyword, bound.clone());
                }
            }
            // As `enum` beside `items`, or the null of a serialiser that writes every keyword.
            _ if keywords::contradicts_type(schema, keyword) => {
                self.loosen(keyword, "contradicts `type`");
            }
            ("pattern", Value::String(pattern)) => self.pattern(pattern, new),
            ("items", Value::Array(items)) if is_tuple => {
                if self.draft == Draft::Of2020 {
                    self.report(keyword, OLDER);
                }
                new.set("prefixItems", self.each(keyword, items));
            }
            ("additionalItems", _) if is_tuple => new.set("items", self.under(keyword, value)),
            ("$id" | "$anchor", _) if !value.is_string() => self.report(keyword, INVALID),
            ("$defs" | "definitions", _) if !value.is_object() => self.report(keyword, INVALID),
            // These assert nothing here. A definition is rewritten where it is referred to.
            ("$defs" | "definitions" | "additionalItems" | "contentSchema", _) => {}
            (_, Value::Array(all)) if holds == Some(List) && !all.is_empty() => {
                new.set(keyword, self.each(keyword, all));
            }
            _ if holds == Some(One) => new.set(keyword, self.under(keyword, value)),
            _ if holds == Some(ByName) || keyword == "dependentRequired" => {
                self.table(keyword, value, new)
            }
            _ if holds == Some(List) || keyword == "pattern" => self.skip(keyword, INVALID),
            _ => match keywords::assertion(keyword, value) {
                Some(true) => new.set(keyword, value.clone()),
                Some(false) => self.skip(keyword, INVALID),
                None => {}
            },
        }
    }

    fn tidied(&mut self, keyword: &str, value: &Value, tidy: Option<Value>, new: &mut Rewritten) {
        if tidy.as_ref() != Some(value) {
            self.skip(keyword, INVALID);
        }
        new.keywords.extend(tidy.map(|tidy| (keyword.into(), tidy)));
    }

    fn pattern(&mut self, written: &str, new: &mut Rewritten) {
        match self.read_pattern(written) {
            Pattern::Linear(pattern) => new.set("pattern", pattern.into()),
            Pattern::Backtracking(pattern) => {
                self.widenings += 1;
                new.set(BACKTRACKING, pattern.into());
            }
            Pattern::RepeatsACapture => self.loosen("pattern", REPEATS_A_CAPTURE),
            Pattern::OverBudget => self.loosen("pattern", OVER_BUDGET),
            Pattern::Unusable => self.skip("pattern", BAD_PATTERN),
        }
    }

    fn read_pattern(&mut self, written: &str) -> Pattern {
        let (pattern, is_portable) = self.patterns.read(written);
        self.is_portable &= is_portable;
        pattern
    }

    /// A keyword whose value has a member for each name or pattern.
    fn table(&mut self, keyword: &str, value: &'a Value, new: &mut Rewritten) {
        let Some(members) = value.as_object() else {
            // An empty map is `null` in Go, and `[]` in PHP.
            new.has_unknown_members |= !value.is_null() && *value != json!([]);
            return self.skip(keyword, INVALID);
        };
        self.path.push(keyword.into());
        for (name, member) in members {
            let (keyword, name, member) = match (keyword, keywords::names(member)) {
                ("dependencies" | "dependentRequired", Some(names)) => {
                    ("dependentRequired", name.clone(), names)
                }
                ("dependentRequired", None) => {
                    self.skip(name, INVALID);
                    continue;
                }
                ("patternProperties", _) => {
                    let Pattern::Linear(pattern) = self.read_pattern(name) else {
                        new.has_unknown_members = true;
                        self.skip(name, "is not a JavaScript pattern, or is too costly");
                        continue;
                    };
                    (keyword, pattern, self.under(name, member))
                }
                ("properties", _) => {
                    let before = self.widenings;
                    let member = self.under(name, member);
                    self.note_property(name, before);
                    (keyword, name.clone(), member)
                }
                _ => ("dependentSchemas", name.clone(), self.under(name, member)),
            };
            new.keywords.entry(keyword).or_insert(json!({}))[name] = member;
        }
        self.path.pop();
    }

    fn references(&mut self, schema: &'a Value, new: &mut Rewritten) {
        let before = self.widenings;
        for reference in Vec::from_iter(self.resolver.references(schema)) {
            if !self.grow(BYTES_PER_REFERENCE * reference.targets.len()) {
                return;
            }
            let targets = reference.targets.iter().map(|it| self.refer_to(it, reference.text));
            match &Vec::from_iter(targets)[..] {
                [] => self.skip("$ref", "leads to no part of the schema"),
                [only] if !new.keywords.contains_key("$ref") => {
                    new.set("$ref", only["$ref"].clone())
                }
                several => {
                    self.loosen("$ref", "may lead to several parts, and any of them is taken");
                    new.require(json!({ "anyOf": several }));
                }
            }
        }
        new.widened.extend((self.widenings > before).then_some("$ref"));
    }

    fn each(&mut self, keyword: &str, schemas: &'a [Value]) -> Value {
        let schemas = schemas.iter().enumerate();
        schemas.map(|(index, schema)| self.under(&format!("{keyword}.{index}"), schema)).collect()
    }

    fn under(&mut self, key: &str, schema: &'a Value) -> Value {
        self.path.push(key.into());
        let rewritten = self.rewrite(schema);
        self.path.pop();
        rewritten
    }
}

impl Rewritten<'_> {
    fn set(&mut self, keyword: &str, value: Value) {
        self.keywords.insert(keyword.into(), value);
    }

    fn require(&mut self, schema: Value) {
        if let Value::Array(all) = self.keywords.entry("allOf").or_insert(json!([])) {
            all.push(schema);
        }
    }

    /// Loosens each keyword that would refuse more because another allows more.
    fn loosen_dependents(&mut self) {
        let widened = std::mem::take(&mut self.widened);
        let has = |keyword| widened.contains(&keyword);
        let lacks_tuple = has("prefixItems") && !self.keywords.contains_key("prefixItems");
        self.keywords.retain(|keyword, _| match keyword.as_str() {
            "not" => !has("not"),
            "maxContains" => !has("contains") && !has("minContains"),
            "contains" => !has("minContains"),
            "additionalProperties" => !self.has_unknown_members,
            "items" => !lacks_tuple,
            "unevaluatedItems" | "unevaluatedProperties" => widened.is_empty(),
            _ => true,
        });
        if has("oneOf")
            && let Some(branches) = self.keywords.remove("oneOf")
        {
            self.require(json!({ "anyOf": branches }));
        }
        if has("if") {
            let [test, then, otherwise] =
                ["if", "then", "else"].map(|it| self.keywords.remove(it).unwrap_or(json!({})));
            self.require(json!({ "anyOf": [{ "allOf": [test, then] }, otherwise] }));
        }
    }
}

/// OpenAPI's `nullable`.
fn or_null(keywords: Map<String, Value>) -> Value {
    let is_annotation =
        |(keyword, value): &(String, _)| keywords::annotation(keyword, value).is_some();
    let (mut outer, inner): (Map<_, _>, Map<_, _>) = keywords.into_iter().partition(is_annotation);
    outer.insert("anyOf".into(), json!([inner, { "type": "null" }]));
    outer.into()
}
