//! Model Context Protocol servers and clients.

mod limits;
pub use limits::Limits;

/// What a server may ask of a client in the middle of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AskKind {
    /// The user fills in a form.
    Form,
    /// The user visits a page.
    Url,
    /// The client's model writes a message.
    Sampling,
    /// The client names the directories that it works in.
    Roots,
}

/// How a peer opens a conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Era {
    /// Either.
    #[default]
    Auto,
    /// No handshake.
    Modern,
    /// With `initialize`.
    Legacy,
}
