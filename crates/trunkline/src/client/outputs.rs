//! Holding a tool's structured results to the schema that it declared.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;

use super::cache::{Epoch, Items};
use crate::model::Tool;
#[cfg(feature = "full-schema")]
use crate::schema::LenientSchema as Schema;
#[cfg(not(feature = "full-schema"))]
use crate::schema::Schema;
use crate::wire::Raw;
use crate::{Limits, Result};

const MOST_SCHEMAS: usize = 1024;

/// The output schemas of the tools called so far. They outlive the list's freshness, or every call
/// to a server that allows no caching would cost a list.
#[derive(Default)]
pub(super) struct OutputSchemas(Mutex<Known>);

#[derive(Default)]
struct Known {
    epoch: Epoch,
    /// `None` for a tool that has no schema.
    by_tool: HashMap<String, Option<Arc<Schema>>>,
}

impl OutputSchemas {
    /// Whether the tool is known, as of `epoch`, to be allowed this result.
    pub(super) fn vouch_for(&self, tool: &str, value: &Raw, epoch: Epoch) -> bool {
        let known = self.0.lock();
        let schema = known.by_tool.get(tool).filter(|_| known.epoch == epoch).cloned();
        drop(known);
        schema.is_some_and(|schema| schema.is_none_or(|schema| schema.check(value).is_ok()))
    }

    /// Checks a result against the tool's definition in `tools`, and remembers that.
    pub(super) fn check(
        &self,
        tool: &str,
        value: &Raw,
        tools: &Items,
        epoch: Epoch,
        limits: &Limits,
    ) -> Result<()> {
        let definition =
            tools.iter().filter_map(Raw::object).map(Tool::from).find(|it| it.name() == tool);
        let schema = definition.and_then(|it| Some(compile(it.output_schema()?, limits)));
        let schema = schema.transpose()?.map(Arc::new);
        let mut known = self.0.lock();
        if known.epoch != epoch || known.by_tool.len() >= MOST_SCHEMAS {
            *known = Known { epoch, ..Known::default() };
        }
        known.by_tool.insert(tool.to_owned(), schema.clone());
        drop(known);
        schema.map_or(Ok(()), |schema| schema.check(value))
    }
}

#[cfg(feature = "full-schema")]
fn compile(schema: &Raw, limits: &Limits) -> Result<Schema> {
    Ok(Schema::new(schema, limits))
}

/// A schema that isn't plain may be sound, and the caller would take its result for a checked one.
#[cfg(not(feature = "full-schema"))]
fn compile(schema: &Raw, limits: &Limits) -> Result<Schema> {
    Schema::compile(schema, limits)
}
