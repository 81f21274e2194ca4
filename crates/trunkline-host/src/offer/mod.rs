//! Tools as one provider accepts them, and the way back from what the model wrote.
//!
//! One definition that a provider refuses fails the whole request. So the model is shown a plainer
//! schema, and its arguments are held to the server's own.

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

use self::source::{MOST_BYTES, Source};
use crate::{Provider, ToolSpec};

/// Levels of JSON. Gemini takes 32 schemas within one another, and a property is two levels.
const DEEPEST: usize = 64;

/// Tools as one provider accepts them.
#[derive(Debug, Default)]
pub struct Offer {
    specs: Vec<ToolSpec>,
    offered: BTreeMap<String, Offered>,
    left_out: Vec<LeftOut>,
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
    source: Source,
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
        for (name, mut rivals) in by_name {
            // A tool whose own name this is comes first.
            rivals.sort_by_key(|tool| (tool.name() != name, tool.name()));
            for (rank, namesakes) in rivals.chunk_by(|a, b| a.name() == b.name()).enumerate() {
                let tool = namesakes[0];
                let added = if rank > 0 {
                    Err(format!("its name would become {name}, which another tool has"))
                } else if namesakes.iter().any(|other| *other != tool) {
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

    pub(crate) fn without(mut self, withheld: Vec<LeftOut>) -> Self {
        self.left_out.extend(withheld);
        self
    }

    fn add(&mut self, name: &str, tool: &Tool, provider: Provider) -> Result<(), String> {
        let written = tool.input_schema().cloned().unwrap_or_else(|| json!({}).into());
        let mut source = Source::new(&written)?;
        let limits = Limits::default();
        let schema = LenientSchema::new(&written, &limits);
        // Nothing is left of one that is too deep, so inlining must refuse it as it is.
        if schema.faults().is_some() && !written.nests_deeper_than(limits.nesting) {
            source = Source::new(schema.usable())?;
        }
        let plain = inline::inline(&source)?;
        let (parameters, remarks) = dialect::of_root(root::flatten(plain)?, provider);
        vet(&parameters)?;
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
        let name: String = name.chars().take(2 * names::LONGEST).collect();
        let likeness = |offered: &&String| strsim::sorensen_dice(offered, &name);
        let nearest = self.offered.keys().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let advice = match nearest {
            Some(nearest) if likeness(&nearest) > 0.3 => format!("The nearest name is {nearest:?}"),
            Some(_) => "Use one of the tools that you were offered".into(),
            None => "No tools are offered".into(),
        };
        Error::new(Outcome::UnknownTool, format!("there is no tool named {name:?}. {advice}"))
    }
}

/// A reference can lead to a part that no metaschema covered, so the result is checked as well.
fn vet(parameters: &Value) -> Result<(), String> {
    let parameters = Raw::from(parameters.clone());
    if parameters.json().len() > MOST_BYTES {
        return Err(format!("its schema is over {} KiB once adapted", MOST_BYTES >> 10));
    }
    if parameters.nests_deeper_than(DEEPEST) {
        return Err(format!("its schema nests more than {DEEPEST} levels deep"));
    }
    Schema::compile(&parameters, &Limits::default()).map(drop).map_err(|it| it.message().into())
}
