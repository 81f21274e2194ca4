//! The clients that limit how many tools they accept.

/// The known caps, lowest first.
pub const TOOL_CAPS: &[ToolCap] = &[
    ToolCap { client: "Cursor", tools: 40, limit: "some versions of Cursor take 40" },
    ToolCap { client: "Windsurf", tools: 100, limit: "Windsurf takes 100" },
    ToolCap { client: "VS Code", tools: 128, limit: "VS Code takes 128" },
];

/// The most tools that a client accepts from all its servers together.
#[derive(Debug)]
#[non_exhaustive]
pub struct ToolCap {
    /// The client's name.
    pub client: &'static str,
    /// The cap.
    pub tools: usize,
    /// The cap as a clause for a message.
    pub limit: &'static str,
}
