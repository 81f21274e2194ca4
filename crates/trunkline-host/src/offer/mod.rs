//! Adapts tools to what a provider accepts, and converts the model's arguments back.
//!
//! One definition that a provider refuses fails the whole request. So the model is shown a plainer
//! schema, and its arguments are validated against the server's own.

mod arguments;
mod dialect;
mod inline;
mod merge;
mod names;
mod root;
mod source;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trunkline::schema::{LenientSchema, Schema};
use trunkline::wire::Raw;
use trunkline::{Error, Limits, Outcome, Result, Tool};

use self::source::{MAX_SCHEMA_BYTES, SourceSchema};
use crate::{Provider, ToolSpec};

/// Levels of JSON. Gemini takes 32 schemas within one another, and a property is two levels.
const MAX_DEPTH: usize = 64;

/// Tools as one provider accepts them.
#[derive(Debug, Default)]
pub struct Offer {
    specs: Vec<ToolSpec>,
    offered: BTreeMap<String, Offered>,
    pub(crate) left_out: Vec<LeftOut>,
}

/// A tool that the model is not offered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its name, as listed.
    pub tool: String,
    /// Why not.
    pub reason: String,
}

#[derive(Debug)]
struct Offered {
    tool: Tool,
    source: SourceSchema,
    schema: LenientSchema,
}

impl Offer {
    /// Adapts each tool, or leaves it out. The order of `tools` makes no difference.
    pub fn new(tools: &[Tool], provider: Provider) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for tool in tools {
            by_name.entry(names::of_tool(&tool.name())).or_default().push(tool);
        }
        let mut offer = Self::default();
        for (name, mut candidates) in by_name {
            // A tool whose own name this is comes first.
            candidates.sort_by_key(|tool| (tool.name() != name, tool.name()));
            for (rank, same_name) in candidates.chunk_by(|a, b| a.name() == b.name()).enumerate() {
                let tool = same_name[0];
                let added = if rank > 0 {
                    Err(format!("its name would become {name}, which another tool has"))
                } else if same_name.iter().any(|other| *other != tool) {
                    Err("it is listed more than once, with different definitions".into())
                } else {
                    offer.add(&name, tool, provider)
                };
                if let Err(reason) = added {
                    offer.left_out.push(LeftOut { tool: tool.name().into(), reason });
                }
            }
        }
        offer
    }

    /// What the model is shown, in order of name.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// The tools that couldn't be adapted.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// The original tool for a name that was offered.
    pub fn tool(&self, offered_name: &str) -> Option<&Tool> {
        self.offered.get(offered_name).map(|offered| &offered.tool)
    }

    /// What the model wrote, as the server's schema wants it. Numbers stay as they were written.
    ///
    /// An error is [`Outcome::UnknownTool`] or [`Outcome::InvalidArguments`], worded for the model.
    pub fn arguments(&self, offered_name: &str, written: &str) -> Result<Raw> {
        let offered = self.offered.get(offered_name).ok_or_else(|| self.unknown(offered_name))?;
        arguments::read(written, &offered.source, &offered.schema)
    }

    fn add(&mut self, name: &str, tool: &Tool, provider: Provider) -> Result<(), String> {
        let written = tool.input_schema().cloned().unwrap_or_else(|| json!({}).into());
        let mut source = SourceSchema::new(&written)?;
        let limits = Limits::default();
        let schema = LenientSchema::new(&written, &limits);
        // Nothing is left of one that is too deep, so inlining must refuse it as it is.
        if schema.faults().is_some() && !written.nests_deeper_than(limits.nesting) {
            source = SourceSchema::new(schema.usable())?;
        }
        let root = root::flatten(inline::inline(&source)?)
            .ok_or("its schema doesn't describe an object")?;
        let (parameters, remarks) = dialect::of_root(root, provider);
        validate(&parameters)?;
        let mut description = tool.description().trim().to_owned();
        merge::append(&mut description, &remarks);
        // Gemini requires a description.
        if description.trim().is_empty() {
            description = name.into();
        }
        self.specs.push(ToolSpec { name: name.into(), description, parameters });
        self.offered.insert(name.into(), Offered { tool: tool.clone(), source, schema });
        Ok(())
    }

    fn unknown(&self, name: &str) -> Error {
        let name: String = name.chars().take(2 * names::MAX_LENGTH).collect();
        let similarity = |offered: &&String| strsim::sorensen_dice(offered, &name);
        let nearest = self.offered.keys().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
        let advice = match nearest {
            Some(nearest) if similarity(&nearest) > 0.3 => {
                format!("The nearest name is {nearest:?}")
            }
            Some(_) => "Use one of the tools that you were offered".into(),
            None => "No tools are offered".into(),
        };
        Error::new(Outcome::UnknownTool, format!("there is no tool named {name:?}. {advice}"))
    }
}

/// A reference can lead to a part that no metaschema covered, so the result is checked as well.
fn validate(parameters: &Value) -> Result<(), String> {
    let parameters = Raw::from(parameters.clone());
    if parameters.json().len() > MAX_SCHEMA_BYTES {
        return Err(format!("its schema is over {} KiB once adapted", MAX_SCHEMA_BYTES >> 10));
    }
    if parameters.nests_deeper_than(MAX_DEPTH) {
        return Err(format!("its schema nests more than {MAX_DEPTH} levels deep"));
    }
    Schema::compile(&parameters, &Limits::default()).map(drop).map_err(|it| it.message().into())
}
