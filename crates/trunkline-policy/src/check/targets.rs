//! Tries each rule on the tools, prompts and resources that it may apply to.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::schema::Shape;
use trunkline::wire::Raw;

use super::ServerDescription;
use super::arguments::ArgumentCheck;
use crate::candidates::ServerRules;
use crate::glob::Glob;
use crate::rule::{Fault, Rule};
use crate::scope::{Scope, TargetName, id_prefix};
use crate::{Action, Policy, schema};

/// How much of a name a finding repeats.
const MAX_LABEL_LENGTH: usize = 256;

/// What is known of one rule from the targets so far.
pub(super) struct RuleUse<'a> {
    rule: &'a Rule,
    callers: Vec<Principal>,
    is_reached: bool,
    /// The first target for which it is always an error.
    broken_for: Option<String>,
    arguments: ArgumentCheck<'a>,
}

/// A name and the schema of its arguments. `None` stands for any.
type Target<'a> = (Option<&'a str>, Option<&'a Raw>);

/// Tries the rules on a server's targets for one action.
pub(super) fn visit(
    policy: &Policy,
    server: &ServerDescription<'_>,
    action: Action,
    uses: &mut [RuleUse<'_>],
) {
    // A resource link may name one that no list has.
    let no_arguments = Raw::from(json!({ "properties": {} }));
    let mut targets: Vec<Target<'_>> = match server.lists.map(|lists| lists.schemas(action)) {
        None => vec![(None, None)],
        Some(None) => vec![(None, Some(&no_arguments))],
        Some(Some(named)) => named.iter().map(|(name, it)| (Some(&**name), it.as_ref())).collect(),
    };
    // Targets with equal schemas come together, and a rule is checked against the first of them.
    let mut first_with = HashMap::new();
    targets.iter().for_each(|&(name, schema)| _ = first_with.entry(schema).or_insert(name));
    targets.sort_by_cached_key(|(_, schema)| first_with.get(schema).copied());

    let (rules, anything) = (ServerRules::of(policy, action, server.name), Glob::anything());
    let label = |name: Option<&str>| {
        let shown = name.map_or("…", |it| &it[..it.floor_char_boundary(MAX_LABEL_LENGTH)]);
        format!("{}::\"{}{shown}\"", action.resource_type(), id_prefix(server.name))
    };
    let reaches = |in_use: &mut RuleUse<'_>, name: Option<&str>| {
        let target = name.map_or(TargetName::AnyOf(&anything), TargetName::Known);
        in_use.try_on(action, server.name, target, || label(name))
    };
    let Some(&(first, _)) = targets.first() else { return };
    let general = rules.general.applying.iter().filter(|index| reaches(&mut uses[*index], first));
    let general = Vec::from_iter(general);

    for group in targets.chunk_by(|a, b| a.1 == b.1) {
        let mut reached = Vec::from_iter(general.iter().map(|index| (*index, group[0].0)));
        let mut is_reached = BTreeSet::new();
        for &(name, _) in group {
            let of_name = name.map(|name| rules.for_name(policy, name));
            let candidates = of_name
                .as_ref()
                .map_or(Some(&rules.specific), |it| it.as_ref().map(|it| &it.candidates));
            for index in candidates.into_iter().flat_map(|it| it.applying.iter()) {
                if reaches(&mut uses[index], name) && is_reached.insert(index) {
                    reached.push((index, name));
                }
            }
        }
        let schema = LazyCell::new(|| schema::decode(group[0].1?).ok().map(|(value, _)| value));
        let (shape, usual) = (LazyCell::new(|| schema.as_ref().map(Shape::of)), label(group[0].0));
        for (index, name) in reached {
            let (check, own) =
                (&mut uses[index].arguments, (name != group[0].0).then(|| label(name)));
            let shape = check.reads_arguments().then(|| shape.as_ref()).flatten();
            check.add_target(own.as_ref().unwrap_or(&usual), shape);
        }
    }
}

impl<'a> RuleUse<'a> {
    pub(super) fn new(rule: &'a Rule) -> Self {
        let (callers, arguments) = (callers(rule), ArgumentCheck::new(rule));
        Self { rule, callers, is_reached: false, broken_for: None, arguments }
    }

    pub(super) fn faults(self) -> BTreeSet<Fault> {
        if let Some(label) = self.broken_for {
            let message = format!("the rule can't be evaluated for {label}, and denies it");
            let help = "a principal has `name`; a resource has `server` and `name`, all strings, \
                and `uri` only where `resource is Resource`";
            return [(message, help.into())].into();
        }
        if !self.is_reached {
            let help = "check its patterns, and that the action fits the resource; \
                for a group write `principal in`, for a server `resource in`";
            return [("the rule applies to nothing".into(), help.into())].into();
        }
        self.arguments.faults()
    }

    /// Whether the rule may apply to this target.
    fn try_on(
        &mut self,
        action: Action,
        server: &str,
        name: TargetName<'_>,
        label: impl Fn() -> String,
    ) -> bool {
        let mut reaches = false;
        for caller in &self.callers {
            let results = self.rule.condition.results(&Scope::new(caller, action, server, name));
            if results.errs && !results.holds && !results.fails {
                self.broken_for.get_or_insert_with(&label);
            }
            reaches |= results.holds || results.errs;
        }
        self.is_reached |= reaches;
        reaches
    }
}

/// Sample callers, of whom one is likely to match the rule.
fn callers(rule: &Rule) -> Vec<Principal> {
    let (mut users, memberships) = (rule.named("User"), rule.memberships());
    // A rule may also know a user by `principal.name`, as a text or a pattern.
    if rule.text.contains("principal.name") {
        users.extend(rule.text.split('"').skip(1).step_by(2).map(String::from));
    }
    users.push(String::new());
    let each = |user| memberships.iter().map(move |groups| Principal::new(user, groups.clone()));
    users.iter().flat_map(each).collect()
}
