//! Recognises how the official SDKs and FastMCP word a rejected call. Most report a failed tool.

use self::Meaning::{Ambiguous, BadArgs, Missing};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Missing,
    BadArgs,
    /// The same words are used for rejected arguments and for a tool that failed.
    Ambiguous,
}

/// In lower case and without quotes. `@` is the tool's name, `#` a number and `*` any ending.
const MESSAGES: &[(&str, Meaning, &str)] = &[
    ("tool @ not found", Missing, "the TypeScript SDK"),
    ("tool @ disabled", Missing, "the TypeScript SDK"),
    ("unknown tool: @", Missing, "the Python and C# SDKs and FastMCP"),
    ("unknown tool @", Missing, "the Go SDK"),
    ("tool not found", Missing, "the Rust SDK"),
    ("unknown tool: invalid_tool_name", Missing, "the Java SDK"),
    ("input validation error: *", BadArgs, "the TypeScript and Python SDKs"),
    ("invalid arguments for tool @: *", BadArgs, "the TypeScript SDK"),
    ("error executing tool @: # validation error for @arguments*", BadArgs, "the Python SDK"),
    ("error executing tool @: # validation errors for @arguments*", BadArgs, "the Python SDK"),
    ("# validation error for call[*", BadArgs, "FastMCP"),
    ("# validation errors for call[*", BadArgs, "FastMCP"),
    ("validating arguments: *", BadArgs, "the Go SDK"),
    ("failed to deserialize parameters: *", BadArgs, "the Rust SDK"),
    ("tool (@) input validation failed: *", BadArgs, "the Java SDK"),
    ("an error occurred invoking @.", Ambiguous, "the C# SDK"),
    ("error calling tool @", Ambiguous, "FastMCP"),
];

/// The meaning of the text and the SDK that writes it, if it matches a known message.
pub(super) fn recognise(text: &str, tool: &str) -> Option<(Meaning, &'static str)> {
    let text = text.trim().to_lowercase().replace(['\'', '"'], "");
    let text = text.trim_start_matches("mcp error -32602: ");
    let tool = tool.to_lowercase();
    let known = MESSAGES.iter().find(|(pattern, ..)| fits(pattern, text, &tool).is_some());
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
