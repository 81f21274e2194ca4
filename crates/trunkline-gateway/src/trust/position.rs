//! The position of a value in a definition, which decides how it is compared with its pin.
//!
//! A key means something only where it stands: `description` under `properties` is an argument, and
//! `required` under `default` is data.

use trunkline::schema::Subschemas;

use super::ItemKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    Tool,
    Prompt,
    Template,
    Annotations,
    Meta,
    /// A prompt's list of arguments.
    Arguments,
    Argument,
    Schema(SchemaRole),
    Properties(SchemaRole),
    /// `$defs` and the like.
    Definitions(SchemaRole),
    /// Schemas by a pattern, or by the name of a member that they depend on.
    SchemasByKey(SchemaRole),
    /// The branches of `allOf`, `anyOf` or `oneOf`.
    Branches(SchemaRole),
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
pub(super) enum SchemaRole {
    Input,
    Output,
}

impl Position {
    pub(super) fn of(kind: ItemKind) -> Self {
        match kind {
            ItemKind::Instructions => Self::Prose,
            ItemKind::Prompt => Self::Prompt,
            ItemKind::Template => Self::Template,
            ItemKind::Tool => Self::Tool,
        }
    }

    pub(super) fn member(self, key: &str) -> Self {
        use Position::*;
        match (self, key) {
            (Tool | Prompt | Template | Argument | Schema(_), "description" | "title")
            | (Annotations, "title") => Prose,
            (Tool, "inputSchema") => Schema(SchemaRole::Input),
            (Tool, "outputSchema") => Schema(SchemaRole::Output),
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
            // A list in a schema's position is a tuple.
            Self::Branches(of) | Self::Schema(of) => Self::Schema(of),
            _ => Self::Data,
        }
    }

    fn keyword(keyword: &str, of: SchemaRole) -> Self {
        match keyword {
            "properties" => Self::Properties(of),
            "$defs" | "definitions" => Self::Definitions(of),
            "dependentRequired" | "dependencies" => Self::SetsByKey,
            "default" => Self::Default,
            "required" | "enum" | "type" | "examples" => Self::Set,
            "prefixItems" => Self::Schema(of),
            _ => match Subschemas::under(keyword) {
                Some(Subschemas::One) => Self::Schema(of),
                Some(Subschemas::List) => Self::Branches(of),
                Some(Subschemas::ByName) => Self::SchemasByKey(of),
                None => Self::Data,
            },
        }
    }
}
