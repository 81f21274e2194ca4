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

// A decision takes these steps:
//
// 1. `parse`, `rule` and `condition` read the file, once.
// 2. `candidates` finds the rules that may apply to a caller, and those that may apply to a target.
//    From those in common, `access` says what is listed.
// 3. `selection` reduces each of them to its `residual` for that caller and target.
// 4. In `evaluation`, `arguments` converts what the residuals use, and `comparison` evaluates each
//    test. It asks `near_miss` and `unchecked` whether a server might get another result.
// 5. `judgement` combines the rules' results into a verdict.
//
// Steps 2 and 3 are kept in a `cache`, and the rest has a `budget`.

mod access;
mod arguments;
mod budget;
mod cache;
mod candidates;
mod check;
mod comparison;
mod condition;
mod evaluation;
mod glob;
mod judgement;
mod native;
mod near_miss;
mod needs;
mod parse;
mod possible;
mod question;
mod residual;
mod rule;
mod rule_set;
mod schema;
mod scope;
mod selection;
mod spelling;
mod syntax;
mod types;
mod unchecked;
mod uri;
mod used_arguments;
mod value;

use std::fmt;
use std::sync::Arc;

use trunkline::endpoint::Principal;

pub use access::Access;
pub use arguments::ambiguous_arguments;
pub use check::{Lists, ServerDescription};
pub use parse::{Finding, Source};
pub use question::{Action, Decision, Explanation, Question, Verdict};
pub use scope::id_prefix;

use self::cache::Caches;
use self::glob::Glob;
use self::judgement::Judgement;
use self::needs::Slots;
use self::rule::Rule;
use self::selection::Selection;

/// A parsed policy file. It caches the rules that apply to each caller and target.
pub struct Policy {
    rules: Vec<Arc<Rule>>,
    digest: String,
    slots: Slots,
    caches: Caches,
}

impl Policy {
    /// Decides one request.
    ///
    /// Its work is counted with [`trunkline::work::spend`]. If that interrupts it, or if it passes a
    /// budget of about two seconds, the request is denied.
    pub fn decide(&self, question: &Question<'_>) -> Decision {
        Explanation::from(self.judge(question, false)).decision
    }

    /// [`Policy::decide`], with the rule's text.
    pub fn explain(&self, question: &Question<'_>) -> Explanation {
        self.judge(question, true).into()
    }

    /// Whether some arguments could get this request allowed, confirmed or approved. Use it to
    /// leave out of a list what the caller can never use, or [`Policy::access`] for a long one.
    pub fn could_allow(
        &self,
        principal: &Principal,
        action: Action,
        server: &str,
        name: &str,
    ) -> bool {
        let question = Question::new(principal, action, server, name);
        if action == Action::Read {
            return !self.judge(&question, false).is_denial();
        }
        match Selection::cached(self, &question) {
            Some(selection) => selection.could_allow,
            None => self.access(principal, action, server).could_allow(name),
        }
    }

    /// Whether some URI of this template could be read.
    pub fn could_read_template(&self, principal: &Principal, server: &str, template: &str) -> bool {
        self.access(principal, Action::Read, server).could_read_template(template)
    }

    /// Whether anything of this server could be called, read or got.
    pub fn could_use_server(&self, principal: &Principal, server: &str) -> bool {
        let anything = Glob::anything();
        let access = |action| self.access(principal, action, server);
        Action::ALL.into_iter().any(|action| access(action).could_allow_any_of(&anything))
    }

    /// The SHA-256 of the file, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Whether it plainly denies everything: it has no permit, or a forbid with no scope or condition.
    pub fn permits_nothing(&self) -> bool {
        let forbids = || self.rules.iter().filter(|rule| matches!(rule.verdict, Verdict::Deny(_)));
        forbids().count() == self.rules.len() || forbids().any(|rule| rule.matches_everything())
    }

    /// How many rules there are.
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    fn judge(&self, question: &Question<'_>, explains: bool) -> Judgement {
        budget::metered(|| match question.action {
            Action::Read => self.judge_uri(question, explains),
            _ => Selection::judge(self, question, explains),
        })
    }

    fn judge_uri(&self, question: &Question<'_>, explains: bool) -> Judgement {
        budget::count(100 + question.name.len().min(uri::MAX_LENGTH));
        let readings = match uri::read(question.name) {
            Ok(readings) => readings,
            Err(doubt) => return Judgement::refusal(format!("The URI {doubt}.")),
        };
        let judge = |uri: &str| {
            let read = Question::new(question.principal, Action::Read, question.server, uri);
            Selection::judge(self, &read, explains)
        };
        let normal = judge(&readings.normal);
        // Also judge it without its query, unless the rule names one. Otherwise `key.pem?.md` would
        // match a permit for `*.md`.
        let query_is_meant = normal.rule.as_ref().is_some_and(|rule| rule.names_a_query);
        let bare = readings.without_query.as_deref().map(judge);
        let bare = bare.filter(|bare| bare.rule.is_some() || !query_is_meant);
        let others = readings.others.iter().map(|uri| judge(uri)).filter(|it| it.rule.is_some());
        bare.into_iter().chain(others).fold(normal, Judgement::and)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("digest", &self.digest).finish_non_exhaustive()
    }
}
