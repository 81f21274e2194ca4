//! What a policy is asked, and what it answers.

use std::fmt;
use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::schema::Unchecked;
use trunkline::wire::Raw;

/// What a caller wants to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// Call a tool.
    Call,
    /// Read a resource.
    Read,
    /// Get a prompt.
    Get,
}

/// One call, read or get.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Question<'a> {
    /// Who asks.
    pub principal: &'a Principal,
    /// Whether it is a call, a read or a get.
    pub action: Action,
    /// The server's name in the configuration.
    pub server: &'a str,
    /// The server's own name for the tool or the prompt, or its own URI.
    pub name: &'a str,
    /// The arguments of a call or a get.
    pub arguments: Option<&'a Raw>,
    /// The tool's `inputSchema`: which arguments it declares, with their types and defaults. With
    /// `None`, every argument counts as declared.
    pub schema: Option<&'a Raw>,
    /// The arguments that validation let pass without checking their types.
    pub unchecked: Option<&'a Unchecked>,
}

/// The policy's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// What is to happen.
    pub verdict: Verdict,
    /// The deciding rule's `@id`, or else its file and line. `None` if no rule decided.
    pub rule: Option<Arc<str>>,
}

/// What is to happen to a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It runs.
    Allow,
    /// It runs if the caller's user says yes.
    Confirm,
    /// It runs if someone else in each of these groups says yes.
    Approval(Vec<String>),
    /// It doesn't run. The reason is safe to show the caller.
    Deny(String),
}

/// A [`Decision`] with what only the policy's author may see.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Explanation {
    /// The answer.
    pub decision: Decision,
    /// The deciding rule as it is written.
    pub text: Option<Arc<str>>,
    /// Why that rule failed to evaluate, if it did. It may quote the arguments.
    pub error: Option<String>,
}

impl<'a> Question<'a> {
    /// A question with no arguments and no schema.
    pub fn new(principal: &'a Principal, action: Action, server: &'a str, name: &'a str) -> Self {
        Self { principal, action, server, name, arguments: None, schema: None, unchecked: None }
    }
}

impl Verdict {
    /// Its name in the audit log: `allow`, `confirm`, `approval` or `deny`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Confirm => "confirm",
            Self::Approval(_) => "approval",
            Self::Deny(_) => "deny",
        }
    }
}

impl Action {
    pub(super) const ALL: [Self; 3] = [Self::Call, Self::Read, Self::Get];

    /// Its name in a policy: `call`, `read` or `get`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Read => "read",
            Self::Get => "get",
        }
    }

    pub(super) fn resource_type(self) -> &'static str {
        match self {
            Self::Call => "Tool",
            Self::Read => "Resource",
            Self::Get => "Prompt",
        }
    }
}

// Arguments and URIs may hold secrets.
impl fmt::Debug for Question<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Question")
            .field("principal", &self.principal.name())
            .field("action", &self.action)
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}
