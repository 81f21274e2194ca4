//! What each part of a definition is, as far as comparing it with its pin goes.
//!
//! A key means something only where it stands: `description` under `properties` is an argument, and
//! `required` under `default` is data.

use super::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Tool,
    Prompt,
    Template,
    Annotations,
    Meta,
    /// A prompt's list of them.
    Arguments,
    Argument,
    Schema(Use),
    Properties(Use),
    /// `$defs` and the like.
    Definitions(Use),
    /// Schemas by a pattern, or by the name of a member that they depend on.
    SchemasByKey(Use),
    /// The branches of `allOf`, `anyOf` or `oneOf`.
    Branches(Use),
    /// Lists of names, by a name.
    SetsByKey,
    /// A list whose order means nothing.
    Set,
    /// A schema's `default`.
    Default,
    /// A description, a title, or instructions.
    Prose,
    Data,
}

/// What a schema describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Input,
    Output,
}

impl Place {
    pub(super) fn of(kind: Kind) -> Self {
        match kind {
            Kind::Instructions => Self::Prose,
            Kind::Prompt => Self::Prompt,
            Kind::Template => Self::Template,
            Kind::Tool => Self::Tool,
        }
    }

    pub(super) fn member(self, key: &str) -> Self {
        use Place::*;
        match (self, key) {
            (Tool | Prompt | Template | Argument | Schema(_), "description" | "title")
            | (Annotations, "title") => Prose,
            (Tool, "inputSchema") => Schema(Use::Input),
            (Tool, "outputSchema") => Schema(Use::Output),
            (Tool | Template, "annotations") => Annotations,
            (Prompt, "arguments") => Arguments,
            (Tool | Prompt | Template, "_meta") => Meta,
            (Tool | Prompt | Template, "icons")
            | (Annotations, "audience")
            | (Meta, "tags" | "scopes" | "visibility")
            | (SetsByKey, _) => Set,
            (Meta, _) => Meta,
            (Properties(of) | Definitions(of) | SchemasByKey(of), _) => Schema(of),
            (Schema(of), keyword) => Self::keyword(keyword, of),
            _ => Data,
        }
    }

    pub(super) fn item(self) -> Self {
        match self {
            Self::Arguments => Self::Argument,
            // A list in a schema's place is a tuple.
            Self::Branches(of) | Self::Schema(of) => Self::Schema(of),
            _ => Self::Data,
        }
    }

    fn keyword(keyword: &str, of: Use) -> Self {
        match keyword {
            "properties" => Self::Properties(of),
            "$defs" | "definitions" => Self::Definitions(of),
            "patternProperties" | "dependentSchemas" => Self::SchemasByKey(of),
            "allOf" | "anyOf" | "oneOf" => Self::Branches(of),
            "dependentRequired" | "dependencies" => Self::SetsByKey,
            "default" => Self::Default,
            "required" | "enum" | "type" | "examples" => Self::Set,
            "items"
            | "prefixItems"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else"
            | "contentSchema" => Self::Schema(of),
            _ => Self::Data,
        }
    }
}
