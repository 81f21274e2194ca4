//! How the official SDKs and FastMCP word a refused call. Most of them report one as a failed tool.

/// What a wording stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Missing,
    Misused,
    /// The same words serve for refused arguments and for a tool that failed.
    Masked,
}

/// In lower case and without quotes. `@` is the tool's name, `#` a number and `*` any ending.
const WORDINGS: &[(&str, Meaning, &str)] = &[
    ("tool @ not found", Meaning::Missing, "the TypeScript SDK"),
    ("tool @ disabled", Meaning::Missing, "the TypeScript SDK"),
    ("unknown tool: @", Meaning::Missing, "the Python and C# SDKs and FastMCP"),
    ("unknown tool @", Meaning::Missing, "the Go SDK"),
    ("tool not found", Meaning::Missing, "the Rust SDK"),
    ("unknown tool: invalid_tool_name", Meaning::Missing, "the Java SDK"),
    ("input validation error: *", Meaning::Misused, "the TypeScript and Python SDKs"),
    ("invalid arguments for tool @: *", Meaning::Misused, "the TypeScript SDK"),
    (
        "error executing tool @: # validation error for @arguments*",
        Meaning::Misused,
        "the Python SDK",
    ),
    (
        "error executing tool @: # validation errors for @arguments*",
        Meaning::Misused,
        "the Python SDK",
    ),
    ("# validation error for call[*", Meaning::Misused, "FastMCP"),
    ("# validation errors for call[*", Meaning::Misused, "FastMCP"),
    ("validating arguments: *", Meaning::Misused, "the Go SDK"),
    ("failed to deserialize parameters: *", Meaning::Misused, "the Rust SDK"),
    ("tool (@) input validation failed: *", Meaning::Misused, "the Java SDK"),
    ("an error occurred invoking @.", Meaning::Masked, "the C# SDK"),
    ("error calling tool @", Meaning::Masked, "FastMCP"),
];

/// What the text means and whose it is, if it is one of those wordings from its very start.
pub(super) fn recognise(text: &str, tool: &str) -> Option<(Meaning, &'static str)> {
    let text = text.trim().to_lowercase().replace(['\'', '"'], "");
    let text = text.trim_start_matches("mcp error -32602: ");
    let tool = tool.to_lowercase();
    let known = WORDINGS.iter().find(|(pattern, ..)| fits(pattern, text, &tool).is_some());
    known.map(|(_, meaning, whose)| (*meaning, *whose))
}

fn fits(pattern: &str, mut text: &str, tool: &str) -> Option<()> {
    for sign in pattern.chars() {
        text = match sign {
            '*' => return Some(()),
            '@' => text.strip_prefix(tool)?,
            '#' => text.trim_start_matches(|c: char| c.is_ascii_digit()),
            _ => text.strip_prefix(sign)?,
        };
    }
    text.is_empty().then_some(())
}
