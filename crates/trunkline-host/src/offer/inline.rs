//! Rewrites a schema of any draft in plain 2020-12: no references, no boolean subschemas, `oneOf`
//! as `anyOf`, `const` as `enum`, `allOf` merged, and properties under their offered names.

use serde_json::{Map, Value, json};
use trunkline::schema::Resolver;

use super::merge::{Node, describe, merge};
use super::source::{MAX_SCHEMA_BYTES, SourceSchema, as_slice, members, required};

/// The limit on nested subschemas and references.
const MAX_DEPTH: usize = 64;

/// The size charged for each subschema, apart from its names and values.
const NODE_BYTES: usize = 8;

/// `None` is the schema that nothing fits. An error says why the tool is left out.
type Inlined = Result<Option<Node>, String>;

pub(super) fn inline(source: &SourceSchema) -> Result<Node, String> {
    let resolver = Resolver::new(&source.root);
    let mut inliner = Inliner { source, resolver: &resolver, path: Vec::new(), bytes: 0 };
    inliner.node(&source.root)?.ok_or_else(|| "its schema allows no arguments at all".into())
}

struct Inliner<'a> {
    source: &'a SourceSchema,
    resolver: &'a Resolver<'a>,
    path: Vec<&'a Value>,
    bytes: usize,
}

impl<'a> Inliner<'a> {
    fn node(&mut self, schema: &'a Value) -> Inlined {
        self.charge(NODE_BYTES)?;
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Bool(fits) => return Ok(fits.then(Node::new)),
            _ => return Err("its schema has a part that is neither an object nor a boolean".into()),
        };
        if self.path.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return self.recursion_stub(schema).map(Some);
        }
        if self.path.len() == MAX_DEPTH {
            return Err(format!("its schema nests more than {MAX_DEPTH} levels deep"));
        }
        self.path.push(schema);
        let mut node = Node::new();
        for (keyword, value) in keywords {
            self.keyword(schema, keyword, value, &mut node)?;
        }
        let parts = self.parts(schema)?;
        self.path.pop();
        Ok(parts.into_iter().try_fold(node, |mut node, part| {
            merge(&mut node, part?);
            Some(node)
        }))
    }

    fn keyword(
        &mut self,
        schema: &'a Value,
        keyword: &str,
        value: &'a Value,
        node: &mut Node,
    ) -> Result<(), String> {
        let (keyword, value) = match keyword {
            "properties" => (keyword, self.properties(schema)?.into()),
            "required" => {
                let names = required(schema).map(|name| self.source.offered_name(name));
                (keyword, self.copy(&names.collect())?)
            }
            "items" | "prefixItems" if value.is_array() => {
                let items = as_slice(value).iter().map(|item| self.subschema(item));
                ("prefixItems", items.collect::<Result<_, _>>()?)
            }
            "additionalItems" if schema["items"].is_array() => ("items", self.subschema(value)?),
            "items"
            | "additionalProperties"
            | "unevaluatedItems"
            | "unevaluatedProperties"
            | "propertyNames"
            | "contains"
            | "not"
            | "if"
            | "then"
            | "else" => (keyword, self.subschema(value)?),
            "patternProperties" | "dependentSchemas" | "dependencies" => {
                let mut inlined = Map::new();
                for (name, member) in members(schema, keyword) {
                    self.charge(name.len())?;
                    let member = match member {
                        Value::Array(_) => self.copy(member)?,
                        _ => self.subschema(member)?,
                    };
                    inlined.insert(name.into(), member);
                }
                (keyword, inlined.into())
            }
            "const" => ("enum", json!([self.copy(value)?])),
            "enum" if schema.get("const").is_some() => return Ok(()),
            // Draft 4 makes a bound exclusive with a flag beside it.
            "minimum" if schema["exclusiveMinimum"] == true => {
                ("exclusiveMinimum", self.copy(value)?)
            }
            "maximum" if schema["exclusiveMaximum"] == true => {
                ("exclusiveMaximum", self.copy(value)?)
            }
            "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => return Ok(()),
            _ if COPIED.contains(&keyword) => (keyword, self.copy(value)?),
            _ => return Ok(()),
        };
        node.insert(keyword.into(), value);
        Ok(())
    }

    /// The other schemas that a value must fit here.
    fn parts(&mut self, schema: &'a Value) -> Result<Vec<Option<Node>>, String> {
        let mut parts = Vec::new();
        for reference in self.resolver.references(schema) {
            let target = reference.targets.first().ok_or_else(|| {
                let reference: String = reference.text.chars().take(200).collect();
                format!("its schema refers to {reference:?}, which is not a part of it")
            })?;
            parts.push(self.node(target)?);
        }
        for part in as_slice(&schema["allOf"]) {
            parts.push(self.node(part)?);
        }
        for keyword in ["anyOf", "oneOf"].into_iter().filter(|it| schema[it].is_array()) {
            let mut branches = Vec::new();
            for branch in as_slice(&schema[keyword]) {
                branches.extend(self.node(branch)?);
            }
            parts.push(match branches.len() {
                0 | 1 => branches.pop(),
                _ => Some(Node::from_iter([("anyOf".into(), branches.into())])),
            });
        }
        Ok(parts)
    }

    fn properties(&mut self, schema: &'a Value) -> Result<Node, String> {
        let mut properties = Node::new();
        for (name, property) in members(schema, "properties") {
            self.charge(name.len())?;
            let Some(mut property) = self.node(property)? else { continue };
            let offered = self.source.offered_name(name);
            if offered != name {
                describe(&mut property, &format!("The tool calls this {}.", Value::from(name)));
            }
            properties.insert(offered.into(), property.into());
        }
        Ok(properties)
    }

    /// The placeholder for a recursive reference.
    fn recursion_stub(&mut self, schema: &'a Value) -> Result<Node, String> {
        let mut node = Node::new();
        if let Some(kind) = schema.get("type") {
            node.insert("type".into(), self.copy(kind)?);
        }
        let names: Vec<_> =
            members(schema, "properties").map(|(name, _)| self.source.offered_name(name)).collect();
        let text = match names.as_slice() {
            [] => "Recursive: of the same form as the value that holds it.".into(),
            names => format!("Recursive: like the enclosing object with {}.", names.join(", ")),
        };
        self.charge(text.len())?;
        describe(&mut node, &text);
        Ok(node)
    }

    fn subschema(&mut self, schema: &'a Value) -> Result<Value, String> {
        Ok(self.node(schema)?.map_or(false.into(), Value::Object))
    }

    fn copy(&mut self, value: &Value) -> Result<Value, String> {
        self.charge(value.to_string().len())?;
        Ok(value.clone())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > MAX_SCHEMA_BYTES {
            let max = MAX_SCHEMA_BYTES >> 10;
            return Err(format!("its schema is over {max} KiB with its references inlined"));
        }
        Ok(())
    }
}

/// Keywords that hold no subschema, and tell the model something.
const COPIED: &[&str] = &[
    "type",
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "enum",
    "format",
    "pattern",
    "contentEncoding",
    "contentMediaType",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "dependentRequired",
];
