//! The schemas layer: checks that clients can use each tool's schemas and description.

use trunkline::Limits;
use trunkline::model::List;
use trunkline::schema::{LenientSchema, MirroredArguments, Schema};
use trunkline::wire::{Object, Raw};

use super::report::{Findings, Layer};
use crate::text::counted;

pub(super) fn check(tools: &[Object], is_modern: bool, findings: &mut Findings) {
    let (mut invalid, mut marks, mut undescribed) = (Vec::new(), Vec::new(), Vec::new());
    let mut unportable = Vec::new();
    for tool in tools {
        let name = tool.text("name").unwrap_or_default();
        let before = invalid.len();
        let input =
            tool.get("inputSchema").map_or(Some("it is missing".into()), |it| fault(it, true));
        invalid.extend(input.map(|fault| format!("{name}: inputSchema: {fault}")));
        // Only 2026-07-28 lets structured content be other than an object.
        let output = output_schema(tool).and_then(|it| fault(it, !is_modern));
        invalid.extend(output.map(|fault| format!("{name}: outputSchema: {fault}")));
        if invalid.len() == before {
            unportable.extend(unsupported(tool).map(|fault| format!("{name}: {fault}")));
        }
        if let Err(error) = MirroredArguments::of(&tool.clone().into()) {
            marks.push(format!("{name}: {error}"));
        }
        if tool.text("description").is_none_or(|it| it.trim().is_empty()) {
            undescribed.push(name.into_owned());
        }
    }
    findings.add(Layer::Schemas.pass(match tools.len() {
        0 => "No tools, so no schemas".into(),
        count => format!(
            "{} with valid schemas, within the providers' known limits",
            counted(count, "tool")
        ),
    }));
    let advice = "Correct the schema. One bad tool makes some clients drop the whole list.";
    let check = Layer::Schemas.fail("invalid", "A tool's schema is invalid");
    findings.add_cases(check.advice(advice), invalid);
    let check = Layer::Schemas.warn("unsupported", "Some clients can't use parts of these schemas");
    let advice = "Correct or remove them. Write patterns for JavaScript with its `u` flag.";
    findings.add_cases(check.advice(advice), unportable);
    let check = Layer::Schemas.warn("header", "Modern clients on HTTP must leave out these tools");
    findings.add_cases(check.advice("Correct or remove the x-mcp-header mark."), marks);
    let check = Layer::Schemas.warn("undescribed", "These tools have no description");
    let advice = "Say what each does and when to use it. A model has little else to choose by.";
    findings.add_cases(check.advice(advice), undescribed);
}

pub(super) fn output_schema(tool: &Object) -> Option<&Raw> {
    tool.get("outputSchema").filter(|it| it.json() != "null")
}

/// A schema feature that only some clients support, such as a pattern that only Python accepts.
fn unsupported(tool: &Object) -> Option<String> {
    let skipped = ["inputSchema", "outputSchema"].into_iter().find_map(|key| {
        let schema = tool.get(key).filter(|it| it.is_object())?;
        Some(format!("{key}: {}", LenientSchema::new(schema, &Limits::default()).faults()?))
    });
    skipped.or_else(|| {
        output_schema(tool)?;
        let (_, refused) = List::Tools.without_invalid_fields(tool);
        refused.iter().any(|it| it == "outputSchema").then(|| {
            "outputSchema: Ajv may not compile it, and the TypeScript client then refuses the list"
                .into()
        })
    })
}

fn fault(schema: &Raw, must_be_of_object: bool) -> Option<String> {
    let Some(object) = schema.object() else { return Some("it isn't a JSON object".into()) };
    if let Err(error) = Schema::compile(schema, &Limits::default()) {
        return Some(error.message().trim_start_matches("the schema is unusable: ").into());
    }
    let is_wrong = must_be_of_object && object.text("type").as_deref() != Some("object");
    is_wrong.then(|| "its root lacks \"type\": \"object\"".into())
}
