//! Decides who may call which MCP tool, read which resource and get which prompt, by a policy
//! written in [Cedar](https://www.cedarpolicy.com).
//!
//! ```
//! use serde_json::json;
//! use trunkline::endpoint::Principal;
//! use trunkline_policy::{Action, Policy, Question, Verdict};
//!
//! let rules = r#"
//!     permit (principal in Group::"helpdesk", action, resource in Server::"desk");
//!     forbid (principal, action, resource) when { context.arguments.user == "ceo" };
//! "#;
//! let policy = Policy::parse("policy.cedar".as_ref(), rules.as_bytes()).unwrap();
//!
//! let ada = Principal::new("ada", ["helpdesk".into()]);
//! let reset = |user: &str| {
//!     let arguments = json!({ "user": user }).into();
//!     let mut question = Question::new(&ada, Action::Call, "desk", "reset_password");
//!     question.arguments = Some(&arguments);
//!     policy.decide(&question).verdict
//! };
//! assert_eq!(reset("bob"), Verdict::Allow);
//! assert!(matches!(reset("CEO "), Verdict::Deny(_)));
//! ```
//!
//! It is stricter than Cedar alone. A rule that fails to evaluate denies. Arguments are plain data,
//! never entities. And a rule holds for every way that a server may read an argument or a URI, so
//! `"CEO "` above is denied too.
//!
//! [`Policy::check`] finds rules that don't fit what the servers list.

mod arguments;
mod cache;
mod check;
mod comparison;
mod condition;
mod datum;
mod declared;
mod glob;
mod judgement;
mod native;
mod near;
mod parse;
mod possible;
mod reads;
mod residue;
mod rule;
mod selection;
mod spelling;
mod subject;
mod types;
mod unchecked;
mod uri;

use std::fmt;
use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::schema::Unchecked;
use trunkline::wire::Raw;

pub use arguments::ambiguous_arguments;
pub use check::{Lists, ServerDescription};
pub use parse::{Finding, Source};
pub use subject::id_prefix;

use self::cache::Cache;
use self::glob::Glob;
use self::judgement::Judgement;
use self::rule::Rule;
use self::selection::Selection;
use self::subject::{Name, Subject};

/// One version of the policy file, ready to decide.
pub struct Policy {
    rules: Vec<Arc<Rule>>,
    digest: String,
    cache: Cache,
}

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
    /// For what.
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
    /// What validation let pass without checking it, and is therefore in doubt.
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

impl Policy {
    /// Decides one request.
    pub fn decide(&self, question: &Question<'_>) -> Decision {
        self.explain(question).decision
    }

    /// [`Policy::decide`], with the rule's text.
    pub fn explain(&self, question: &Question<'_>) -> Explanation {
        let Question { principal, action, server, name, arguments, schema, unchecked } = *question;
        match action {
            Action::Read => self.judge_uri(principal, server, name).into(),
            _ => self
                .select(principal, action, server, name)
                .judge(arguments, schema, unchecked)
                .into(),
        }
    }

    /// Whether some arguments could get this request allowed, confirmed or approved.
    pub fn could_allow(
        &self,
        principal: &Principal,
        action: Action,
        server: &str,
        name: &str,
    ) -> bool {
        match action {
            Action::Read => !self.judge_uri(principal, server, name).is_denial(),
            _ => self.select(principal, action, server, name).could_allow,
        }
    }

    /// Whether some URI of this template could be read.
    pub fn could_read_template(&self, principal: &Principal, server: &str, template: &str) -> bool {
        if !template.contains('{') {
            return self.could_allow(principal, Action::Read, server, template);
        }
        self.could_allow_any(principal, Action::Read, server, &uri::expansions(template))
    }

    /// Whether anything of this server could be called, read or got.
    pub fn could_use_server(&self, principal: &Principal, server: &str) -> bool {
        let anything = Glob::anything();
        Action::ALL.iter().any(|action| self.could_allow_any(principal, *action, server, &anything))
    }

    /// The SHA-256 of the file, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// How many rules there are.
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    fn could_allow_any(
        &self,
        principal: &Principal,
        action: Action,
        server: &str,
        names: &Glob,
    ) -> bool {
        let subject = Subject::new(principal, action, server, Name::AnyOf(names));
        selection::could_allow(&self.rules, &subject)
    }

    fn select(
        &self,
        principal: &Principal,
        action: Action,
        server: &str,
        name: &str,
    ) -> Arc<Selection> {
        self.cache.get_or_insert(principal, action, server, name, || {
            Selection::new(&self.rules, &Subject::new(principal, action, server, Name::Known(name)))
        })
    }

    fn judge_uri(&self, principal: &Principal, server: &str, uri: &str) -> Judgement {
        let readings = match uri::read(uri) {
            Ok(readings) => readings,
            Err(doubt) => return Judgement::refusal(format!("The URI {doubt}.")),
        };
        let judge =
            |uri: &str| self.select(principal, Action::Read, server, uri).judge(None, None, None);
        let normal = judge(&readings.normal);
        // Otherwise `key.pem?.md` would pass for one of the files that `*.md` permits.
        let query_is_meant = normal.rule.as_ref().is_some_and(|rule| rule.names_a_query);
        let bare = readings.without_query.as_deref().map(judge);
        let bare = bare.filter(|bare| bare.rule.is_some() || !query_is_meant);
        let others = readings.others.iter().map(|uri| judge(uri)).filter(|it| it.rule.is_some());
        bare.into_iter().chain(others).fold(normal, Judgement::and)
    }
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
    const ALL: [Self; 3] = [Self::Call, Self::Read, Self::Get];

    /// Its name in a policy: `call`, `read` or `get`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Read => "read",
            Self::Get => "get",
        }
    }

    fn resource_type(self) -> &'static str {
        match self {
            Self::Call => "Tool",
            Self::Read => "Resource",
            Self::Get => "Prompt",
        }
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("digest", &self.digest).finish_non_exhaustive()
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
